package bench

import (
	"fmt"
	"sync"
	"time"
)

const (
	batchSize = 256
	// perName is how many live alerts of one name Belfry keeps apart.
	perName  = 100_000
	services = 2000
	// groupWait leaves time to post a whole group before its first message.
	groupWait = 20 * time.Second
	// quiet is how long the receiver must hear nothing for a system to count as done.
	// It outlasts a lease of Belfry's, and takes in the writes that follow the sends.
	quiet = 4 * time.Second
)

// appendLabels writes an alert's labels: six, and any extra ones. A group's members
// are neighbours, as they are when one rule of Prometheus's fires.
func (t *trial) appendLabels(body []byte, item int) []byte {
	name := 0
	if t.manyNames || t.size > perName {
		name = item % 100
	}
	body = fmt.Appendf(body, `"labels":{"alertname":"Storm%d",%s%d","instance":"host-%d:9100","service":"svc-%d","severity":"warning","group":"g%d"`,
		name, itemLabel, item, item, item%services, item*t.groups/t.size)
	for i := range t.extraLabels {
		body = fmt.Appendf(body, `,"label_%d":"value-%d"`, i, item%(i+2))
	}
	return append(body, '}')
}

// batch prepares up to size alerts as Prometheus posts them.
func (t *trial) batch(first, size int, startsAt time.Time, lasting time.Duration) []byte {
	rest := fmt.Sprintf(`,"annotations":{"summary":"The error rate is high"},"startsAt":%q,"endsAt":%q},`,
		startsAt.UTC().Format(time.RFC3339Nano), startsAt.Add(lasting).UTC().Format(time.RFC3339Nano))
	body := []byte{'['}
	for item := first; item < min(first+size, t.size); item++ {
		body = append(t.appendLabels(append(body, '{'), item), rest...)
	}
	body[len(body)-1] = ']'
	return body
}

// newAlerts prepares all alerts, so many to a body.
func (t *trial) newAlerts(size int) (bodies [][]byte) {
	for first := 0; first < t.size; first += size {
		bodies = append(bodies, t.batch(first, size, time.Now(), time.Hour))
	}
	return bodies
}

// nativeAlert is the body for Belfry's own API.
func (t *trial) nativeAlert(item int, summary string) []byte {
	return append(t.appendLabels(fmt.Appendf(nil, `{"summary":%q,`, summary), item), '}')
}

// broadcast posts to all replicas side by side, and to each in order, as Prometheus does.
func (t *trial) broadcast(bodies ...[]byte) {
	var posters sync.WaitGroup
	for _, replica := range t.nodes {
		posters.Go(func() {
			url := replica.url("/api/v2/alerts")
			for _, body := range bodies {
				t.post(url, body)
			}
		})
	}
	posters.Wait()
}

// settle waits for all alerts, and then for as long as the system might repeat one.
func (t *trial) settle() {
	if t.awaitItems(t.size) {
		t.sleep(time.Duration(t.replicas-1) * t.system.holdback)
	}
	for heard := -1; heard != t.receiver.count() && t.running(); t.sleep(quiet) {
		heard = t.receiver.count()
	}
}

// tally records what was lost or repeated. It returns when each alert first arrived.
func (t *trial) tally() map[int]instant {
	firsts, repeats := map[int]instant{}, 0
	for item, times := range t.receiver.timeline() {
		if len(times) > 0 {
			firsts[item] = times[0]
			repeats += len(times) - 1
		}
	}
	t.figures[lost], t.figures[duplicates] = float64(t.size-len(firsts)), float64(repeats)
	return firsts
}

// tallySince also records how long it took to get all alerts out, if they all came.
func (t *trial) tallySince(start instant) {
	firsts, last := t.tally(), start
	for _, at := range firsts {
		last = max(last, at)
	}
	if len(firsts) == t.size {
		t.recordTime(last - start)
	}
}

// tallyEach also records the delay of each alert, if they all came.
func (t *trial) tallyEach(posted []instant) {
	var delays []float64
	for item, at := range t.tally() {
		delays = append(delays, milliseconds(at-posted[item]))
	}
	if len(delays) == t.size {
		t.recordDelays(delays)
	}
}

func (t *trial) recordTime(took time.Duration) {
	t.figures[allOut], t.figures[timeEach] = took.Seconds(), took.Seconds()*1e6/float64(t.size)
}
