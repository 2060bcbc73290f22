package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestJSONL(t *testing.T) {
	typ := plugintest.Start(t, ".").Notifier("jsonl")
	plugintest.ConformNotifier(t, typ, map[string]any{"path": filepath.Join(t.TempDir(), "all.jsonl")})

	path := filepath.Join(t.TempDir(), "later", "alerts.jsonl")
	notifier := plugintest.NewNotifier(t, typ, map[string]any{"path": path})
	_, err := notifier.Notify(t.Context(), plugins.Sample())
	require.ErrorContains(t, err, "no such file")
	assert.False(t, plugins.Classify(err).Permanent, "the folder may yet appear")

	require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	sent := []plugins.Notification{plugins.Sample(), plugintest.Group(3)}
	for _, n := range sent {
		_, err = notifier.Notify(t.Context(), n)
		require.NoError(t, err)
	}
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	var written []plugins.Notification
	for line := range bytes.Lines(content) {
		var n plugins.Notification
		require.NoError(t, json.Unmarshal(line, &n))
		written = append(written, n)
	}
	assert.Equal(t, sent, written)
}
