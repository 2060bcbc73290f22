//go:build race

package runnertest

import "runtime"

// The timers of a synctest bubble share one context of the race detector, which
// crashes when two threads fire them at once: https://go.dev/issue/78156.
func init() { runtime.GOMAXPROCS(1) }
