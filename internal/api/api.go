// Package api is Belfry's own HTTP API.
package api

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/rules"
)

type api struct {
	*desk.Desk
	guard *access.Guard
}

// Routes returns the endpoints under /v1, the pings, the chat callbacks and the reload.
func Routes(d *desk.Desk, guard *access.Guard) []access.Route {
	a := &api{d, guard}
	routes := []access.Route{
		{Pattern: "POST /v1/alerts", Needs: rules.CanRaise, Handler: a.postAlerts},
		{Pattern: "GET /ping/{path...}", Needs: access.Open, Handler: a.ping},
		{Pattern: "POST /ping/{path...}", Needs: access.Open, Handler: a.ping},
		{Pattern: "POST /callbacks/{name}", Needs: access.Open, Handler: a.callback},
	}
	for ability, endpoints := range map[rules.Ability]map[string]endpoint{
		rules.CanRead: {
			"GET /v1/alerts":              a.listAlerts,
			"GET /v1/alerts/{id}":         a.why,
			"GET /v1/silences":            a.listSilences,
			"GET /v1/dead-letters":        a.listDeadLetters,
			"GET /v1/jobs":                a.listJobs,
			"GET /v1/jobs/{name}":         a.getJob,
			"GET /v1/jobs/{name}/history": a.jobHistory,
			"GET /v1/jobs/{name}/output":  a.jobOutput,
			"GET /v1/checks":              a.listChecks,
			"GET /v1/checks/{name}":       a.getCheck,
			"GET /v1/heartbeats":          a.listHeartbeats,
			"GET /v1/heartbeats/{name}":   a.getHeartbeat,
			"GET /v1/status":              a.status,
		},
		rules.CanOperate: {
			"POST /v1/alerts/{id}/ack":      a.acknowledge,
			"DELETE /v1/alerts/{id}/ack":    a.unacknowledge,
			"POST /v1/silences":             a.addSilence,
			"DELETE /v1/silences/{id}":      a.expireSilence,
			"POST /v1/dead-letters/replay":  deadLetterAction(d.ReplayDeadLetters),
			"POST /v1/dead-letters/discard": deadLetterAction(d.DiscardDeadLetters),
			"POST /v1/jobs/{name}/run":      a.runJob,
			"POST /v1/jobs/{name}/pause":    a.pauseJob,
			"POST /v1/jobs/{name}/resume":   a.resumeJob,
			"POST /v1/jobs/{name}/cancel":   a.cancelJob,
			"POST /-/reload":                a.reload,
		},
	} {
		for pattern, serve := range endpoints {
			routes = append(routes, access.Route{Pattern: pattern, Needs: ability, Handler: a.handler(serve)})
		}
	}
	return routes
}

// endpoint answers a request with a value to send as JSON.
type endpoint func(request) (any, error)

type request struct {
	*http.Request
	w      http.ResponseWriter
	params url.Values
}

func (a *api) handler(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var value any
		params, err := paramsOf(r)
		if err == nil {
			value, err = serve(request{r, w, params})
		}
		if err != nil {
			reply.Error(w, err, a.Redact)
			return
		}
		reply.JSON(w, http.StatusOK, value)
	}
}

// paramsOf refuses a parameter that is repeated, since all but one would be dropped.
func paramsOf(r *http.Request) (url.Values, error) {
	params, err := reply.Query(r)
	for name, values := range params {
		if len(values) > 1 {
			return nil, desk.BadRequest("%.40q is given more than once", name)
		}
	}
	return params, err
}

// done is the reply of an action that has nothing to show.
type done struct{}

// Actor is the body of an action that only needs to know who asks for it.
type Actor struct {
	By string `json:"by,omitempty"`
}

func (r request) decode(into any) error { return reply.ReadJSON(r.w, r.Request, into, false) }

func (r request) query(name string) string { return r.params.Get(name) }

func (r request) who(given string) string { return access.CallerOf(r.Request).Who(given) }

// actor reads an Actor, and returns what the records are to say of it.
func (r request) actor() (string, error) {
	var body Actor
	err := r.decode(&body)
	return r.who(body.By), err
}

func (r request) paging() (paging desk.Paging, err error) {
	paging.After = r.query("after")
	if limit := r.query("limit"); limit != "" {
		if paging.Limit, err = strconv.Atoi(limit); err != nil || paging.Limit < 1 {
			return paging, desk.BadRequest("limit: %.40q is not a number above 0", limit)
		}
	}
	return paging, nil
}

func (a *api) status(request) (any, error) { return a.Status(), nil }

func (a *api) reload(r request) (any, error) {
	if err := a.Reload(r.Context()); err != nil {
		return nil, desk.BadRequest("the old rules go on, since the new ones are bad:\n%w", err)
	}
	return a.Status().Rules, nil
}
