package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

func TestAlertsGoOutAndJobsRunWhateverAilsRedis(t *testing.T) {
	t.Parallel()
	type server = testkit.RedisServer
	for name, ailment := range map[string]struct{ begin, end func(*server) }{
		"stopped":   {(*server).Stop, (*server).Restart},
		"hanging":   {(*server).Freeze, (*server).Thaw},
		"full":      {(*server).Fill, (*server).Unfill},
		"read-only": {(*server).ReadOnly, (*server).Writable},
	} {
		t.Run(name, func(t *testing.T) {
			r := withRedis(t)
			a := r.start(lowCreditRule + tickJob)
			r.settle(a)

			ailment.begin(r.redis)
			began := time.Now()
			r.post(a, lowCredit("acme"), "notified")
			first := r.hook.Await(1, "LowCredit")[0].At.Sub(began)
			assert.Less(t, first, 10*time.Second, "1.5 s and the send, with room for a busy machine")

			r.awaitStore(0, a)
			var waits []time.Duration
			for _, later := range many("Later", 9) {
				began := time.Now()
				r.post(a, later, "notified")
				waits = append(waits, time.Since(began))
			}
			assert.Less(t, slices.Min(waits), time.Second, "later alerts do not wait for Redis")
			t.Logf("the first alert took %s to arrive, and later posts %s to %s", first, slices.Min(waits), slices.Max(waits))
			r.hook.Await(len(waits), "Later")
			r.hook.Await(1, "BelfryStoreDown")
			r.awaitWindows(2)

			ailment.end(r.redis)
			r.awaitLastWord("BelfryStoreDown", resolved)
			r.post(a, lowCredit("acme"), "duplicate")
			r.settle(a)
			r.heard("LowCredit", firing)
			r.heard("BelfryStoreDown", firing, resolved)
			assert.Len(t, r.hook.Messages("Later"), len(waits))
		})
	}
}

func TestAReplicaStartsWithoutRedis(t *testing.T) {
	r := withRedis(t)
	r.redis.Stop()
	a := r.start(lowCreditRule + tickJob)
	assert.Equal(t, http.StatusOK, a.Request(http.MethodGet, "/-/healthy", nil).Status)
	r.post(a, lowCredit("acme"), "notified")
	r.hook.Await(1, "LowCredit")
	r.hook.Await(1, "BelfryStoreDown")
	r.awaitWindows(2)

	r.redis.Restart()
	r.awaitLastWord("BelfryStoreDown", resolved)
	b := r.start(lowCreditRule)
	r.post(b, lowCredit("acme"), "duplicate")
	r.settle(a, b)
	r.heard("LowCredit", firing)
}

func TestAWholeOutageOfRedis(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	known, ending, fresh := alert{Name: "Known"}, alert{Name: "Ending"}, alert{Name: "Fresh"}
	silence(a, "alertname=Muted", "1h")
	a.PostAll([]alert{known, ending})
	r.settle(a, b)
	r.awaitListed(b, "Known", 1)

	// Bad news goes out, once per replica. Good news waits.
	r.redis.Stop()
	var freshID string
	for _, to := range []*replica{a, b} {
		r.post(to, known, "duplicate")
		r.post(to, alert{Name: "Muted"}, "silenced")
		freshID = r.post(to, fresh, "notified")
		r.post(to, fresh, "duplicate")
	}
	r.post(b, ending.Resolved(), "deferred")
	r.hook.Await(2, "Fresh")
	r.hook.Await(2, "BelfryStoreDown")
	r.overtake(a, b)
	r.heard("Ending", firing)

	// The data folder carries a replica through a restart.
	b.Restart()
	r.post(b, fresh, "duplicate")
	r.post(b, alert{Name: "Muted"}, "silenced")

	r.redis.Restart()
	r.awaitLastWord("Ending", resolved)
	r.awaitLastWord("BelfryStoreDown", resolved)
	r.awaitWhy(a, freshID, "while Redis was away")
	newcomer := r.start("")
	r.post(newcomer, fresh, "duplicate")
	r.post(newcomer, fresh.Resolved(), "resolved")
	r.awaitLastWord("Fresh", resolved)

	r.settle(a, b, newcomer)
	r.heard("Known", firing)
	r.heard("Muted")
	r.heard("Ending", firing, resolved)
	r.heard("Fresh", firing, firing, resolved)
	r.heard("BelfryStoreDown", firing, firing, resolved)
}

