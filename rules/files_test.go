package rules_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/rules"
)

func job(name string) string { return "jobs: [{name: " + name + ", every: 1m, run: x}]\n" }

func loadError(t *testing.T, dir string) string {
	t.Helper()
	_, err := rules.Load(dir, options())
	require.Error(t, err)
	return strings.ReplaceAll(err.Error(), dir, "DIR")
}

func TestFolder(t *testing.T) {
	files := []string{
		"a.yaml", "timezone: UTC\n" + job("a"), "b.YML", "timezone: utc\n" + job("b"), "team/c.yml", job("c"), "empty.yaml", "",
		".hidden.yaml", "{", ".git/d.yaml", "{", "a.yaml~", "{", "README.md", "{",
	}
	dir := folder(t, files...)
	r, err := rules.Load(dir, options())
	require.NoError(t, err)
	require.Len(t, r.Jobs, 3)
	assert.Equal(t, filepath.Join(dir, "team"), r.Job("c").Dir)

	elsewhere, err := rules.Load(folder(t, files...), options())
	require.NoError(t, err)
	assert.Equal(t, r.Hash, elsewhere.Hash)
	assert.NotEqual(t, r.Hash, parse(t, job("a")).Hash)
}

func TestFolderProblems(t *testing.T) {
	assert.Equal(t, `DIR/b.yaml:1:11: timezone: differs from the one at DIR/a.yaml:1:11: it holds for all files
DIR/b.yaml:2:8: the job name "a" is used twice: first at DIR/a.yaml:2:8`,
		loadError(t, folder(t, "a.yaml", "timezone: UTC\n"+job("a"), "b.yaml", "timezone: Asia/Tokyo\n"+job("a"))))
	assert.Equal(t, "DIR: the folder holds no .yaml or .yml file", loadError(t, folder(t, "rules.json", "{}")))
	assert.Equal(t, "DIR: no such file or directory", loadError(t, filepath.Join(t.TempDir(), "absent")))
	assert.NotContains(t, loadError(t, folder(t, "a.yaml", "notifiers: [{name: ops", "b.yaml", "routes: [{notify: ops}]")), "b.yaml",
		"what a broken file may define is not called unknown")

	dir := folder(t, "team/a.yaml", "")
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "team/up")))
	require.NoError(t, os.Symlink("absent", filepath.Join(dir, "gone.yaml")))
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe.yaml"), 0o600))
	assert.Equal(t, `DIR/gone.yaml: no such file or directory
DIR/pipe.yaml: not a regular file
DIR/team/up: the link leads back to a folder that holds it`, loadError(t, dir))

	crowded := t.TempDir()
	for i := range 2001 {
		write(t, filepath.Join(crowded, fmt.Sprint(i, ".yaml")), "")
	}
	assert.Equal(t, "DIR: the folder holds more than 2000 rules files", loadError(t, crowded))
}

func TestConfigMapSwap(t *testing.T) {
	dir := folder(t, "..v1/r.yaml", job("a"), "..v2/r.yaml", job("b"))
	require.NoError(t, os.Symlink("..v1", filepath.Join(dir, "..data")))
	require.NoError(t, os.Symlink("..data/r.yaml", filepath.Join(dir, "r.yaml")))
	r, err := rules.Load(dir, options())
	require.NoError(t, err)
	assert.Equal(t, dir, r.Job("a").Dir, "the folder behind the link is deleted at the next swap")
	before := rules.Fingerprint(dir, r.Watch)

	require.NoError(t, os.Symlink("..v2", filepath.Join(dir, "..next")))
	require.NoError(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	assert.NotEqual(t, before, rules.Fingerprint(dir, r.Watch))
	r, err = rules.Load(dir, options())
	require.NoError(t, err)
	assert.NotNil(t, r.Job("b"))
}

func TestFingerprintFollowsWhatAFailedLoadNeeds(t *testing.T) {
	dir := folder(t, "r.yaml", `tokens: [{name: a, secret: "${file:key}", can: read}]`)
	var watch []string
	opts := options()
	opts.OnWatch = func(paths []string) { watch = paths }
	_, err := rules.Load(dir, opts)
	require.Error(t, err)

	last := rules.Fingerprint(dir, watch)
	changes := func(name, text string) bool {
		write(t, filepath.Join(dir, name), text)
		before := last
		last = rules.Fingerprint(dir, watch)
		return last != before
	}
	assert.True(t, changes("key", "one"))
	assert.True(t, changes("key", "two"))
	assert.False(t, changes("key", "two"))
	assert.True(t, changes("team/new.yaml", strings.Repeat("\n", 20_000)))
	assert.True(t, changes("team/new.yaml", strings.Repeat("\n", 20_001)))
	assert.False(t, changes("output.log", "a job wrote this"))
}

func TestAFolderSkipsTestFilesButNotRulesOfSuchAName(t *testing.T) {
	loaded, err := rules.Load(folder(t, "rules_test.yaml", "rules: .\ntests: []", "smoke_test.yaml", job("smoke")), options())
	require.NoError(t, err)
	assert.Len(t, loaded.Jobs, 1)
}
