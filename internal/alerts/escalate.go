package alerts

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/times"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// escalate takes the steps that are due for an alert that nobody has acknowledged.
func (s *step) escalate() {
	a := &s.Alert
	if a.Owed != "" {
		return
	}
	if !passed(a.EscalateAt, s.at) || a.Ack.Holds(s.w.Now) || !a.ResolveAt.IsZero() {
		a.Held = Mute{}
		return
	}
	if len(s.heard) == 0 && s.heldBack() {
		return
	}
	routes := s.w.Rules.RoutesFor(s.matchable(), nil)
	elapsed := s.at.Sub(a.EscalateFrom)
	var notices []Notice
	for _, route := range routes {
		for _, level := range route.Escalate {
			if level.After > a.Escalated && level.After <= elapsed {
				notices = s.addEscalated(notices, level.Notify, plugins.ReasonEscalated)
			}
		}
	}
	// One step sends a notifier one message.
	notices = slices.DeleteFunc(notices, func(n Notice) bool {
		return slices.ContainsFunc(s.Notices, func(sent Notice) bool { return sent.To == n.To })
	})
	if len(notices) > 0 {
		s.send(plugins.ReasonEscalated, notices)
	}
	a.Escalated = elapsed
	s.planEscalation(routes)
}

func (s *step) planEscalation(routes []*rules.Route) {
	a := &s.Alert
	a.EscalateAt = time.Time{}
	for _, route := range routes {
		for _, level := range route.Escalate {
			if level.After > a.Escalated {
				a.EscalateAt = times.Earliest(a.EscalateAt, a.EscalateFrom.Add(level.After))
			}
		}
	}
}
