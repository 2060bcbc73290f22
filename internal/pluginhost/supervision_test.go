package pluginhost_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/rules"
)

func TestACrashedPluginIsRestartedWithBackoffAndShown(t *testing.T) {
	t.Parallel()
	metrics := prometheus.NewRegistry()
	r := newRig(t, pluginhost.Options{Metrics: metrics})
	entry := r.script("plugin", "[ -e broken ] && exit 4")
	_, notifier := r.notifier(entry)
	child, _ := strconv.Atoi(ask(t, notifier, "spawn"))
	first := r.Status()[0]
	assert.Equal(t, pluginhost.Status{Path: entry.Path, Types: []string{"puppet", "puppet-check"}, PID: first.PID}, first)

	r.mark("broken")
	_, err := order(t.Context(), notifier, "crash")
	requireTemporary(t, err, "the plugin")
	r.awaitLog("last words")
	r.awaitLog("retry_in=400ms")
	eventually(t, func() bool { return gone(child) })
	down := r.Status()[0]
	assert.Zero(t, down.PID)
	assert.NotZero(t, down.DownSince)
	assert.Contains(t, down.LastError, "exit status 4")
	assert.Equal(t, map[string]float64{"belfry_plugin_up": 0, "belfry_plugin_restarts_total": 0}, gather(t, metrics))
	_, err = order(t.Context(), notifier, "word")
	requireTemporary(t, err, "waiting for a restart")

	require.NoError(t, os.Remove(filepath.Join(r.dir, "broken")))
	up := r.awaitStatus(restarted)
	assert.Zero(t, up.DownSince)
	assert.True(t, up.LastRestart.After(down.DownSince))
	assert.Equal(t, "goodbye", ask(t, notifier, "word"), "the instance is rebuilt with its settings")
	assert.Equal(t, map[string]float64{"belfry_plugin_up": 1, "belfry_plugin_restarts_total": 1}, gather(t, metrics))
}

func gather(t *testing.T, metrics prometheus.Gatherer) map[string]float64 {
	families, err := metrics.Gather()
	require.NoError(t, err)
	values := map[string]float64{}
	for _, family := range families {
		values[family.GetName()] = family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
	}
	return values
}

func TestAPluginThatLivesOnWithoutItsConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{Patience: 5 * impatient})
	_, notifier := r.notifier(r.script("plugin", fmt.Sprintf("%q plugin; exec sleep 600", self(t))))
	_, err := order(t.Context(), notifier, "crash")
	requireTemporary(t, err, "the connection to the plugin broke")
	r.awaitStatus(restarted)
	assert.Equal(t, "goodbye", ask(t, notifier, "word"))
}

func TestAFrozenPluginIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{Patience: impatient})
	_, notifier := r.notifier(r.script("plugin", ""))
	pid := r.Status()[0].PID
	require.Positive(t, pid, "a signal to 0 would stop the test's own group")
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	_, err := order(t.Context(), notifier, "wait")
	requireTemporary(t, err, "it answered nothing")
	r.awaitStatus(restarted)
	assert.True(t, gone(pid))
}

func TestAPluginThatNeverReturnsACallIsKilled(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{Patience: impatient})
	_, notifier := r.notifier(r.script("plugin", ""))
	pid := r.Status()[0].PID
	ctx, cancel := context.WithCancel(t.Context())
	result := inBackground(ctx, notifier, "hold")
	r.awaitMark("holding")
	cancel()
	require.Error(t, result())
	r.awaitLog("a call had not returned")
	r.awaitStatus(restarted)
	assert.True(t, gone(pid))
}

