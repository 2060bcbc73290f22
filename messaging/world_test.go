package messaging_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins"
)

const tick = 250 * time.Millisecond

// world is a simulated broker with one queue, its senders and its consumer.
type world struct {
	*checktest.Watch
	random *rand.Rand
	began  time.Time
	// script is called before each tick, and sets the fields below.
	script func(w *world, at time.Duration)

	// rate is the messages sent per second; capacity, those handled per second and partition.
	rate, capacity float64
	members        int
	// poll makes the consumer work only at that interval; commit, show its position only then.
	poll, commit time.Duration
	blocked      int
	lifetime     time.Duration
	hotShare     float64
	undated      bool
	unreadable   bool
	deadLetters  int64
	probeErr     error

	partitions []*simPartition
	versions   map[string]int64
	unsampled  []messaging.Message
}

type simPartition struct {
	// sent holds the time of every message. Those before handled are done, and the broker knows of those before committed.
	sent               []time.Time
	handled, committed int
	credit             float64
}

func newWorld(t testing.TB, seed uint64, every time.Duration, partitions int, with checktest.With) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 1)), rate: 5, capacity: 1000, members: 2, blocked: -1, versions: map[string]int64{}}
	w.Watch = checktest.Start(t, plugins.NewCheckType(plugins.Info{}, messaging.Defaults(),
		func(s messaging.Settings, _ plugins.Config) (plugins.Check, error) {
			return messaging.NewCheck(s, func(context.Context) (messaging.Broker, error) { return w, nil })
		}), with)
	if w.grow(partitions); partitions > 1 {
		w.commit = 5 * time.Second
	}
	// The seed also decides where in the consumer's cycles the runs fall.
	w.began = w.Now().Add(-time.Duration(w.random.IntN(480)) * tick)
	w.Every, w.Tick, w.Traffic = every, tick, w.step
	return w
}

func (w *world) grow(partitions int) {
	for len(w.partitions) < partitions {
		w.partitions = append(w.partitions, &simPartition{})
	}
}

func (w *world) elapsed() time.Duration { return w.Now().Sub(w.began) }

func (w *world) step() {
	at := w.elapsed()
	if w.script != nil {
		w.script(w, at)
	}
	for number, p := range w.partitions {
		if w.members > 0 && number != w.blocked && (w.poll == 0 || at%w.poll == 0) {
			p.credit = min(p.credit, 1) + w.capacity*max(w.poll, tick).Seconds()
			taken := min(int(p.credit), len(p.sent)-p.handled)
			p.handled, p.credit = p.handled+taken, p.credit-float64(taken)
		}
		for w.lifetime > 0 && p.handled < len(p.sent) && w.Now().Sub(p.sent[p.handled]) > w.lifetime {
			p.handled++
		}
		if w.commit == 0 || at%w.commit == 0 {
			p.committed = p.handled
		}
	}
	for due := w.random.ExpFloat64(); due < w.rate*tick.Seconds(); due += w.random.ExpFloat64() {
		key := w.random.IntN(200)
		if w.random.Float64() < w.hotShare {
			key = 0
		}
		w.send(key, 1, "shop", 1000)
	}
}

// send publishes a message whose version is step above that of its key.
func (w *world) send(key int, step int64, sender string, size int64) {
	name, number := strconv.Itoa(key), key%len(w.partitions)
	w.partitions[number].sent = append(w.partitions[number].sent, w.Now())
	w.unsampled = append(w.unsampled, messaging.Message{
		ID: "x", At: w.Now(), Partition: number, Size: size, Key: name, Sender: sender, Version: messaging.Counted(w.versions[name] + step),
	})
	w.versions[name] += max(step, 0)
}

func (w *world) Close() error                        { return nil }
func (w *world) Probe(context.Context, string) error { return w.probeErr }

func (w *world) Look(_ context.Context, look *messaging.Look) error {
	group := messaging.Group{Name: "billing", Members: messaging.Counted(w.members), Lifetime: w.lifetime, ExpiryMoves: true, Arrived: messaging.Counted(0)}
	queue := messaging.Queue{Name: "orders", SizeLimit: 1 << 20}
	for number, p := range w.partitions {
		partition := messaging.Partition{Number: number, Position: strconv.Itoa(p.committed), Backlog: messaging.Counted(len(p.sent) - p.committed)}
		if partition.Backlog.N > 0 && !w.undated {
			partition.Oldest = p.sent[p.committed]
		}
		if w.unreadable {
			partition = messaging.Partition{Number: number}
		}
		group.Partitions, group.Arrived.N = append(group.Partitions, partition), group.Arrived.N+int64(len(p.sent))
		queue.Arrivals = append(queue.Arrivals, messaging.Counted(len(p.sent)))
	}
	if len(w.partitions) == 1 && !w.undated {
		group.Pickup = &messaging.Pickup{Newest: fmt.Sprint(group.Arrived.N), Blind: true}
	}
	queue.Groups = []messaging.Group{group}
	look.SideRead(&queue, 1, func(limit int) (*messaging.Sample, error) {
		sample := &messaging.Sample{Messages: w.unsampled[max(len(w.unsampled)-limit, 0):]}
		if len(w.unsampled) > limit {
			sample.Messages[0].AfterUnseen = true
		}
		w.unsampled = nil
		return sample, nil
	})
	look.Add(queue)
	look.CountDeadLetters(func(string) (int64, error) { return w.deadLetters, nil })
	return nil
}
