package message

import "github.com/belfry-alerts/belfry/plugins"

// Tone is the impression that a message must give at a glance.
type Tone int

// The tones. Only Recovered is good news.
const (
	Critical Tone = iota
	Warning
	Notice
	Acknowledged
	Recovered
	Unreported
)

var looks = [...]struct {
	word, emoji string
	color       int
}{
	Critical:     {"FIRING", "🔴", 0xD92D20},
	Warning:      {"FIRING", "🟠", 0xF79009},
	Notice:       {"FIRING", "🔵", 0x2E90FA},
	Acknowledged: {"ACKNOWLEDGED", "👀", 0x7A5AF8},
	Recovered:    {"RESOLVED", "✅", 0x12B76A},
	Unreported:   {"NO LONGER REPORTED", "❔", 0x667085},
}

// Emoji returns the tone's sign.
func (t Tone) Emoji() string { return looks[t].emoji }

// Color returns the tone's colour as 0xRRGGBB.
func (t Tone) Color() int { return looks[t].color }

func firingTone(priority plugins.Priority) Tone {
	switch priority {
	case plugins.P0, plugins.P1:
		return Critical
	case plugins.P4:
		return Notice
	default:
		return Warning
	}
}

func alertTone(a *plugins.Alert) Tone {
	switch {
	case a.Status == plugins.Resolved && a.Unreported:
		return Unreported
	case a.Status == plugins.Resolved:
		return Recovered
	case a.AckedBy != "":
		return Acknowledged
	default:
		return firingTone(a.Priority)
	}
}

// tally is what one pass over a notification's alerts finds.
type tally struct {
	// firing includes acknowledged.
	firing, acknowledged, recovered, unreported int
	// oldest is the firing alert that began first.
	oldest *plugins.Alert
	// name is empty unless all alerts share it.
	name string
}

func tallyOf(alerts []plugins.Alert) tally {
	t := tally{name: alerts[0].Name}
	for i := range alerts {
		a := &alerts[i]
		if a.Name != t.name {
			t.name = ""
		}
		switch alertTone(a) {
		case Unreported:
			t.unreported++
		case Recovered:
			t.recovered++
		case Acknowledged:
			t.acknowledged++
			fallthrough
		default:
			t.firing++
			if t.oldest == nil || a.StartsAt.Before(t.oldest.StartsAt) {
				t.oldest = a
			}
		}
	}
	return t
}

func (t tally) tone(n *plugins.Notification) Tone {
	switch {
	case n.Status == plugins.Resolved && (t.unreported > 0 || n.Reason == plugins.ReasonUnreported):
		return Unreported
	case n.Status == plugins.Resolved:
		return Recovered
	case n.Reason == plugins.ReasonAcknowledged && (!n.Grouped || t.acknowledged == t.firing):
		return Acknowledged
	case n.Reason == plugins.ReasonChanged && t.acknowledged == t.firing && n.Alerts[0].Status == plugins.Resolved:
		return Acknowledged // a member ended, and somebody is still on all the others
	default:
		// News about an acknowledged alert, such as a P0 raised again, still has to alarm.
		return firingTone(n.Priority)
	}
}
