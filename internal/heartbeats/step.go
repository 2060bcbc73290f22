package heartbeats

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/times"
	"github.com/belfry-alerts/belfry/rules"
)

// The bounds of a State's lists.
const (
	maxOpen     = 8
	maxRecent   = 2 * maxKept
	maxDowntime = 50
)

// clockSlack is how far ahead of the clock a time may lie before the clock is taken
// to have been set back.
const clockSlack = 10 * time.Second

// Event is a ping or, without one, a look at the clock.
type Event struct {
	Now time.Time
	// Zone is that of the times in the alerts of a heartbeat that has no cron.
	Zone *time.Location
	Ping *Received
	// Gaps are the times in which no replica listened, oldest first.
	Gaps []Span
	// Repeat makes a look say again what is still wrong.
	Repeat bool
}

// Entry is a line of a heartbeat's history.
type Entry struct {
	At time.Time `json:"at"`
	// Ping's Signal may also be "missed", with the reason as its Body.
	Ping
	// RunSeconds is the time since the start that a finish belongs to.
	RunSeconds float64 `json:"run_seconds,omitempty"`
}

const missedEntry Signal = "missed"

// Step returns what follows from an event, and what to add to the history. It does
// no I/O and modifies none of its arguments. The caller tells the engine the new
// state's Inputs, calls Said, and looks again at its Deadline.
func Step(rule *rules.Heartbeat, state State, event Event) (State, []Entry) {
	s := step{State: state, Event: event, rule: rule}
	s.Open, s.Recent = slices.Clone(s.Open), slices.Clone(s.Recent)
	s.Unsaid, s.Downtime = slices.Clone(s.Unsaid), slices.Clone(s.Downtime)
	s.Zone = zoneOf(rule, event.Zone)
	at := event.Now
	if event.Ping != nil {
		at = event.Ping.At
	}
	if s.Seen = event.Now; s.Schedule != scheduleOf(rule) {
		s.startAfresh(at)
	}
	if event.Ping == nil {
		s.look()
	} else if !slices.Contains(s.Recent, event.Ping.ID) {
		s.hear(event.Ping)
	}
	s.countDowntime(at)
	return s.State, s.history
}

type step struct {
	State
	Event
	rule    *rules.Heartbeat
	history []Entry
}

// startAfresh forgets what an earlier schedule expected. A failure still stands.
func (s *step) startAfresh(at time.Time) {
	s.Schedule, s.Expected = scheduleOf(s.rule), expectedAfter(s.rule, at)
	s.Running, s.Open = Run{}, nil
	if s.Counted.IsZero() {
		s.Counted = at
	}
	if s.Missed.fires() {
		s.Missed = Words{}
		s.say(alerts.Resolve, AlertMissed, Words{}, at)
	}
}

func (s *step) look() {
	if s.Repeat && s.Failed.fires() {
		s.say(alerts.Refresh, AlertFailed, s.Failed, s.Now)
	}
	switch {
	case !s.Missed.fires() && s.overdue():
		s.Missed = s.missedWords()
		s.say(alerts.Raise, AlertMissed, s.Missed, s.Now)
		s.history = append(s.history, Entry{At: s.Now, Ping: Ping{Signal: missedEntry, Body: s.Missed.Summary}})
	case s.Missed.fires() && s.Repeat:
		s.say(alerts.Refresh, AlertMissed, s.Missed, s.Now)
	}
}

func (s *step) overdue() bool {
	deadline := s.Deadline(s.rule, s.Gaps)
	return !deadline.IsZero() && !s.Now.Before(deadline)
}

func (s *step) hear(ping *Received) {
	s.Recent, s.LastPing = last(append(s.Recent, ping.ID), maxRecent), times.Later(s.LastPing, ping.At)
	entry := Entry{At: ping.At, Ping: ping.Ping}
	switch {
	case ping.Signal == Log:
	case ping.At.Before(s.LastFinish) && s.LastFinish.Sub(s.Now) < clockSlack:
		s.hearOvertaken(ping)
	case ping.Signal == Start:
		s.start(Run{ID: ping.RunID, At: ping.At})
	default:
		entry.RunSeconds = s.finish(ping).Seconds()
	}
	s.history = append(s.history, entry)
}

