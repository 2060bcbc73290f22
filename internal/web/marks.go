package web

import (
	"fmt"
	"html/template"
	"maps"
	"slices"

	"github.com/belfry-alerts/belfry/internal/prose"
	"github.com/belfry-alerts/belfry/labels"
)

// tone is how good or bad something is. Each has a shape as well as a colour.
type tone string

const (
	good tone = "good"
	warn tone = "warn"
	bad  tone = "bad"
	busy tone = "busy"
	idle tone = "idle"
)

// tones holds the words in which jobs, checks, heartbeats and silences say how they stand.
var tones = map[string]tone{
	"succeeded": good, "up": good, "ok": good, "success": good, "resolved": good,
	"failing": warn, "late": warn,
	"failed": bad, "fail": bad, "down": bad, "missed": bad, "lost": bad, "broken": bad, "firing": bad,
	"running": busy, "start": busy, "waiting": busy, "active": busy,
}

// unknown is the state of a job or a check whose past is in a store that is away.
const unknown = "unknown"

func toneOf(state any) tone {
	if t, known := tones[fmt.Sprint(state)]; known {
		return t
	}
	return idle
}

// badgeOf shows a state's own word.
func badgeOf(state any) template.HTML { return mark(toneOf(state), capital(fmt.Sprint(state))) }

// mark shows a few words with a tone's colour and shape.
func mark(t tone, text string) template.HTML {
	return template.HTML(fmt.Sprintf(`<span class="badge %s">%s<span>%s</span></span>`, t, icon(t), template.HTMLEscapeString(text)))
}

const ring = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z"

// icons are strokes on a grid of 24 by 24.
var icons = map[string]string{
	"good":     ring + "M8 12.3l2.8 2.8L16 9.5",
	"warn":     "M12 3.5 2.5 20h19zM12 10v4.5M12 17.2v.1",
	"bad":      "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM12 7.5v5.5M12 16.4v.1",
	"busy":     ring + "M12 7.5V12l3 2",
	"idle":     ring + "M8.5 12h7",
	"alerts":   "M4.5 17h15c-1.5-1.5-2-3.5-2-7a5.5 5.5 0 0 0-11 0c0 3.5-.5 5.5-2 7zM10 20.5h4M12 2.5v2",
	"silences": "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
	"jobs":     "M4 6h16v14H4zM4 10.5h16M8.5 3.5v4M15.5 3.5v4",
	"checks":   "M2.5 12.5h4.5l2.5-7 5 13 2.5-6h4.5",
	"queues":   "M4 6.5h16M4 12h11M4 17.5h6",
	"status":   "M6 21V9l6-6 6 6v12zM10 16v-4a2 2 0 0 1 4 0v4z",
	"you":      "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4.5 20.5a7.5 5.5 0 0 1 15 0",
	"search":   "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
	"tick":     "M5 12.5l4.5 4.5L19 7.5",
	"back":     "M14.5 6l-6 6 6 6",
	"away":     "M8 16 17 7M9.5 7H17v7.5",
}

func icon(name any) template.HTML {
	return template.HTML(`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d="` + icons[fmt.Sprint(name)] + `"/></svg>`)
}

type menuEntry struct{ Path, Name string }

func menu() []menuEntry {
	return []menuEntry{{"alerts", "Alerts"}, {"silences", "Silences"}, {"jobs", "Jobs"}, {"checks", "Checks"}, {"queues", "Queues"}, {"status", "Belfry"}}
}

// chips are the labels that a row has room for, and how many More there are.
type chips struct {
	Labels []labels.Label
	More   int
}

func chipsOf(all map[string]string) (c chips) {
	const room, letters = 6, 48
	for _, name := range slices.Sorted(maps.Keys(all)) {
		switch {
		case name == labels.AlertName || name == labels.Priority: // the row says these already
		case len(c.Labels) == room:
			c.More++
		default:
			c.Labels = append(c.Labels, labels.Label{Name: prose.Cut(letters, name), Value: prose.Cut(letters, all[name])})
		}
	}
	return c
}
