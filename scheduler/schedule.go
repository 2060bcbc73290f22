package scheduler

import "time"

// Schedule names a job's windows. It is immutable, and gives the same answers on
// every replica.
type Schedule interface {
	// Next returns the first window after t, or the zero time if there is none.
	Next(t time.Time) time.Time
	// Latest returns the last window at or before t, or the zero time if there is none.
	Latest(t time.Time) time.Time
	// String describes the schedule with its zone. Equal strings mean equal windows.
	String() string
}

// Count returns how many windows lie after one time and up to another. Those of
// a cron schedule have to be visited, so there it stops at limit and says so.
func Count(s Schedule, after, until time.Time, limit int) (n int, exact bool) {
	if e, ok := s.(every); ok && e.interval > 0 {
		return max(0, int(e.Latest(until).Sub(e.Latest(after))/e.interval)), true
	}
	for at := s.Next(after); !at.IsZero() && !at.After(until); at = s.Next(at) {
		if n == limit {
			return n, false
		}
		n++
	}
	return n, true
}
