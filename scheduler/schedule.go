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
