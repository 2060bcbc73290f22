// Package claims lets equal replicas agree on who does something, once per window.
//
// A claim is SET key token NX PX window in a shared store. While the store
// answers, it decides. When it fails, or gives no answer within Timeout, the
// claim fails open: this process's memory decides, so the work may be done once
// per replica, but is never left undone.
package claims

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/belfry-alerts/belfry/store"
)

// Options says where the Guard that New puts around a bare store reports.
type Options = GuardOptions

// Claims takes and frees claims. It is safe for concurrent use.
type Claims struct {
	guard     *Guard // nil for memory alone
	ownsGuard bool
	memory    memory
}

// New returns claims that are kept in s, or in memory alone if s is nil.
// A *Guard is used as it is; any other store gets a Guard of its own.
func New(s store.Store, opts Options) *Claims {
	if guard, ok := s.(*Guard); ok || s == nil {
		return &Claims{guard: guard}
	}
	return &Claims{guard: NewGuard(s, opts), ownsGuard: true}
}

// Request is a claim, and what to commit with it.
type Request struct {
	Key    string
	Window time.Duration
	// Token is the transaction's ID, and fresh if left zero. A request that is
	// made again with the same Token does not lose to itself.
	Token store.Version
	// If and Writes are committed with the claim, all or nothing. When memory
	// decides, the conditions are not checked and the writes are not made.
	If     []store.Condition
	Writes []store.Write
}

// Result is the answer to a claim.
type Result struct {
	// Won says that the caller is the one to do the work.
	Won bool
	// Left is how long a lost claim still lasts.
	Left time.Duration
	// Conflict says that a condition did not hold, so the claim was not tried.
	Conflict bool
	// FailedOpen says that memory decided, because of Cause. The store may have
	// applied the request all the same, or may yet.
	FailedOpen bool
	Cause      error
}

// Claim tries to take key for a window. It always answers: if ctx ends first,
// that too fails open.
func (c *Claims) Claim(ctx context.Context, key string, window time.Duration) Result {
	return c.ClaimAll(ctx, []Request{{Key: key, Window: window}})[0]
}

// ClaimAll is Claim for many requests, in order and in one commit.
func (c *Claims) ClaimAll(ctx context.Context, requests []Request) []Result {
	txns := make([]store.Txn, len(requests))
	claims := make([]store.Claim, len(requests))
	for i, r := range requests {
		claims[i] = store.Claim{Key: r.Key, TTL: r.Window}
		txns[i] = store.Txn{ID: cmp.Or(r.Token, store.NewTxn().ID), If: r.If, Claims: claims[i : i+1], Writes: r.Writes}
	}
	var answers []store.Result
	var err error
	if c.guard != nil {
		answers, err = c.commit(ctx, txns)
	}
	results := make([]Result, len(requests))
	for i, r := range requests {
		if c.guard != nil && err == nil {
			results[i] = c.accept(r, txns[i].ID, answers[i])
			continue
		}
		results[i] = c.memory.claim(r.Key, txns[i].ID, r.Window)
		results[i].FailedOpen, results[i].Cause = err != nil, err
	}
	return results
}

// commit tries a second time if the first leaves time for it, since only the
// reply may have been lost.
func (c *Claims) commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	deadline := time.Now().Add(Timeout)
	answers, err := c.guard.Commit(ctx, txns)
	if err == nil || errors.Is(err, ErrStoreDown) {
		return answers, err
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if answers, again := c.guard.Commit(ctx, txns); again == nil {
		return answers, nil
	}
	return nil, err
}

// accept passes on the store's answer, and remembers it for an outage.
func (c *Claims) accept(r Request, token store.Version, answer store.Result) Result {
	switch answer.Outcome {
	case store.Applied:
		c.memory.remember(r.Key, token, r.Window)
		return Result{Won: true}
	case store.ClaimLost:
		c.memory.remember(r.Key, store.Absent, answer.ClaimLeft)
		return Result{Left: answer.ClaimLeft}
	default:
		return Result{Conflict: true}
	}
}

// Release frees a claim, whoever holds it. After an error it is free in memory only.
func (c *Claims) Release(ctx context.Context, key string) error {
	c.memory.forget(key)
	if c.guard == nil {
		return nil
	}
	txn := store.NewTxn()
	txn.Writes = []store.Write{store.Release(key)}
	// Never tried twice: the second try could free the claim's next holder.
	_, err := c.guard.Commit(ctx, []store.Txn{txn})
	return err
}

// Close ends the probing of a Guard that New made. It leaves the store open.
func (c *Claims) Close() {
	if c.ownsGuard {
		c.guard.breaker.stop()
		c.guard.breaker.prober.Wait()
	}
}
