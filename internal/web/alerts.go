package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/prose"
	"github.com/belfry-alerts/belfry/plugins"
)

type alertsView struct {
	desk.Overview
	// Headline and Detail say in a few words what is on fire.
	Headline, Detail string
	Tone             tone
	State            string
	Priority         plugins.Priority
	// Filtered says that a search or a matcher narrows everything on the page.
	Filtered bool
	// Error says what is wrong with the query.
	Error string
}

// Priorities lists all five, highest first.
func (alertsView) Priorities() []plugins.Priority {
	return []plugins.Priority{plugins.P0, plugins.P1, plugins.P2, plugins.P3, plugins.P4}
}

// States lists those by which alerts can be listed.
func (alertsView) States() []string {
	return []string{desk.StateFiring, desk.StateOpen, desk.StateAcknowledged, desk.StateMuted, desk.StateEnded}
}

func (s *site) alertsPage(r request) (answer, error) {
	query := desk.AlertQuery{Match: r.field("match"), Search: r.field("search"), State: cmp.Or(r.field("state"), desk.StateFiring), Paging: r.paging()}
	view := alertsView{State: query.State, Filtered: query.Match != "" || query.Search != ""}
	var err error
	if asked := r.field("priority"); asked != "" {
		if view.Priority, err = plugins.ParsePriority(asked); err != nil {
			return nil, desk.BadRequest("%w", err)
		}
	}
	p := page{template: "alerts", Section: "alerts", Data: &view}
	switch view.Overview, err = s.Overview(r.Context(), query, view.Priority); {
	case errors.Is(err, desk.ErrBadRequest):
		view.Headline, view.Tone, view.Error, p.status = "That filter does not work", warn, s.explain(err), http.StatusBadRequest
	case err != nil:
		return nil, err
	default:
		view.sumUp(!s.Status().Store.DownSince.IsZero())
	}
	p.Title = view.Headline
	return p, nil
}

// sumUp says that all is quiet only if it can see every alert.
func (v *alertsView) sumUp(storeAway bool) {
	firing, open := v.ByState[desk.StateFiring], v.ByState[desk.StateOpen]
	var details []string
	switch {
	case v.State == desk.StateEnded:
		v.Tone, v.Headline, details = idle, "Recently ended", []string{prose.Count(v.Total, "alert")}
	case open > 0:
		v.Tone, v.Headline, details = warn, prose.Count(open, "alert")+" need attention", []string{"up to " + string(v.Worst)}
		if open == 1 {
			v.Headline, details[0] = "1 alert needs attention", string(v.Worst)
		}
		if v.Worst.Above(plugins.P2) {
			v.Tone = bad
		}
	case firing > 0:
		v.Tone, v.Headline = busy, prose.Count(firing, "alert")+" firing, none open"
	case v.Filtered:
		v.Tone, v.Headline = idle, "No firing alert matches"
	case storeAway:
		v.Tone, v.Headline = warn, "This replica knows of no alert"
	default:
		v.Tone, v.Headline, details = good, "All quiet", []string{"nothing is firing"}
	}
	for _, state := range []string{desk.StateAcknowledged, desk.StateMuted} {
		if n := v.ByState[state]; n > 0 {
			details = append(details, prose.Number(n)+" "+state)
		}
	}
	v.Detail = capital(strings.Join(details, " · "))
}

type alertView struct {
	desk.Why
	// Watches are the job, check or heartbeat that its labels name.
	Watches []menuEntry
}

func (s *site) alertPage(r request) (answer, error) {
	why, err := s.Why(r.Context(), alerts.ID(r.PathValue("id")))
	if err != nil {
		return nil, err
	}
	slices.Reverse(why.Timeline)
	view := alertView{Why: why}
	known := s.Engine.Rules()
	for _, watch := range []struct {
		label  string
		exists bool
	}{
		{alerts.LabelJob, known.Job(why.Labels[alerts.LabelJob]) != nil},
		{alerts.LabelCheck, known.Check(why.Labels[alerts.LabelCheck]) != nil},
		{alerts.LabelHeartbeat, known.Heartbeat(why.Labels[alerts.LabelHeartbeat]) != nil},
	} {
		if watch.exists {
			view.Watches = append(view.Watches, menuEntry{pathOf(watch.label+"s", why.Labels[watch.label]), watch.label})
		}
	}
	return page{template: "alert", Section: "alerts", Title: string(why.Priority) + " " + prose.Cut(80, why.Name), Data: view}, nil
}

func (s *site) acknowledge(r request) (answer, error) {
	return redirect{r.origin(), "acknowledged"}, s.Acknowledge(r.Context(), alerts.ID(r.PathValue("id")), r.who(), r.field("note"), 0)
}

func (s *site) unacknowledge(r request) (answer, error) {
	return redirect{r.origin(), "unacknowledged"}, s.Unacknowledge(r.Context(), alerts.ID(r.PathValue("id")), r.who())
}
