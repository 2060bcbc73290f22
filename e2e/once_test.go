package e2e

import (
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnAlertIsToldOnceThoughTheReplicasAreReplaced(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(lowCreditRule), r.start(lowCreditRule)
	r.post(a, lowCredit("acme"), "notified")
	r.post(b, lowCredit("acme"), "duplicate")
	a.Stop()
	b.Stop()

	fresh := r.start(lowCreditRule)
	again := lowCredit("acme")
	again.Labels["credits"] = "2"
	id := r.post(fresh, again, "duplicate")
	r.post(fresh, lowCredit("globex"), "notified")

	r.settle(fresh)
	assert.Equal(t, []string{"acme", "globex"}, each(r.hook.Messages("LowCredit"), label("builder")))
	r.awaitWhy(fresh, id, "not sent: told hook at")
}

func TestAP0IsSentFromBothReplicas(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	for i, to := range []*replica{a, b} {
		r.post(to, alert{Name: "PaymentsDown", Priority: "P0"}, "notified")
		r.hook.Await(i+1, "PaymentsDown")
		r.settle(to)
	}
	assert.Len(t, distinct(each(r.hook.Messages("PaymentsDown"), func(m message) string { return m.Key })), 2)
	r.heard("PaymentsDown", firing, firing)
}

func TestThreeSendersToThreeReplicasMakeOneMessage(t *testing.T) {
	r := withRedis(t)
	a, b, c := r.startThree("")
	hosts := many("HostDown", 20)
	var senders sync.WaitGroup
	for _, to := range []*replica{a, b, c, a, b, c, a, b, c} {
		senders.Go(func() {
			reply, err := to.Try(http.MethodPost, "/v1/alerts", hosts)
			assert.NoError(t, err)
			assert.Equal(t, http.StatusOK, reply.Status, reply.Body)
		})
	}
	senders.Wait()

	r.hook.Await(len(hosts), "HostDown")
	r.settle(a, b, c)
	assert.ElementsMatch(t, each(hosts, func(one alert) string { return one.Labels["n"] }), each(r.hook.Messages("HostDown"), label("n")))
	r.awaitListed(c, "HostDown", len(hosts))
}

func TestADayLongKeyOutlastsManyOthersInMemoryAlone(t *testing.T) {
	r := withRedis(t)
	a := r.start(lowCreditRule)
	r.post(a, lowCredit("acme"), "notified")
	r.settle(a)

	r.redis.Stop()
	a.PostAll(many("Other", 600))
	r.post(a, lowCredit("acme"), "duplicate")
	r.hook.Await(600, "Other")
	r.overtake(a)
	r.heard("LowCredit", firing)
}

func TestAnAcceptedAlertSurvivesKill9WhileItsReceiverIsDown(t *testing.T) {
	onBothStores(t, func(r *rig) {
		r.hook.Down()
		a := r.start(lowCreditRule)
		r.post(a, lowCredit("acme"), "notified")
		a.Kill()

		r.hook.Mend()
		a.Restart()
		r.hook.Await(1, "LowCredit")
		r.settle(a)
		r.heard("LowCredit", firing)
	})
}

func TestARestartSendsNothingNew(t *testing.T) {
	onBothStores(t, func(r *rig) {
		a := r.start(lowCreditRule)
		r.post(a, lowCredit("acme"), "notified")
		for range 2 {
			a.Restart()
			r.post(a, lowCredit("acme"), "duplicate")
		}
		r.settle(a)
		r.heard("LowCredit", firing)
	})
}

func TestAReplicaThatTicksLateFindsTheWindowTaken(t *testing.T) {
	r := withRedis(t)
	r.start(tickJob)
	r.start(tickJob)
	for range 3 {
		// The third comes in the middle of a window that has been run.
		r.awaitWindows(1)
		late := r.start(tickJob)
		r.awaitWindows(2)
		late.Stop()
	}
	r.assertEachWindowRanOnce()
}

func TestAReplicaThatWakesLateFindsTheWindowTaken(t *testing.T) {
	r := withRedis(t)
	a, _, _ := r.startThree(tickJob)
	r.awaitWindows(1)
	for range 3 {
		// It sleeps through a tick, but too briefly for a call to Redis to time out.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1900 * time.Millisecond)))
		a.Signal(syscall.SIGSTOP)
		time.Sleep(300 * time.Millisecond)
		a.Signal(syscall.SIGCONT)
	}
	r.awaitWindows(2)
	r.assertEachWindowRanOnce()
}

func TestNamespacesShareNothing(t *testing.T) {
	r := withRedis(t)
	for _, namespace := range []string{"staging", "production"} {
		r.post(r.startWith(options{Args: []string{"--namespace", namespace}}), lowCredit("acme"), "notified")
	}
	r.hook.Await(2, "LowCredit")
}
