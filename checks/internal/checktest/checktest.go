// Package checktest holds what the tests of the built-in checks share.
package checktest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

// With is a check's settings.
type With = map[string]any

// Look builds a check and runs it once, with time to spare.
func Look(t *testing.T, typ plugins.CheckType, with With) plugins.Result {
	t.Helper()
	return Within(t, time.Minute, typ, with)
}

// Within is Look with a timeout.
func Within(t *testing.T, timeout time.Duration, typ plugins.CheckType, with With) plugins.Result {
	t.Helper()
	check := plugintest.NewCheck(t, typ, with)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	result, err := check.Check(ctx, plugins.Run{Name: "test", Attempt: 1})
	require.NoError(t, err)
	return result
}

// Summary returns that of a result's only finding, or "" if it has none. Unknown findings do not count.
func Summary(t *testing.T, result plugins.Result) (summary string) {
	t.Helper()
	for _, finding := range result.Findings {
		if !finding.Unknown {
			require.Empty(t, summary, "there is more than one finding")
			summary = finding.Summary
		}
	}
	return summary
}

// Refuses requires that the constructor blames one setting, and repeats no "hunter2" in the settings.
func Refuses(t *testing.T, typ plugins.CheckType, setting string, with With) {
	t.Helper()
	_, err := typ.New(plugintest.Config(t, with))
	var refusal *plugins.SettingError
	require.ErrorAs(t, err, &refusal, "with %v", with)
	assert.Equal(t, setting, refusal.Name)
	assert.NotContains(t, err.Error(), "hunter2")
}
