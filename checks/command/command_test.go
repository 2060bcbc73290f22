package command

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

func TestConforms(t *testing.T) {
	plugintest.ConformCheck(t, Type(), with{"run": "echo 'WARNING | /=5%'; exit 1"})
}

func TestExitCodes(t *testing.T) {
	for run, want := range map[string][]plugins.Finding{
		"echo fine": nil,
		`echo noise >&2; printf 'DISK low | a=1\r\nsda1\r\n'; exit 1`: {{Summary: "DISK low", Description: "sda1", Priority: plugins.P3}},
		"echo only stderr >&2; exit 2":                                {{Summary: "only stderr", Priority: plugins.P1}},
		"exit 2":                                                      {{Summary: "the command exited with 2", Priority: plugins.P1}},
	} {
		assert.Equal(t, want, checktest.Look(t, Type(), with{"run": run}).Findings, run)
	}
	assert.Equal(t, "first", checktest.Summary(t, checktest.Look(t, Type(), with{"run": "echo first; seq 100000; exit 2"})))
	for run, want := range map[string]string{"echo no sensor; exit 3": "exit status 3: no sensor", "./absent": "exit status 127", "kill -9 $$": "killed"} {
		_, err := plugintest.NewCheck(t, Type(), with{"run": run}).Check(t.Context(), plugins.Run{})
		assert.ErrorContains(t, err, want)
	}
}

func TestATimeoutIsAFinding(t *testing.T) {
	result := checktest.Within(t, 100*time.Millisecond, Type(), with{"run": "sleep 600 | cat"})
	assert.Equal(t, "the command: no answer in time", checktest.Summary(t, result))
}

func TestFolderAndEnvironment(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	config := plugintest.Config(t, with{"run": `. ./script`, "env": with{"B": "own"}})
	config.Environ = []string{"A=given", "B=given"}
	require.NoError(t, os.WriteFile(filepath.Join(config.Dir, "script"), []byte("echo $A $B $SECRET $BELFRY_JOB $BELFRY_WINDOW $BELFRY_ATTEMPT"), 0o600))
	check, err := Type().New(config)
	require.NoError(t, err)
	result, err := check.Check(t.Context(), plugins.Run{Name: "sweep", Job: true, Window: time.Unix(60, 0), Attempt: 2})
	require.NoError(t, err)
	assert.Equal(t, "given own sweep 1970-01-01T00:01:00Z 2\n", result.Output)

	checktest.Refuses(t, Type(), "run", with{"run": " "})
	checktest.Refuses(t, Type(), "env.A=B", with{"run": "true", "env": with{"A=B": "hunter2"}})
}

const sample = "OK | time=250ms;500;900;0 'it''s free'=2KB unknown=U load=0,5 time=1s\nmore\nlast | /=93%;80;90\nsent=7c"

func TestPerformanceData(t *testing.T) {
	item := func(name, item string, value float64) plugins.Measurement {
		return plugins.Measurement{Name: name, Labels: map[string]string{"item": item}, Value: value}
	}
	assert.Equal(t, []plugins.Measurement{
		item("value_seconds", "time", 0.25), item("value_bytes", "it's free", 2048), item("value", "load", 0.5),
		item("value_percent", "/", 93), item("value_total", "sent", 7),
	}, checktest.Look(t, Type(), with{"run": `echo "$SAMPLE"`, "env": with{"SAMPLE": sample}}).Measurements)
}

func FuzzParseReport(f *testing.F) {
	for _, seed := range []string{sample, "|a=1e308TB", "|''=1 '=2", "|a=-.", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		said := parseReport(output)
		assert.NotContains(t, said.summary, "\n")
		for _, m := range said.measurements {
			assert.False(t, math.IsNaN(m.Value) || math.IsInf(m.Value, 0) || m.Labels["item"] == "")
		}
	})
}
