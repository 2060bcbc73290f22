package engine

import (
	"context"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/internal/live"
)

// Select returns a page of alerts, as entries and whole. Its only error is live.ErrBadCursor.
func (e *Engine) Select(ctx context.Context, q live.Query) (live.Page, []alerts.Alert, error) {
	e.CatchUp(ctx)
	page, err := e.Live.Select(q)
	ids := make([]alerts.ID, len(page.Entries))
	for i := range page.Entries {
		ids[i] = page.Entries[i].ID
	}
	return page, e.Load(ctx, ids), err
}

// Load returns alerts whole, in order. One that the store cannot give is as this
// replica remembers it, and one that nobody knows has the phase Unknown.
func (e *Engine) Load(ctx context.Context, ids []alerts.ID) []alerts.Alert {
	stored, err := alertstore.Load(ctx, e.main.store, ids)
	list := make([]alerts.Alert, len(ids))
	for i, id := range ids {
		if err == nil && stored[i].Phase != alerts.Unknown {
			list[i] = stored[i].Alert
		} else if entry, known := e.Live.Get(id); known {
			list[i] = entry.Alert()
		}
	}
	return list
}

// Timeline returns an alert's events, oldest first.
func (e *Engine) Timeline(ctx context.Context, id alerts.ID) ([]alerts.Event, error) {
	return alertstore.Timeline(ctx, e.main.store, id)
}
