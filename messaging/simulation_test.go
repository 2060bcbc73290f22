package messaging_test

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
)

var seeds = flag.Uint64("seeds", 2, "how many times to simulate each pattern at each interval")

// everything switches on what is off by default, and changes no limit.
var everything = checktest.With{"key": "key", "version": "version", "sender": "sender", "dead_letters": "dead", "probe": true}

func eachInterval(t *testing.T, name string, test func(t *testing.T, every time.Duration)) {
	for _, every := range []time.Duration{15 * time.Second, time.Minute} {
		t.Run(fmt.Sprint(name, "/", every), func(t *testing.T) {
			t.Parallel()
			test(t, every)
		})
	}
}

// during returns on for the first length of each period, and off for the rest.
func during[T any](at, period, length time.Duration, on, off T) T {
	if at%period < length {
		return on
	}
	return off
}

func TestSimulatedHealthyTrafficRaisesNothing(t *testing.T) {
	const s, m = time.Second, time.Minute
	for name, script := range map[string]func(w *world, at time.Duration){
		"idle":         func(w *world, _ time.Duration) { w.rate = 0 },
		"sparse":       func(w *world, _ time.Duration) { w.rate = 1.0 / 300 },
		"steady":       func(*world, time.Duration) {},
		"rising":       func(w *world, at time.Duration) { w.rate = at.Minutes() / 4 },
		"bursty":       func(w *world, at time.Duration) { w.rate, w.capacity = during(at, 2*m, 5*s, 100, 0.1), 15 },
		"slow handler": func(w *world, _ time.Duration) { w.rate, w.capacity = 0.5, 1 },
		"batch 10s":    func(w *world, _ time.Duration) { w.poll = 10 * s },
		"batch sparse": func(w *world, _ time.Duration) { w.poll, w.rate = 10*s, 0.1 },
		"batch 55s":    func(w *world, _ time.Duration) { w.poll = 55 * s },
		"batch 90s":    func(w *world, _ time.Duration) { w.poll = 90 * s },
		"rebalance":    func(w *world, at time.Duration) { w.capacity = during(at, 7*m, 45*s, 0, 1000.0) },
		"deploy":       func(w *world, at time.Duration) { w.members = during(at, 10*m, 90*s, 0, 2) },
		"catching up": func(w *world, at time.Duration) {
			w.members, w.capacity = during(at, 30*m, 100*s, 0, 2), 6.5/float64(len(w.partitions))
		},
	} {
		eachInterval(t, name, func(t *testing.T, every time.Duration) {
			var runs, alarms int
			for seed := range *seeds {
				for _, shape := range []struct {
					partitions int
					undated    bool
				}{{1, false}, {1, true}, {4, false}} {
					w := newWorld(t, seed, every, shape.partitions, everything)
					for w.script, w.undated = script, shape.undated; w.elapsed() < time.Hour; runs++ {
						if w.Run(); !assert.Empty(t, w.Firing(), "seed %d, %+v, at %s: %+v", seed, shape, w.elapsed(), w.Last.Findings) {
							alarms++
							break
						}
					}
				}
			}
			t.Logf("| %s | %s | %d runs | %d false alarms |", name, every, runs, alarms)
		})
	}
}

type fault struct {
	name, finding string
	partitions    int
	setup         func(w *world)
	begin         func(w *world)
	// within is the time to the alert at most, at either interval.
	within time.Duration
	// also may fire as a consequence.
	also []string
}

