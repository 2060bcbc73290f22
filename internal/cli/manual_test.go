package cli

import (
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/catalog"
	"github.com/belfry-alerts/belfry/rules"
)

// filesUnder returns the files in a folder of the checkout whose names fit a pattern.
func filesUnder(t *testing.T, folder, pattern string) (paths []string) {
	fits := regexp.MustCompile(pattern)
	require.NoError(t, filepath.WalkDir(filepath.Join(belfrytest.Root(t), folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && fits.MatchString(entry.Name()) {
			paths = append(paths, path)
		}
		return err
	}))
	require.NotEmpty(t, paths)
	return paths
}

func TestExamplesLoad(t *testing.T) {
	t.Parallel()
	notRules := regexp.MustCompile(`_test\.ya?ml$|/examples/deploy/|/(docker-)?compose[^/]*$|/(kubernetes|prometheus)[^/]*$`)
	for _, path := range filesUnder(t, "examples", `\.ya?ml$`) {
		if filepath.Base(path) == "rules.yaml" || !notRules.MatchString(path) {
			result := belfrytest.Run(t, nil, "validate", "--no-secrets", path)
			assert.Zero(t, result.Code, path)
			assert.Empty(t, result.Stderr, path)
		}
	}
}

func TestTheExamplesPassTheirRuleTests(t *testing.T) {
	t.Parallel()
	for _, path := range filesUnder(t, "examples", `_test\.yaml$`) {
		result := belfrytest.Run(t, nil, "test", path)
		assert.Zero(t, result.Code, "%s: %s%s", path, result.Stdout, result.Stderr)
	}
}

func TestYAMLInTheManualLoads(t *testing.T) {
	t.Parallel()
	types, err := catalog.New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	defer types.Close()
	opts := rules.Options{Types: types.Types, NoSecrets: true, StartPlugin: types.Host.Begin().Start}
	pages, err := filepath.Glob(filepath.Join(belfrytest.Root(t), "*.md"))
	require.NoError(t, err)
	blocks, loaded := regexp.MustCompile("(?ms)^ *```ya?ml\n(.*?)^ *```"), 0
	for _, page := range append(pages, filesUnder(t, "docs", `\.md$`)...) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, at := range blocks.FindAllSubmatchIndex(text, -1) {
			block := string(text[at[2]:at[3]])
			if strings.HasPrefix(strings.TrimSpace(block), "# file:") {
				continue
			}
			// With the lines above it left blank, a mistake has its place in the page.
			r, err := rules.Parse(page, []byte(strings.Repeat("\n", strings.Count(string(text[:at[2]]), "\n"))+block), opts)
			if assert.NoError(t, err) {
				assert.NoError(t, r.Close())
				loaded++
			}
		}
	}
	assert.Positive(t, loaded)
}

func TestEachCommandHasExamplesAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(belfrytest.Root(t), "docs", "commands.md"))
	require.NoError(t, err)
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if cmd.Hidden {
				continue
			}
			assert.Contains(t, cmd.Example, cmd.CommandPath())
			assert.True(t, strings.Contains(string(manual), "`"+strings.TrimPrefix(cmd.CommandPath(), "belfry ")), cmd.CommandPath())
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				assert.True(t, strings.Contains(string(manual), "--"+flag.Name), "%s --%s", cmd.CommandPath(), flag.Name)
			})
			visit(cmd)
		}
	}
	visit(new(app).rootCommand())
}
