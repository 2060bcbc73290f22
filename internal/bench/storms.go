package bench

import "time"

// storm posts new alerts as fast as the replicas take them.
func storm(t *trial) {
	if t.cluttered {
		t.postSilences()
	}
	bodies := t.newAlerts(batchSize)
	t.deliver(func() { t.broadcast(bodies...) })
}

// trickle posts each alert to the native API once the last one is accepted.
func trickle(t *trial) {
	bodies := make([][]byte, t.size)
	for item := range bodies {
		bodies[item] = t.nativeAlert(item, "The error rate is high")
	}
	url := t.nodes[0].url("/v1/alerts")
	t.deliver(func() {
		for _, body := range bodies {
			t.post(url, body)
		}
	})
}

// deliver measures from the start of some work until the system has settled.
func (t *trial) deliver(work func()) {
	stop, start := t.meter(), now()
	work()
	t.settle()
	stop(t.size)
	if t.groups > 0 {
		start += groupWait
	}
	t.tallySince(start)
}

// resend posts alerts again that everyone has heard of.
func resend(t *trial) {
	var again [][]byte
	for first := 0; first < t.size; first += batchSize {
		// Alertmanager sends a group at once, half full, if its first alert is older than group_wait.
		startsAt := time.Now()
		t.broadcast(t.batch(first, batchSize, startsAt, time.Hour))
		again = append(again, t.batch(first, batchSize, startsAt, time.Hour+time.Minute))
	}
	t.settle()
	stop, start := t.meter(), now()
	t.broadcast(again...)
	t.recordTime(now() - start)
	t.sleep(quiet)
	stop(t.size)
	t.tally()
}

// latency posts each alert to a system at rest, once the last one has arrived.
func latency(t *trial) {
	bodies, posted := t.newAlerts(1), make([]instant, t.size)
	stop := t.meter()
	for item, body := range bodies {
		posted[item] = now()
		if t.broadcast(body); !t.awaitItems(item + 1) {
			break
		}
		t.sleep(5 * time.Millisecond)
	}
	t.settle()
	stop(t.size)
	t.tallyEach(posted)
}
