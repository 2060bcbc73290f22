package runnertest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/belfry-alerts/belfry/store"
)

// Condition is how a link behaves.
type Condition int32

// The conditions.
const (
	Well Condition = iota
	Refusing
	Hanging
	ReadOnly
	// LosingReplies applies each commit, and reports an error.
	LosingReplies
)

var errLink = errors.New("the link failed")

// Link is one replica's way to the store.
type Link struct {
	store.Store
	// Lost counts the transactions that were sent in vain.
	Lost      atomic.Int64
	condition atomic.Int32
}

// Set changes how the link behaves from the next call on.
func (l *Link) Set(condition Condition) { l.condition.Store(int32(condition)) }

func (l *Link) is(condition Condition) bool { return Condition(l.condition.Load()) == condition }

func (l *Link) pass(ctx context.Context, writes bool) error {
	switch {
	case l.is(Hanging):
		<-ctx.Done()
		return ctx.Err()
	case l.is(Refusing), writes && l.is(ReadOnly):
		return errLink
	default:
		return nil
	}
}

// Read implements store.Store.
func (l *Link) Read(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	if err := l.pass(ctx, false); err != nil {
		return nil, err
	}
	return l.Store.Read(ctx, keys)
}

// Take implements store.Store.
func (l *Link) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	if err := l.pass(ctx, true); err != nil {
		return nil, err
	}
	return l.Store.Take(ctx, wants, hold)
}

// Commit implements store.Store.
func (l *Link) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	if err := l.pass(ctx, true); err != nil {
		return nil, err
	}
	results, err := l.Store.Commit(ctx, txns)
	if l.is(LosingReplies) {
		return nil, errLink
	}
	for _, result := range results {
		if result.Outcome != store.Applied {
			l.Lost.Add(1)
		}
	}
	return results, err
}

// Close leaves the store open for the other replicas.
func (l *Link) Close() error { return nil }
