package checks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

// List returns a page of this replica's checks, wherever they ran. It fails only if ctx ends.
func (r *Runner) List(ctx context.Context, q Query) (Page, error) {
	names := r.core.Find(q)
	states, remembered := r.core.States(ctx, names.Items...)
	page := Page{Items: []Check{}, Total: names.Total, Next: names.Next}
	for i, s := range states {
		if c, _ := r.check(names.Items[i]); c != nil {
			view := c.view(s, ListedFindings, nil)
			view.Remembered = remembered
			page.Items = append(page.Items, view)
		}
	}
	return page, ctx.Err()
}

// Detail returns all that is kept about a check.
func (r *Runner) Detail(ctx context.Context, name string) (Detail, error) {
	c, _ := r.check(name)
	if c == nil {
		return Detail{}, fmt.Errorf("%.100q: %w", name, ErrUnknownCheck)
	}
	states, remembered := r.core.States(ctx, name)
	if remembered {
		return Detail{}, ErrUnavailable
	}
	last, err := r.readReport(ctx, name)
	if err != nil {
		return Detail{}, err
	}
	samples, err := r.core.Store.ReadLog(ctx, seriesKey(name), 0, -1)
	if err != nil {
		return Detail{}, runner.Unavailable(err)
	}
	s := states[0]
	detail := Detail{
		Check: c.view(s, len(s.Counts), last.Descriptions), Replica: last.Replica, Output: last.Output, Error: last.Error,
		Hours: periods(s.Hours), Days: periods(s.Days), Series: plot(codec.DecodeAll[sample](samples)),
	}
	for _, m := range last.Measurements {
		detail.Measurements = append(detail.Measurements, plugins.Measurement{Name: m.Name, Labels: m.Labels.Map(), Value: m.Value})
	}
	return detail, nil
}

func (r *Runner) readReport(ctx context.Context, name string) (last report, err error) {
	records, err := r.core.Store.Read(ctx, []store.Key{reportKey(name)})
	if err != nil {
		return last, runner.Unavailable(err)
	}
	err = codec.Decode(records[0].Value, &last)
	return last, err
}

func (c *check) view(s *state, findings int, descriptions []description) Check {
	now := time.Now()
	view := Check{
		Name: c.Name, Type: c.Type, EverySeconds: c.Every.Seconds(), Labels: c.Labels.Map(), Status: s.status(),
		NextRun: c.schedule.Next(now).UTC(), FindingCount: len(s.Counts), Findings: findingsOf(s.Counts, findings, descriptions),
		Uptime: Uptime{Day: uptime(s.Hours, time.Hour, day), Week: uptime(s.Days, day, 7*day), Month: uptime(s.Days, day, 30*day)},
		Recent: make([]Result, 0, len(s.Recent)),
	}
	for _, r := range slices.Backward(s.Recent) {
		view.Recent = append(view.Recent, Result{At: r.Window, Outcome: r.Status, LatencySeconds: r.Latency.Seconds()})
	}
	if len(view.Recent) > 0 {
		view.LastRun, view.LatencySeconds = view.Recent[0].At, view.Recent[0].LatencySeconds
	}
	return view
}

// findingsOf returns up to limit findings, those that fire first.
func findingsOf(counts []Count, limit int, descriptions []description) (findings []Finding) {
	texts := make(map[labels.Set]string, len(descriptions))
	for _, d := range descriptions {
		texts[d.Key] = d.Text
	}
	for _, firing := range [...]bool{true, false} {
		for _, count := range counts {
			if count.Firing == firing && len(findings) < limit {
				findings = append(findings, Finding{
					Name: count.Key.Get(labels.AlertName), Labels: count.Key.With(labels.AlertName, "").With(alerts.LabelCheck, "").Map(),
					Summary: count.Summary, Description: texts[count.Key],
					Firing: firing, Since: count.Since, BadRuns: count.Bad, GoodRuns: count.Good,
				})
			}
		}
	}
	return findings
}

// uptime takes in every bucket of which some part lies within the span before now.
func uptime(buckets []bucket, size, span time.Duration) *float64 {
	var runs, ok int
	for _, b := range buckets {
		if time.Since(b.Start) < span+size {
			runs, ok = runs+b.Runs, ok+b.OK
		}
	}
	if runs == 0 {
		return nil
	}
	return new(float64(ok) / float64(runs))
}

func periods(buckets []bucket) []Period {
	all := make([]Period, len(buckets))
	for i, b := range buckets {
		all[i] = Period{
			Start: b.Start, Runs: b.Runs, OK: b.OK,
			MeanLatencySeconds: b.Total.Seconds() / float64(max(b.Runs, 1)), MaxLatencySeconds: b.Slowest.Seconds(),
		}
	}
	return all
}

// plot turns samples into series. The newest samples settle which, since the largest values move about.
func plot(samples []sample) []Series {
	// Replicas add what they sampled in an outage in any order, and each its own.
	slices.SortStableFunc(samples, func(a, b sample) int { return b.At.Compare(a.At) })
	samples = slices.CompactFunc(samples, func(a, b sample) bool { return a.At.Equal(b.At) })
	var keys []series
	points := map[series][]Point{}
	for _, s := range samples {
		for _, m := range s.Measurements {
			if points[m.series] == nil {
				if len(keys) == 2*SampleSize {
					continue
				}
				keys = append(keys, m.series)
			}
			points[m.series] = append(points[m.series], Point{At: s.At, Value: m.Value})
		}
	}
	slices.SortFunc(keys, func(a, b series) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Labels.Packed(), b.Labels.Packed()))
	})
	all := make([]Series, len(keys))
	for i, key := range keys {
		slices.Reverse(points[key])
		all[i] = Series{Name: key.Name, Labels: key.Labels.Map(), Points: points[key]}
	}
	return all
}
