package ruletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/times"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store/embedded"
)

const (
	maxLength = 366 * 24 * time.Hour
	maxEvents = 1_000_000
)

// run is one test under way.
type run struct {
	*Test
	desk       desk.Desk
	rules      *rules.Rules
	start, end time.Time
	now        atomic.Pointer[time.Time]

	watches []watch
	// touched holds the alerts that inputs were about, and startOf when each reported one began.
	touched []alerts.ID
	startOf map[alerts.ID]time.Time

	mu       sync.Mutex
	sent     []message
	failures map[string]error
}

// message is a notification that a notifier took.
type message struct {
	at time.Duration
	plugins.Notification
}

// Run runs the test, and returns how it differs from what is expected, or "" if
// it does not. It replaces the senders of the rules, which are of no other use afterwards.
func (t *Test) Run(ctx context.Context, r *rules.Rules) (difference string, err error) {
	run := &run{Test: t, rules: r, startOf: map[alerts.ID]time.Time{}, failures: map[string]error{}}
	monday := time.Date(2030, 1, 7, 0, 0, 0, 0, r.Timezone)
	if run.start, err = times.Parse(cmp.Or(t.Start, "09:00"), monday); err != nil {
		return "", fmt.Errorf("%s: %s: start: %w", t.file, t.Name, err)
	}
	run.now.Store(&run.start)
	run.end = run.start.Add(t.length())
	script, err := run.script()
	if err != nil {
		return "", err
	}
	for i := range r.Notifiers {
		r.Notifiers[i].Sender, r.Notifiers[i].Type.PerSecond = run, 0
	}
	if run.desk.Engine, err = engine.New(ctx, engine.Options{
		Local: embedded.OnClock(run.clock), Console: run, Redact: func(text string) string { return text },
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	}); err != nil {
		return "", err
	}
	run.desk.Engine.SetRules(r)
	run.watches = watchesOf(r, run.start)
	if err := run.play(ctx, script); err != nil {
		return "", err
	}
	return run.compare(ctx), nil
}

func (t *Test) length() time.Duration {
	var last duration
	for _, e := range t.Events {
		last = max(last, e.value.At, e.value.Until)
	}
	for _, e := range t.Expect {
		last = max(last, e.value.At+e.value.Within)
	}
	return cmp.Or(time.Duration(t.For), time.Duration(last)+time.Hour)
}

func (r *run) clock() time.Time { return *r.now.Load() }

// Notify stands in for every notifier.
func (r *run) Notify(_ context.Context, n plugins.Notification) (plugins.Receipt, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.failures[n.Notifier]
	if err == nil {
		r.sent = append(r.sent, message{r.clock().Sub(r.start), n})
	}
	return plugins.Receipt{}, err
}

// cue is one occurrence of an event.
type cue struct {
	at time.Time
	*placed[event]
}

// script spells out the events that repeat, in order of time.
func (r *run) script() (cues []cue, err error) {
	length := r.end.Sub(r.start)
	if length > maxLength {
		return nil, fmt.Errorf("%s: %s: a test may last a year", r.file, r.Name)
	}
	for i := range r.Events {
		e := &r.Events[i]
		if time.Duration(e.value.At) > length {
			err = errors.Join(err, e.problem(r.file, "this comes after the test's end"))
		}
		until := min(cmp.Or(time.Duration(e.value.Until), length), length)
		every := time.Duration(e.value.Every)
		if e.value.Report != "" && e.value.Until != 0 {
			every = cmp.Or(every, time.Minute) // as Prometheus does
		}
		for at := time.Duration(e.value.At); at <= until; at += cmp.Or(every, 2*maxLength) {
			if cues = append(cues, cue{r.start.Add(at), e}); len(cues) > maxEvents {
				return nil, e.problem(r.file, "a test may have %d events", maxEvents)
			}
		}
	}
	slices.SortStableFunc(cues, func(a, b cue) int { return a.at.Compare(b.at) })
	return cues, err
}

// play jumps from one instant at which something happens to the next.
func (r *run) play(ctx context.Context, script []cue) error {
	for now := r.start; !now.After(r.end); {
		r.now.Store(new(now))
		for ; len(script) > 0 && !script[0].at.After(now); script = script[1:] {
			if err := r.perform(ctx, &script[0].value); err != nil {
				return script[0].problem(r.file, "%v", err)
			}
		}
		next := r.end.Add(time.Millisecond)
		soonest := func(at time.Time) {
			if at.After(now) && at.Before(next) {
				next = at
			}
		}
		for _, w := range r.watches {
			if err := r.apply(ctx, w.look(now)...); err != nil {
				return err
			}
			soonest(w.due())
		}
		due, err := r.desk.Engine.Settle(ctx)
		if err != nil {
			return err
		}
		if soonest(due); len(script) > 0 {
			soonest(script[0].at)
		}
		now = next
	}
	return nil
}

func (r *run) apply(ctx context.Context, inputs ...alerts.Input) error {
	if len(inputs) == 0 {
		return nil
	}
	results, err := r.desk.Engine.Apply(ctx, inputs)
	for _, result := range results {
		if len(r.touched) < maxTimelines && !slices.Contains(r.touched, result.ID) {
			r.touched = append(r.touched, result.ID)
		}
	}
	return err
}
