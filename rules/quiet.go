package rules

import (
	"cmp"
	"time"

	"github.com/belfry-alerts/belfry/labels"
)

// QuietUntil reports whether quiet hours hold for these labels now, and when they
// end. Periods that touch count as one, up to about a week ahead. Exempting a P0
// is left to the caller.
func (r *Rules) QuietUntil(set labels.Set, now time.Time) (until time.Time, quiet bool) {
	if len(r.Quiet) == 0 {
		return time.Time{}, false
	}
	items := r.indexed().quiet.Matching(set, make([]*Quiet, 0, 32))
	until = now
	for extended := true; extended && until.Sub(now) < week; {
		extended = false
		for _, item := range items {
			if from, to := item.Next(until); !from.After(until) && to.After(until) {
				until, extended, quiet = to, true, true
			}
		}
	}
	if !quiet {
		return time.Time{}, false
	}
	return until, true
}

// Next returns the period that holds t, or else the next one. It includes from
// and excludes to. Both are zero if the item has no days.
func (q Quiet) Next(t time.Time) (from, to time.Time) {
	zone := cmp.Or(q.Timezone, time.UTC)
	end := q.To
	if end <= q.From {
		end += day
	}
	year, month, today := t.In(zone).Date()
	// Two weeks, since daylight saving can swallow one week's whole period.
	for offset := -1; offset <= 14; offset++ {
		date := time.Date(year, month, today+offset, 0, 0, 0, 0, time.UTC)
		if !q.Days[date.Weekday()] {
			continue
		}
		from, to = whenClockReaches(date.Add(q.From), zone), whenClockReaches(date.Add(end), zone)
		if to.After(t) && to.After(from) {
			return from, to
		}
	}
	return time.Time{}, time.Time{}
}

// whenClockReaches returns the first instant at which clocks in the zone show the
// reading, which is given in UTC, or have jumped past it. time.Date makes no
// promise about readings that daylight saving skips or repeats.
func whenClockReaches(reading time.Time, zone *time.Location) time.Time {
	for t := reading.Add(-day).In(zone); ; {
		_, offset := t.Zone()
		_, change := t.ZoneBounds()
		at := reading.Add(-time.Duration(offset) * time.Second).In(zone)
		switch {
		case at.Before(t):
			return t
		case at.Before(change) || !change.After(t):
			return at
		}
		t = change
	}
}
