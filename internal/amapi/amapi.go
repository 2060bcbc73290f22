// Package amapi speaks Alertmanager's protocol under /api/v2, for Prometheus, amtool and Grafana.
package amapi

import (
	"net/http"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/rules"
)

type api struct{ *desk.Desk }

// Routes returns the endpoints under /api/v2.
func Routes(d *desk.Desk) []access.Route {
	a := api{d}
	return []access.Route{{Pattern: "POST /api/v2/alerts", Needs: rules.CanRaise, Handler: a.postAlerts}}
}

func (a api) postAlerts(w http.ResponseWriter, r *http.Request) {
	batch, err := reply.ReadAlerts(w, r, func(body []byte) (intake.Batch, error) { return intake.Prometheus(body, a.Engine.Now()) })
	if err == nil {
		_, err = a.Engine.Apply(r.Context(), batch.Inputs)
	}
	if refused := batch.Err(); err == nil && refused != nil {
		err = desk.BadRequest("%w", refused)
	}
	if err != nil {
		// Alertmanager's errors are a bare JSON string.
		reply.JSON(w, reply.StatusOf(err), a.Redact(err.Error()))
	}
}
