package scheduler

import (
	"math/bits"
	"time"
)

// Times in this file are Unix seconds. A wall time is what a clock on the wall
// shows, counted as if it were UTC: an instant plus its zone's offset.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
	// horizon outlasts the rarest schedule: 29 February on one day of the week,
	// which is up to 40 years away.
	horizon = 41 * 366 * day
)

// set holds numbers from 0 to 63.
type set uint64

func (s set) has(n int) bool { return s>>n&1 != 0 }

// distance returns how far it is from n to the next member, or to end if there is none.
func (s set) distance(n, end int) int64 { return int64(min(bits.TrailingZeros64(uint64(s>>n)), end-n)) }

type cron struct {
	spec string
	zone *time.Location

	seconds, minutes, hours, days, months, weekdays set

	eitherDay bool
	// What becomes of the times that a change of the zone's offset skips or repeats.
	fillsGaps, skipsRepeats bool
}

func (c *cron) String() string { return c.spec + " " + c.zone.String() }

// Next searches one stretch of constant offset at a time.
func (c *cron) Next(t time.Time) time.Time {
	for from, limit := t.Unix()+1, t.Unix()+horizon; from < limit; {
		s := c.stretchAt(from, limit)
		if c.fillsGaps && s.jump > 0 && from == s.start {
			if _, skipped := c.firstMatch(from+s.offset-s.jump, from+s.offset); skipped {
				return time.Unix(from, 0).In(c.zone)
			}
		}
		if c.skipsRepeats && s.jump < 0 {
			from = max(from, s.start-s.jump)
		}
		if wall, found := c.firstMatch(from+s.offset, s.end+s.offset); found {
			return time.Unix(wall-s.offset, 0).In(c.zone)
		}
		from = s.end
	}
	return time.Time{}
}

// Latest bisects on Next, so that the two cannot disagree.
func (c *cron) Latest(t time.Time) time.Time {
	followed := func(instant int64) bool {
		next := c.Next(time.Unix(instant, 0))
		return !next.IsZero() && !next.After(t)
	}
	before, window := t.Unix()-1, t.Unix()
	for step := int64(minute); !followed(before); step *= 4 {
		if t.Unix()-before > horizon {
			return time.Time{}
		}
		before, window = before-step, before
	}
	for window-before > 1 {
		if middle := before + (window-before)/2; followed(middle) {
			before = middle
		} else {
			window = middle
		}
	}
	return time.Unix(window, 0).In(c.zone)
}

// stretch is a time in which a zone's offset stays the same. The clocks moved by jump at its start.
type stretch struct{ start, end, offset, jump int64 }

func (c *cron) stretchAt(instant, limit int64) stretch {
	t := time.Unix(instant, 0).In(c.zone)
	_, offset := t.Zone()
	s := stretch{end: limit, offset: int64(offset)}
	start, end := t.ZoneBounds()
	if !start.IsZero() {
		_, before := start.Add(-time.Second).Zone()
		s.start, s.jump = start.Unix(), int64(offset-before)
	}
	if !end.IsZero() {
		s.end = end.Unix()
	}
	// Past a zone's listed changes, ZoneBounds ends each year after 365 days, a leap year too.
	if s.end <= instant {
		s.end += day
	}
	return s
}

// firstMatch returns the first wall time in [wall, end) that fits the fields.
func (c *cron) firstMatch(wall, end int64) (int64, bool) {
	for wall < end {
		t := time.Unix(wall, 0).UTC()
		year, month, date := t.Date()
		h, m, s := t.Clock()
		switch {
		case !c.months.has(int(month)):
			wall = time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC).Unix()
		case !c.fitsDay(date, t.Weekday()):
			wall += day - int64(h*hour+m*minute+s)
		case !c.hours.has(h):
			wall += c.hours.distance(h, 24)*hour - int64(m*minute+s)
		case !c.minutes.has(m):
			wall += c.minutes.distance(m, 60)*minute - int64(s)
		case !c.seconds.has(s):
			wall += c.seconds.distance(s, 60)
		default:
			return wall, true
		}
	}
	return 0, false
}

func (c *cron) fitsDay(date int, weekday time.Weekday) bool {
	if c.eitherDay {
		return c.days.has(date) || c.weekdays.has(int(weekday))
	}
	return c.days.has(date) && c.weekdays.has(int(weekday))
}
