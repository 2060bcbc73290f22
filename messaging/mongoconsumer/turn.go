package mongoconsumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/wake"
)

const (
	// turnLength is how long a lane goes on to further messages before others get its worker.
	turnLength = time.Second
	// returnGrace is how long a handler has to return once its context has ended.
	returnGrace = 2 * time.Second
)

// turn is one replica's hold on one lane.
type turn struct {
	*Consumer
	progress
	lane  lane
	owner bson.ObjectID
	// held ends with the lease or with Run. calls lasts a little longer than Run, for the last marks.
	held, calls context.Context
	drop        context.CancelCauseFunc
	// heldUntil is by this machine's clock, counted from before the lease was asked for.
	heldUntil atomic.Pointer[time.Time]
	// began is when the lease came, and serverBegan is the same instant on the server.
	began, serverBegan time.Time

	halted bool
	// singly says that a batch has failed for good, and the message at fault is being sought.
	singly bool
	// backoff keeps all replicas off the lane. gapWait only says when to look again.
	backoff, gapWait time.Duration
}

func (c *Consumer) takeTurn(ctx, calls context.Context, l lane) ending {
	t := &turn{Consumer: c, lane: l, owner: bson.NewObjectID(), calls: calls}
	t.held, t.drop = context.WithCancelCause(ctx)
	defer t.drop(nil)
	var wait time.Duration
	if err := <-c.guard(func() (err error) { wait, err = t.run(); return err }); err != nil {
		return ending{l, c.options.pause(), err}
	}
	return ending{lane: l, wait: wait}
}

func (t *turn) run() (wait time.Duration, err error) {
	asked := time.Now()
	record, err := t.leases.take(t.calls, t.lane, t.owner)
	if err != nil {
		return 0, fmt.Errorf("taking a lease: %w", err)
	}
	if record.Owner != t.owner {
		return t.waitFor(record), nil
	}
	t.progress, t.began, t.serverBegan = record.Progress, time.Now(), record.Now

	var keeper sync.WaitGroup
	expiry := time.AfterFunc(t.extend(asked), func() { t.drop(errLeaseLost) })
	defer expiry.Stop()
	keeper.Go(func() { t.keepLease(expiry) })
	more, err := t.work()
	t.drop(nil)
	keeper.Wait()
	err = errors.Join(err, t.leases.release(t.calls, t.lane, t.owner, t.progress, t.halted, t.backoff))
	if wait = cmp.Or(t.backoff, t.gapWait); t.halted || wait == 0 && !more {
		wait = never
	}
	return wait, err
}

// waitFor says when to ask again for a lane that was not free.
func (t *turn) waitFor(record lease) time.Duration {
	left := max(record.Until.Sub(record.Now), time.Millisecond)
	switch backsOff := record.Owner.IsZero() && record.Progress.Failures > 0; {
	case record.Halted:
		return never
	case backsOff:
		return left
	case t.lane.single != nil:
		return never // It is in good hands, or else the poll comes across it.
	default:
		return min(left, t.options.pause())
	}
}

// extend counts on the lease for less than its term, which leaves a handler time to stop.
func (t *turn) extend(asked time.Time) time.Duration {
	until := asked.Add(t.options.Lease * 5 / 6)
	t.heldUntil.Store(&until)
	return time.Until(until)
}

func (t *turn) keepLease(expiry *time.Timer) {
	for wake.Sleep(t.held, t.options.Lease/5) {
		asked := time.Now()
		switch record, err := t.leases.renew(t.calls, t.lane, t.owner); {
		case err != nil:
		case record.Owner == t.owner:
			expiry.Reset(t.extend(asked))
		default:
			t.drop(errLeaseLost)
		}
	}
}

// holds reads the clock as well, since a process that was paused may run ahead of its timers.
func (t *turn) holds() bool { return t.held.Err() == nil && time.Now().Before(*t.heldUntil.Load()) }

func (t *turn) serverNow() time.Time { return t.serverBegan.Add(time.Since(t.began)) }

// work goes through the lane's waiting messages, and reports whether any are left.
func (t *turn) work() (more bool, err error) {
	heads, more, err := t.inbox.heads(t.calls, t.lane, t.Unmarked)
	for err == nil && len(heads) > 0 {
		var done int
		done, err = t.step(heads)
		heads = heads[done:]
		if t.halted || t.backoff > 0 || t.gapWait > 0 || !t.holds() || time.Since(t.began) > turnLength {
			break
		}
	}
	return more || len(heads) > 0, err
}

// call runs the application's code. If that ignores the end of its context, the lease is
// left to lapse, so that another replica can go on.
func (t *turn) call(code func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(t.held, t.options.Timeout)
	defer cancel()
	result := t.guard(func() error { return code(ctx) })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-time.After(returnGrace):
	}
	stuck := fmt.Errorf("a handler has not returned, although its context has ended: %w", context.Cause(ctx))
	t.drop(stuck)
	t.health.note(t.lane.name, DispatcherStopped, stuck)
	select {
	case err := <-result:
		return err
	case <-t.calls.Done():
		return stuck
	}
}
