package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
)

// longestLine is where a line that has not ended is logged all the same.
const longestLine = 64 << 10

// lineWriter hands on what is written to it, line by line.
type lineWriter struct {
	emit    func(line string)
	partial []byte
}

func (w *lineWriter) Write(chunk []byte) (int, error) {
	for piece := range bytes.Lines(chunk) {
		w.partial = append(w.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(w.partial) >= longestLine {
			w.flush()
		}
	}
	return len(chunk), nil
}

func (w *lineWriter) flush() {
	if line := bytes.TrimRight(w.partial, "\r\n"); len(line) > 0 {
		w.emit(string(line))
	}
	w.partial = w.partial[:0]
}

// relog logs a line of a plugin's output. One from the SDK's logger keeps its level and fields.
func relog(log *slog.Logger, stream, line string) {
	var fields map[string]any
	var level slog.Level
	_ = json.Unmarshal([]byte(line), &fields) // any other line leaves fields empty
	message, _ := fields[slog.MessageKey].(string)
	levelName, _ := fields[slog.LevelKey].(string)
	if level.UnmarshalText([]byte(levelName)) != nil || message == "" {
		log.Info("plugin output", "stream", stream, "line", line)
		return
	}
	var attrs []slog.Attr
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key != slog.TimeKey && key != slog.LevelKey && key != slog.MessageKey {
			attrs = append(attrs, slog.Any(key, fields[key]))
		}
	}
	log.LogAttrs(context.Background(), level, message, attrs...)
}
