package jobs

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	// renewBelow is how much of a lease may be left before it is renewed.
	renewBelow = runner.Lease * 3 / 4
	maxReason  = 1 << 10
)

// execution is a run in this process.
type execution struct {
	job    *job
	run    run
	began  time.Time
	cancel context.CancelCauseFunc
	ended  atomic.Bool
}

// cancelled is the cause of a run's end when a person asked for it.
type cancelled struct{ by string }

func (c cancelled) Error() string { return "cancelled by " + c.by }

// launch starts a run that this replica has won. It takes the rule under the lock
// that SetRules takes, so that Busy misses no user of the old rules.
func (r *Runner) launch(name string, won run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	j := r.jobs[name]
	switch {
	case r.running[won.ID] != nil:
	case j == nil:
		r.core.Submit(func(t *turn) {
			remove(t, won.ID)
			r.skip(t, won, "the job left the rules")
		}, name)
	default:
		ctx, cancel := context.WithCancelCause(context.Background())
		e := &execution{job: j, run: won, began: time.Now(), cancel: cancel}
		r.running[won.ID] = e
		go r.execute(ctx, e)
	}
}

func (r *Runner) execute(ctx context.Context, e *execution) {
	defer e.cancel(nil)
	r.metrics.started(e.run)
	output, err := e.perform(ctx)
	entry := e.run.record(Succeeded, "")
	entry.DurationSeconds = time.Since(e.began).Seconds()
	r.metrics.ended(entry)
	if err != nil {
		// A check may report its own interruption as a finding.
		err = cmp.Or(context.Cause(ctx), err)
		entry.Outcome, entry.Reason = Failed, alerts.Cut(r.core.Clean(err.Error()), maxReason)
		if _, asked := errors.AsType[cancelled](err); asked {
			entry.Outcome = Cancelled
		}
	}
	output = r.core.Clean(output)
	e.ended.Store(true)
	r.core.SubmitSoon(func(t *turn) {
		r.finish(t, e.job, e.run, entry, output)
		t.Then(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.running, e.run.ID)
		})
	}, e.job.Name)
}

func (e *execution) perform(ctx context.Context) (output string, err error) {
	j := e.job
	ctx, cancel := runner.WithTimeout(ctx, j.Timeout)
	defer cancel()
	if j.Check == nil {
		result := process.Run(ctx, process.Command{Shell: j.Run, Dir: j.Dir, Env: e.environment()})
		return wholeLines(result.Output), result.Err
	}
	result, err := runner.Call(ctx, j.Check, plugins.Run{Name: j.Name, Job: true, Window: e.run.Window.UTC(), Attempt: e.run.Attempt})
	if err != nil || len(result.Findings) == 0 {
		return result.Output, err
	}
	summaries, texts := []string{}, []string{result.Output}
	for _, finding := range result.Findings {
		summaries = append(summaries, finding.Summary)
		if !strings.Contains(result.Output, finding.Description) {
			texts = append(texts, finding.Description)
		}
	}
	return strings.TrimSpace(strings.Join(texts, "\n")), errors.New(strings.Join(summaries, "; "))
}

// wholeLines drops the first line of an output that was cut, or a part of a long one:
// it may begin with the end of a secret, which redacting would not know.
func wholeLines(output string) string {
	if len(output) <= process.MaxOutput-utf8.UTFMax {
		return output
	}
	const longLine = 4 << 10
	if end := strings.IndexByte(output[:longLine], '\n'); end >= 0 {
		return output[end+1:]
	}
	return output[longLine:]
}

func (e *execution) environment() []string {
	env := slices.Clone(e.job.rules.Environ)
	for name, value := range e.job.Env {
		env = append(env, name+"="+value)
	}
	return append(env, process.JobEnv(e.job.Name, e.run.Window, e.run.Attempt)...)
}

// renewLeases also finds out which runs have been cancelled from another replica.
func (r *Runner) renewLeases() {
	byJob := map[string][]*execution{}
	for _, e := range r.executions() {
		if time.Since(e.began) >= runner.Pulse/2 {
			byJob[e.job.Name] = append(byJob[e.job.Name], e)
		}
	}
	r.core.Do(func(t *turn) {
		for _, e := range byJob[t.Name] {
			if !e.ended.Load() {
				e.renew(t)
			}
		}
	}, slices.Collect(maps.Keys(byJob))...)
}

// renew puts the run back if it was taken for lost, or the store lost it: it is still going.
func (e *execution) renew(t *turn) {
	held := e.run
	held.Due = time.Time{}
	if i := t.State.find(held.ID); i >= 0 {
		held.Due, held.CancelledBy = t.State.Runs[i].Due, t.State.Runs[i].CancelledBy
	}
	if held.CancelledBy != "" {
		t.Then(func() { e.cancel(cancelled{held.CancelledBy}) })
	}
	if held.Due.Sub(t.Now) < renewBelow {
		held.Due = t.Now.Add(runner.Lease)
		put(t, held)
	}
}
