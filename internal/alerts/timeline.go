package alerts

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
)

// TimelineLength is how many entries an alert's timeline keeps.
const TimelineLength = 100

// EventKind is what an entry of the timeline records.
type EventKind uint8

// The kinds of event. Their numbers are stored, so new ones go last.
const (
	EventFired EventKind = iota + 1
	EventFiredAgain
	EventQueued
	EventRepeated
	EventMuted
	EventAcknowledged
	EventUnacknowledged
	EventAckExpired
	EventHeldOpen
	EventResolved
	EventUnreported
	EventLapsed
	EventToldInOutage
	EventSent
	EventFailed
	EventFellBack
	EventDead
	EventOptedOut
)

// Event is one decision with its reason. Describe says what each field means to each kind.
type Event struct {
	At           time.Time
	Kind         EventKind
	Who, Text    string
	Since, Until time.Time
	Mute         MuteKind
	Count        int
	// Unsent is set by Arrange on a repeat whose notification has reached nobody. It is not stored.
	Unsent bool
}

// Fields lists the stored form.
func (e *Event) Fields(c *codec.Codec) {
	codec.Time(c, &e.At)
	codec.Int(c, &e.Kind)
	codec.Text(c, &e.Who)
	codec.Text(c, &e.Text)
	codec.Time(c, &e.Since)
	codec.Time(c, &e.Until)
	codec.Int(c, &e.Mute)
	c.Require(e.Mute <= AwaitingCause)
	codec.Int(c, &e.Count)
}

// record adds an event, after the repeats that came before it.
func (s *step) record(event Event) {
	s.flushRepeats()
	if event.At = s.at; s.Events == nil {
		s.Events = make([]Event, 0, 2)
	}
	s.Events = append(s.Events, event)
}

// repeat counts an input that changed nothing worth an entry of its own.
func (s *step) repeat(fate Fate) {
	s.Fate = fate
	if s.in.Kind > Resolve || s.in.Kind == Refresh && fate != FateLate && s.isSameRefresh() {
		return
	}
	if s.Alert.Repeated != fate {
		s.flushRepeats()
	}
	s.Alert.Repeats++
	s.Alert.Repeated = fate
}

func (s *step) flushRepeats() {
	if s.Alert.Repeats > 0 {
		was := s.before
		was.Repeats, was.Repeated = s.Alert.Repeats, s.Alert.Repeated
		s.Events = append(s.Events, was.RepeatsEvent())
		s.Alert.Repeats, s.Alert.Repeated = 0, ""
	}
}

// RepeatsEvent is the entry for the repeats that the timeline does not hold yet.
func (s *State) RepeatsEvent() Event {
	event := Event{At: s.HeardAt, Kind: EventRepeated, Text: string(s.Repeated), Count: s.Repeats}
	switch s.Repeated {
	case FateDuplicate:
		event.Who, event.Since, event.Until = names(s.Told), s.ToldAt, s.ClaimUntil
	case FateAcknowledged:
		event.Who, event.Until = s.Ack.By, s.Ack.Until
	default:
	}
	return event
}

// Arrange puts a timeline in order of time for reading, since replayed inputs are
// added late, and marks the repeats of what was queued but never sent.
func Arrange(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	for i := range events {
		e := &events[i]
		sent := func(other Event) bool { return other.Kind == EventSent && !other.At.Before(e.Since) }
		queued := func(other Event) bool { return other.Kind == EventQueued && other.At.Equal(e.Since) }
		// A long timeline may have lost both its queueing and its send.
		e.Unsent = Fate(e.Text) == FateDuplicate && slices.ContainsFunc(events, queued) && !slices.ContainsFunc(events, sent)
	}
}
