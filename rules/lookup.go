package rules

import (
	"time"

	"github.com/belfry-alerts/belfry/labels"
)

// The defaults of an alert.
const (
	defaultDedup  = 4 * time.Hour
	defaultExpire = 24 * time.Hour
)

// index answers lookups without a scan.
type index struct {
	notifiers  map[string]*Notifier
	jobs       map[string]*Job
	checks     map[string]*Check
	heartbeats map[string]*Heartbeat

	namedAlerts   map[string]*Alert
	otherAlerts   labels.Index[*Alert]
	defaultAlert  Alert
	routes        labels.Index[*Route]
	defaultRoutes []*Route
	quiet         labels.Index[*Quiet]
}

// indexed builds the index at first use, so that a Rules literal works too.
func (r *Rules) indexed() *index {
	r.indexOnce.Do(r.buildIndex)
	return &r.index
}

func (r *Rules) buildIndex() {
	x := &r.index
	x.notifiers = byName(r.Notifiers, func(n *Notifier) string { return n.Name })
	x.jobs = byName(r.Jobs, func(j *Job) string { return j.Name })
	x.checks = byName(r.Checks, func(c *Check) string { return c.Name })
	x.heartbeats = byName(r.Heartbeats, func(h *Heartbeat) string { return h.Name })
	x.namedAlerts = byName(r.Alerts, func(a *Alert) string { return a.Name })
	x.defaultAlert = Alert{Dedup: defaultDedup, Expire: defaultExpire}
	for i, alert := range r.Alerts {
		if alert.Name == "" {
			x.otherAlerts.Add(alert.Match, &r.Alerts[i])
		}
	}
	for i, route := range r.Routes {
		if len(route.Match) == 0 {
			x.defaultRoutes = append(x.defaultRoutes, &r.Routes[i])
		} else {
			x.routes.Add(route.Match, &r.Routes[i])
		}
	}
	for i, quiet := range r.Quiet {
		x.quiet.Add(quiet.Match, &r.Quiet[i])
	}
}

func byName[T any](list []T, name func(*T) string) map[string]*T {
	named := make(map[string]*T, len(list))
	for i := range list {
		named[name(&list[i])] = &list[i]
	}
	delete(named, "")
	return named
}

// Notifier returns the notifier of that name, or nil.
func (r *Rules) Notifier(name string) *Notifier { return r.indexed().notifiers[name] }

// Job returns the job of that name, or nil.
func (r *Rules) Job(name string) *Job { return r.indexed().jobs[name] }

// Check returns the check of that name, or nil.
func (r *Rules) Check(name string) *Check { return r.indexed().checks[name] }

// Heartbeat returns the heartbeat of that name, or nil.
func (r *Rules) Heartbeat(name string) *Heartbeat { return r.indexed().heartbeats[name] }

// AlertFor returns the entry with the alert's name if its match fits, else the
// first unnamed entry whose match fits, else the defaults. It is never nil.
func (r *Rules) AlertFor(set labels.Set) *Alert {
	x := r.indexed()
	if named := x.namedAlerts[set.Get(labels.AlertName)]; named != nil && named.Match.Matches(set) {
		return named
	}
	if fitting := x.otherAlerts.Matching(set, make([]*Alert, 0, 32)); len(fitting) > 0 {
		return fitting[0]
	}
	return &x.defaultAlert
}

// RoutesFor appends every route that matches, in the rules' order, or else the
// default routes.
func (r *Rules) RoutesFor(set labels.Set, into []*Route) []*Route {
	x := r.indexed()
	if found := x.routes.Matching(set, into); len(found) > len(into) {
		return found
	}
	return append(into, x.defaultRoutes...)
}
