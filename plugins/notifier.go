// Package plugins is the contract between Belfry and its notifiers and checks,
// and the SDK for serving them from a program of your own. The built-in types
// implement the same interfaces. It imports nothing else of Belfry.
package plugins

import (
	"context"
	"time"
)

// Notifier tells people about alerts. Belfry owns retries, deadlines, rate and
// order, so Notify makes one attempt and honours its context. It is called
// concurrently, but never twice at once for one Subject.
//
// An error means "try again later", unless it comes from Permanent or RetryAfter.
// A Notifier that is also an io.Closer is closed when its rules are replaced.
type Notifier interface {
	Notify(ctx context.Context, n Notification) (Receipt, error)
}

// Receipt is what a notifier wants to remember about a message that it sent.
type Receipt struct {
	// State replaces Notification.State, unless it is nil. It may hold up to 4 KB.
	State []byte
}

// Status says whether something is still wrong.
type Status string

// The statuses of an alert and of a notification.
const (
	Firing   Status = "firing"
	Resolved Status = "resolved"
)

// Reason says why a notification is sent.
type Reason string

// The reasons for a notification.
const (
	ReasonNew          Reason = "new"
	ReasonReminder     Reason = "reminder"
	ReasonRaisedAgain  Reason = "raised again" // every raise of a P0 is sent
	ReasonPriorityRose Reason = "priority rose"
	ReasonEscalated    Reason = "escalated"
	ReasonChanged      Reason = "changed" // a group gained or lost members
	ReasonAcknowledged Reason = "acknowledged"
	ReasonResolved     Reason = "resolved"
	ReasonUnreported   Reason = "no longer reported" // never to be worded as a recovery
	ReasonCorrection   Reason = "correction"         // the last message was out of date
	ReasonReplay       Reason = "replay"             // a dead letter is sent again
	ReasonTest         Reason = "test"
)

// Notification is one message about one alert, or about a group of them.
type Notification struct {
	// ID stays the same across retries and replicas: use it as an idempotency key.
	ID string `json:"id"`
	// Subject is the id of the alert or the group. Notifications about one subject
	// arrive in order, and from the first firing to the resolve they are one incident.
	Subject string `json:"subject"`
	// Notifier is the name of the notifier in the rules.
	Notifier string `json:"notifier"`
	// Status is Firing while any of the alerts fires.
	Status Status `json:"status"`
	Reason Reason `json:"reason"`
	// Priority is the highest among the alerts.
	Priority Priority `json:"priority"`
	// Alerts has at least one element. In a group, those with news come first,
	// and among them the firing ones.
	Alerts []Alert `json:"alerts"`
	// Grouped says that the subject is a group, whose members share GroupLabels.
	Grouped     bool              `json:"grouped,omitempty"`
	GroupLabels map[string]string `json:"group_labels,omitempty"`
	// Folded counts earlier messages about the subject that this one stands for.
	Folded int `json:"folded,omitempty"`
	// FallbackFor names the failing notifier that this one stands in for.
	FallbackFor string `json:"fallback_for,omitempty"`
	// Link is the subject's page in Belfry, and ExternalURL is Belfry's front page.
	// Both are empty if the rules have no external_url.
	Link        string `json:"link,omitempty"`
	ExternalURL string `json:"external_url,omitempty"`
	// State is that of the last Receipt in this incident, whichever replica got it.
	// With ReasonNew it is left over from an incident that expired without a message.
	State []byte `json:"state,omitempty"`
}

// Alert is an alert as it stood when a notification was queued.
// All its text comes from senders: escape it for wherever it goes.
type Alert struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Status   Status   `json:"status"`
	Priority Priority `json:"priority"`
	// Unreported says that a Resolved alert did not recover as far as anyone
	// knows: its sender just stopped reporting it.
	Unreported bool `json:"unreported,omitempty"`
	// Labels include alertname.
	Labels      map[string]string `json:"labels"`
	Summary     string            `json:"summary,omitempty"`
	Description string            `json:"description,omitempty"`
	// Annotations holds the annotations other than summary and description.
	Annotations map[string]string `json:"annotations,omitempty"`
	// URL is where the sender says to look.
	URL      string    `json:"url,omitempty"`
	StartsAt time.Time `json:"starts_at"`
	// EndsAt is zero while the alert fires.
	EndsAt  time.Time `json:"ends_at,omitzero"`
	AckedBy string    `json:"acked_by,omitempty"`
	AckNote string    `json:"ack_note,omitempty"`
}