func TestWhatIsAcceptedInAnOutageSurvivesKill9(t *testing.T) {
	r := withRedis(t)
	a := r.start("")
	r.redis.Stop()
	r.hook.Down()
	r.post(a, alert{Name: "HostDown"}, "notified")
	a.Kill()

	r.hook.Mend()
	a.Restart()
	r.hook.Await(1, "HostDown")
	r.redis.Restart()
	r.awaitStore(1, a)
	r.settle(a)
	r.heard("HostDown", firing)
}

func TestWhatWasQueuedInRedisGoesOutWhileItIsAway(t *testing.T) {
	r := withRedis(t)
	a := r.start("")
	r.hook.Fail(http.StatusServiceUnavailable, 0)
	r.awaitWhy(a, a.Post(alert{Name: "HostDown"}).ID, "next try in")
	r.redis.Stop()
	r.hook.Mend()
	r.hook.Await(1, "HostDown")

	r.redis.Restart()
	r.awaitStore(1, a)
	r.settle(a)
	assert.Len(t, distinct(each(r.hook.Attempts("HostDown"), func(m message) string { return m.Key })), 1, "any repeat has the same key")
}

func TestRedisComesBackEmpty(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	id := silence(a, "alertname=Muted", "1h")
	a.Post(alert{Name: "Known"})
	r.settle(a, b)
	r.redis.Kill()
	r.post(a, alert{Name: "Fresh"}, "notified")
	r.hook.Await(1, "Fresh")
	r.awaitStore(0, a, b)

	r.redis.RestartEmpty()
	newcomer := r.start("")
	r.await("the silence to be put back", func() bool {
		var page struct{ Items []struct{ ID string } }
		newcomer.Get("/v1/silences", &page)
		return len(page.Items) == 1 && page.Items[0].ID == id
	})
	r.post(newcomer, alert{Name: "Muted"}, "silenced")
	for _, name := range []string{"Known", "Fresh"} {
		r.awaitListed(newcomer, name, 1)
		r.post(newcomer, alert{Name: name}.Resolved(), "resolved")
		r.awaitLastWord(name, resolved)
	}
	r.settle(a, b, newcomer)
	r.heard("Fresh", firing, resolved)
	r.heard("Muted")
}

func TestARedisThatMayEvictIsAnAlert(t *testing.T) {
	r := withRedis(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru")
	r.start("")
	r.awaitLastWord("BelfryStoreEvicts", firing)
	r.redis.Do("CONFIG", "SET", "maxmemory-policy", "noeviction")
	r.awaitLastWord("BelfryStoreEvicts", resolved)
}

func TestAJobThatIsNotSafeToRepeatWaitsForRedis(t *testing.T) {
	r := withRedis(t)
	r.redis.Stop()
	rules := strings.Replace(tickJob, "overlap:", "on_store_down: wait, overlap:", 1)
	a, b := r.start(rules), r.start(rules)
	r.hook.Await(2, "BelfryStoreDown")
	time.Sleep(2 * time.Second) // two windows
	assert.Empty(t, r.runs())

	r.redis.Restart()
	r.awaitStore(1, a, b)
	r.awaitWindows(2)
	r.assertEachWindowRanOnce()
}

func TestAnAcknowledgementInAnOutageStopsTheEscalationAfterIt(t *testing.T) {
	r := withRedis(t)
	rules := "routes: [{notify: [hook], escalate: [{after: 1h, notify: [hook]}]}]"
	a, b := r.start(rules), r.start(rules)
	id := a.Post(alert{Name: "HostDown"}).ID
	r.awaitListed(b, "HostDown", 1)
	r.redis.Stop()
	b.Call(http.MethodPost, "/v1/alerts/"+id+"/ack", map[string]string{"by": "on-call"}, nil)

	r.redis.Restart()
	r.awaitWhy(a, id, "acknowledged by on-call")
	r.awaitWhy(a, id, "the acknowledgement runs out")
	assert.NotContains(t, a.Request(http.MethodGet, "/v1/alerts/"+id, nil).Body, "escalates at")
}

func TestAFaultThatComesBackInAnOutageEndsUpFiring(t *testing.T) {
	r := withRedis(t)
	a, b := r.start(""), r.start("")
	down := alert{Name: "HostDown"}
	a.Post(down)
	r.settle(a, b)
	r.redis.Stop()
	r.post(a, down.Resolved(), "deferred")
	r.overtake(a)
	b.Post(down)
	b.Stop()

	// The older word reaches Redis first, and the newer one only when its replica is back.
	r.redis.Restart()
	r.awaitLastWord("HostDown", resolved)
	b.Restart()
	r.awaitListed(a, "HostDown", 1)
	r.awaitLastWord("HostDown", firing)
}
