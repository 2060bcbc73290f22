// Package checks runs the rules' checks, counts their findings against thresholds
// that hold across replicas and restarts, and keeps their results.
package checks

import (
	"context"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/scheduler"
)

const (
	// Checks start on whole seconds, at no more than maxSlots points of an interval,
	// so that many share a wake-up and a commit.
	maxSlots = 60
	// earlyPerPulse is how many new checks get a run ahead of their window at a time.
	earlyPerPulse = 100
	// earlyBeyond is how far off a window must be for that to be worth it.
	earlyBeyond = 5 * time.Second
)

// Options is what a Runner needs.
type Options = runner.Options

// turn is one try at a decision about a check.
type turn = runner.Turn[*state]

// Runner runs checks on one replica, and answers for those of all replicas.
type Runner struct {
	core    *runner.Core[*state]
	metrics *metrics
	// runs is the parent of every run's context.
	runs      context.Context
	interrupt context.CancelCauseFunc

	mu     sync.RWMutex
	checks map[string]*check
	// running holds the rules under which each of this replica's runs began.
	running map[string]*rules.Rules
	memos   map[string]memo
	// unseen holds the new checks that have not been offered an early run yet.
	unseen []string
}

type check struct {
	*rules.Check
	rules    *rules.Rules
	schedule scheduler.Schedule
}

// Schedule returns a check's windows: one per interval, at a point that its name settles.
func Schedule(rule *rules.Check) scheduler.Schedule {
	slots := min(max(uint64(rule.Every/time.Second), 1), maxSlots)
	shift := uint64(rule.Every) / slots * (xxhash.Sum64String(rule.Name) % slots)
	return scheduler.EveryShifted(rule.Every, time.Duration(shift).Truncate(time.Second))
}

// New returns a Runner with no checks.
func New(opts Options) *Runner {
	r := &Runner{metrics: newMetrics(opts.Metrics), running: map[string]*rules.Rules{}, memos: map[string]memo{}}
	r.runs, r.interrupt = context.WithCancelCause(context.Background())
	r.core = runner.New(opts, runner.Kind[*state]{
		Name:    "check",
		New:     func() *state { return new(state) },
		Tick:    func(tick scheduler.Tick) func(*turn) { return func(t *turn) { r.claim(t, tick.Window) } },
		Merge:   merge,
		Pulse:   r.runEarly,
		Records: recordsOf,
	})
	return r
}

// SetRules replaces the checks. A run under way keeps the rule that it began with.
func (r *Runner) SetRules(all *rules.Rules) {
	checks, schedules := make(map[string]*check, len(all.Checks)), make(map[string]scheduler.Schedule, len(all.Checks))
	r.mu.Lock()
	for i := range all.Checks {
		c := &check{Check: &all.Checks[i], rules: all, schedule: Schedule(&all.Checks[i])}
		checks[c.Name], schedules[c.Name] = c, c.schedule
		if r.checks[c.Name] == nil {
			r.unseen = append(r.unseen, c.Name)
		}
	}
	for name := range r.checks {
		if checks[name] == nil {
			delete(r.memos, name)
			r.metrics.forget(name)
		}
	}
	r.checks = checks
	r.mu.Unlock()
	r.core.Set(schedules)
}

// Busy reports whether a run still uses rules that were replaced. Once it is false, it stays so.
func (r *Runner) Busy(old *rules.Rules) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, used := range r.running {
		if used == old {
			return true
		}
	}
	return false
}

// Run starts checks until ctx ends. Runs under way go on: see Drain.
func (r *Runner) Run(ctx context.Context, beat func()) error { return r.core.Run(ctx, beat) }

// Drain starts no more runs and lets those under way finish. When ctx ends it ends
// them, and they count for nothing. It works whether or not Run has returned.
func (r *Runner) Drain(ctx context.Context) { r.core.Drain(ctx, work{r}) }

type work struct{ *Runner }

func (w work) Idle() bool {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return len(w.running) == 0
}

func (w work) Interrupt() { w.interrupt(runner.ErrShutdown) }

// check returns nil if the rules have no such check.
func (r *Runner) check(name string) (c *check, running bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.checks[name], r.running[name] != nil
}

// runEarly gives new checks their latest window if no replica ran it, so that a
// daily check has something to show today.
func (r *Runner) runEarly() {
	r.mu.Lock()
	names := r.unseen[:min(earlyPerPulse, len(r.unseen))]
	r.unseen = r.unseen[len(names):]
	r.mu.Unlock()
	now := time.Now()
	r.core.Submit(func(t *turn) {
		if c, _ := r.check(t.Name); c != nil && !r.core.Draining() && c.schedule.Next(now).Sub(now) > earlyBeyond {
			r.claim(t, c.schedule.Latest(now))
		}
	}, names...)
}

// Adopt takes on the alert with the input's Key, if it is a check's, so that it is
// resolved when the check is well. It is for inputs from the journal: the replica
// that raised one in an outage may have ended before it could tell the store.
func (r *Runner) Adopt(input alerts.Input) {
	c, _ := r.check(input.Key.Get(alerts.LabelCheck))
	if input.Origin != alerts.FromWatch || input.Kind == alerts.Resolve || c == nil {
		return
	}
	r.core.Submit(func(t *turn) {
		count := Count{Key: input.Key, Summary: alerts.Cut(input.Summary, maxSummary), Firing: true, Since: t.Now}
		t.State.Counts = withFiring(t.State.Counts, []Count{count})
	}, c.Name)
}
