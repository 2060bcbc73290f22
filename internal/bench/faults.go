package bench

import "time"

// failover kills the first replica halfway through a steady stream of alerts. That is
// Alertmanager's sender, since its replicas take turns in the order of their start.
func failover(t *trial) {
	const stream = 4 * time.Second
	bodies, posted := t.newAlerts(1), make([]instant, t.size)
	start := now()
	var stop func(int)
	for item, body := range bodies {
		t.sleep(start + stream*time.Duration(item)/time.Duration(t.size) - now())
		if item == t.size/2 {
			t.nodes[0].kill()
			t.nodes = t.nodes[1:]
			stop = t.meter()
		}
		posted[item] = now()
		t.broadcast(body)
	}
	t.settle()
	stop(t.size)
	t.tallyEach(posted)
}

// crash kills all replicas while they owe every alert, and starts them on the same data.
func crash(t *trial) {
	t.receiver.close()
	t.broadcast(t.newAlerts(batchSize)...)
	t.sleep(time.Second)
	dead := t.nodes
	for _, replica := range dead {
		replica.kill()
	}
	t.client.CloseIdleConnections()
	t.check(t.receiver.listen())
	t.nodes = nil
	start := now()
	for _, replica := range dead {
		t.launchReplica(&process{address: replica.address, argv: replica.argv}, readyPath)
	}
	stop := t.meter()
	t.settle()
	stop(t.size)
	t.tallySince(start)
}

// flaky has the receiver answer 503 for a while.
func flaky(t *trial) {
	const outage = 35 * time.Second
	bodies := t.newAlerts(batchSize)
	t.receiver.refusing.Store(true)
	t.deliver(func() {
		t.broadcast(bodies...)
		t.sleep(outage)
		t.receiver.refusing.Store(false)
		// A second sender could be as far into its backoff as the outage was long.
		t.sleep(outage)
	})
}
