package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

func TestAPluginLosesNoSendToCrashesAndReloadsAndDiesWithItsReplica(t *testing.T) {
	r := withRedis(t)
	plugin := belfrytest.Build(t, "examples/plugins/jsonl")
	rules := func(release int) string {
		return fmt.Sprintf(`plugins: [{path: %q, env: {RELEASE: "%d"}}]
notifiers: [%s, {name: file, type: jsonl, with: {path: %q}}]
routes: [{match: {alertname: Load}, notify: [file]}, {notify: [hook]}]`, plugin, release, r.hook.Notifier("hook"), r.path("sent"))
	}
	a := r.start(rules(0))
	load := many("Load", 1200)
	var pids []int
	for round, batch := range slices.Collect(slices.Chunk(load, 200)) {
		pid := r.pluginPid(a, "jsonl", pids...)
		pids = append(pids, pid)
		a.PostAll(batch)
		if round%2 == 0 {
			require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
			r.hook.Await(1, "BelfryPluginFailing")
		} else {
			a.Reload(rules(round))
		}
	}

	keys := map[string][]string{}
	r.await("every send", func() bool {
		clear(keys)
		for _, line := range r.lines("sent") {
			var sent struct{ ID, Subject string }
			require.NoError(t, json.Unmarshal([]byte(line), &sent))
			keys[sent.Subject] = append(keys[sent.Subject], sent.ID)
		}
		return len(keys) == len(load)
	})
	for _, ids := range keys {
		assert.Len(t, distinct(ids), 1, "a send that a crash cut short is repeated under its id")
	}
	assert.Zero(t, a.Metric("belfry_dead_letters"))
	for _, replaced := range pids {
		r.awaitGone(replaced)
	}

	last := r.pluginPid(a, "jsonl", pids...)
	a.Kill()
	r.awaitGone(last)
}

// pluginPid waits for the replica's child that serves a type, other than those that are known.
func (r *rig) pluginPid(of *replica, serves string, known ...int) (pid int) {
	r.Helper()
	r.await("a process that serves "+serves, func() bool {
		for _, plugin := range statusFrom(of).Plugins {
			if slices.Contains(plugin.Types, serves) {
				pid = plugin.PID
			}
		}
		return pid > 0 && !slices.Contains(known, pid)
	})
	return pid
}

// awaitGone counts a zombie as gone, since a container may have no init to reap it.
func (r *rig) awaitGone(pid int) {
	r.Helper()
	r.await(fmt.Sprint("the end of the process ", pid), func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}
