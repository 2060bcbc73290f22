package claims

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry-alerts/belfry/store"
)

// Timeout is the longest that anyone waits for the store.
const Timeout = 1500 * time.Millisecond

// ErrStoreDown is what a Guard returns, at once, while its breaker is open.
var ErrStoreDown = errors.New("the store is down")

// GuardOptions says where a Guard reports. Either field may be nil.
type GuardOptions struct {
	Logger     *slog.Logger
	Registerer prometheus.Registerer
}

// Guard is a store that never keeps its callers waiting. It bounds each call by
// Timeout, and after three failures in a row it refuses calls with ErrStoreDown
// until a write of its own succeeds. What to do instead is up to the caller.
type Guard struct {
	store   store.Store
	breaker *breaker
}

var _ store.Store = (*Guard)(nil)

// NewGuard guards a store. While the store is well, nothing runs in the background.
func NewGuard(s store.Store, opts GuardOptions) *Guard {
	// A full or read-only Redis answers reads, so only a write shows that it is well.
	probe := func(ctx context.Context) error {
		txn := store.NewTxn()
		txn.Claims = []store.Claim{{Key: "\x00probe", TTL: time.Second, Force: true}}
		_, err := s.Commit(ctx, []store.Txn{txn})
		return err
	}
	return &Guard{store: s, breaker: newBreaker(probe, opts)}
}

// Down says since when the store has been failing and why, while the breaker is
// open. Otherwise both are zero.
func (g *Guard) Down() (since time.Time, cause error) {
	state := g.breaker.state.Load()
	return state.downSince, state.cause
}

// Recovered says when the breaker last closed, and is zero if it never has.
func (g *Guard) Recovered() time.Time { return g.breaker.state.Load().recovered }

func guarded[T any](ctx context.Context, g *Guard, kind access, call func(context.Context) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, err
	}
	state := g.breaker.state.Load()
	if state.refusal != nil {
		return none, state.refusal
	}
	bounded, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	result, err := call(bounded)
	switch {
	case err == nil:
		g.breaker.succeeded(kind)
	case errors.Is(ctx.Err(), context.Canceled):
	case pastDeadline(ctx):
		// The caller may have been in too great a hurry: the probe will tell.
		g.breaker.doubt()
	default:
		g.breaker.failed(state, kind, err)
	}
	return result, err
}

// pastDeadline does not ask ctx.Err, since a socket's timer can fire before the context's.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

// Now implements store.Store, also while the breaker is open.
func (g *Guard) Now() time.Time { return g.store.Now() }

// Read implements store.Store.
func (g *Guard) Read(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	return guarded(ctx, g, reads, func(ctx context.Context) ([]store.Record, error) { return g.store.Read(ctx, keys) })
}

// ReadLog implements store.Store.
func (g *Guard) ReadLog(ctx context.Context, key store.Key, first, last int) ([][]byte, error) {
	return guarded(ctx, g, reads, func(ctx context.Context) ([][]byte, error) { return g.store.ReadLog(ctx, key, first, last) })
}

// Commit implements store.Store.
func (g *Guard) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	kind := writes
	if len(txns) == 0 {
		kind = reads
	}
	return guarded(ctx, g, kind, func(ctx context.Context) ([]store.Result, error) { return g.store.Commit(ctx, txns) })
}

// Take implements store.Store.
func (g *Guard) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	return guarded(ctx, g, mayWrite, func(ctx context.Context) ([]store.Taken, error) { return g.store.Take(ctx, wants, hold) })
}

// Queues implements store.Store.
func (g *Guard) Queues(ctx context.Context) ([]store.Queue, error) {
	return guarded(ctx, g, reads, g.store.Queues)
}

// Scan implements store.Store.
func (g *Guard) Scan(ctx context.Context, kind, cursor string, limit int) (page []store.Record, next string, err error) {
	page, err = guarded(ctx, g, reads, func(ctx context.Context) ([]store.Record, error) {
		page, next, err = g.store.Scan(ctx, kind, cursor, limit)
		return page, err
	})
	return page, next, err
}

// Changes implements store.Store.
func (g *Guard) Changes(ctx context.Context, cursor string) (store.Feed, error) {
	return guarded(ctx, g, reads, func(ctx context.Context) (store.Feed, error) { return g.store.Changes(ctx, cursor) })
}

// Inspect implements store.Store.
func (g *Guard) Inspect(ctx context.Context) (store.Info, error) {
	return guarded(ctx, g, reads, g.store.Inspect)
}

// Close ends the probing and closes the store.
func (g *Guard) Close() error {
	g.breaker.stop()
	// Closing the store first cuts short a probe that hangs on its connection.
	defer g.breaker.prober.Wait()
	return g.store.Close()
}
