// Package web is Belfry's web page. The server draws everything, and one small
// script keeps what it drew up to date. All links and redirects are relative, so
// the pages work under any path prefix that a proxy strips.
package web

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/rules"
)

const (
	pageSize = 50
	// maxForm leaves room for a silence of 64 KB with every byte escaped.
	maxForm = 512 << 10
)

// NoPage is the pattern that takes a mistyped address, and says that nothing is there.
const NoPage = "GET /{unknown}"

type site struct {
	*desk.Desk
	guard     *access.Guard
	templates templates
}

// Routes returns the pages, their actions and their assets.
func Routes(d *desk.Desk, guard *access.Guard) []access.Route {
	s := &site{Desk: d, guard: guard}
	routes := []access.Route{{Pattern: "GET /assets/{name}", Needs: access.Open, Handler: serveAsset}}
	for ability, handlers := range map[rules.Ability]map[string]handler{
		access.Open: {
			"GET /sign-in":   s.signInPage,
			"POST /sign-in":  s.signIn,
			"POST /sign-out": s.signOut,
		},
		rules.CanRead: {
			"GET /{$}":               s.alertsPage,
			"GET /alerts":            s.alertsPage,
			"GET /alerts/{id}":       s.alertPage,
			"GET /silences":          s.silencesPage,
			"GET /jobs":              s.jobsPage,
			"GET /jobs/{name}":       s.jobPage,
			"GET /checks":            s.checksPage,
			"GET /checks/{name}":     s.checkPage,
			"GET /heartbeats":        s.heartbeatsPage,
			"GET /heartbeats/{name}": s.heartbeatPage,
			"GET /queues":            s.queuesPage,
			"GET /queues/{name}":     s.queuePage,
			"GET /status":            s.statusPage,
			"GET /you":               s.youPage,
			"POST /you":              s.saveName,
			NoPage:                   func(request) (answer, error) { return nil, errNoPage },
		},
		rules.CanOperate: {
			"POST /alerts/{id}/ack":      s.acknowledge,
			"POST /alerts/{id}/unack":    s.unacknowledge,
			"GET /silences/new":          s.newSilencePage,
			"POST /silences":             s.addSilence,
			"POST /silences/{id}/expire": s.expireSilence,
			"POST /jobs/{name}/run":      jobAction(s.runJob, "started"),
			"POST /jobs/{name}/pause":    jobAction(d.Jobs.Pause, "paused"),
			"POST /jobs/{name}/resume":   jobAction(d.Jobs.Resume, "resumed"),
			"POST /jobs/{name}/cancel":   jobAction(s.cancelJob, "cancelled"),
			"POST /dead-letters/replay":  deadLetterAction(d.ReplayDeadLetters, "replayed"),
			"POST /dead-letters/discard": deadLetterAction(d.DiscardDeadLetters, "discarded"),
		},
	} {
		for pattern, handle := range handlers {
			routes = append(routes, access.Route{Pattern: pattern, Needs: ability, Handler: s.serve(handle), Refuse: s.refuse})
		}
	}
	return routes
}

type handler func(request) (answer, error)

// answer is a page or a redirect.
type answer interface{ send(*site, request) }

func (s *site) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, raw *http.Request) {
		r := request{raw, w}
		var reply answer
		err := r.readForm()
		if err == nil {
			reply, err = handle(r)
		}
		if err != nil {
			reply = s.errorPage(r, err)
		}
		reply.send(s, r)
	}
}

func (s *site) refuse(w http.ResponseWriter, raw *http.Request, err error) {
	if r := (request{raw, w}); errors.Is(err, access.ErrNoToken) {
		redirect{to: link("sign-in", "next", "/"+r.origin())}.send(s, r)
	} else {
		s.errorPage(r, err).send(s, r)
	}
}

type request struct {
	*http.Request
	w http.ResponseWriter
}

func (r request) readForm() error {
	r.Body = http.MaxBytesReader(r.w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		return desk.BadRequest("the form cannot be read: %.200s", err)
	}
	return nil
}

func (r request) field(name string) string { return strings.TrimSpace(r.Form.Get(name)) }

func (r request) named() runner.Query {
	return runner.Query{Search: r.field("search"), After: r.Form.Get("after"), Limit: pageSize}
}

func (r request) paging() desk.Paging {
	return desk.Paging{After: r.Form.Get("after"), Limit: pageSize}
}

// root leads from this page to the top of the site.
func (r request) root() string {
	return "./" + strings.Repeat("../", strings.Count(r.URL.EscapedPath(), "/")-1)
}

// origin is the page that the person is on: this one, or the one whose button was pressed.
func (r request) origin() string {
	if r.Method != http.MethodPost {
		return strings.TrimPrefix(r.URL.RequestURI(), "/")
	}
	switch steps := strings.Split(r.URL.EscapedPath(), "/")[1:]; steps[0] {
	case "alerts", "jobs":
		return steps[0] + "/" + steps[1]
	case "dead-letters":
		return "status"
	default:
		return steps[0]
	}
}

// link adds names and values to a path as its query, less the empty ones.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

// pathOf leads to one thing of a kind.
func pathOf(kind, name string) string { return kind + "/" + url.PathEscape(name) }
