package plugintest

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost/remote"
	"github.com/belfry-alerts/belfry/plugins"
)

// Plugin is a running plugin. Its types are called over gRPC, as Belfry calls them.
type Plugin struct {
	plugins.Catalog
	t testing.TB
}

// Start builds the main package pkg, such as ".", and runs it until the test ends.
// As under Belfry, it inherits only harmless variables. Its output goes to the test's log.
func Start(t testing.TB, pkg string) Plugin {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "plugin")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, pkg).CombinedOutput()
	require.NoError(t, err, "building the plugin:\n%s", output)

	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	process, err := remote.Start(t.Context(), remote.Spec{Argv: []string{binary}, Log: log, Patience: patience})
	require.NoError(t, err)
	t.Cleanup(process.Stop)
	return Plugin{t: t, Catalog: process.Catalog(func(recipe remote.Recipe) (remote.Either, error) {
		return process.Open(context.Background(), recipe)
	})}
}

// Notifier returns the notifier type with this name, or fails the test.
func (p Plugin) Notifier(name string) plugins.NotifierType {
	p.t.Helper()
	i := slices.IndexFunc(p.Notifiers, func(t plugins.NotifierType) bool { return t.Name == name })
	require.GreaterOrEqual(p.t, i, 0, "the plugin serves no notifier type %q", name)
	return p.Notifiers[i]
}

// Check returns the check type with this name, or fails the test.
func (p Plugin) Check(name string) plugins.CheckType {
	p.t.Helper()
	i := slices.IndexFunc(p.Checks, func(t plugins.CheckType) bool { return t.Name == name })
	require.GreaterOrEqual(p.t, i, 0, "the plugin serves no check type %q", name)
	return p.Checks[i]
}
