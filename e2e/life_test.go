package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASilenceHoldsOnEveryReplicaAtOnce(t *testing.T) {
	r := withRedis(t)
	a, b, c := r.startThree("")
	var last, id string
	for _, disk := range many("DiskFull", 10) {
		last = silence(a, fmt.Sprintf("n=%q", disk.Labels["n"]), "1h")
		disk.Priority = "P0"
		id = r.post(b, disk, "silenced")
	}
	r.awaitWhy(c, id, "disk swap")
	r.settle(a, b, c)
	r.heard("DiskFull")

	// What still fires is told when its silence ends, without another post.
	b.Kill()
	c.Call(http.MethodDelete, "/v1/silences/"+last, nil, nil)
	r.hook.Await(1, "DiskFull")
	r.settle(a, c)
	assert.Equal(t, []string{"9"}, each(r.hook.Messages("DiskFull"), label("n")))
}

func TestWhoeverHeardItFireHearsItEndThoughSilencedAndRerouted(t *testing.T) {
	r := withRedis(t)
	pager, rules := r.withPager()
	a := r.start(rules)
	page := alert{Name: "Page"}
	a.Post(page)
	pager.Await(1)

	silence(a, "alertname=Page", "1h")
	a.Reload(fmt.Sprintf("notifiers: [%s, %s]\nroutes: [{notify: [hook]}]", r.hook.Notifier("hook"), pager.Notifier("pager")))
	r.post(a, page.Resolved(), "resolved")
	assert.Equal(t, []string{firing, resolved}, each(pager.Await(2), statusOf))
	r.settle(a)
	r.heard("Page")
}

func TestEscalationOutlivesItsReplicaAndEndsAtAnAcknowledgement(t *testing.T) {
	r := withRedis(t)
	pager, _ := r.withPager()
	rules := fmt.Sprintf(`notifiers: [%s, %s]
routes:
  - {match: {alertname: Page}, notify: [hook], escalate: [{after: 8s, notify: [pager]}]}
  - notify: [hook]`, r.hook.Notifier("hook"), pager.Notifier("pager"))
	a, b := r.start(rules), r.start(rules)
	pages := many("Page", 2)
	b.Call(http.MethodPost, "/v1/alerts/"+a.Post(pages[0]).ID+"/ack", map[string]string{"by": "on-call"}, nil)
	began := time.Now()
	a.Post(pages[1])
	a.Kill()

	escalated := pager.Await(1)[0]
	assert.Equal(t, "escalated", escalated.Reason)
	assert.GreaterOrEqual(t, escalated.At.Sub(began), 7*time.Second)
	r.settle(b)
	assert.Equal(t, []string{"1"}, each(pager.Messages(), label("n")))
}

func TestACauseOnOneReplicaInhibitsOnAnother(t *testing.T) {
	r := withRedis(t)
	a, b, _ := r.startThree(`inhibit: [{when: 'alertname="NodeDown"', mute: 'alertname="SlowQueries"', equal: [n]}]`)
	cause, effects := many("NodeDown", 1)[0], many("SlowQueries", 2)
	a.Post(cause)
	r.post(b, effects[0], "inhibited")
	r.post(b, effects[1], "notified")
	r.hook.Await(1, "SlowQueries")

	a.Post(cause.Resolved())
	assert.Equal(t, []string{"1", "0"}, each(r.hook.Await(2, "SlowQueries"), label("n")))
}

func TestAnAlertThatIsNoLongerHeardIsNeverCalledRecovered(t *testing.T) {
	r := withRedis(t)
	a := r.start("alerts: [{name: Once, dedup: 1s, expire: 2s}]")
	id := a.Post(alert{Name: "Once"}).ID
	r.awaitWhy(a, id, "left the firing list without a message")
	r.awaitListed(a, "Once", 0)
	r.settle(a)
	r.heard("Once", firing)

	r.post(a, alert{Name: "Once"}.Resolved(), "resolved")
	r.awaitLastWord("Once", resolved)
}

func TestLateInputChangesNothingOnAnyReplica(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	r.post(a, alert{Name: "Order", Version: 1}, "notified")
	r.post(b, alert{Name: "Order", Version: 3}.Resolved(), "resolved")
	r.post(a, alert{Name: "Order", Version: 2}, "late")
	r.hook.Await(2, "Order")
	r.settle(a, b)
	r.heard("Order", firing, resolved)
}

func TestAFlappingAlertIsHeldOpenPastItsReplicasDeath(t *testing.T) {
	r := withRedis(t)
	rules := "alerts: [{name: Flaps, keep_firing_for: 6s}]"
	a, b := r.start(rules), r.start(rules)
	flaps := alert{Name: "Flaps"}
	id := b.Post(flaps).ID
	r.awaitWhy(b, id, "told hook (new)")
	for range 3 {
		r.post(b, flaps, "duplicate")
		r.post(a, flaps.Resolved(), "resolving")
	}
	a.Kill()
	r.awaitLastWord("Flaps", resolved)
	r.heard("Flaps", firing, resolved)
}
