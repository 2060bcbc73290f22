package message

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/prose"
	"github.com/belfry-alerts/belfry/plugins"
)

// story puts one notification into words, none of them escaped or cut yet.
type story struct {
	*plugins.Notification
	tally
	tone Tone
	zone *time.Location
	// common is what all the alerts say alike, which a message says once.
	common plugins.Alert
}

func storyOf(n *plugins.Notification, zone *time.Location) *story {
	t := tallyOf(n.Alerts)
	return &story{Notification: n, tally: t, tone: t.tone(n), zone: zone, common: Common(n.Alerts)}
}

// alone returns the only alert, or nil for a group of several.
func (s *story) alone() *plugins.Alert {
	if len(s.Alerts) > 1 {
		return nil
	}
	return &s.Alerts[0]
}

func (s *story) title() string {
	name := cmp.Or(s.name, pairs(s.GroupLabels, nil), "alerts")
	if s.alone() == nil {
		name += " ×" + prose.Number(len(s.Alerts))
	}
	title := join(" ", looks[s.tone].word, string(s.Priority), name)
	if s.Reason == plugins.ReasonTest {
		return "TEST " + title
	}
	return title
}

func (s *story) summary() string {
	return join(" · ", s.counts(), strings.TrimSpace(s.common.Summary))
}

// counts is empty where the title says as much, since all alerts are in its state.
func (s *story) counts() string {
	if s.alone() != nil || max(s.firing-s.acknowledged, s.recovered, s.unreported) == len(s.Alerts) {
		return ""
	}
	some := func(n int, what string) string {
		if n == 0 {
			return ""
		}
		return prose.Number(n) + " " + what
	}
	return join(", ", some(s.firing-s.acknowledged, "firing"), some(s.acknowledged, "acknowledged"),
		some(s.recovered, "resolved"), some(s.unreported, "no longer reported"))
}

func (s *story) headline() string {
	return join(": ", s.title(), cmp.Or(s.summary(), labelsOf(&s.common, nil)))
}

// labelsOf lists an alert's labels, less those in known and a priority that is said anyway.
func labelsOf(a *plugins.Alert, known map[string]string) string {
	labels := a.Labels
	if labels["priority"] == string(a.Priority) {
		labels = maps.Clone(labels)
		delete(labels, "priority")
	}
	return pairs(labels, known)
}

// lasted stands in for when, in a message that begins with its own time.
func (s *story) lasted() string {
	switch a := cmp.Or(s.alone(), s.oldest); {
	case a == nil || a.StartsAt.IsZero():
		return ""
	case a.Status == plugins.Resolved:
		return "after " + Span(a.EndsAt.Sub(a.StartsAt))
	case time.Since(a.StartsAt) >= time.Minute:
		return "for " + Span(time.Since(a.StartsAt))
	default:
		return ""
	}
}

// when says since when, or until when, the subject fired.
func (s *story) when() string {
	a := cmp.Or(s.alone(), s.oldest)
	switch {
	case a == nil || a.StartsAt.IsZero():
		return ""
	case a.Status != plugins.Resolved:
		if age := time.Since(a.StartsAt); age >= time.Minute {
			return fmt.Sprintf("Firing since %s (%s)", Clock(a.StartsAt, s.zone), Span(age))
		}
		return "Firing since " + Clock(a.StartsAt, s.zone)
	case a.EndsAt.Before(a.StartsAt):
		return "Fired " + Clock(a.StartsAt, s.zone)
	case s.tone == Unreported:
		return fmt.Sprintf("Fired %s, no longer reported since %s", Clock(a.StartsAt, s.zone), Clock(a.EndsAt, s.zone))
	default:
		return fmt.Sprintf("Fired %s, resolved after %s", Clock(a.StartsAt, s.zone), Span(a.EndsAt.Sub(a.StartsAt)))
	}
}

func (s *story) acknowledgement() string {
	a := s.alone()
	if a == nil || a.AckedBy == "" {
		return ""
	}
	return join(": ", "Acknowledged by "+a.AckedBy, a.AckNote)
}

// why says what the title does not about the cause of this message.
func (s *story) why() string {
	notes := []string{reason(s.Reason)}
	if s.tone == Unreported {
		notes = append(notes, "The reports just stopped, so the fault may still be there.")
	}
	if s.Folded > 0 {
		notes = append(notes, "Also stands for "+prose.Count(s.Folded, "earlier message")+".")
	}
	if s.FallbackFor != "" {
		notes = append(notes, "Sent here because "+s.FallbackFor+" is failing.")
	}
	return join(" ", notes...)
}

func reason(r plugins.Reason) string {
	switch r {
	case plugins.ReasonReminder:
		return "Reminder: this is still firing."
	case plugins.ReasonRaisedAgain:
		return "Raised again."
	case plugins.ReasonPriorityRose:
		return "The priority rose."
	case plugins.ReasonEscalated:
		return "Escalated: nobody has acknowledged this."
	case plugins.ReasonChanged:
		return "The group changed."
	case plugins.ReasonCorrection:
		return "Correction: the last message was out of date."
	case plugins.ReasonReplay:
		return "Sent again after a failed delivery."
	default:
		return ""
	}
}

// member is an alert's line in a group, less what the group's heading says.
func (s *story) member(a *plugins.Alert) string {
	tone := alertTone(a)
	state := string(a.Priority)
	if tone >= Acknowledged {
		state = strings.ToLower(looks[tone].word)
	}
	name := ""
	if s.name == "" {
		name = a.Name
	}
	summary := ""
	if s.common.Summary == "" {
		summary = a.Summary
	}
	return oneLine(join(" · ", tone.Emoji()+" "+state, name, labelsOf(a, s.common.Labels), summary))
}

// links lists where to look, the most useful first.
func (s *story) links() []Link {
	a := &s.Alerts[0]
	candidates := []Link{{"Open in Belfry", s.Link}, {"Source", a.URL}}
	for _, name := range slices.Sorted(maps.Keys(a.Annotations)) {
		candidates = append(candidates, Link{strings.TrimSuffix(name, "_url"), a.Annotations[name]})
	}
	var links []Link
	for _, link := range candidates {
		if link.URL = SafeURL(link.URL); link.URL != "" {
			links = append(links, link)
		}
	}
	return links
}

// annotations lists those that are not links.
func annotations(a *plugins.Alert) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(a.Annotations)) {
		if value := a.Annotations[name]; value != "" && SafeURL(value) == "" {
			lines = append(lines, name+": "+value)
		}
	}
	return strings.Join(lines, "\n")
}

// pairs lists labels other than alertname and those in known.
func pairs(labels, known map[string]string) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if _, said := known[name]; !said && name != "alertname" {
			list = append(list, name+"="+labels[name])
		}
	}
	return strings.Join(list, ", ")
}

// Clock writes a time as people read it.
func Clock(t time.Time, zone *time.Location) string {
	return t.In(zone).Format("Mon 2 Jan 15:04 MST")
}

// Span writes a duration in its two largest units.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	units := func(n time.Duration, unit string) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf("%d%s", n, unit)
	}
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < day:
		return join(" ", units(d/time.Hour, "h"), units(d%time.Hour/time.Minute, "m"))
	default:
		return join(" ", units(d/day, "d"), units(d%day/time.Hour, "h"))
	}
}

// join is strings.Join without the empty parts.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
