package console_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/notifiers/console"
	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConforms(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer out.Close()
	typ := console.Type()
	build := typ.New
	typ.New = func(config plugins.Config) (plugins.Notifier, error) {
		defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
		os.Stdout = out
		return build(config)
	}
	plugintest.ConformNotifier(t, typ, "{}")
	printed, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	assert.Contains(t, string(printed), "NO LONGER REPORTED")
}

func printed(t *testing.T, n plugins.Notification) string {
	var out strings.Builder
	vendortest.Send(t, console.New(&out, time.FixedZone("CET", 3600)), n)
	return out.String()
}

func TestOneAlertIsOneLineWithoutControlCharacters(t *testing.T) {
	assert.Regexp(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d CET FIRING P\d [^\x00-\x1f\x{202e}]+\n$`, printed(t, plugintest.Hostile()))
}

func TestALineSaysEachThingOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := plugins.Sample()
		a := &n.Alerts[0]
		n.Reason, a.Summary, a.Description, a.Labels = plugins.ReasonNew, "", "", map[string]string{"priority": "P3"}
		assert.Equal(t, "2000-01-01 01:00:00 CET FIRING P3 BelfryTest\n", printed(t, n))

		time.Sleep(5 * time.Minute)
		n.Status, a.Status, a.EndsAt = plugins.Resolved, plugins.Resolved, time.Now()
		n.Link, a.Description, a.Labels["disk"] = "https://belfry.example.com/alerts/1", "one\n\ntwo", "a"
		assert.Equal(t, "2000-01-01 01:05:00 CET RESOLVED P3 BelfryTest after 5m | one | two | disk=a | "+n.Link+"\n", printed(t, n))
	})
}

func TestAGroupIsAnIndentedBlock(t *testing.T) {
	assert.Regexp(t, `^\d.* ×3 for 1h 30m\n    2 firing, 1 resolved · This is a test notification\n(    .+\n)+$`, printed(t, plugintest.Group(3)))
}

func TestOutputThatNobodyReadsDoesNotHoldASend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		defer reader.Close()
		notifier := console.New(writer, time.UTC)
		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := notifier.Notify(ctx, plugins.Sample())
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
		}
	})
}
