package mongoconsumer_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

// BenchmarkThroughput drains a backlog, and counts a message once it is marked.
func BenchmarkThroughput(b *testing.B) {
	uri := testkit.Mongo(b)
	single := settings{Handle: func(context.Context, *message) error { return nil }}
	batched := settings{OrderKeyless: true, HandleBatch: func(context.Context, []*message) error { return nil }}
	for _, c := range []struct {
		name string
		keys int
		settings
	}{{"keyless", 0, single}, {"one key", 1, single}, {"100 keys", 100, single}, {"batched", 0, batched}} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, uri)
			r.prepare()
			backlog := make([]bson.M, b.N)
			for i := range backlog {
				if backlog[i] = doc(i, "body", "a short text"); c.keys > 0 {
					backlog[i]["key"], backlog[i]["version"] = fmt.Sprint(i%c.keys), i/c.keys+1
				}
			}
			r.insert(backlog...)
			b.ResetTimer()
			consumer := r.start(c.settings)
			r.until("the handlers", func() bool { return consumer.Stats().Handled == uint64(b.N) })
			consumer.stop()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
		})
	}
}

// prepare has a consumer make the indexes.
func (r *rig) prepare() {
	c := r.start(settings{})
	defer c.stop()
	r.until("indexes", func() bool { return r.indexes() == 3 })
}

// BenchmarkDelay times one message after another, from before its insert to its handler.
func BenchmarkDelay(b *testing.B) {
	r, arrived := newRig(b, testkit.Mongo(b)), make(chan time.Time)
	r.prepare()
	r.start(settings{Handle: func(context.Context, *message) error { arrived <- time.Now(); return nil }})
	r.awaitStream()
	var delays []time.Duration
	for b.Loop() {
		began := time.Now()
		r.insert(doc(len(delays), "key", len(delays)))
		delays = append(delays, (<-arrived).Sub(began))
	}
	slices.Sort(delays)
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
}
