package notifiers_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/notifiers"
	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
)

func TestBuiltinTypesRefuseABadTemplateByName(t *testing.T) {
	names := map[string]bool{}
	for _, typ := range notifiers.Builtin() {
		assert.False(t, names[typ.Name], "%s is listed twice", typ.Name)
		names[typ.Name] = true
		_, err := vendortest.Build(t, typ, vendortest.With{"run": "true"}, "{{ .Absent }}")
		assert.ErrorContains(t, err, "template: line 1:3: at <.Absent>: can't evaluate field Absent", typ.Name)
	}
}

func TestTheManualNamesEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../docs/notifiers.md")
	require.NoError(t, err)
	for _, typ := range notifiers.Builtin() {
		_, section, found := strings.Cut(string(manual), "\n## "+typ.Name+"\n")
		require.True(t, found, typ.Name)
		section, _, _ = strings.Cut(section, "\n## ")
		for _, setting := range typ.Settings {
			assert.Contains(t, section, "| `"+setting.Name+"` |", typ.Name)
		}
	}
}
