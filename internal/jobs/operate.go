package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/runner"
)

// Why a request was refused. RunNow may also return an *OverlapError.
var (
	ErrUnknownJob  = errors.New("the rules have no such job")
	ErrUnknownRun  = errors.New("the history has no such run")
	ErrOutputGone  = errors.New("the output of that run is no longer kept")
	ErrNotRunning  = errors.New("the job is not running")
	ErrDraining    = errors.New("this replica is shutting down")
	ErrUnavailable = runner.ErrUnavailable
)

func unknown(name string) error { return fmt.Errorf("%.100q: %w", name, ErrUnknownJob) }

// OverlapError says which run keeps another from starting.
type OverlapError struct{ Run Run }

func (e *OverlapError) Error() string {
	what := "the run for " + e.Run.Window.Format(time.RFC3339)
	if e.Run.Waiting {
		return fmt.Sprintf("%s is waiting for attempt %d", what, e.Run.Attempt)
	}
	return what + " is still going on " + e.Run.Replica
}

// RunNow starts a job on this replica, paused or not, or queues it under `overlap: wait`.
// The run's window is the present moment.
func (r *Runner) RunNow(ctx context.Context, name, by string) (started Run, err error) {
	manual := run{ID: rand.Uint64(), Window: time.Now().Truncate(time.Millisecond), Attempt: 1, Trigger: Manual, By: who(by)}
	err = r.operate(ctx, name, "run", by, func(t *turn, j *job) error {
		if r.core.Draining() {
			return ErrDraining
		}
		if !j.mayStart(t) {
			return ErrUnavailable
		}
		adopt(t.State, j, time.Now())
		r.reap(t, j)
		if _, refusal := r.admit(t, j, manual); refusal != nil {
			return refusal
		}
		started = manual.view()
		if i := t.State.find(manual.ID); i >= 0 {
			started = t.State.Runs[i].view()
		}
		return nil
	})
	return started, err
}

// Pause has every replica skip the job's windows. A run under way goes on.
func (r *Runner) Pause(ctx context.Context, name, by string) error {
	return r.operate(ctx, name, "pause", by, shared(func(t *turn) {
		if !t.State.paused() {
			t.State.Pause = Pause{By: who(by), At: t.Now}
		}
	}))
}

// Resume ends a pause. The windows that it skipped stay skipped.
func (r *Runner) Resume(ctx context.Context, name, by string) error {
	return r.operate(ctx, name, "resume", by, shared(func(t *turn) { t.State.Pause = Pause{} }))
}

// shared makes a change that means nothing unless all replicas see it.
func shared(change func(*turn)) func(*turn, *job) error {
	return func(t *turn, _ *job) error {
		if t.Offline {
			return ErrUnavailable
		}
		change(t)
		return nil
	}
}

// Cancel ends the job's runs, on any replica, and drops those that wait. It
// returns them without waiting for them to end. They are not retried, and raise no alert.
func (r *Runner) Cancel(ctx context.Context, name, by string) (runs []Run, err error) {
	cause := cancelled{who(by)}
	err = r.operate(ctx, name, "cancel", by, func(t *turn, _ *job) error {
		runs = nil
		for _, going := range slices.Clone(t.State.Runs) {
			if !t.Offline || going.waiting() || going.Holder == r.core.Token {
				r.cancel(t, going, cause)
				runs = append(runs, going.view())
			}
		}
		switch {
		case len(runs) > 0:
			return nil
		case t.Offline:
			return ErrUnavailable
		default:
			return ErrNotRunning
		}
	})
	return runs, err
}

func (r *Runner) cancel(t *turn, going run, cause cancelled) {
	if going.waiting() {
		remove(t, going.ID)
		r.record(t, going.record(Cancelled, cause.Error()), "")
		return
	}
	going.CancelledBy = cause.by
	put(t, going)
	if e := r.execution(going.ID); e != nil {
		t.Then(func() { e.cancel(cause) })
	}
}

// operate makes a decision for a person, and waits for it: the store bounds how long.
func (r *Runner) operate(ctx context.Context, name, action, by string, decide func(*turn, *job) error) error {
	j, err := r.job(name), ctx.Err()
	if j == nil || err != nil {
		return cmp.Or(err, unknown(name))
	}
	r.core.Do(func(t *turn) {
		t.Durable()
		err = decide(t, j)
	}, name)
	if err == nil {
		r.core.Log.Info("job operated", "job", name, "action", action, "by", who(by))
	}
	return err
}

func who(by string) string { return cmp.Or(by, "someone") }
