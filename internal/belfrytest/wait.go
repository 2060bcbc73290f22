package belfrytest

import (
	"testing"
	"time"
)

// Patience is how long a wait lasts before it fails the test. It suits a heavily loaded machine.
const Patience = 60 * time.Second

// Await polls done on the test's own goroutine, so done may fail the test too.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; !done(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
