package checks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// MaxState is how much a check may hand to its next run.
	MaxState = 1 << 20
	// claimMargin is how long a run's claim outlasts its timeout.
	claimMargin = 5 * time.Second
)

// memo is this replica's copy of what a check hands to its next run.
type memo struct {
	value []byte
	// storedAs is the stored memo's digest, for as long as which this copy is the newest.
	storedAs uint64
}

func claimKey(name string) string     { return "check/" + name }
func memoKey(name string) store.Key   { return store.Key{Kind: "check.memo", ID: name} }
func reportKey(name string) store.Key { return store.Key{Kind: "check.report", ID: name} }
func seriesKey(name string) store.Key { return store.Key{Kind: "check.series", ID: name} }

func recordsOf(name string) []store.Key {
	return []store.Key{memoKey(name), reportKey(name), seriesKey(name)}
}

// claim takes a window that has no result yet. The claim keeps others off until
// the result commits, and the result keeps them off from then on.
func (r *Runner) claim(t *turn, window time.Time) {
	c, running := r.check(t.Name)
	if c == nil || running {
		return
	}
	name, s := t.Name, t.State
	if t.ClaimLost || s.hasSeen(window) {
		t.Then(func() { r.metrics.supersede(name, window) })
		return
	}
	t.Claim(store.Claim{Key: claimKey(name), TTL: c.Timeout + claimMargin})
	stored, offline := s.Memo, t.Offline
	t.Then(func() { r.launch(name, window, stored, offline) })
}

// launch takes the rule under the lock that SetRules takes, so that Busy misses no user of the old rules.
func (r *Runner) launch(name string, window time.Time, stored uint64, offline bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c, last := r.checks[name], r.memos[name]
	if c == nil || r.running[name] != nil {
		return
	}
	r.running[name] = c.rules
	go func() {
		if last.storedAs != stored && !offline {
			last = r.fetchMemo(name, last)
		}
		r.execute(c, window, last.value)
	}()
}

// fetchMemo falls back on an older memo: a check compares with it, and can tell its age.
func (r *Runner) fetchMemo(name string, older memo) memo {
	records, err := r.core.Store.Read(r.runs, []store.Key{memoKey(name)})
	if err != nil {
		return older
	}
	return memo{value: records[0].Value}
}

// outcome is a run that has ended, made ready to be stored.
type outcome struct {
	check    *check
	result   result
	findings []plugins.Finding
	failure  error
	report   report
	encoded  []byte
	memo     []byte
	digest   uint64
}

func (r *Runner) execute(c *check, window time.Time, last []byte) {
	ctx, cancel := runner.WithTimeout(r.runs, c.Timeout)
	defer cancel()
	began := time.Now()
	saw, err := runner.Call(ctx, c.Check.Check, plugins.Run{Name: c.Name, Window: window.UTC(), Attempt: 1, State: last})
	o := &outcome{check: c, result: result{Window: window, Latency: time.Since(began)}, memo: last}
	if err == nil && len(saw.State) > MaxState {
		err = fmt.Errorf("its state has %d bytes, and the limit is %d", len(saw.State), MaxState)
	}
	r.prepare(o, saw, err)
	interrupted := errors.Is(context.Cause(ctx), runner.ErrShutdown)
	r.core.SubmitSoon(func(t *turn) {
		t.Write(store.Release(claimKey(c.Name)))
		if !interrupted {
			r.record(t, o)
		}
		t.Then(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.running, c.Name)
		})
	}, c.Name)
}

// prepare does the heavy part of storing a result, outside the batch that commits it.
func (r *Runner) prepare(o *outcome, saw plugins.Result, err error) {
	clean := r.core.Clean
	o.report = report{Replica: r.core.Replica, Output: clean(saw.Output), Measurements: cleanMeasurements(saw.Measurements, clean)}
	o.result.Status = OK
	for _, finding := range saw.Findings {
		finding.Summary, finding.Description, finding.Labels = clean(finding.Summary), clean(finding.Description), cleanLabels(finding.Labels, clean)
		if o.findings = append(o.findings, finding); !finding.Unknown {
			o.result.Status = Failed
			o.report.describe(keyOf(o.check.Name, finding), finding.Description)
		}
	}
	if err != nil {
		o.failure = errors.New(clean(err.Error()))
		o.result.Status, o.report.Error = Broken, o.failure.Error()
	} else {
		o.memo = saw.State
	}
	if o.encoded = codec.Encode(&o.report); len(o.memo) > 0 {
		o.digest = xxhash.Sum64(o.memo)
	}
}

func (r *Runner) record(t *turn, o *outcome) {
	name, s := t.Name, t.State
	// Another replica has counted this window, or a later one.
	if s.hasSeen(o.result.Window) {
		return
	}
	was := s.status()
	counts, inputs := Judge(o.check.Check, s.Counts, o.findings, o.failure, t.Now)
	s.Counts = counts
	t.Alert(inputs...)
	s.add(o.result)
	if t.Offline {
		s.keepForStore(o)
	} else {
		writeReport(t, o.encoded, o.memo, o.digest)
	}
	if len(o.report.Measurements) > 0 && o.result.Window.Sub(s.SampledAt).Abs() >= SampleEvery {
		s.SampledAt = o.result.Window
		t.Write(store.Append(seriesKey(name), codec.Encode(sampleOf(o.result.Window, o.report.Measurements)), SamplesKept))
	}
	kept, is := memo{value: o.memo, storedAs: s.Memo}, s.status()
	t.Then(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.checks[name] == nil {
			return
		}
		r.memos[name] = kept
		r.metrics.observe(o)
		if is != was && (is != Up || was != Unseen) {
			r.core.Log.Info("check "+string(is), "check", name)
		}
	})
}

func writeReport(t *turn, encoded, memo []byte, digest uint64) {
	t.Write(store.Put(reportKey(t.Name), encoded))
	if t.State.Memo != digest {
		t.State.Memo = digest
		t.Write(store.Put(memoKey(t.Name), memo))
	}
}
