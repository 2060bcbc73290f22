package mongoconsumer_test

import (
	"context"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

const quickPolls = 100 * time.Millisecond

var once = bson.M{"times": 1}

// trap is a log that runs code on the dispatcher's goroutine.
type trap struct {
	slog.Handler
	spring func()
}

func (trap) Enabled(context.Context, slog.Level) bool { return true }
func (t trap) WithAttrs([]slog.Attr) slog.Handler     { return t }
func (t trap) Handle(_ context.Context, record slog.Record) error {
	if record.Message == "dispatching" {
		t.spring()
	}
	return nil
}

func (r *rig) proxy() (proxy *testkit.TCPProxy, uri string) {
	addr := strings.Split(r.uri, "/")[2]
	proxy = testkit.Proxy(r, addr)
	return proxy, strings.Replace(r.uri, addr, proxy.Addr, 1)
}

func (r *rig) indexes() int {
	list, err := r.collection.Indexes().ListSpecifications(r.Context())
	require.NoError(r, err)
	return len(list)
}

func TestLiveness(t *testing.T) {
	onOneServer(t, true, map[string]func(*rig){
		"a panic or a Goexit is a failure like another": func(r *rig) {
			r.insert(doc("m"))
			c := r.start(settings{Handle: func(ctx context.Context, m *message) error {
				switch m.Attempt {
				case 1:
					panic("boom")
				case 2:
					runtime.Goexit()
				}
				return r.note(ctx, m)
			}})
			r.awaitDrained()
			assert.Equal(r, mongoconsumer.Stats{Handled: 1, Failures: 2, Panics: 1}, c.Stats())
			assert.Regexp(r, `boom.*liveness_test\.go`, r.logged())
		},
		"a stuck dispatcher is noticed": func(r *rig) {
			release, told := make(chan struct{}), make(chan *mongoconsumer.Trouble, 100)
			r.start(settings{
				PollInterval: quickPolls, Log: slog.New(trap{spring: func() { <-release }}),
				OnTrouble: func(trouble *mongoconsumer.Trouble) { told <- trouble },
			})
			r.insert(doc("m"))
			assert.Equal(r, mongoconsumer.DispatcherStopped, (<-told).Kind)
			close(release)
			assert.Nil(r, <-told)
			r.awaitDrained()
		},
		"a dispatcher that dies ends Run with an error": func(r *rig) {
			r.insert(doc("m"))
			c, err := mongoconsumer.New(r.collection, settings{Recipient: "billing", Handle: r.note, Log: slog.New(trap{spring: func() { panic("boom") }})})
			require.NoError(r, err)
			require.ErrorContains(r, c.Run(r.Context()), "boom")
		},
		"a handler that never returns is trouble, and another replica takes over": func(r *rig) {
			release := make(chan struct{})
			defer close(release)
			r.insert(version(1), version(2))
			stuck := r.start(settings{Timeout: tick, Lease: time.Second, Handle: func(context.Context, *message) error { <-release; return nil }})
			r.until("trouble", stuck.troubleIs(mongoconsumer.DispatcherStopped))
			r.start(settings{})
			r.awaitDrained()
			assert.Equal(r, []string{"v1", "v2"}, r.noted())
		},
		"a replica that is cut off stops before another starts, and comes back": func(r *rig) {
			proxy, uri := r.proxy()
			entered := make(chan struct{})
			var first sync.Once
			var stopped atomic.Bool
			r.insert(version(1))
			cutOff := r.startVia(uri+"&serverSelectionTimeoutMS=300", settings{Lease: 3 * time.Second, PollInterval: quickPolls, Handle: func(ctx context.Context, _ *message) error {
				first.Do(func() { close(entered); <-ctx.Done(); stopped.Store(true) })
				return ctx.Err()
			}})
			<-entered
			proxy.Cut()
			other := r.start(settings{Handle: func(context.Context, *message) error { assert.True(r, stopped.Load()); return nil }})
			r.until("trouble", cutOff.troubleIs(mongoconsumer.Unreachable))
			r.awaitDrained()
			other.stop()

			r.insert(version(2))
			proxy.Mend()
			r.awaitDrained()
			r.until("the trouble to end", cutOff.troubleIs(""))
		},
		"the poll covers a stream that hangs, and the watchdog restarts it": func(r *rig) {
			r.hang.Store(true)
			c := r.start(settings{PollInterval: quickPolls})
			feedUntil := func(what string, done func() bool) {
				r.until(what, func() bool {
					r.insert(doc(bson.NewObjectID()))
					r.awaitDrained()
					return done()
				})
			}
			feedUntil("the watchdog", func() bool { return strings.Contains(r.logged(), "the watchdog restarted the change stream") })
			assert.NotZero(r, c.Stats().WatchdogRestarts)
			feedUntil("the new stream to deliver", func() bool { return r.delivered() > 0 })
			assert.Len(r, r.noted(), r.count(bson.M{}))
		},
		"the watchdog is quiet about an idle stream and an old backlog": func(r *rig) {
			r.insert(doc("before"))
			c := r.start(settings{PollInterval: quickPolls, Backoff: time.Hour, Handle: func(context.Context, *message) error { return assert.AnError }})
			r.awaitStream()
			r.until("it to fail", func() bool { return c.Stats().Failures == 1 })
			assert.Never(r, func() bool { return c.Stats().WatchdogRestarts > 0 }, 1500*time.Millisecond, tick)
		},
		"it outlasts a dropped collection, and indexes the new one": func(r *rig) {
			r.start(settings{})
			r.awaitStream()
			r.until("indexes", func() bool { return r.indexes() == 3 })
			require.NoError(r, r.collection.Drop(r.Context()))
			r.insert(version(1))
			r.awaitDrained()
			r.until("indexes", func() bool { return r.indexes() == 3 })
			r.awaitStream()
			r.insert(version(2))
			r.awaitDrained()
		},
		"it outlasts dropped indexes": func(r *rig) {
			r.start(settings{})
			r.until("indexes", func() bool { return r.indexes() == 3 })
			r.insert(version(1))
			r.awaitDrained()
			require.NoError(r, r.collection.Indexes().DropAll(r.Context()))
			r.insert(version(2))
			r.awaitDrained()
			r.until("indexes", func() bool { return r.indexes() == 3 })
		},
		"a document with no room for its mark is handled once and blocks nothing": func(r *rig) {
			c := r.start(settings{})
			r.awaitStream()
			r.insert(doc("full", "key", "k", "filler", strings.Repeat("x", 16<<20-60)))
			r.insert(doc("next", "key", "k"))
			r.awaitMarks("next")
			r.insert(doc("last", "key", "k"))
			r.awaitMarks("last")
			assert.Equal(r, []string{"full", "next", "last"}, r.noted())
			assert.Contains(r, r.logged(), "the document is too large")
			assert.NotContains(r, r.logged(), "reopening the change stream")
			assert.Nil(r, c.Stats().Trouble)
		},
	})
}

// The server has one fail point for commands, so these take turns.
func TestServerFaults(t *testing.T) {
	endsStream := func(code int) func(*rig) {
		return func(r *rig) {
			c := r.start(settings{})
			r.awaitStream()
			r.breakCommand("getMore", once, bson.M{"errorCode": code})()
			r.insert(doc("in the gap"))
			r.awaitDrained()
			r.until("the trouble to end", c.troubleIs(""))
			r.insert(doc("after"))
			r.awaitDrained()
			assert.Equal(r, []string{"in the gap", "after"}, r.noted())
			assert.Contains(r, r.logged(), "reopening the change stream")
		}
	}
	onOneServer(t, false, map[string]func(*rig){
		"lost history":       endsStream(286),
		"an oversized event": endsStream(10334),
		"no right to create indexes": func(r *rig) {
			r.breakCommand("createIndexes", "alwaysOn", bson.M{"errorCode": 13})
			r.insert(doc("z", "key", "k"), doc("a", "key", "k"))
			r.start(settings{})
			r.awaitDrained()
			assert.Equal(r, []string{"z", "a"}, r.noted())
			r.until("the warning", func() bool { return strings.Contains(r.logged(), "working without indexes") })
		},
		"a mark that fails is repeated, and the handler is not": func(r *rig) {
			r.insert(doc("m"))
			r.start(settings{PollInterval: quickPolls, Handle: func(ctx context.Context, m *message) error {
				r.breakCommand("update", bson.M{"times": 3}, bson.M{"errorCode": 13})
				return r.note(ctx, m)
			}})
			r.awaitDrained()
			assert.Equal(r, []string{"m"}, r.noted())
		},
	})
}
