package scaffold_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/internal/scaffold"
	"github.com/belfry-alerts/belfry/rules"
)

const checkout = "../.."

func read(t *testing.T, path ...string) string {
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func TestTheModuleBuildsAndPassesItsTestOffline(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a folder", "sms")
	require.NoError(t, scaffold.Write(dir, "sms", checkout))
	for _, command := range []string{"test", "build"} {
		cmd := exec.CommandContext(t.Context(), "go", command, "-mod=readonly")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "go %s:\n%s", command, output)
	}
	host := pluginhost.New(pluginhost.Options{Patience: time.Minute})
	defer host.Close()
	loaded, err := rules.Load(filepath.Join(dir, "rules.yaml"), rules.Options{StartPlugin: host.Begin().Start})
	require.NoError(t, err)
	assert.Equal(t, "sms", loaded.Notifiers[0].Type.Name)

	assert.LessOrEqual(t, strings.Count(read(t, dir, "main.go"), "\n"), 40)
	assert.Contains(t, read(t, checkout, "docs", "plugins.md"), read(t, dir, "main.go"), "the manual shows this very program")
}

func TestWithoutACheckoutTheStepsSayHowToAddOne(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, scaffold.Write(dir, "belfry-sms", ""))
	assert.Equal(t, "module belfry-sms\n\ngo 1.26.0\n", read(t, dir, "go.mod"))
	assert.Contains(t, read(t, dir, "main.go"), `Name: "sms"`)
	assert.Contains(t, scaffold.NextSteps(dir, ""), "go mod edit -replace")
	assert.NotContains(t, scaffold.NextSteps(dir, checkout), "go mod")
}

func TestARefusalWritesNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module mine\n"), 0o600))

	require.ErrorIs(t, scaffold.Write(dir, "sms", checkout), fs.ErrExist)
	fresh := filepath.Join(dir, "fresh")
	for _, name := range []string{"", "SMS", "../sms", `a"b`, "9lives", "belfry-"} {
		assert.ErrorContains(t, scaffold.Write(fresh, name, ""), "cannot name a type")
	}
	assert.ErrorContains(t, scaffold.Write(fresh, "sms", dir), `is not a checkout of Belfry: it holds the module "mine"`)
	assert.ErrorContains(t, scaffold.Write(fresh, "sms", t.TempDir()), "is not a checkout of Belfry")

	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
	assert.Equal(t, "module mine\n", read(t, dir, "go.mod"))
}
