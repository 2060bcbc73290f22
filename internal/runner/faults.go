package runner

import (
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"golang.org/x/time/rate"
)

// reportEvery keeps a panic that recurs from stopping the timers of all other names again and again.
const reportEvery = 2 * time.Minute

// faults carries panics from the pumps' goroutines, where they would end the
// process, to Run, whose supervisor makes them known.
type faults struct {
	log     *slog.Logger
	seen    chan error
	reports *rate.Limiter
}

func newFaults(log *slog.Logger) faults {
	return faults{log: log, seen: make(chan error, 1), reports: rate.NewLimiter(rate.Every(reportEvery), 1)}
}

// contain makes a call, and returns a panic as an error.
func (f faults) contain(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			f.log.Error("a runner panicked", "error", err, "stack", string(debug.Stack()))
			if len(f.seen) == 0 && f.reports.Allow() {
				f.seen <- err
			}
		}
	}()
	return call()
}

// survives makes a call, and reports whether it returned.
func (f faults) survives(call func()) bool {
	return f.contain(func() error { call(); return nil }) == nil
}
