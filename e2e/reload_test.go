package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// named returns rules whose only notifier has this name.
func (r *rig) named(notifier string) string {
	return "notifiers: [" + r.hook.Notifier(notifier) + "]\n"
}

// assertSendsTo posts a new alert, and looks at which notifier it reaches.
func (r *rig) assertSendsTo(from *replica, notifier string) {
	r.Helper()
	r.overtake(from)
	assert.Equal(r, notifier, r.hook.Messages(fmt.Sprint("Barrier", r.barriers))[0].Receiver)
}

func (r *rig) awaitNewRules(on *replica, change func()) {
	r.Helper()
	before := statusFrom(on).Rules.Hash
	change()
	r.await("the new rules", func() bool { return statusFrom(on).Rules.Hash != before })
}

func TestRulesReloadWhenTheirFileChangesOnSIGHUPAndOnRequest(t *testing.T) {
	r := alone(t)
	a := r.start(r.named("first") + lowCreditRule)
	r.post(a, lowCredit("acme"), "notified")
	r.hook.Await(1)

	r.awaitNewRules(a, func() { a.WriteRules(r.named("second") + lowCreditRule) })
	r.assertSendsTo(a, "second")

	// The files are as they were, so only the signal can cause this load.
	loads := func() int { return strings.Count(a.Output(), "rules loaded") }
	r.await("the log of the second load", func() bool { return loads() == 2 })
	a.Signal(syscall.SIGHUP)
	r.await("a third load", func() bool { return loads() == 3 })

	a.Reload(r.named("third") + lowCreditRule)
	r.assertSendsTo(a, "third")
	r.post(a, lowCredit("acme"), "duplicate")
}

func TestBadRulesAlertAndLeaveTheOldOnesRunning(t *testing.T) {
	r := withRedis(t)
	a := r.start(tickJob)
	a.WriteRules("jobs:\n  - name: tick\n    evry: 1s\n")
	told := r.hook.Await(1, "BelfryRulesInvalid")[0]
	assert.Contains(t, told.CommonAnnotations["description"], "rules.yaml:3:5")
	assert.Zero(t, a.Metric("belfry_rules_valid"))

	reply := a.Request(http.MethodPost, "/-/reload", nil)
	assert.Equal(t, http.StatusBadRequest, reply.Status)
	assert.Contains(t, reply.Body, "rules.yaml:3:5")
	r.awaitWindows(2)

	a.WriteRules("\n")
	assert.Contains(t, a.Request(http.MethodPost, "/-/reload", nil).Body, "has become empty")
	require.NoError(t, os.Remove(a.RulesPath))
	assert.Equal(t, http.StatusBadRequest, a.Request(http.MethodPost, "/-/reload", nil).Status)
	r.assertSendsTo(a, "hook")

	a.WriteRules(r.rules(tickJob))
	r.awaitLastWord("BelfryRulesInvalid", resolved)
	r.heard("BelfryRulesInvalid", firing, resolved)
}

func TestRulesFollowTheSymlinkSwapOfAConfigMap(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"folder": "mount", "file": "mount/rules.yaml"} {
		t.Run(name, func(t *testing.T) {
			r := alone(t)
			publish := func(version string) {
				r.write("mount/.."+version+"/rules.yaml", r.named(version))
				require.NoError(t, os.Symlink(".."+version, r.path("mount/..data_tmp")))
				require.NoError(t, os.Rename(r.path("mount/..data_tmp"), r.path("mount/..data")))
			}
			publish("v1")
			require.NoError(t, os.Symlink("..data/rules.yaml", r.path("mount/rules.yaml")))
			a := r.startWith(options{RulesPath: r.path(path)})

			for _, step := range [][2]string{{"v1", "v2"}, {"v2", "v3"}} {
				r.awaitNewRules(a, func() {
					publish(step[1])
					require.NoError(t, os.RemoveAll(r.path("mount/.."+step[0])))
				})
				r.assertSendsTo(a, step[1])
			}
			r.heard("BelfryRulesInvalid")
		})
	}
}

// startBusy returns a replica that is in the middle of a send, and of a run of the job "long".
func (r *rig) startBusy(args ...string) *replica {
	r.Helper()
	a := r.startWith(options{Args: args, Rules: fmt.Sprintf("notifiers: [%s]\njobs: [{name: long, cron: '0 0 29 2 *', run: %s}]\n",
		r.hook.Notifier("hook", "timeout: 5m"), gatedRun)})
	r.hook.Hang()
	a.Post(alert{Name: "HostDown"})
	a.Call(http.MethodPost, "/v1/jobs/long/run", nil, nil)
	r.hook.AwaitAttempts(1)
	r.awaitFile("started")
	return a
}

func TestAReloadInterruptsNoSendAndNoRun(t *testing.T) {
	r := withRedis(t)
	a := r.startBusy()
	a.Reload(r.rules("jobs: [{name: long, cron: '0 0 29 2 *', run: 'exit 1'}]"))
	// Long enough for the replica to look at whether the old rules may be closed.
	r.awaitNewRules(a, func() { a.WriteRules(r.rules("jobs: [{name: long, cron: '0 0 29 2 *', run: 'exit 2'}]")) })

	r.write("gate", "")
	r.hook.Mend()
	assert.Equal(t, []string{"succeeded"}, r.awaitOutcomes(a, "long", 1))
	r.settle(a)
	r.heard("HostDown", firing)
	assert.Len(t, r.hook.Attempts("HostDown"), 1)
}

func TestARollingDeployWithDifferentRules(t *testing.T) {
	r := withRedis(t)
	pager, withPager := r.withPager()
	oldRules, newRules := lowCreditRule+tickJob, withPager+lowCreditRule+tickJob
	a, b := r.start(oldRules), r.start(oldRules)
	r.post(a, lowCredit("acme"), "notified")

	// Only the new replica knows the pager, so its work waits while that replica is away.
	c := r.start(newRules)
	pager.Down()
	id := r.post(c, alert{Name: "Page"}, "notified")
	c.Stop()
	pager.Mend()
	r.awaitWindows(4)
	assert.Empty(t, pager.Attempts())
	r.post(b, alert{Name: "Page"}.Resolved(), "resolved")

	for _, old := range []*replica{a, b} {
		old.Stop()
		old.WriteRules(newRules)
		old.Restart()
		r.post(old, lowCredit("acme"), "duplicate")
		r.awaitWindows(1)
	}
	assert.Equal(t, []string{firing, resolved}, each(pager.Await(2), statusOf))
	r.awaitWhy(a, id, "told pager")
	r.settle(a, b)
	r.heard("LowCredit", firing)
	assert.Zero(t, a.Metric("belfry_dead_letters"))
	r.assertEachWindowRanOnce()
}
