package message

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

// data is the dot of a template.
type data struct {
	ID, Subject, Notifier, FallbackFor, Link, ExternalURL string
	Title, Emoji, Why                                     string
	Status                                                plugins.Status
	Reason                                                plugins.Reason
	Priority                                              plugins.Priority
	Folded                                                int
	Grouped                                               bool
	GroupLabels                                           map[string]string
	Alerts                                                []plugins.Alert
	// The first alert lends the fields that the notification does not have.
	plugins.Alert
}

// unreported takes the place of "resolved" in templates, so that one that
// prints or tests the status announces no recovery by mistake.
const unreported = plugins.Status(plugins.ReasonUnreported)

func dataOf(n *plugins.Notification, zone *time.Location) data {
	s := storyOf(n, zone)
	d := data{
		ID: n.ID, Subject: n.Subject, Notifier: n.Notifier, FallbackFor: n.FallbackFor, Link: n.Link, ExternalURL: n.ExternalURL,
		Title: s.title(), Emoji: s.tone.Emoji(), Why: s.why(), Status: n.Status, Reason: n.Reason, Priority: n.Priority,
		Folded: n.Folded, Grouped: n.Grouped, GroupLabels: n.GroupLabels, Alerts: n.Alerts, Alert: n.Alerts[0],
	}
	if s.tone == Unreported {
		d.Status = unreported
	}
	if s.unreported > 0 {
		d.Alerts = slices.Clone(n.Alerts)
		for i := range d.Alerts {
			if alertTone(&d.Alerts[i]) == Unreported {
				d.Alerts[i].Status = unreported
			}
		}
	}
	return d
}

// markup is text that a function has already made safe for the output.
type markup string

func (t *Template) functions() template.FuncMap {
	return template.FuncMap{
		"fenced":   t.fenced,
		"json":     t.json,
		"link":     t.link,
		"upper":    func(v any) string { return strings.ToUpper(t.text(v)) },
		"lower":    func(v any) string { return strings.ToLower(t.text(v)) },
		"truncate": func(n int, v any) string { return Format{Size: UTF16Size}.cut(t.text(v), n, ellipsis) },
		"since":    func(start time.Time) string { return Span(time.Since(start)) },
		"date":     func(layout string, at time.Time) string { return at.In(t.zone).Format(layout) },
		"default": func(fallback, v any) any {
			if t.text(v) == "" {
				return fallback
			}
			return v
		},
	}
}

func (t *Template) fenced(v any) string {
	if safe, ok := v.(markup); ok {
		return string(safe)
	}
	return fence + unfenced(t.text(v)) + fence
}

func (t *Template) text(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case map[string]string:
		return pairs(v, nil)
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return Clock(v, t.zone)
	default:
		return fmt.Sprint(v)
	}
}

// json is markup only where the output is JSON: anywhere else it is text like any other.
func (t *Template) json(v any) (any, error) {
	encoded, err := json.Marshal(v)
	if t.format.IsJSON {
		return markup(encoded), err
	}
	return string(encoded), err
}

func (t *Template) link(target string, label any) any {
	url := SafeURL(target)
	switch {
	case url == "":
		return label
	case t.format.Link == nil:
		return Plain.Link(url, t.text(label))
	default:
		return markup(t.format.Link(url, t.format.escape(t.text(label))))
	}
}

// samples are the trial runs of a template, which between them take the usual branches.
func samples() []plugins.Notification {
	firing := plugins.Alert{
		ID: "sample", Name: "Sample", Status: plugins.Firing, Priority: plugins.P1, URL: "https://example.com/graph",
		Labels: map[string]string{"alertname": "Sample"}, Annotations: map[string]string{"note": "sample"},
		Summary: `a "sample" alert`, Description: "on\ntwo lines", StartsAt: time.Now(),
	}
	acknowledged, resolved := firing, firing
	acknowledged.AckedBy, acknowledged.AckNote = "someone", "a note"
	resolved.Status, resolved.EndsAt = plugins.Resolved, firing.StartsAt
	silent := resolved
	silent.Unreported = true
	of := func(reason plugins.Reason, alerts ...plugins.Alert) plugins.Notification {
		return plugins.Notification{
			ID: "sample", Subject: "sample", Status: alerts[0].Status, Reason: reason, Priority: plugins.P1,
			Alerts: alerts, Grouped: len(alerts) > 1, Link: "https://example.com/alerts/sample", ExternalURL: "https://example.com",
		}
	}
	return []plugins.Notification{
		of(plugins.ReasonNew, firing), of(plugins.ReasonReminder, firing), of(plugins.ReasonAcknowledged, acknowledged),
		of(plugins.ReasonResolved, resolved), of(plugins.ReasonUnreported, silent), of(plugins.ReasonChanged, firing, resolved),
	}
}
