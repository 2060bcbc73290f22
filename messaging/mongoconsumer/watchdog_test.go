package mongoconsumer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A real server cannot be told when to deliver an event, so the races are staged here.
func TestTheWatchdogRestartsOnlyAStreamThatMissedAMessage(t *testing.T) {
	const interval = 10 * time.Second
	id, err := rawValue("m")
	require.NoError(t, err)
	poll := func(w *watchdog) {
		round := w.beginPoll()
		w.found(round, id)
		w.endPoll(round)
	}
	for name, c := range map[string]struct {
		arrive  func(w *watchdog)
		restart bool
	}{
		"no event":                {poll, true},
		"the event comes first":   {func(w *watchdog) { w.delivered(id) }, false},
		"the event trails a poll": {func(w *watchdog) { poll(w); w.check(2 * interval); w.delivered(id) }, false},
		"a replayed dead letter":  {func(w *watchdog) { w.expect(id) }, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			var w watchdog
			var restarted bool
			w.opened(func() { restarted = true })
			w.endPoll(w.beginPoll())
			time.Sleep(time.Hour)
			c.arrive(&w)
			for range 5 {
				time.Sleep(interval)
				poll(&w)
				w.check(2 * interval)
			}
			assert.Equal(t, c.restart, restarted, name)
		})
	}
}
