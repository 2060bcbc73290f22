package scheduler

import "time"

// Every returns the schedule whose windows are the multiples of interval since
// the Unix epoch. It has no windows if interval is not positive.
func Every(interval time.Duration) Schedule { return every{interval: interval} }

// EveryShifted is Every with each window later by shift, which spreads work over an interval.
func EveryShifted(interval, shift time.Duration) Schedule {
	return every{interval: interval, shift: shift}
}

type every struct{ interval, shift time.Duration }

func (e every) Latest(t time.Time) time.Time {
	if e.interval <= 0 {
		return time.Time{}
	}
	// Truncate counts from the zero time, from which the epoch is some way off.
	epoch := time.Unix(0, 0)
	phase := epoch.Sub(epoch.Truncate(e.interval)) + e.shift
	return t.Add(-phase).Truncate(e.interval).Add(phase)
}

func (e every) Next(t time.Time) time.Time {
	if e.interval <= 0 {
		return time.Time{}
	}
	return e.Latest(t).Add(e.interval)
}

func (e every) String() string {
	if e.shift != 0 {
		return "every " + shortDuration(e.interval) + " at +" + shortDuration(e.shift)
	}
	return "every " + shortDuration(e.interval)
}

// shortDuration writes 2m and 1h where Duration.String has 2m0s and 1h0m0s.
func shortDuration(d time.Duration) string {
	switch text := d.String(); {
	case d == 0 || d%time.Minute != 0:
		return text
	case d%time.Hour != 0:
		return text[:len(text)-len("0s")]
	default:
		return text[:len(text)-len("0m0s")]
	}
}