func TestAStuckHandshakeIsKilledAndBlocksNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{Patience: impatient})
	_, notifier := r.notifier(r.script("a", "[ -e stick ] && rm stick && echo $$ >pid && mv pid stuck && exec sleep 600"))
	r.mark("stick")
	_, _ = order(t.Context(), notifier, "crash")
	r.awaitMark("stuck")

	_, other := r.notifier(r.script("b", ""))
	assert.Equal(t, "goodbye", ask(t, other, "word"))

	r.awaitLog("did not finish its handshake")
	r.awaitStatus(restarted)
	assert.Equal(t, "goodbye", ask(t, notifier, "word"))
	stuck, err := os.ReadFile(filepath.Join(r.dir, "stuck"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(stuck)))
	require.NoError(t, err)
	assert.True(t, gone(pid))
}

func TestAPluginAndItsChildrenDieWithBelfry(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSEGV} {
		t.Run(signal.String(), func(t *testing.T) {
			r := newRig(t, pluginhost.Options{})
			daemon := exec.CommandContext(t.Context(), self(t), "daemon", r.script("plugin", "").Path)
			stdout, err := daemon.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, daemon.Start())
			var plugin, child int
			_, err = fmt.Fscan(stdout, &plugin, &child)
			require.NoError(t, err)
			require.False(t, gone(plugin) || gone(child))

			if signal == syscall.SIGKILL { // even one that can do nothing about it
				require.NoError(t, syscall.Kill(plugin, syscall.SIGSTOP))
			}
			require.NoError(t, daemon.Process.Signal(signal))
			require.Error(t, daemon.Wait())
			eventually(t, func() bool { return gone(plugin) && gone(child) })
		})
	}
}

func TestAPluginOutlastsASignalToTheWholeService(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	_, notifier := r.notifier(r.script("plugin", ""))
	result := inBackground(t.Context(), notifier, "hold")
	r.awaitMark("holding")
	require.NoError(t, syscall.Kill(r.Status()[0].PID, syscall.SIGTERM))
	r.mark("go")
	assert.NoError(t, result())
}

func TestTheChecksumIsCheckedAtEachStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{})
	entry := r.script("plugin", "")
	content, err := os.ReadFile(entry.Path)
	require.NoError(t, err)
	entry.SHA256 = fmt.Sprintf("%X", sha256.Sum256(content))
	_, notifier := r.notifier(entry)

	r.script("plugin", "touch tampered")
	_, err = r.Begin().Start(entry)
	require.ErrorContains(t, err, "the rules demand "+entry.SHA256)
	_, _ = order(t.Context(), notifier, "crash")
	r.awaitStatus(func(s pluginhost.Status) bool { return strings.Contains(s.LastError, "the rules demand") })
	assert.NoFileExists(t, filepath.Join(r.dir, "tampered"))

	r.script("plugin", "")
	r.awaitStatus(restarted)
}

func TestAFailedStartSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t, pluginhost.Options{Patience: patient / 3})
	r.mark("data")
	fails := r.script("fails", `echo "bad key $KEY" >&2; exit 2`)
	fails.Env = map[string]string{"KEY": `hunter"2`}
	for want, entry := range map[string]rules.Plugin{
		"no such file":                      {Path: filepath.Join(r.dir, "missing")},
		"permission denied":                 {Path: filepath.Join(r.dir, "data")},
		"is a directory":                    {Path: r.dir},
		"does its main call plugins.Serve?": r.script("silent", "exit"),
		"(exit status 2) before its handshake, saying \"bad key $KEY\"": fails,
		"protocol 2 and this Belfry speaks 1: upgrade Belfry":           r.script("newer", `echo "1|2|unix|$PWD/socket|grpc"; exec sleep 600`),
		"protocol 0 and this Belfry speaks 1: rebuild the plugin":       r.script("older", `echo "1|0|unix|$PWD/socket|grpc"; exec sleep 600`),
		"connecting to the plugin":                                      r.script("deaf", `echo "1|1|unix|$PWD/socket|grpc"; exec sleep 600`),
	} {
		_, err := r.Begin().Start(entry)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, r.Status())
}

func TestRunningAPluginByHandSaysHowToUseIt(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), self(t), "plugin").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "plugins:\n  - path: ")
}
