package checks

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualHasEveryTypeAndSetting(t *testing.T) {
	manual, err := os.ReadFile("../docs/checks.md")
	require.NoError(t, err)
	for _, typ := range Builtin() {
		_, section, found := strings.Cut(string(manual), "\n## "+typ.Name+"\n")
		require.True(t, found, typ.Name)
		section, _, _ = strings.Cut(section, "\n## ")
		for _, setting := range typ.Settings {
			assert.Contains(t, section, "| `"+setting.Name+"` |", typ.Name)
		}
	}
}
