package webhook

import (
	"bytes"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
)

// payload writes Alertmanager's version 4 payload and Belfry's own fields.
// Keys are sorted, so that a retry has the same bytes as the first attempt.
func payload(n *plugins.Notification, maxAlerts int) []byte {
	pooled := jx.GetWriter()
	defer jx.PutWriter(pooled)
	w := writer{pooled}

	listed := n.Alerts
	if maxAlerts > 0 {
		listed = listed[:min(len(listed), maxAlerts)]
	}
	w.text(`{"version":"4","id":`, n.ID)
	w.text(`,"groupKey":`, n.Subject)
	w.text(`,"receiver":`, n.Notifier)
	w.text(`,"status":`, string(n.Status))
	w.text(`,"priority":`, string(n.Priority))
	w.text(`,"reason":`, string(n.Reason))
	w.text(`,"notification_reason":`, alertmanagerReason(n))
	w.text(`,"externalURL":`, n.ExternalURL)
	w.optional(`,"link":`, n.Link)
	w.optional(`,"fallbackFor":`, n.FallbackFor)
	if n.Folded > 0 {
		w.RawStr(`,"folded":`)
		w.Int(n.Folded)
	}
	w.RawStr(`,"truncatedAlerts":`)
	w.Int(len(n.Alerts) - len(listed))
	w.shared(n)
	w.RawStr(`,"alerts":[`)
	for i := range listed {
		if i > 0 {
			w.Comma()
		}
		w.alert(&listed[i])
	}
	w.RawStr("]}")
	// net/http may still read a body after it has returned the reply.
	return bytes.Clone(w.Buf)
}

func alertmanagerReason(n *plugins.Notification) string {
	switch {
	case n.Status == plugins.Resolved:
		return "all alerts resolved"
	case n.Alerts[0].Status == plugins.Resolved:
		return "some alerts resolved"
	case n.Reason == plugins.ReasonChanged:
		return "new alerts added"
	case n.Reason == plugins.ReasonReminder:
		return "repeat interval elapsed"
	default:
		return "first notification"
	}
}

// writer's methods take the JSON that goes before their value.
type writer struct{ *jx.Writer }

func (w writer) shared(n *plugins.Notification) {
	shared := message.Common(n.Alerts)
	w.RawStr(`,"routeLabels":{},"commonLabels":`)
	start := len(w.Buf)
	w.object("", shared.Labels)
	if n.Grouped {
		w.object(`,"groupLabels":`, n.GroupLabels)
	} else {
		// An alert on its own is a group by all its labels.
		labels := w.Buf[start:]
		w.RawStr(`,"groupLabels":`)
		w.Raw(labels)
	}
	w.annotations(`,"commonAnnotations":`, &shared)
}

func (w writer) alert(a *plugins.Alert) {
	w.text(`{"status":`, string(a.Status))
	w.object(`,"labels":`, a.Labels)
	w.annotations(`,"annotations":`, a)
	w.time(`,"startsAt":`, a.StartsAt)
	w.time(`,"endsAt":`, a.EndsAt)
	w.text(`,"generatorURL":`, a.URL)
	w.text(`,"fingerprint":`, a.ID)
	w.text(`,"priority":`, string(a.Priority))
	w.optional(`,"ackedBy":`, a.AckedBy)
	w.optional(`,"ackNote":`, a.AckNote)
	if a.Unreported {
		w.RawStr(`,"unreported":true`)
	}
	w.ObjEnd()
}

func (w writer) annotations(before string, a *plugins.Alert) {
	w.object(before, a.Annotations, pair{"description", a.Description}, pair{"summary", a.Summary})
}

type pair struct{ name, value string }

// object writes fields, and those of extra that have a value.
func (w writer) object(before string, fields map[string]string, extra ...pair) {
	pairs := make([]pair, 0, 16)
	for name, value := range fields {
		pairs = append(pairs, pair{name, value})
	}
	slices.SortFunc(pairs, func(a, b pair) int { return strings.Compare(a.name, b.name) })
	for _, p := range extra {
		if p.value != "" {
			pairs = append(pairs, p)
		}
	}
	w.RawStr(before)
	w.ObjStart()
	separator := ""
	for _, p := range pairs {
		w.text(separator, p.name)
		w.text(":", p.value)
		separator = ","
	}
	w.ObjEnd()
}

func (w writer) text(before, value string) {
	if !utf8.ValidString(value) {
		value = strings.ToValidUTF8(value, "\uFFFD")
	}
	w.RawStr(before)
	w.Str(value)
}

func (w writer) optional(before, value string) {
	if value != "" {
		w.text(before, value)
	}
}

func (w writer) time(before string, t time.Time) {
	w.RawStr(before)
	w.Buf = append(t.UTC().AppendFormat(append(w.Buf, '"'), time.RFC3339Nano), '"')
}
