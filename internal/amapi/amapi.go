// Package amapi speaks Alertmanager's protocol under /api/v2, for Prometheus, amtool and Grafana.
package amapi

import (
	"net/http"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/rules"
)

type api struct{ *desk.Desk }

// Routes returns the endpoints under /api/v2.
func Routes(d *desk.Desk) []access.Route {
	a := api{d}
	return []access.Route{
		a.route("POST /api/v2/alerts", rules.CanRaise, a.postAlerts),
		a.route("GET /api/v2/alerts", rules.CanRead, a.listAlerts),
		a.route("GET /api/v2/alerts/groups", rules.CanRead, a.listGroups),
		a.route("GET /api/v2/silences", rules.CanRead, a.listSilences),
		a.route("POST /api/v2/silences", rules.CanOperate, a.setSilence),
		a.route("GET /api/v2/silence/{id}", rules.CanRead, a.getSilence),
		a.route("DELETE /api/v2/silence/{id}", rules.CanOperate, a.expireSilence),
		a.route("GET /api/v2/receivers", rules.CanRead, a.listReceivers),
		a.route("GET /api/v2/status", rules.CanRead, a.status),
	}
}

// route serves an endpoint that either replies or returns an error.
func (a api) route(pattern string, needs rules.Ability, serve func(http.ResponseWriter, *http.Request) error) access.Route {
	return access.Route{Pattern: pattern, Needs: needs, Refuse: a.refuse, Handler: func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			a.refuse(w, r, err)
		}
	}}
}

// refuse sends an error as this protocol does: as a bare JSON string.
func (a api) refuse(w http.ResponseWriter, _ *http.Request, err error) {
	reply.JSON(w, reply.StatusOf(err), a.Redact(err.Error()))
}
