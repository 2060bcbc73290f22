package web

import (
	"cmp"
	"time"

	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

const (
	previewSize   = 10
	defaultLength = "2h"
	// localTime is how a browser sends a date and a time.
	localTime = "2006-01-02T15:04"
)

func (s *site) silencesPage(r request) (answer, error) {
	list, err := s.Silences(r.Context(), r.field("expired") != "", r.paging())
	return page{template: "silences", Section: "silences", Title: "Silences", Data: list}, err
}

type silenceView struct {
	desk.NewSilence
	Length, Error string
	// Preview is nil until the form is good.
	Preview *desk.AlertPage
}

// P0s counts the alerts in the preview that nothing but a silence can hold back.
func (v silenceView) P0s() int { return v.Preview.Counts[plugins.P0] }

func (s *site) newSilencePage(r request) (answer, error) { return s.silenceForm(r, nil), nil }

// silenceForm shows the form as it was sent, with what it would match or with what is wrong.
func (s *site) silenceForm(r request, refusal error) page {
	view := silenceView{Length: cmp.Or(r.field("for"), defaultLength)}
	var err error
	if view.NewSilence, err = s.readSilence(r); err == nil && refusal == nil && view.Match != "" {
		var preview desk.AlertPage
		if preview, err = s.Alerts(r.Context(), desk.AlertQuery{Match: view.Match, Paging: desk.Paging{Limit: previewSize}}); err == nil {
			view.Preview = &preview
		}
	}
	p := page{template: "silence", Section: "silences", Title: "New silence", Data: &view}
	if err = cmp.Or(refusal, err); err != nil {
		view.Error, p.status = s.explain(err), reply.StatusOf(err)
	}
	return p
}

func (s *site) readSilence(r request) (asked desk.NewSilence, err error) {
	asked = desk.NewSilence{Match: r.field("match"), Comment: r.field("comment"), StartsAt: s.Now()}
	length, err := rules.ParseDuration(cmp.Or(r.field("for"), defaultLength))
	if err != nil {
		return asked, desk.BadRequest("the length: %w", err)
	}
	if start := r.field("start"); start != "" {
		if asked.StartsAt, err = time.ParseInLocation(localTime, start, s.Now().Location()); err != nil {
			return asked, desk.BadRequest("the start: %.40q is not a time such as %s", start, s.Now().Format(localTime))
		}
	}
	asked.EndsAt = asked.StartsAt.Add(length)
	return asked, nil
}

func (s *site) addSilence(r request) (answer, error) {
	by := r.who()
	asked, err := s.readSilence(r)
	if err == nil && (!r.PostForm.Has("save") || asked.Match != r.field("previewed")) {
		// Nothing is saved whose matches were not shown first.
		return redirect{to: link("silences/new", "match", asked.Match, "for", r.field("for"), "start", r.field("start"), "comment", asked.Comment) + "#preview"}, nil
	}
	if asked.By = by; err == nil {
		_, err = s.AddSilence(r.Context(), asked)
	}
	if err != nil {
		return s.silenceForm(r, err), nil
	}
	return redirect{"silences", "silenced"}, nil
}

func (s *site) expireSilence(r request) (answer, error) {
	return redirect{"silences", "expired"}, s.ExpireSilence(r.Context(), r.PathValue("id"), r.who())
}
