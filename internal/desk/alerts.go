package desk

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/live"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

// Alert is an alert as people see it.
type Alert struct {
	ID   alerts.ID `json:"id"`
	Name string    `json:"name"`
	// Status is firing, resolved, unreported or lapsed.
	Status      string            `json:"status"`
	Priority    plugins.Priority  `json:"priority"`
	Labels      map[string]string `json:"labels"`
	Summary     string            `json:"summary,omitempty"`
	Description string            `json:"description,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	URL         string            `json:"url,omitempty"`
	// Origin is sender, prometheus, watch or belfry.
	Origin    string    `json:"origin"`
	StartsAt  time.Time `json:"starts_at,omitzero"`
	LastHeard time.Time `json:"last_heard"`
	// EndsAt is when it ended or, while it fires, when it ends unless it is heard again.
	EndsAt time.Time `json:"ends_at,omitzero"`
	// Told names the notifiers for which this occurrence was queued.
	Told  []string `json:"told,omitempty"`
	Ack   *Ack     `json:"ack,omitempty"`
	Muted *Mute    `json:"muted,omitempty"`
}

// Ack is an acknowledgement.
type Ack struct {
	By    string    `json:"by"`
	Note  string    `json:"note,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// Mute is what keeps a firing alert from notifying.
type Mute struct {
	// Kind is silenced, quiet or inhibited.
	Kind alerts.Fate `json:"kind"`
	// By is the id of the silence, or of the inhibiting alert.
	By    string    `json:"by,omitempty"`
	Until time.Time `json:"until,omitzero"`
	Text  string    `json:"text"`
}

// The states by which alerts can be listed. All but the last are of firing alerts.
const (
	StateFiring       = "firing"
	StateOpen         = "open" // neither acknowledged nor muted
	StateAcknowledged = "acknowledged"
	StateMuted        = "muted"
	StateEnded        = "ended"
)

// AlertQuery selects alerts.
type AlertQuery struct {
	// Match holds matchers, and Search words from the labels or the summary.
	Match, Search string
	// State defaults to StateFiring.
	State string
	Paging
}

// AlertPage is a page of alerts, by priority and then newest first.
type AlertPage struct {
	Page[Alert]
	// Counts is for all pages.
	Counts map[plugins.Priority]int `json:"counts"`
}

// Alerts lists alerts. While Redis is away it lists what this replica remembers.
func (d *Desk) Alerts(ctx context.Context, q AlertQuery) (AlertPage, error) {
	fits, err := stateFilter(q.State)
	if err != nil {
		return AlertPage{}, err
	}
	now := d.Now()
	if fits == nil {
		return d.list(ctx, q, now, nil)
	}
	standingOf := d.standingAt(now)
	return d.list(ctx, q, now, func(e *live.Entry) bool { return fits(standingOf(e)) })
}

func (d *Desk) list(ctx context.Context, q AlertQuery, now time.Time, keep func(*live.Entry) bool) (AlertPage, error) {
	match, err := parseMatch(q.Match)
	if err != nil {
		return AlertPage{}, err
	}
	// As in a silence, so that its preview shows what it will hold.
	for i := range match {
		match[i] = alerts.ForMatchable(match[i])
	}
	if len(q.Search) > 500 {
		return AlertPage{}, BadRequest("search: it is over 500 bytes")
	}
	query := live.Query{Match: match, Search: q.Search, Ended: q.State == StateEnded, Keep: keep, Limit: q.limit(), Cursor: q.After}
	found, list, err := d.Engine.Select(ctx, query)
	if err != nil {
		return AlertPage{}, BadRequest("after: %w", err)
	}
	page := AlertPage{Page: Page[Alert]{Items: make([]Alert, len(list)), Next: found.Next}, Counts: found.Counts}
	for _, count := range found.Counts {
		page.Total += count
	}
	for i := range list {
		page.Items[i] = d.show(&list[i], now)
	}
	return page, nil
}

func parseMatch(text string) (labels.Matchers, error) {
	if text == "" {
		return nil, nil
	}
	match, err := labels.ParseMatchers(text)
	if err != nil {
		return nil, BadRequest("match: %w", err)
	}
	return match, nil
}

func (d *Desk) show(a *alerts.Alert, now time.Time) Alert {
	shown := Alert{
		ID: a.ID, Name: a.Name(), Status: a.Phase.String(), Origin: a.Origin.String(), Priority: a.Priority, Labels: a.Labels.Map(),
		Summary: a.Summary, Description: a.Description, Annotations: a.Annotations.Map(), URL: a.URL,
		StartsAt: a.StartsAt, LastHeard: a.HeardAt, EndsAt: cmp.Or(a.ResolveAt, a.EndsAt),
	}
	for _, to := range a.Told {
		if !slices.Contains(shown.Told, to.Notifier) {
			shown.Told = append(shown.Told, to.Notifier)
		}
	}
	if a.Phase != alerts.Firing {
		return shown
	}
	if a.Ack.Holds(now) {
		shown.Ack = new(Ack(a.Ack))
	}
	if mute := d.Engine.Muting(alerts.Matchable(a.Labels, a.Priority), a.FirstHeard, now); mute.Kind != alerts.NotMuted {
		shown.Muted = &Mute{mute.Kind.Fate(), mute.By, mute.Until, mute.Describe(now)}
	}
	return shown
}
