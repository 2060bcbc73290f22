package alerts

import (
	"cmp"

	"github.com/belfry-alerts/belfry/plugins"
)

func (s *step) acknowledge() {
	a, ack := &s.Alert, s.in.Ack
	switch {
	case a.Phase != Firing || s.at.Before(a.FirstHeard):
		s.Fate = FateNotFiring
	case s.in.Kind == Unacknowledge:
		if !a.Ack.Until.IsZero() {
			s.record(Event{Kind: EventUnacknowledged, Who: ack.By})
			a.Ack = Ack{}
		}
	default:
		ack.Until = cmp.Or(ack.Until, s.at.Add(AckLength))
		s.record(Event{Kind: EventAcknowledged, Who: ack.By, Text: ack.Note, Until: ack.Until})
		a.Ack, s.Fate = ack, FateAcknowledged
		if a.Owed == plugins.ReasonReminder && s.ackHoldsBack() {
			a.Owed = ""
		}
		s.announceAck()
	}
}

func (s *step) ackHoldsBack() bool {
	return s.Alert.Ack.Holds(s.w.Now) && s.Alert.Priority != plugins.P0
}

// announceAck tells the notifiers that show acknowledgements. That is good news, so it waits out an outage.
func (s *step) announceAck() {
	for _, to := range s.Alert.Told {
		if notifier := s.w.Rules.Notifier(to.Notifier); !s.w.Outage && notifier != nil && notifier.Type.Acknowledgements {
			s.Notices = append(s.Notices, Notice{To: to, Reason: plugins.ReasonAcknowledged})
		}
	}
}
