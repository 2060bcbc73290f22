package api

import (
	"context"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/rules"
)

// AckRequest is the body of an acknowledgement.
type AckRequest struct {
	Actor
	Note string `json:"note,omitempty"`
	// For is a duration such as 2h.
	For string `json:"for,omitempty"`
}

// SilenceRequest is the body of a new silence. It has For or EndsAt.
type SilenceRequest struct {
	Actor
	Match    string    `json:"match"`
	Comment  string    `json:"comment,omitempty"`
	StartsAt time.Time `json:"starts_at,omitzero"`
	EndsAt   time.Time `json:"ends_at,omitzero"`
	For      string    `json:"for,omitempty"`
}

// Cleared says how many dead letters were replayed or discarded.
type Cleared struct {
	Count int `json:"count"`
}

func (r request) alertID() alerts.ID { return alerts.ID(r.PathValue("id")) }

func (a *api) listAlerts(r request) (any, error) {
	paging, err := r.paging()
	if err != nil {
		return nil, err
	}
	return a.Alerts(r.Context(), desk.AlertQuery{Match: r.query("match"), Search: r.query("search"), State: r.query("state"), Paging: paging})
}

func (a *api) why(r request) (any, error) { return a.Why(r.Context(), r.alertID()) }

func (a *api) acknowledge(r request) (any, error) {
	var body AckRequest
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	length, err := lengthOf(body.For)
	if err != nil {
		return nil, err
	}
	return done{}, a.Acknowledge(r.Context(), r.alertID(), r.who(body.By), body.Note, length)
}

func (a *api) unacknowledge(r request) (any, error) {
	by, err := r.actor()
	if err != nil {
		return nil, err
	}
	return done{}, a.Unacknowledge(r.Context(), r.alertID(), by)
}

// lengthOf reads the field `for`, and gives 0 if it is empty.
func lengthOf(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	length, err := rules.ParseDuration(text)
	if err != nil {
		return 0, desk.BadRequest("for: %w", err)
	}
	if length <= 0 {
		return 0, desk.BadRequest("for: it must be above zero")
	}
	return length, nil
}

func (a *api) listSilences(r request) (any, error) {
	paging, err := r.paging()
	if err != nil {
		return nil, err
	}
	withExpired, err := reply.Flag(r.params, "expired", false)
	if err != nil {
		return nil, err
	}
	return a.Silences(r.Context(), withExpired, paging)
}

func (a *api) addSilence(r request) (any, error) {
	var typed struct {
		SilenceRequest
		StartsAt intake.Time `json:"starts_at"`
		EndsAt   intake.Time `json:"ends_at"`
	}
	if err := r.decode(&typed); err != nil {
		return nil, err
	}
	body := typed.SilenceRequest
	body.StartsAt, body.EndsAt = time.Time(typed.StartsAt), time.Time(typed.EndsAt)
	length, err := lengthOf(body.For)
	switch {
	case err != nil:
		return nil, err
	case (length == 0) == body.EndsAt.IsZero():
		return nil, desk.BadRequest("give either `for` or `ends_at`")
	case length > 0 && body.StartsAt.IsZero():
		body.EndsAt = a.Now().Add(length)
	case length > 0:
		body.EndsAt = body.StartsAt.Add(length)
	}
	return a.AddSilence(r.Context(), desk.NewSilence{
		Match: body.Match, StartsAt: body.StartsAt, EndsAt: body.EndsAt, By: r.who(body.By), Comment: body.Comment,
	})
}

func (a *api) expireSilence(r request) (any, error) {
	by, err := r.actor()
	if err != nil {
		return nil, err
	}
	return done{}, a.ExpireSilence(r.Context(), r.PathValue("id"), by)
}

func (a *api) listDeadLetters(r request) (any, error) {
	paging, err := r.paging()
	if err != nil {
		return nil, err
	}
	return a.DeadLetters(r.Context(), r.query("notifier"), paging)
}

func deadLetterAction(act func(context.Context, desk.DeadLetterChoice) (int, error)) endpoint {
	return func(r request) (any, error) {
		var choice desk.DeadLetterChoice
		if err := r.decode(&choice); err != nil {
			return nil, err
		}
		choice.By = r.who("")
		count, err := act(r.Context(), choice)
		return Cleared{count}, err
	}
}
