package checks

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/store"
)

const (
	day = 24 * time.Hour
	// RecentKept is how many single results a check keeps. Older ones live on in sums by hour and by day.
	RecentKept = 60
	// unstoredKept bounds the results that wait for the store.
	unstoredKept = 1000
	// maxSkew is how far ahead a stored window may be before it is put down to a wrong clock.
	maxSkew = time.Minute
)

// state is what replicas share about one check. It is small, since each run rewrites it.
type state struct {
	// Window is that of the last result.
	Window time.Time
	Counts []Count
	// Memo is the digest of the stored memo, and 0 if that is empty.
	Memo        uint64
	SampledAt   time.Time
	Recent      []result
	Hours, Days []bucket

	// What an outage keeps from the store: these are never stored.
	unstored []result
	last     *outcome
}

type result struct {
	Window  time.Time
	Status  Outcome
	Latency time.Duration
}

// bucket sums up the runs of an hour or a day.
type bucket struct {
	Start          time.Time
	Runs, OK       int
	Total, Slowest time.Duration
}

var outcomes = []Outcome{OK, Failed, Broken}

func (s *state) Fields(c *codec.Codec) {
	codec.Time(c, &s.Window)
	codec.List(c, &s.Counts, func(count *Count, c *codec.Codec) {
		alerts.LabelsField(c, &count.Key)
		codec.Text(c, &count.Summary)
		codec.Int(c, &count.Bad)
		codec.Int(c, &count.Good)
		codec.Bool(c, &count.Firing)
		codec.Time(c, &count.Since)
		codec.Time(c, &count.StaysUntil)
	})
	codec.Int(c, &s.Memo)
	codec.Time(c, &s.SampledAt)
	codec.List(c, &s.Recent, func(r *result, c *codec.Codec) {
		codec.Time(c, &r.Window)
		status := uint8(slices.Index(outcomes, r.Status))
		codec.Int(c, &status)
		r.Status = outcomes[min(int(status), len(outcomes)-1)]
		codec.Int(c, &r.Latency)
	})
	codec.List(c, &s.Hours, (*bucket).Fields)
	codec.List(c, &s.Days, (*bucket).Fields)
}

func (b *bucket) Fields(c *codec.Codec) {
	codec.Time(c, &b.Start)
	codec.Int(c, &b.Runs)
	codec.Int(c, &b.OK)
	codec.Int(c, &b.Total)
	codec.Int(c, &b.Slowest)
}

// hasSeen reports whether a window, or a later one, has its result.
func (s *state) hasSeen(window time.Time) bool {
	return !window.After(s.Window) && time.Until(s.Window) < maxSkew
}

func (s *state) add(r result) {
	s.Window = r.Window
	s.Recent = newest(append(s.Recent, r), RecentKept)
	s.Hours, s.Days = addTo(s.Hours, r, time.Hour, day), addTo(s.Days, r, day, 30*day)
}

func newest[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }

func addTo(buckets []bucket, r result, size, kept time.Duration) []bucket {
	start := r.Window.Truncate(size)
	if len(buckets) == 0 || !buckets[len(buckets)-1].Start.Equal(start) {
		buckets = newest(append(buckets, bucket{Start: start}), int(kept/size)+1)
	}
	b := &buckets[len(buckets)-1]
	b.Runs, b.Total, b.Slowest = b.Runs+1, b.Total+r.Latency, max(b.Slowest, r.Latency)
	if r.Status == OK {
		b.OK++
	}
	return buckets
}

func (s *state) status() Status {
	switch {
	case len(s.Recent) == 0:
		return Unseen
	case slices.ContainsFunc(s.Counts, func(c Count) bool { return c.Firing }):
		return Down
	case len(s.Counts) > 0:
		return Failing
	default:
		return Up
	}
}

func (s *state) keepForStore(o *outcome) {
	s.unstored, s.last = newest(append(s.unstored, o.result), unstoredKept), o
}

// merge takes the counts of whichever side has the later result. An alert that
// fires on either side stays followed, so that it is resolved in the end.
func merge(t *turn, local *state) {
	s := t.State
	// The claim of a run that the outage cut off would keep the check waiting.
	t.Write(store.Release(claimKey(t.Name)))
	later, earlier := s.Counts, local.Counts
	if local.last != nil && !s.hasSeen(local.Window) {
		later, earlier, s.SampledAt = slices.Clone(local.Counts), s.Counts, local.SampledAt
		writeReport(t, local.last.encoded, local.last.memo, local.last.digest)
	}
	for _, r := range local.unstored {
		if !s.hasSeen(r.Window) {
			s.add(r)
		}
	}
	s.Counts = withFiring(later, earlier)
}

// withFiring changes counts so that whatever fires among others fires there too.
func withFiring(counts, others []Count) []Count {
	index := make(map[labels.Set]int, len(counts))
	for i, count := range counts {
		index[count.Key] = i
	}
	for _, other := range others {
		if i, known := index[other.Key]; known {
			counts[i].Firing = counts[i].Firing || other.Firing
		} else if other.Firing {
			counts = append(counts, other)
		}
	}
	return counts
}
