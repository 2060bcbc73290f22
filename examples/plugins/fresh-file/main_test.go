package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestFreshFile(t *testing.T) {
	typ := plugintest.Start(t, ".").Check("fresh-file")
	dir := t.TempDir()
	with := map[string]any{"dir": dir, "pattern": "*.tar", "max_age": time.Hour}
	plugintest.ConformCheck(t, typ, with)

	check := plugintest.NewCheck(t, typ, with)
	findingsAfter := func(name, content string, age time.Duration) (names []string) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		result, err := check.Check(t.Context(), plugins.Run{})
		require.NoError(t, err)
		for _, finding := range result.Findings {
			names = append(names, finding.Name)
		}
		return names
	}
	assert.Equal(t, []string{"FileStale"}, findingsAfter("notes.txt", "no backup", 0))
	assert.Equal(t, []string{"FileStale"}, findingsAfter("c.tar", "data", 2*time.Hour))
	assert.Equal(t, []string{"FileTooSmall"}, findingsAfter("a.tar", "", time.Minute))
	assert.Empty(t, findingsAfter("b.tar", "data", 0))

	require.NoError(t, os.RemoveAll(dir))
	_, err := check.Check(t.Context(), plugins.Run{})
	assert.ErrorContains(t, err, "no such file")

	_, err = typ.New(plugintest.Config(t, `{"pattern": "["}`))
	assert.EqualError(t, err, "pattern: syntax error in pattern")
}
