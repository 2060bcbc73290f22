package mongoconsumer_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

// version is a message of the key k, named after its version.
func version(n int) bson.M { return doc(fmt.Sprint("v", n), "key", "k", "version", n) }

func (r *rig) failOn(id string, failing *atomic.Bool) func(context.Context, *message) error {
	failing.Store(true)
	return func(ctx context.Context, m *message) error {
		if name(m) == id && failing.Load() {
			return errors.New("$card declined")
		}
		return r.note(ctx, m)
	}
}

func TestOrder(t *testing.T) {
	onOneServer(t, true, map[string]func(*rig){
		"two replicas handle each key in order, one at a time": func(r *rig) {
			const keys, each = 12, 12
			var busy [keys]atomic.Bool
			var last [keys]atomic.Int32
			s := settings{Workers: 4, PollInterval: 50 * time.Millisecond, Handle: func(_ context.Context, m *message) error {
				key, n := m.Document.Lookup("key").AsInt64(), m.Document.Lookup("n").Int32()
				assert.False(r, busy[key].Swap(true))
				defer busy[key].Store(false)
				time.Sleep(time.Millisecond)
				if n%5 == 0 && m.Attempt == 1 {
					return errors.New("not yet")
				}
				assert.Equal(r, n-1, last[key].Swap(n))
				return nil
			}}
			a, b := r.start(s), r.start(s)
			for n := 1; n <= each; n++ {
				var round []bson.M
				for key := range keys {
					// The ids fall, and the key's type varies.
					round = append(round, doc(-n*keys-key, "key", []any{key, int64(key), float64(key)}[n%3], "n", n))
				}
				r.insert(round...)
			}
			r.awaitDrained()
			assert.EqualValues(r, keys*each, a.Stats().Handled+b.Stats().Handled)
		},
		"a slow key holds up neither other keys nor keyless messages": func(r *rig) {
			entered, release := make(chan struct{}, 2), make(chan struct{})
			r.insert(doc("slow", "key", "a"), doc("behind", "key", "a", "amount", 1), doc("withdrawn", "key", "a"), doc("slow too"))
			r.start(settings{Handle: func(ctx context.Context, m *message) error {
				if strings.HasPrefix(name(m), "slow") {
					entered <- struct{}{}
					<-release
				} else if name(m) == "behind" {
					assert.EqualValues(r, 2, m.Document.Lookup("amount").Int32(), "it is handled in its present state")
				}
				return r.note(ctx, m)
			}})
			<-entered
			<-entered
			r.insert(doc("other", "key", "b"), doc("keyless"))
			r.awaitMarks("other", "keyless")
			assert.ElementsMatch(r, []string{"other", "keyless"}, r.noted())

			_, err := r.collection.UpdateByID(r.Context(), "behind", bson.M{"$set": bson.M{"amount": 2}})
			require.NoError(r, err)
			_, err = r.collection.DeleteOne(r.Context(), doc("withdrawn"))
			require.NoError(r, err)
			close(release)
			r.awaitDrained()
			assert.ElementsMatch(r, []string{"other", "keyless", "slow", "slow too", "behind"}, r.noted())
		},
		"a backlog beyond what is kept in memory is handled once, and leaves no leases": func(r *rig) {
			const total = 300
			r.lanes = 16
			release := make(chan struct{})
			c := r.start(settings{Handle: func(context.Context, *message) error { <-release; return nil }})
			r.awaitStream()
			backlog := make([]bson.M, total)
			for i := range backlog {
				backlog[i] = doc(i)
			}
			r.insert(backlog...)
			r.until("the reader to pass the blocked handlers", func() bool {
				return r.delivered() == total
			})
			close(release)
			r.awaitDrained()
			c.stop()
			assert.EqualValues(r, total, c.Stats().Handled)
			leases, err := r.collection.Database().Collection(r.collection.Name()+"_leases").CountDocuments(r.Context(), bson.M{})
			require.NoError(r, err)
			assert.EqualValues(r, 1, leases, "only the time of the first start is left")
		},
		"duplicate and stale versions are dropped, across a restart": func(r *rig) {
			r.insert(version(2), version(1), doc("again", "key", "k", "version", 2))
			first := r.start(settings{})
			r.awaitDrained()
			first.stop()
			r.insert(doc("late", "key", "k", "version", 1), version(3))
			second := r.start(settings{})
			r.awaitDrained()
			assert.Equal(r, []string{"v1", "v2", "v3"}, r.noted())
			assert.Equal(r, "stale", r.outcome("again"))
			assert.EqualValues(r, 1, second.Stats().Dropped)
		},
		"stale versions can be kept, and do not lower the highest": func(r *rig) {
			r.insert(version(3))
			first := r.start(settings{KeepStale: true, Gaps: mongoconsumer.Newest})
			r.awaitDrained()
			r.insert(version(1))
			r.awaitDrained()
			first.stop()
			r.insert(version(2))
			r.start(settings{})
			r.awaitDrained()
			assert.Equal(r, []string{"v3", "v1"}, r.noted())
		},
		"versions inserted backwards are handled forwards, however many": func(r *rig) {
			var documents []bson.M
			var want []string
			for n := 1; n <= 1200; n++ {
				documents, want = append(documents, version(n)), append(want, fmt.Sprint("v", n))
			}
			slices.Reverse(documents)
			r.insert(documents...)
			r.start(settings{Gaps: mongoconsumer.Newest, HandleBatch: func(ctx context.Context, batch []*message) error {
				for _, m := range batch {
					_ = r.note(ctx, m)
				}
				return nil
			}})
			r.awaitDrained()
			assert.Equal(r, want, r.noted())
		},
		"resequencing waits for the missing version": func(r *rig) {
			r.insert(version(1), version(3))
			c := r.start(settings{GapWait: time.Hour})
			r.awaitMarks("v1")
			r.insert(doc("other"))
			r.awaitMarks("other")
			r.insert(version(2))
			r.awaitDrained()
			assert.Equal(r, []string{"v1", "other", "v2", "v3"}, r.noted())
			assert.Zero(r, c.Stats().Gaps)
		},
		"resequencing gives up with a report": func(r *rig) {
			gaps, began := make(chan mongoconsumer.Gap, 2), time.Now()
			r.insert(version(1), version(4))
			r.start(settings{GapWait: 300 * time.Millisecond, OnGap: func(gap mongoconsumer.Gap) { gaps <- gap }})
			r.awaitDrained()
			assert.Greater(r, time.Since(began), 290*time.Millisecond)
			assert.Equal(r, mongoconsumer.Gap{Key: "k", From: 2, To: 3}, <-gaps)
			assert.Equal(r, []string{"v1", "v4"}, r.noted())
			assert.Contains(r, r.logged(), "gave up waiting for versions")
		},
		"a reload covers the gap, and is retried until it does": func(r *rig) {
			var calls atomic.Int64
			r.insert(version(1), version(4), version(5))
			r.start(settings{Gaps: mongoconsumer.Reload, Reload: func(_ context.Context, gap mongoconsumer.Gap) (int64, error) {
				assert.Equal(r, mongoconsumer.Gap{Key: "k", From: 2, To: 3}, gap)
				return 2 * calls.Add(1), nil
			}})
			r.awaitDrained()
			assert.Equal(r, []string{"v1", "v5"}, r.noted())
			assert.Equal(r, "stale", r.outcome("v4"))
		},
		"taking the newest waits for nothing": func(r *rig) {
			r.insert(version(7))
			r.start(settings{Gaps: mongoconsumer.Newest, GapWait: time.Hour})
			r.awaitDrained()
			r.insert(version(5))
			r.awaitDrained()
			assert.Equal(r, []string{"v7"}, r.noted())
		},
		"a dead letter halts its key on every replica until it is replayed": func(r *rig) {
			var failing atomic.Bool
			s := settings{MaxAttempts: 3, Handle: r.failOn("v1", &failing)}
			r.insert(version(1), version(2))
			first := r.start(s)
			r.awaitMarks("v1")
			first.stop()
			assert.EqualValues(r, 3, first.Stats().Failures)
			assert.Equal(r, "$card declined", r.stored("v1").Lookup("dead_cause").StringValue())
			assert.Zero(r, r.stored("v1").Lookup("handled_at"))

			r.insert(doc("other"))
			second := r.start(s)
			r.awaitMarks("other")
			failing.Store(false)
			require.ErrorContains(r, second.Replay(r.Context(), "v2"), "not a dead letter")
			require.NoError(r, second.Replay(r.Context(), "v1"))
			r.awaitDrained()
			assert.Equal(r, []string{"other", "v1", "v2"}, r.noted())
		},
		"a halted key can go on without its dead letter": func(r *rig) {
			r.insert(version(1), version(2))
			c := r.start(settings{MaxAttempts: 1, GapWait: time.Hour, Handle: r.failOn("v1", new(atomic.Bool))})
			r.awaitMarks("v1")
			require.NoError(r, c.Resume(r.Context(), "k"))
			r.awaitDrained()
			assert.Equal(r, []string{"v2"}, r.noted())
		},
		"one bad message makes no dead letters of its batch": func(r *rig) {
			r.insert(version(1), version(2), version(3))
			r.start(settings{MaxAttempts: 2, AfterDeadLetter: mongoconsumer.Continue, HandleBatch: func(ctx context.Context, batch []*message) error {
				if slices.ContainsFunc(batch, func(m *message) bool { return name(m) == "v2" }) {
					return errors.New("v2 is bad")
				}
				return r.note(ctx, batch[0])
			}})
			r.awaitDrained()
			assert.Equal(r, []string{"v1", "v3"}, r.noted())
			assert.Equal(r, "dead", r.outcome("v2"))
		},
		"a key or a version of no use makes a dead letter": func(r *rig) {
			r.insert(doc("list", "key", bson.A{"k"}), doc("long", "key", strings.Repeat("k", 2000)), doc("text", "key", "j", "version", "one"), version(1))
			r.start(settings{})
			r.awaitDrained()
			assert.Equal(r, []string{"v1"}, r.noted())
			for id, cause := range map[string]string{"list": "key: it must be", "long": "key: it is longer", "text": "version: it must be"} {
				assert.Contains(r, r.stored(id).Lookup("dead_cause").StringValue(), cause)
			}
		},
		"a lease is renewed under a long handler": func(r *rig) {
			const term = 2 * time.Second
			// A machine too slow to renew in time interrupts the handler, and then it is tried again.
			s := settings{Lease: term, PollInterval: 50 * time.Millisecond, Handle: func(ctx context.Context, _ *message) error {
				select {
				case <-time.After(term + term/10):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}}
			r.insert(version(1))
			r.start(s)
			r.awaitDrained()
			assert.Equal(r, "handled", r.outcome("v1"))
		},
	})
}
