// Package pagerduty triggers, acknowledges and resolves through PagerDuty's Events API v2.
package pagerduty

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/notifiers/internal/post"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	maxSummary = 1024
	maxField   = 255
	trigger    = "trigger"
)

// An event may hold 512 KB, but nobody who is paged reads that much.
var layout = message.Layout{Format: message.Format{Size: message.JSONSize}, Limit: 32 << 10, LinkRoom: 16 << 10}

type settings struct {
	RoutingKey string `json:"routing_key" required:"true" secret:"true" doc:"The integration key of a service."`
	APIURL     string `json:"api_url" doc:"The base URL of the Events API."`
}

// Type describes the PagerDuty notifier.
func Type() plugins.NotifierType {
	info := plugins.Info{
		Name: "pagerduty", Doc: "Opens and closes PagerDuty incidents.",
		Acknowledgements: true, Templates: true, PerSecond: 2,
	}
	return plugins.NewNotifierType(info, settings{APIURL: "https://events.pagerduty.com"}, build)
}

type notifier struct {
	*post.Endpoint
	composer   *message.Composer
	routingKey string
}

func build(s settings, config plugins.Config) (plugins.Notifier, error) {
	key := strings.TrimSpace(s.RoutingKey)
	composer, composerErr := message.NewComposer(config, layout)
	endpoint, endpointErr := post.New(post.Options{Setting: "api_url", URL: post.Join(s.APIURL, "/v2/enqueue"), Secrets: []string{key}})
	if err := errors.Join(composerErr, endpointErr); err != nil {
		return nil, err
	}
	return &notifier{Endpoint: endpoint, composer: composer, routingKey: key}, nil
}

type event struct {
	RoutingKey string  `json:"routing_key"`
	Action     string  `json:"event_action"`
	DedupKey   string  `json:"dedup_key"`
	Payload    payload `json:"payload"`
	Client     string  `json:"client"`
	ClientURL  string  `json:"client_url,omitempty"`
	Links      []link  `json:"links,omitempty"`
}

type payload struct {
	Summary   string            `json:"summary"`
	Source    string            `json:"source"`
	Severity  string            `json:"severity"`
	Class     string            `json:"class,omitempty"`
	Timestamp time.Time         `json:"timestamp,omitzero"`
	Details   map[string]string `json:"custom_details"`
}

type link struct {
	Text string `json:"text"`
	Href string `json:"href"`
}

func (p *notifier) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	m := p.composer.Compose(&n)
	summary := m.Headline
	if m.Templated {
		summary, _, _ = strings.Cut(m.Body, "\n")
	}
	first := &n.Alerts[0]
	e := event{
		RoutingKey: p.routingKey, Action: action(m.Tone), Client: "Belfry", ClientURL: message.SafeURL(n.Link),
		Payload: payload{
			Summary: message.Plain.Line(summary, maxSummary), Source: source(&n), Severity: severity(n.Priority),
			Class: message.Plain.Line(first.Name, maxField), Timestamp: first.StartsAt, Details: map[string]string{"details": m.Body},
		},
	}
	for _, l := range m.Links {
		e.Links = append(e.Links, link{Text: l.Label, Href: l.URL})
	}
	open := pagesOf(&n)
	for _, e.DedupKey = range open.keysFor(e.Action, &n) {
		if _, err := p.PostJSON(ctx, e); err != nil {
			return plugins.Receipt{}, err
		}
	}
	state, err := json.Marshal(open)
	return plugins.Receipt{State: state}, err
}

func action(tone message.Tone) string {
	switch tone {
	case message.Acknowledged:
		return "acknowledge"
	case message.Recovered, message.Unreported: // PagerDuty has one way to close an alert
		return "resolve"
	default:
		return trigger
	}
}

func source(n *plugins.Notification) string {
	labels := n.Alerts[0].Labels
	if len(n.Alerts) > 1 {
		labels = n.GroupLabels
	}
	if instance := message.Plain.Line(labels["instance"], maxField); instance != "" {
		return instance
	}
	return "belfry"
}

func severity(priority plugins.Priority) string {
	switch priority {
	case plugins.P0, plugins.P1:
		return "critical"
	case plugins.P3:
		return "warning"
	case plugins.P4:
		return "info"
	default:
		return "error"
	}
}
