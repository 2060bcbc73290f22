package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

// withPager returns a second receiver, and rules in which it is the notifier "pager",
// which takes the alerts named Page. The rest go to "hook".
func (r *rig) withPager(fields ...string) (pager *belfrytest.Receiver, rules string) {
	pager = belfrytest.NewReceiver(r)
	return pager, fmt.Sprintf("notifiers: [%s, %s]\nroutes: [{match: {alertname: Page}, notify: [pager]}, {notify: [hook]}]\n",
		r.hook.Notifier("hook"), pager.Notifier("pager", fields...))
}

func TestAReceiverThatRecoversGetsOneMessage(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	r.hook.Fail(http.StatusInternalServerError, 0)
	id := r.post(a, alert{Name: "HostDown"}, "notified")
	r.post(b, alert{Name: "HostDown"}, "duplicate")
	r.hook.AwaitAttempts(2, "HostDown")
	r.awaitWhy(b, id, "hook answered 500")

	r.hook.Mend()
	r.hook.Await(1, "HostDown")
	r.settle(a, b)
	r.heard("HostDown", firing)
	keys := distinct(each(r.hook.Attempts("HostDown"), func(m message) string { return m.Key }))
	require.Len(t, keys, 1, "the idempotency key stays the same")
	assert.NotEmpty(t, keys[0])
}

func TestRetryAfterIsHonoured(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	r.hook.Fail(http.StatusTooManyRequests, 3*time.Second)
	a.Post(alert{Name: "HostDown"})
	r.hook.AwaitAttempts(1)
	r.hook.Mend()

	r.hook.Await(1, "HostDown")
	attempts := r.hook.Attempts("HostDown")
	assert.GreaterOrEqual(t, attempts[1].At.Sub(attempts[0].At), 2900*time.Millisecond)
	r.settle(a, b)
	r.heard("HostDown", firing)
}

func TestAnotherReplicaFinishesTheSendOfOneThatDied(t *testing.T) {
	r := withRedis(t)
	a := r.start("")
	r.hook.Hang()
	a.Post(alert{Name: "HostDown"})
	first := r.hook.AwaitAttempts(1)[0]
	a.Kill()

	b := r.start("")
	r.hook.AwaitAttempts(2, "HostDown")
	r.hook.Mend()
	assert.Equal(t, first.Key, r.hook.Await(1, "HostDown")[0].Key)
	r.settle(b)
	r.heard("HostDown", firing)
}

func TestMessagesKeepTheirOrderThroughAnOutageOfTheReceiver(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	r.hook.Down()
	down := alert{Name: "HostDown"}
	for range 2 {
		r.post(a, down, "notified")
		r.post(b, down.Resolved(), "resolved")
	}
	r.hook.Mend()
	r.hook.Await(4, "HostDown")
	r.settle(a, b)
	r.heard("HostDown", firing, resolved, firing, resolved)
}

func TestARetryNeverBecomesAResolveForOneWhoOptedOut(t *testing.T) {
	r := withRedis(t)
	pager, rules := r.withPager("send_resolved: false")
	a := r.start(rules)
	pager.Down()
	page := alert{Name: "Page"}
	id := r.post(a, page, "notified")
	r.post(a, page.Resolved(), "resolved")

	pager.Mend()
	r.awaitWhy(a, id, "pager has send_resolved: false")
	r.post(a, page, "notified") // a new episode is news all the same
	pager.Await(2)
	r.settle(a)
	assert.Equal(t, []string{firing, firing}, each(pager.Messages(), statusOf))
}

func TestTheFallbackIsToldOfAP0AtOnceAndHearsItsEnd(t *testing.T) {
	r := withRedis(t)
	pager, rules := r.withPager("fallback: hook")
	a, b := r.start(rules), r.start(rules)
	pager.Fail(http.StatusServiceUnavailable, 0)
	page := alert{Name: "Page", Priority: "P0"}
	a.Post(page)
	assert.Equal(t, "pager", r.hook.Await(1, "Page")[0].FallbackFor)

	pager.Mend()
	pager.Await(1)
	r.post(b, page.Resolved(), "resolved")
	pager.Await(2)
	r.hook.Await(2, "Page")
	r.settle(a, b)
	r.heard("Page", firing, resolved)
	assert.Equal(t, []string{firing, resolved}, each(pager.Messages(), statusOf))
}

func TestARefusalIsADeadLetterThatAlertsAndReplaysThePresentState(t *testing.T) {
	r := withRedis(t)
	pager, rules := r.withPager("fallback: hook")
	a, b := r.start(rules), r.start(rules)
	pager.Fail(http.StatusBadRequest, 0)
	id := a.Post(alert{Name: "Page", Summary: "90% full"}).ID
	assert.Equal(t, "pager", r.hook.Await(1, "Page")[0].FallbackFor)
	assert.Equal(t, "pager", r.hook.Await(1, "BelfryDeadLetters")[0].CommonLabels["notifier"])

	var letters struct {
		Items []struct{ ID, Subject, Error string }
	}
	b.Get("/v1/dead-letters", &letters)
	require.Len(t, letters.Items, 1)
	assert.Equal(t, id, letters.Items[0].Subject)
	assert.Contains(t, letters.Items[0].Error, "400")

	r.post(b, alert{Name: "Page", Summary: "99% full"}, "duplicate")
	pager.Mend()
	b.Call(http.MethodPost, "/v1/dead-letters/replay", map[string]any{"ids": []string{letters.Items[0].ID}}, nil)
	assert.Equal(t, "99% full", pager.Await(1)[0].CommonAnnotations["summary"])

	r.awaitLastWord("BelfryDeadLetters", resolved)
	r.settle(a, b)
	r.heard("BelfryDeadLetters", firing, resolved)
	assert.Len(t, pager.Attempts(), 2, "a refusal is not retried")
}

func TestAP0AndOtherNotifiersOvertakeABacklog(t *testing.T) {
	r := withRedis(t)
	pager, rules := r.withPager("timeout: 5m")
	a := r.start(rules)
	pager.Hang()
	const backlog = 500
	a.PostAll(many("Page", backlog))
	pager.AwaitAttempts(1)

	a.Post(alert{Name: "Page", Priority: "P0"})
	r.await("the P0 to reach the receiver", func() bool {
		return len(distinct(each(pager.Attempts(), func(m message) string { return m.Priority }))) == 2
	})
	r.overtake(a)
	assert.Less(t, len(pager.Attempts()), backlog/2, "most of the backlog still waits")

	pager.Mend()
	r.await("the whole backlog", func() bool { return len(distinct(each(pager.Messages(), label("n")))) == backlog+1 })
}

func TestAGroupGathersWhatDifferentReplicasHeard(t *testing.T) {
	r := withRedis(t)
	a, b, c := r.startThree(`routes:
  - {match: {alertname: DiskFull}, notify: [hook], group_by: [alertname], group_wait: 4s, group_interval: 1s}
  - notify: [hook]`)
	disks := many("DiskFull", 3)
	for i, to := range []*replica{a, b, c} {
		to.Post(disks[i])
	}
	a.Kill()
	r.await("a message with all three", func() bool {
		told := r.hook.Messages("DiskFull")
		return len(told) > 0 && len(told[len(told)-1].Alerts) == 3
	})
	assert.Less(t, len(r.hook.Messages("DiskFull")), 3)

	for _, disk := range disks {
		b.Post(disk.Resolved())
	}
	r.awaitLastWord("DiskFull", resolved)
}
