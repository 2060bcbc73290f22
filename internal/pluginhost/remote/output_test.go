package remote

import (
	"bytes"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// However a plugin's output is cut up, each line that is not blank is one record in the log.
func FuzzOutput(f *testing.F) {
	f.Add("plain\r\n\nno end", uint8(2))
	f.Add(`{"level":"WARN","msg":"a\nb","n":[1]}`+"\n"+`{"level":7,"msg":null}`+"\nnull\n\xff", uint8(0))
	f.Fuzz(func(t *testing.T, output string, chunk uint8) {
		output = output[:min(len(output), longestLine-1)]
		var logged bytes.Buffer
		log := slog.New(slog.NewJSONHandler(&logged, &slog.HandlerOptions{Level: slog.Level(-1 << 62)}))
		writer := &lineWriter{emit: func(line string) { relog(log, "stdout", line) }}
		for piece := range slices.Chunk([]byte(output), int(chunk)+1) {
			_, _ = writer.Write(piece)
		}
		writer.flush()
		lines := slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return strings.Trim(line, "\r") == "" })
		assert.Equal(t, len(lines), strings.Count(logged.String(), "\n"))
	})
}

func TestALineWithoutEndIsNotKept(t *testing.T) {
	emitted := 0
	writer := &lineWriter{emit: func(line string) { emitted += len(line) }}
	for range 1024 {
		_, _ = writer.Write(bytes.Repeat([]byte("x"), 1024))
	}
	assert.Greater(t, emitted, 1<<20-longestLine)
}
