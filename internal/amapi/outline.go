package amapi

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/rules"
)

const outlineHeading = "# An outline of Belfry's routes and inhibit rules, in Alertmanager's form. It holds no notifier's settings.\n"

// config is as much of an Alertmanager configuration as clients read from the status.
type config struct {
	Route     configRoute      `yaml:"route"`
	Inhibit   []configInhibit  `yaml:"inhibit_rules,omitempty"`
	Receivers []configReceiver `yaml:"receivers"`
}

type configRoute struct {
	Receiver      string          `yaml:"receiver"`
	Matchers      []string        `yaml:"matchers,omitempty"`
	GroupBy       []string        `yaml:"group_by"`
	GroupWait     *model.Duration `yaml:"group_wait,omitempty"`
	GroupInterval model.Duration  `yaml:"group_interval,omitempty"`
	Continue      bool            `yaml:"continue,omitempty"`
	Routes        []configRoute   `yaml:"routes,omitempty"`
}

type configInhibit struct {
	Source []string `yaml:"source_matchers"`
	Target []string `yaml:"target_matchers"`
	Equal  []string `yaml:"equal,omitempty"`
}

type configReceiver struct {
	Name string `yaml:"name"`
}

// outline is built from the loaded rules and never from their text, which may hold secrets.
func (a api) outline(r *rules.Rules) (string, error) {
	var c config
	var names []string
	var defaults []*rules.Route
	var children []configRoute
	for i := range r.Routes {
		route := &r.Routes[i]
		if len(route.Match) == 0 {
			defaults = append(defaults, route)
			continue
		}
		child := a.outlineRoute(route)
		child.Continue = true
		children, names = append(children, child), append(names, child.Receiver)
	}
	c.Route = a.outlineRoute(defaults...)
	c.Route.Routes, names = children, append(names, c.Route.Receiver)
	for _, to := range receiversOf(r, nil) {
		names = append(names, to.Name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.Receivers = append(c.Receivers, configReceiver{name})
	}
	for _, rule := range r.Inhibit {
		c.Inhibit = append(c.Inhibit, configInhibit{a.outlineMatchers(rule.When), a.outlineMatchers(rule.Mute), rule.Equal})
	}
	text, err := yaml.Marshal(c)
	return outlineHeading + string(text), err
}

// outlineRoute makes one route of several that match alike. There a route has
// one receiver, so that is named after all the notifiers.
func (a api) outlineRoute(routes ...*rules.Route) configRoute {
	first := routes[0]
	shown := configRoute{
		Receiver: strings.Join(notifiersOf(routes), ","), Matchers: a.outlineMatchers(first.Match),
		GroupBy: []string{"..."}, GroupWait: new(model.Duration),
	}
	if first.Grouped {
		shown.GroupBy, shown.GroupWait, shown.GroupInterval = first.GroupBy, new(model.Duration(first.GroupWait)), model.Duration(first.GroupInterval)
	}
	return shown
}

// outlineMatchers redacts values before quoting can disguise a secret.
func (a api) outlineMatchers(match labels.Matchers) (texts []string) {
	for _, m := range match {
		m.Value = a.Redact(m.Value)
		texts = append(texts, m.String())
	}
	return texts
}
