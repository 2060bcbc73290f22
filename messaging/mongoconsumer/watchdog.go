package mongoconsumer

import (
	"hash/crc64"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	// maxKnown bounds the watchdog's memory. With more messages than that waiting, it gives no verdict.
	maxKnown = 100_000
	// eventGrace is how long an event may trail the poll that saw its message.
	eventGrace = time.Second
)

// watchdog tells a dead stream from a quiet one. Waiting work proves nothing, since it
// may be a backlog or a retry: the proof is a message that is new since the last poll
// and that the stream never announced.
type watchdog struct {
	mu sync.Mutex
	// restart is nil while no stream is open.
	restart   func()
	lastEvent time.Time
	// missed is when a poll found such a message, unless an event has come since.
	missed time.Time
	// known is what the latest poll found, and what the stream has delivered since that began.
	known *sightings
}

type sightings struct {
	ids map[uint64]struct{}
	// whole says that the poll got to its end, and full that some ids did not fit.
	whole, full bool
}

// pollRound compares one poll with the one before.
type pollRound struct{ before, now *sightings }

func fingerprint(id bson.RawValue) uint64 {
	return crc64.Update(uint64(id.Type), crc64.MakeTable(crc64.ISO), id.Value)
}

func (s *sightings) add(id bson.RawValue) {
	switch {
	case s == nil:
	case len(s.ids) == maxKnown:
		s.full = true
	default:
		s.ids[fingerprint(id)] = struct{}{}
	}
}

func (s *sightings) lacks(id bson.RawValue) bool {
	_, has := s.ids[fingerprint(id)]
	return !has && !s.full
}

// opened forgets the polls so far: a new stream owes nothing that was inserted before it.
func (w *watchdog) opened(restart func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.restart, w.lastEvent, w.missed, w.known = restart, time.Now(), time.Time{}, nil
}

func (w *watchdog) closed() { w.opened(nil) }

func (w *watchdog) delivered(id bson.RawValue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastEvent, w.missed = time.Now(), time.Time{}
	w.known.add(id)
}

// expect excuses the stream for a message that waits again without an insert.
func (w *watchdog) expect(id bson.RawValue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known.add(id)
}

func (w *watchdog) beginPoll() pollRound {
	w.mu.Lock()
	defer w.mu.Unlock()
	round := pollRound{before: w.known, now: &sightings{ids: map[uint64]struct{}{}}}
	w.known = round.now
	return round
}

func (w *watchdog) found(round pollRound, id bson.RawValue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	canJudge := round.now == w.known && round.before != nil && round.before.whole
	if canJudge && w.missed.IsZero() && round.before.lacks(id) && round.now.lacks(id) {
		w.missed = time.Now()
	}
	round.now.add(id)
}

func (w *watchdog) endPoll(round pollRound) {
	w.mu.Lock()
	defer w.mu.Unlock()
	round.now.whole = true
}

// check restarts the stream if it has missed a message and has been silent for so long.
func (w *watchdog) check(limit time.Duration) (silence time.Duration, restarted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	silence = time.Since(w.lastEvent)
	if w.restart == nil || w.missed.IsZero() || time.Since(w.missed) < eventGrace || silence < limit {
		return silence, false
	}
	w.restart()
	w.restart = nil
	return silence, true
}
