package bench

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATinyStormEndToEnd(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs /proc")
	}
	t.Parallel()
	dir := t.TempDir()
	options := Options{Rows: []string{"storm1"}, Scale: 0.01, Repeat: 1, JSON: filepath.Join(dir, "figures.json"), Profile: dir}
	var table strings.Builder
	require.NoError(t, Run(t.Context(), options, &table, t.Output()))

	assert.Contains(t, table.String(), "no --alertmanager path was given")
	assert.Contains(t, table.String(), "| lost | 0 | Alertmanager: not run |  | 0 | yes |")
	assert.Contains(t, table.String(), "| duplicates | 0 | Alertmanager: not run |  | 0 | yes |")
	assert.FileExists(t, filepath.Join(dir, "storm1.cpu.pprof"))

	text, err := os.ReadFile(options.JSON)
	require.NoError(t, err)
	var saved report
	require.NoError(t, json.Unmarshal(text, &saved))
	for _, l := range saved.Lines[:3] {
		assert.Positive(t, l.Belfry.Value, l.Measure)
		assert.Equal(t, "unknown", l.Met, l.Measure)
	}
}

func TestLossesAndRepeatsAreCounted(t *testing.T) {
	tr := &trial{row: row{work: work{size: 3}}, receiver: newReceiver("", 3, 0), figures: figures{}}
	tr.receiver.note([]byte(`{"commonLabels":{"item":"0"},"alerts":[{"labels":{"item":"0"}}]}`), itemLabel)
	tr.receiver.note([]byte(`{"alerts":[{"labels":{"item":"2"}},{"labels":{"item":"0"}}]}`), itemLabel)
	tr.tallySince(0)
	assert.Equal(t, figures{lost: 1, duplicates: 1}, tr.figures, "a storm that lost an alert has no time")
}

func TestTargetsGoByMediansButFaultsByTheWorstRun(t *testing.T) {
	r := row{name: "storm", title: "Storm", peer: alertmanager, goals: []goal{ahead(cpuEach, 4), ahead(memory, 5), none(lost)}}
	s := session{samples: map[entrant][]figures{
		{"storm", belfry}:       {{cpuEach: 50, memory: 100, lost: 0}, {cpuEach: 900, memory: 100, lost: 2}, {cpuEach: 40, memory: 100, lost: 0}},
		{"storm", alertmanager}: {{cpuEach: 300, memory: 400, lost: 0}},
	}}
	var table strings.Builder
	report{Lines: s.lines([]row{r})}.table(&table)
	assert.Contains(t, table.String(), "| CPU per item | 50 µs (40 to 900) | Alertmanager: 300 µs | 6x less | 4x less | yes |")
	assert.Contains(t, table.String(), "| peak memory | 100 MB | Alertmanager: 400 MB | 4x less | 5x less | no |")
	assert.Contains(t, table.String(), "| lost | 2 (0 to 2) | Alertmanager: 0 |  | 0 | no |")
}
