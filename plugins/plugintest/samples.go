package plugintest

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

// HostileText means something to chat services, mail, HTML, JSON, templates and
// shells. A notifier must pass it on as mere text.
const HostileText = "<!channel> <@U024BE7LH> @everyone @here <script>alert(1)</script> &amp; \"quotes' \\ " +
	"*bold* _em_ ~del~ `code` ``` [link](http://example.invalid) {{.}} %s%n $(true) ${HOME}\r\n" +
	"Bcc: someone@example.invalid\r\n.\r\n\x00\x1b[31m\u202e\u2028 \xff æøå 日本語 🔔"

// Reasons lists every reason, in an order in which one incident could meet them.
func Reasons() []plugins.Reason {
	return []plugins.Reason{
		plugins.ReasonTest, plugins.ReasonNew, plugins.ReasonReminder, plugins.ReasonRaisedAgain,
		plugins.ReasonPriorityRose, plugins.ReasonEscalated, plugins.ReasonChanged, plugins.ReasonCorrection,
		plugins.ReasonReplay, plugins.ReasonAcknowledged, plugins.ReasonUnreported, plugins.ReasonResolved,
	}
}

// Notification returns a notification about a new subject, with the links, status
// and acknowledgement that go with the reason.
func Notification(reason plugins.Reason) plugins.Notification {
	n := plugins.Sample()
	n.Reason = reason
	n.ExternalURL = "https://belfry.example.com"
	n.Link = n.ExternalURL + "/alerts/" + n.Subject
	alert := &n.Alerts[0]
	alert.URL = "https://graphs.example.com/d/1?from=now-1h&to=now"
	alert.Annotations = map[string]string{"runbook": "https://wiki.example.com/test"}
	alert.StartsAt = alert.StartsAt.Add(-90 * time.Minute)
	switch reason {
	case plugins.ReasonRaisedAgain, plugins.ReasonPriorityRose:
		n.Priority, alert.Priority = plugins.P0, plugins.P0
	case plugins.ReasonAcknowledged:
		alert.AckedBy, alert.AckNote = "on-call", "Looking into it."
	case plugins.ReasonResolved, plugins.ReasonUnreported:
		n.Status, alert.Status = plugins.Resolved, plugins.Resolved
		alert.EndsAt = alert.StartsAt.Add(time.Hour)
		alert.Unreported = reason == plugins.ReasonUnreported
	}
	return n
}

// Group returns a notification about a group of alerts. Every third is resolved.
func Group(size int) plugins.Notification {
	n := Notification(plugins.ReasonChanged)
	first := n.Alerts[0]
	n.Grouped, n.GroupLabels = true, map[string]string{"alertname": first.Name}
	n.Alerts = make([]plugins.Alert, size)
	for i := range n.Alerts {
		alert := first
		alert.ID = fmt.Sprintf("%s-%d", first.ID, i)
		alert.Labels = maps.Clone(first.Labels)
		alert.Labels["instance"] = fmt.Sprintf("node-%d", i)
		if i%3 == 2 {
			alert.Status, alert.EndsAt = plugins.Resolved, alert.StartsAt.Add(time.Minute)
		}
		n.Alerts[i] = alert
	}
	return n
}

// Hostile returns a notification with HostileText wherever senders can put text.
func Hostile() plugins.Notification { return withText(HostileText) }

// Huge returns a notification whose texts each hold 64 KB, the most that Belfry
// lets through, in characters that grow when they are escaped.
func Huge() plugins.Notification {
	n := withText(strings.Repeat("<&\"é🔔 word\n", 64<<10/15))
	for i := range 200 {
		n.Alerts[0].Labels[fmt.Sprintf("label_%d", i)] = strings.Repeat("v", 200)
	}
	return n
}

// Bare returns a notification with nothing that is optional.
func Bare() plugins.Notification {
	n := plugins.Sample()
	alert := &n.Alerts[0]
	alert.Summary, alert.Description = "", ""
	alert.Labels = map[string]string{"alertname": alert.Name}
	return n
}

func withText(text string) plugins.Notification {
	n := Notification(plugins.ReasonNew)
	alert := &n.Alerts[0]
	alert.Name, alert.Summary, alert.Description, alert.URL = text, text, text, text
	alert.AckedBy, alert.AckNote = text, text
	alert.Labels = map[string]string{"alertname": text, text: text}
	alert.Annotations = map[string]string{text: text}
	return n
}