func faults() []fault {
	const m = time.Minute
	stop := func(w *world) { w.capacity = 0 }
	poll := func(w *world) { w.poll = 10 * time.Second }
	slow := func(w *world) { w.capacity = w.rate * 0.8 / float64(len(w.partitions)) }
	undated := func(w *world) { w.undated = true }
	return []fault{
		{name: "handler hangs", finding: messaging.ConsumerStalled, partitions: 1, begin: stop, within: 6 * m},
		{name: "all partitions hang", finding: messaging.ConsumerStalled, partitions: 4, begin: stop, within: 6 * m},
		{name: "consumer exits", finding: messaging.NoConsumers, partitions: 4, begin: func(w *world) { w.members = 0 }, within: 6 * m},
		{name: "10s poll", finding: messaging.PollingOnly, partitions: 1, begin: poll, within: 7 * m},
		{name: "10s poll, a message every 5s", finding: messaging.PollingOnly, partitions: 1, setup: func(w *world) { w.rate = 0.2 }, begin: poll, within: 40 * m},
		{name: "20% too slow", finding: messaging.ConsumerLagging, partitions: 4, begin: slow, within: 18 * m},
		{name: "20% too slow, no timestamps", finding: messaging.ConsumerLagging, partitions: 1, setup: undated, begin: slow, within: 20 * m},
		{
			name: "messages expire after 30s", finding: messaging.MessagesLost, partitions: 1, setup: func(w *world) { w.lifetime = 30 * time.Second },
			begin: stop, within: 3 * m, also: []string{messaging.ConsumerStalled},
		},
		{
			name: "handler hangs, messages expire", finding: messaging.ConsumerStalled, partitions: 1, setup: func(w *world) { w.lifetime = 30 * time.Second },
			begin: stop, within: 5 * m, also: []string{messaging.MessagesLost},
		},
		{name: "a dead letter", finding: messaging.DeadLettersGrowing, partitions: 1, begin: func(w *world) { w.deadLetters++ }, within: m},
		{name: "a 900 KB message", finding: messaging.MessageTooLarge, partitions: 1, begin: func(w *world) { w.send(1, 1, "shop", 900<<10) }, within: m},
		{name: "probe times out", finding: messaging.ProbeFailed, partitions: 1, begin: func(w *world) { w.probeErr = errors.New("late") }, within: 3 * m},
		{name: "poison message", finding: messaging.PartitionBlocked, partitions: 4, begin: func(w *world) { w.blocked = 2 }, within: 6 * m},
		{name: "80% on one key", finding: messaging.HotKey, partitions: 4, begin: func(w *world) { w.hotShare = 0.8 }, within: 6 * m},
		{name: "a replay", finding: messaging.VersionRegressed, partitions: 4, begin: func(w *world) { w.send(1, -1, "shop", 10) }, within: m},
		{name: "a second sender", finding: messaging.TwoSenders, partitions: 4, begin: func(w *world) { w.send(1, -1, "import", 10) }, within: m},
		{name: "a failed send", finding: messaging.VersionGap, partitions: 4, begin: func(w *world) { w.send(1, 2, "shop", 10) }, within: 2 * m},
		{
			name: "partitions added under a backlog", finding: messaging.PartitionsChanged, partitions: 4, setup: func(w *world) { w.poll = 90 * time.Second },
			begin: func(w *world) {
				w.capacity = 0
				w.grow(8)
			}, within: 2 * m, also: []string{messaging.ConsumerStalled},
		},
	}
}

func (w *world) mend() {
	w.capacity, w.members, w.poll, w.blocked, w.hotShare, w.probeErr = 1000, 2, 0, -1, 0, nil
}

// stage runs a healthy hour, and then the fault until it fires.
func (f fault) stage(t *testing.T, seed uint64, every time.Duration) (*world, time.Duration) {
	w := newWorld(t, seed, every, f.partitions, everything)
	if f.setup != nil {
		f.setup(w)
	}
	w.Holds(time.Hour)
	w.Sleep(t.Context(), time.Duration(w.random.Int64N(int64(every/2))))
	began := w.Now()
	for f.begin(w); !slices.Contains(w.Firing(), f.finding); w.Run() {
		require.Less(t, w.Now().Sub(began), f.within, "seed %d: %+v", seed, w.Last.Findings)
	}
	require.Subset(t, append(f.also, f.finding), w.Firing(), "seed %d", seed)
	return w, w.Now().Sub(began)
}

func TestSimulatedFaultsFireAndResolve(t *testing.T) {
	for _, f := range faults() {
		eachInterval(t, f.name, func(t *testing.T, every time.Duration) {
			var delays []time.Duration
			for seed := range *seeds {
				w, delay := f.stage(t, seed, every)
				delays = append(delays, delay.Round(time.Second))
				assert.Regexp(t, `(?s)^\S.*\.\nNext: \S`, w.Fires(f.finding).Description)
				w.mend()
				for mended := w.Now(); len(w.Firing()) > 0; w.Run() {
					require.Less(t, w.Now().Sub(mended), 20*time.Minute, "seed %d: %v", seed, w.Firing())
				}
			}
			slices.Sort(delays)
			t.Logf("| %s | %s | %s | median %s | worst %s |", f.name, f.finding, every, delays[len(delays)/2], delays[len(delays)-1])
		})
	}
}

func TestALastingFaultFiresThroughLostStateAndUnreadableCounts(t *testing.T) {
	for _, f := range faults() {
		lasting := []string{messaging.ConsumerStalled, messaging.NoConsumers, messaging.PollingOnly, messaging.ConsumerLagging, messaging.PartitionBlocked, messaging.HotKey}
		if !slices.Contains(lasting, f.finding) {
			continue
		}
		eachInterval(t, f.name, func(t *testing.T, every time.Duration) {
			w, _ := f.stage(t, 1, every)
			for _, harm := range []func(){
				func() {},
				func() { w.State = nil },
				func() { w.State[len(w.State)/2] ^= 1 },
				func() { w.unreadable = true },
			} {
				harm()
				for end := w.Now().Add(12 * time.Minute); w.Now().Before(end); {
					w.Run()
					require.Contains(t, w.Firing(), f.finding, "at %s", w.elapsed())
				}
			}
		})
	}
}
