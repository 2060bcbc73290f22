package api

import (
	"net/http"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/reply"
)

// Posted is the reply to POST /v1/alerts.
type Posted struct {
	// Error is set unless every alert was accepted and kept.
	Error string `json:"error,omitempty"`
	// Alerts has an element for each alert of the request, in order.
	Alerts []Receipt `json:"alerts"`
}

// Receipt is what became of one posted alert.
type Receipt struct {
	ID    alerts.ID   `json:"id,omitempty"`
	Fate  alerts.Fate `json:"fate"`
	Error string      `json:"error,omitempty"`
}

// FateRefused is the fate of an alert that is not valid.
const FateRefused alerts.Fate = "refused"

func (a *api) postAlerts(w http.ResponseWriter, r *http.Request) {
	batch, err := reply.ReadAlerts(w, r, intake.Native)
	if err != nil {
		reply.Error(w, err, a.Redact)
		return
	}
	results, notKept := a.Engine.Apply(r.Context(), batch.Inputs)
	posted := Posted{Alerts: make([]Receipt, len(results)+len(batch.Refused))}
	for _, refusal := range batch.Refused {
		posted.Alerts[refusal.Index] = Receipt{Fate: FateRefused, Error: refusal.Err.Error()}
	}
	for i := range posted.Alerts {
		if posted.Alerts[i].Fate == "" {
			posted.Alerts[i], results = Receipt{ID: results[0].ID, Fate: results[0].Fate}, results[1:]
		}
	}
	status := http.StatusOK
	if notKept != nil {
		status, posted.Error = http.StatusServiceUnavailable, a.Redact(notKept.Error())
	} else if err := batch.Err(); err != nil {
		status, posted.Error = http.StatusBadRequest, err.Error()
	}
	reply.JSON(w, status, posted)
}
