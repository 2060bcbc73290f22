// Package plugintest tests notifiers and checks. Belfry's built-in types pass the
// same conformance tests as a plugin's.
//
// Wherever a function takes `with`, that is the entry's settings: JSON in a string,
// or any value that encodes as JSON, such as a map. Give a duration as a time.Duration.
package plugintest

import (
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
)

// Config returns what Belfry would hand to a constructor for these settings.
func Config(t testing.TB, with any) plugins.Config {
	t.Helper()
	if text, ok := with.(string); ok {
		with = json.RawMessage(text)
	}
	encoded, err := json.Marshal(with)
	require.NoError(t, err, "the settings must encode as JSON")
	return plugins.Config{
		Name:     "test",
		With:     encoded,
		Dir:      t.TempDir(),
		Timezone: "UTC",
		Environ:  os.Environ(),
		Log:      slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

// NewNotifier builds a notifier, and closes it when the test ends.
func NewNotifier(t testing.TB, typ plugins.NotifierType, with any) plugins.Notifier {
	t.Helper()
	return build(t, typ.New, with)
}

// NewCheck builds a check, and closes it when the test ends.
func NewCheck(t testing.TB, typ plugins.CheckType, with any) plugins.Check {
	t.Helper()
	return build(t, typ.New, with)
}

func build[T any](t testing.TB, construct func(plugins.Config) (T, error), with any) T {
	t.Helper()
	built, err := construct(Config(t, with))
	require.NoError(t, err, "the constructor refuses the settings")
	if closer, ok := any(built).(io.Closer); ok {
		t.Cleanup(func() { assert.NoError(t, closer.Close()) })
	}
	return built
}