// hearOvertaken takes a ping that is older than the last finish, and so changes
// nothing. A failure is still told, and then what is true now.
func (s *step) hearOvertaken(ping *Received) {
	if ping.Signal != Fail || ping.Told {
		return
	}
	s.say(alerts.Raise, AlertFailed, failedWords(s.rule, ping, s.Zone), ping.At)
	if s.Failed.fires() {
		s.say(alerts.Refresh, AlertFailed, s.Failed, ping.At)
	} else {
		s.say(alerts.Resolve, AlertFailed, Words{}, ping.At)
	}
}

func (s *step) start(run Run) {
	if run.At.Before(s.Running.At) {
		s.Open = last(append(s.Open, run), maxOpen)
		return
	}
	s.Open = slices.DeleteFunc(s.Open, func(open Run) bool { return open.ID == run.ID })
	s.Running, s.Open = run, last(append(s.Open, run), maxOpen)
}

func (s *step) finish(ping *Received) (runTime time.Duration) {
	// A finish whose id no start had is taken for that of the latest run.
	run := s.Running
	if i := slices.IndexFunc(s.Open, func(open Run) bool { return open.ID == ping.RunID }); i >= 0 && ping.RunID != "" {
		run = s.Open[i]
	}
	if !run.At.IsZero() && !run.At.After(ping.At) {
		runTime = ping.At.Sub(run.At)
		s.LastRunTime, s.Open = runTime, slices.DeleteFunc(s.Open, func(open Run) bool { return open.ID == run.ID })
		if run.ID == s.Running.ID {
			s.Running = Run{}
		}
	}
	// A run answers the window in which it began, however near to the next it ends.
	s.LastFinish, s.Expected = ping.At, times.Later(s.nextExpected(ping.At.Add(-runTime)), expectedAfter(s.rule, ping.At))
	if ping.Signal == Success {
		s.succeed(ping.At)
	} else {
		s.fail(ping)
	}
	return runTime
}

// nextExpected lets a job that is a little early count for the coming window,
// unless it is the answer to the window before.
func (s *step) nextExpected(at time.Time) time.Time {
	next := expectedAfter(s.rule, at)
	if s.rule.Cron == nil || next.IsZero() {
		return next
	}
	previous := s.rule.Cron.Latest(at)
	early := next.Sub(at) <= s.rule.Early && next.Sub(at) < at.Sub(previous)
	answersPrevious := !s.Expected.After(previous) && at.Sub(previous) <= s.rule.Grace
	if early && !answersPrevious {
		return s.rule.Cron.Next(next)
	}
	return next
}

// succeed resolves both alerts even if they are not known to fire: a replica may
// have raised one while the store was away, and died before it could record that.
func (s *step) succeed(at time.Time) {
	s.LastSuccess, s.Failed = at, Words{}
	s.say(alerts.Resolve, AlertFailed, Words{}, at)
	if !s.Missed.fires() || !s.overdue() {
		s.Missed = Words{}
		s.say(alerts.Resolve, AlertMissed, Words{}, at)
	}
}

func (s *step) fail(ping *Received) {
	s.Failed = failedWords(s.rule, ping, s.Zone)
	switch {
	case !ping.Told:
		s.say(alerts.Raise, AlertFailed, s.Failed, ping.At)
	case versionAt(ping.At) <= s.Version: // other news has overtaken what was told
		s.say(alerts.Refresh, AlertFailed, s.Failed, ping.At)
	default:
		s.Version = versionAt(ping.At)
	}
}

func (s *step) countDowntime(at time.Time) {
	n := len(s.Downtime)
	switch wasDown := n > 0 && s.Downtime[n-1].To.IsZero(); {
	case wasDown && !s.Down():
		s.Downtime[n-1].To = times.Later(at, s.Downtime[n-1].From)
	case !wasDown && s.Down():
		if n == maxDowntime {
			s.Counted = s.Downtime[0].To
		}
		s.Downtime = last(append(s.Downtime, Span{From: at}), maxDowntime)
	}
}

// last returns the last n elements of a list.
func last[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }
