package pluginhost_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
	"github.com/belfry-alerts/belfry/rules"
)

func TestRulesAreCheckedAgainstAPluginsTypes(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	r.script("plugin", "")
	path := filepath.Join(r.dir, "rules.yaml")
	load := func(with string) (*rules.Rules, error) {
		text := "plugins: [{path: ./plugin}]\nnotifiers:\n  - name: ops\n    type: puppet\n    with:\n" + with
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return rules.Load(path, rules.Options{StartPlugin: r.Begin().Start})
	}
	_, err := load("      wrod: hello\n")
	assert.ErrorContains(t, err, "rules.yaml:6:7")
	_, err = load("      refuse: true\n      word: hello\n")
	assert.ErrorContains(t, err, "rules.yaml:7:13: word: is rude")

	loaded, err := load("      word: GOODBYE\n")
	require.NoError(t, err)
	assert.Equal(t, "goodbye", ask(t, loaded.Notifiers[0].Sender, "word"))
}

func TestAReloadSharesAnUnchangedPlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	entry := r.script("plugin", "")
	old, first := r.notifier(entry)
	pid := ask(t, first, "pid")
	_, second := r.notifier(entry)
	old.Release()
	r.awaitMark("closed-in-" + pid)
	assert.Equal(t, pid, ask(t, second, "pid"))

	entry.Env = map[string]string{"MODE": "other"}
	_, third := r.notifier(entry)
	assert.NotEqual(t, pid, ask(t, third, "pid"))
}

func TestAChangedPluginIsReplacedWithoutLosingASend(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	old, first := r.notifier(r.script("plugin", ""))
	pid := r.Status()[0].PID
	result := inBackground(t.Context(), first, "hold")
	r.awaitMark("holding")

	_, second := r.notifier(r.script("plugin", "# a later release"))
	old.Release()
	require.Len(t, r.Status(), 1)
	assert.NotEqual(t, pid, r.Status()[0].PID)
	assert.Equal(t, strconv.Itoa(r.Status()[0].PID), ask(t, second, "pid"))

	r.mark("go")
	require.NoError(t, result())
	eventually(t, func() bool { return gone(pid) })
	assert.FileExists(t, filepath.Join(r.dir, fmt.Sprint("closed-in-", pid)))
}

func TestAReleasedLoadLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	load, catalog := r.load(r.script("plugin", ""))
	pid := r.Status()[0].PID
	notifier, err := catalog.Notifiers[0].New(plugins.Config{}) // a load that fails may never close it
	require.NoError(t, err)
	child, _ := strconv.Atoi(ask(t, notifier, "spawn"))
	load.Release()
	load.Release()
	assert.True(t, gone(pid))
	eventually(t, func() bool { return gone(child) })
	assert.Empty(t, r.Status())
}

func TestCloseEndsEvenAFrozenPluginAndItsCalls(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	entry := r.script("plugin", "")
	_, notifier := r.notifier(entry)
	pid := r.Status()[0].PID
	result := inBackground(t.Context(), notifier, "hold")
	r.awaitMark("holding")
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	r.Close()
	assert.True(t, gone(pid))
	requireTemporary(t, result(), "stopped")
	_, err := r.Begin().Start(entry)
	assert.Error(t, err)
}

func (r *rig) isolated() plugins.CheckType {
	return r.Isolate([]plugins.CheckType{puppetCheck()}, []string{self(r.t), "plugin"})[0]
}

func pidOf(t *testing.T, check plugins.Check) int {
	result, err := check.Check(t.Context(), plugins.Run{Name: "pid"})
	require.NoError(t, err)
	pid, err := strconv.Atoi(result.Output)
	require.NoError(t, err)
	return pid
}

func TestIsolatedChecksRunInAChildOnlyWhileNeeded(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	typ := r.isolated()
	_, err := typ.New(plugintest.Config(t, `{"refuse": true}`))
	require.ErrorContains(t, err, "word: is rude")
	old, next := plugintest.NewCheck(t, typ, nil), plugintest.NewCheck(t, typ, nil)
	assert.Empty(t, r.Status(), "validation starts nothing")

	pid := pidOf(t, old)
	assert.Equal(t, []pluginhost.Status{{Path: self(t) + " plugin", Types: []string{"puppet", "puppet-check"}, PID: pid}}, r.Status())
	require.NoError(t, old.(io.Closer).Close())
	assert.Equal(t, pid, pidOf(t, next), "a reload keeps the child")
	require.NoError(t, next.(io.Closer).Close())
	eventually(t, func() bool { return gone(pid) })
	assert.Empty(t, r.Status())

	plugintest.ConformCheck(t, typ, nil)
}

func TestARunawayIsolatedCheckDiesAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{IsolatedMemory: 64 << 20})
	check := plugintest.NewCheck(t, r.isolated(), nil)
	pid := pidOf(t, check)
	_, err := check.Check(t.Context(), plugins.Run{Name: "hoard"})
	require.ErrorContains(t, err, "its bound of 64 MB")
	r.awaitStatus(restarted)
	assert.NotEqual(t, pid, pidOf(t, check))
}
