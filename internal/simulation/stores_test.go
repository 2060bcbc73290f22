package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

var (
	errLink = errors.New("the link failed")
	errDead = errors.New("the process is dead")
)

// medium is a store that outlives processes, and can lose its last writes.
type medium struct {
	mu      sync.Mutex
	current *embedded.Store
	applied []appliedTxn
}

type appliedTxn struct {
	store.Txn
	at time.Time
}

func newMedium() *medium { return &medium{current: embedded.InMemory()} }

func (m *medium) store() store.Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

func (m *medium) commit(txns []store.Txn) ([]store.Result, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	results, err := m.current.Commit(context.Background(), txns)
	for i, result := range results {
		if result.Outcome == store.Applied {
			m.applied = append(m.applied, appliedTxn{txns[i], time.Now()})
		}
	}
	return results, err
}

// loseLast starts again without the last transactions, as far back as lost says, and returns those.
func (m *medium) loseLast(lost func(appliedTxn) bool) []appliedTxn {
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := len(m.applied)
	for kept > 0 && lost(m.applied[kept-1]) {
		kept--
	}
	gone := slices.Clone(m.applied[kept:])
	m.current, m.applied = embedded.InMemory(), m.applied[:kept]
	seen := map[store.Version]bool{}
	for _, txn := range m.applied {
		if seen[txn.ID] {
			continue
		}
		seen[txn.ID] = true
		again := store.Txn{ID: txn.ID, Writes: txn.Writes}
		for _, claim := range txn.Claims {
			again.Claims = append(again.Claims, store.Claim{Key: claim.Key, TTL: claim.TTL - time.Since(txn.at), Force: true})
		}
		if _, err := m.current.Commit(context.Background(), []store.Txn{again}); err != nil {
			panic(err)
		}
	}
	return gone
}

// link is one process's way to a medium. Only the way to the shared one has faults of its own.
type link struct {
	p      *process
	medium *medium
	shared bool
	// skew is how far the medium's clock is ahead. The embedded store goes by the
	// host's, so the times that cross the link are shifted.
	skew time.Duration
}

func (l *link) suffers(kind faultKind) bool { return l.shared && l.p.suffers(kind) }

// reach is the way there, and leave the way back.
func (l *link) reach(ctx context.Context) error {
	if err := l.leave(ctx); err != nil {
		return err
	}
	switch {
	case l.suffers(storeHangs), l.suffers(cutOff):
		<-ctx.Done()
		return ctx.Err()
	case l.suffers(storeDown), l.suffers(storeErrors) && l.p.w.oneIn(3):
		return errLink
	default:
		return nil
	}
}

func (l *link) leave(ctx context.Context) error {
	if !l.p.runs() {
		return errDead
	}
	return ctx.Err()
}

// travel takes a moment, so that replicas race.
func (l *link) travel() { time.Sleep(l.p.w.between(0, 4*time.Millisecond)) }

func call[T any](ctx context.Context, l *link, ask func(store.Store) (T, error)) (none T, err error) {
	if err := l.reach(ctx); err != nil {
		return none, err
	}
	return ask(l.medium.store())
}

func (l *link) Now() time.Time { return time.Now().Add(l.skew) }

func (l *link) Read(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	return call(ctx, l, func(s store.Store) ([]store.Record, error) { return s.Read(ctx, keys) })
}

func (l *link) ReadLog(ctx context.Context, key store.Key, first, last int) ([][]byte, error) {
	return call(ctx, l, func(s store.Store) ([][]byte, error) { return s.ReadLog(ctx, key, first, last) })
}

func (l *link) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	txns = rewrite(txns, func(txn *store.Txn) {
		for i, write := range txn.Writes {
			if write.Op == store.OpSchedule || write.Op == store.OpScheduleIfAbsent {
				txn.Writes[i].N -= l.skew.Milliseconds()
			}
		}
	})
	l.travel()
	if err := l.reach(ctx); err != nil {
		return nil, err
	}
	if l.suffers(lateCommits) && l.p.w.oneIn(2) {
		l.p.w.background.Go(func() {
			time.Sleep(l.p.w.between(time.Second, lateBy))
			_, _ = l.medium.commit(txns) // nobody waits for it any more
		})
		<-ctx.Done()
		return nil, ctx.Err()
	}
	results, err := l.medium.commit(txns)
	if l.suffers(lostReplies) && l.p.w.oneIn(2) {
		return nil, errLink
	}
	l.travel()
	if err := l.leave(ctx); err != nil {
		return nil, err
	}
	return results, err
}

// rewrite returns changed copies of transactions.
func rewrite(txns []store.Txn, change func(*store.Txn)) []store.Txn {
	txns = slices.Clone(txns)
	for i := range txns {
		txn := &txns[i]
		txn.If, txn.Claims, txn.Writes = slices.Clone(txn.If), slices.Clone(txn.Claims), slices.Clone(txn.Writes)
		change(txn)
	}
	return txns
}

func (l *link) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	taken, err := call(ctx, l, func(s store.Store) ([]store.Taken, error) { return s.Take(ctx, wants, hold) })
	for i := range taken {
		if len(taken[i].IDs) > 0 && l.suffers(lostReplies) && l.p.w.oneIn(2) {
			return nil, errLink
		}
		if !taken[i].Next.IsZero() {
			taken[i].Next = taken[i].Next.Add(l.skew)
		}
	}
	return taken, err
}

func (l *link) Queues(ctx context.Context) ([]store.Queue, error) {
	queues, err := call(ctx, l, func(s store.Store) ([]store.Queue, error) { return s.Queues(ctx) })
	for i := range queues {
		queues[i].Earliest = queues[i].Earliest.Add(l.skew)
	}
	return queues, err
}

func (l *link) Scan(ctx context.Context, kind, cursor string, limit int) ([]store.Record, string, error) {
	if err := l.reach(ctx); err != nil {
		return nil, "", err
	}
	return l.medium.store().Scan(ctx, kind, cursor, limit)
}

func (l *link) Changes(ctx context.Context, cursor string) (store.Feed, error) {
	return call(ctx, l, func(s store.Store) (store.Feed, error) { return s.Changes(ctx, cursor) })
}

func (l *link) Inspect(ctx context.Context) (store.Info, error) {
	return call(ctx, l, func(s store.Store) (store.Info, error) { return s.Inspect(ctx) })
}

// Close leaves the medium to the other processes.
func (l *link) Close() error { return nil }
