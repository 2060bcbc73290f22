package amapi

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/live"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/rules"
)

const (
	// loadSize is how many alerts of a list are held whole at a time.
	loadSize = 1000
	// openEnd stands in for the end of an alert that fires until it is well,
	// since clients take an end in the past for a resolve.
	openEnd = 24 * time.Hour
)

type alert struct {
	Fingerprint  alerts.ID         `json:"fingerprint"`
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	GeneratorURL string            `json:"generatorURL,omitempty"`
	StartsAt     time.Time         `json:"startsAt"`
	UpdatedAt    time.Time         `json:"updatedAt"`
	EndsAt       time.Time         `json:"endsAt"`
	Receivers    []receiver        `json:"receivers"`
	Status       alertStatus       `json:"status"`
}

type alertStatus struct {
	State       string   `json:"state"`
	SilencedBy  []string `json:"silencedBy"`
	InhibitedBy []string `json:"inhibitedBy"`
	MutedBy     []string `json:"mutedBy"`
}

// found is an alert that a query selects.
type found struct {
	id alerts.ID
	// matchable is its labels as matchers see them.
	matchable labels.Set
	routes    []*rules.Route
	mute      alerts.Mute
}

func (a api) postAlerts(w http.ResponseWriter, r *http.Request) error {
	batch, err := reply.ReadAlerts(w, r, func(body []byte) (intake.Batch, error) { return intake.Prometheus(body, a.Engine.Now()) })
	if err != nil {
		return err
	}
	defer batch.Release()
	if _, err := a.Engine.Apply(r.Context(), batch.Inputs); err != nil {
		return err
	}
	if refused := batch.Err(); refused != nil {
		return desk.BadRequest("%w", refused)
	}
	return nil
}

func (a api) listAlerts(w http.ResponseWriter, r *http.Request) error {
	list, _, err := a.find(r)
	if err != nil {
		return err
	}
	reply.List(w, func(yield func(alert) bool) {
		for _, shown := range a.load(r.Context(), list) {
			if !yield(shown) {
				return
			}
		}
	})
	return nil
}

// find returns the firing alerts that a request asks for, and the receivers.
func (a api) find(r *http.Request) (list []*found, receivers map[string]bool, err error) {
	p := paramsOf(r)
	wanted := map[alerts.MuteKind]bool{
		alerts.NotMuted:      p.wanted("active"),
		alerts.Quiet:         p.wanted("active") && p.wanted("muted"),
		alerts.Silenced:      p.wanted("silenced"),
		alerts.Inhibited:     p.wanted("inhibited"),
		alerts.AwaitingCause: p.wanted("unprocessed"),
	}
	filter, inForce := p.matchers("filter"), a.Engine.Rules()
	receivers = map[string]bool{}
	for _, to := range receiversOf(inForce, p.receivers()) {
		receivers[to.Name] = true
	}
	if p.err != nil {
		return nil, nil, p.err
	}
	reaches := func(route *rules.Route) bool {
		return slices.ContainsFunc(route.Notify, func(name string) bool { return receivers[name] })
	}
	for i := range filter {
		filter[i] = alerts.ForMatchable(filter[i])
	}
	a.Engine.CatchUp(r.Context())
	page, err := a.Engine.Live.Select(live.Query{Match: filter})
	now := a.Engine.Now()
	for i := range page.Entries {
		e := &page.Entries[i]
		f := &found{e.ID, e.Labels, inForce.RoutesFor(e.Labels, nil), a.Engine.Muting(e.Labels, e.State().FirstHeard, now)}
		if wanted[f.mute.Kind] && slices.ContainsFunc(f.routes, reaches) {
			list = append(list, f)
		}
	}
	return list, receivers, err
}

// load yields each alert with its index in the list, less those that have ended meanwhile.
func (a api) load(ctx context.Context, list []*found) iter.Seq2[int, alert] {
	return func(yield func(int, alert) bool) {
		for start := 0; start < len(list); start += loadSize {
			ids := make([]alerts.ID, min(loadSize, len(list)-start))
			for i := range ids {
				ids[i] = list[start+i].id
			}
			now := a.Engine.Now()
			for i, whole := range a.Engine.Load(ctx, ids) {
				if whole.Phase == alerts.Firing && !yield(start+i, a.show(&whole, list[start+i], now)) {
					return
				}
			}
		}
	}
}

func (a api) show(whole *alerts.Alert, f *found, now time.Time) alert {
	shown := alert{
		Fingerprint: whole.ID, Labels: whole.Labels.Map(), GeneratorURL: whole.URL,
		Annotations: whole.Annotations.With("summary", whole.Summary).With("description", whole.Description).Map(),
		StartsAt:    whole.StartsAt.UTC(), UpdatedAt: whole.HeardAt.UTC(),
		EndsAt: cmp.Or(whole.ResolveAt, whole.EndsAt, now.Add(openEnd)).UTC(),
		Status: a.statusOf(f, now),
	}
	for _, name := range notifiersOf(f.routes) {
		shown.Receivers = append(shown.Receivers, receiver{Name: name})
	}
	return shown
}

func (a api) statusOf(f *found, now time.Time) alertStatus {
	status := alertStatus{"suppressed", []string{}, []string{}, []string{}}
	switch f.mute.Kind {
	case alerts.NotMuted:
		status.State = "active"
	case alerts.AwaitingCause:
		status.State = "unprocessed"
	case alerts.Quiet:
		status.MutedBy = []string{"quiet"}
	case alerts.Inhibited:
		status.InhibitedBy = []string{f.mute.By}
	case alerts.Silenced:
		for _, s := range a.Engine.Silences.Muting(f.matchable, now) {
			status.SilencedBy = append(status.SilencedBy, s.ID)
		}
	}
	return status
}
