package alerts

import (
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// LabelNotifier names the notifier that one of Belfry's own alerts is about.
const LabelNotifier = "notifier"

// Console is the notifier of last resort, which every replica has.
const Console = "console"

// How the alerts past a notifier's burst are gathered.
const (
	BurstWindow = time.Minute
	burstWait   = 10 * time.Second
)

// Grouping says how a group gathers its members.
type Grouping struct {
	Labels         labels.Set
	Wait, Interval time.Duration
	// Window is how often the group reminds.
	Window time.Duration
}

// destinations says who is told, each notifier once, and through which group.
func (s *step) destinations(routes []*rules.Route, reason plugins.Reason, window time.Duration) []Notice {
	var notices []Notice
	for _, route := range routes {
		for _, name := range route.Notify {
			if indexOf(notices, name) < 0 && name != s.about() {
				notices = append(notices, s.place(name, groupingRoute(routes, name), reason, window))
			}
		}
		for _, level := range route.Escalate {
			// Whoever it was escalated to stays in the loop.
			if !s.Alert.EscalateFrom.IsZero() && level.After <= s.Alert.Escalated {
				notices = s.addEscalated(notices, level.Notify, reason)
			}
		}
	}
	if len(notices) == 0 {
		notices = []Notice{{To: Destination{Notifier: s.otherNotifier()}}}
	}
	return notices
}

// addEscalated adds notifiers without their routes' groups, which would only delay them.
func (s *step) addEscalated(notices []Notice, notifiers []string, reason plugins.Reason) []Notice {
	for _, name := range notifiers {
		if indexOf(notices, name) < 0 && name != s.about() {
			notices = append(notices, s.place(name, nil, reason, s.rule().Dedup))
		}
	}
	return notices
}

func indexOf(notices []Notice, notifier string) int {
	return slices.IndexFunc(notices, func(n Notice) bool { return n.To.Notifier == notifier })
}

// groupingRoute returns the route that groups for a notifier, or nil if any route tells it at once.
func groupingRoute(routes []*rules.Route, notifier string) (first *rules.Route) {
	for _, route := range routes {
		switch {
		case !slices.Contains(route.Notify, notifier):
		case !route.Grouped:
			return nil
		case first == nil:
			first = route
		}
	}
	return first
}

// place chooses between the alert's own lane, its route's group and its name's burst group.
func (s *step) place(name string, route *rules.Route, reason plugins.Reason, window time.Duration) Notice {
	a := &s.Alert
	own := Notice{To: Destination{Notifier: name}}
	notifier := s.w.Rules.Notifier(name)
	switch {
	case a.Priority == plugins.P0, route == nil && (notifier.Burst == 0 || slices.Contains(a.Told, own.To)):
		return own
	case s.before.Phase != Unknown && s.w.Unsent(a.ID, own.To):
		return own // a group could overtake what waits there
	case route != nil:
		grouping := &Grouping{s.matchable().Only(route.GroupBy...), route.GroupWait, route.GroupInterval, window}
		id := hash(route.Match.String() + "\x00" + strings.Join(route.GroupBy, ",") + "\x00" + grouping.Labels.Packed())
		return Notice{To: Destination{name, id}, Grouping: grouping}
	}
	burst := BurstNotice(name, a.Labels, window)
	if reason == plugins.ReasonReminder && slices.Contains(a.Told, burst.To) || s.w.Bursting(notifier, a.Name()) {
		return burst
	}
	return own
}

// BurstNotice addresses the group for the alerts of one name that are past a notifier's burst.
func BurstNotice(notifier string, set labels.Set, window time.Duration) Notice {
	name := set.Only(labels.AlertName)
	return Notice{To: Destination{notifier, hash("burst\x00" + name.Packed())}, Grouping: &Grouping{name, burstWait, BurstWindow, window}}
}

// about names the notifier that this alert is about, and so must not go through.
func (s *step) about() string {
	if s.Alert.Origin != FromBelfry {
		return ""
	}
	return s.Alert.Labels.Get(LabelNotifier)
}

func (s *step) otherNotifier() string {
	if broken := s.w.Rules.Notifier(s.about()); broken != nil && broken.Fallback != "" {
		return broken.Fallback
	}
	for i := range s.w.Rules.Notifiers {
		if name := s.w.Rules.Notifiers[i].Name; name != s.about() {
			return name
		}
	}
	return Console
}
