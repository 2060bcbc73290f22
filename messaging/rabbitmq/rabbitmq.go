// Package rabbitmq watches RabbitMQ queues through the management API.
package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/rest"
	"github.com/belfry-alerts/belfry/plugins"
)

type api = rest.Settings

// Settings are the keys of the rabbitmq check.
type Settings struct {
	api
	VHost string            `json:"vhost" doc:"The virtual host."`
	Queue messaging.Pattern `json:"queue" required:"true" doc:"The queue. * matches any text."`
	messaging.Settings
}

// Type returns the rabbitmq check.
func Type() plugins.CheckType {
	info := plugins.Info{Name: "rabbitmq", Doc: "Watches RabbitMQ queues through the management API."}
	return plugins.NewCheckType(info, Settings{VHost: "/", Settings: messaging.Defaults()},
		func(s Settings, _ plugins.Config) (plugins.Check, error) {
			client, err := rest.New(s.api, "http://host:15672")
			return messaging.NewCheck(s.Settings, func(context.Context) (messaging.Broker, error) {
				return &broker{Client: client, vhost: url.PathEscape(s.VHost), queue: s.Queue}, nil
			}, err,
				s.Unsupported("a queue's messages cannot be read without disturbing them", "key", "max_size"),
				s.Unsupported("the statistics are too coarse to show waves", "delivery"))
		})
}

type broker struct {
	*rest.Client
	vhost string
	queue messaging.Pattern
}

func (b *broker) path(queue string) string {
	return "/api/queues/" + b.vhost + "/" + url.PathEscape(queue)
}

func (b *broker) Look(ctx context.Context, look *messaging.Look) error {
	var overview struct {
		RatesMode    string `json:"rates_mode"`
		DisableStats bool   `json:"disable_stats"`
	}
	if err := b.Get(ctx, "/api/overview?columns=rates_mode,disable_stats", &overview); err != nil {
		return err
	}
	if overview.RatesMode == "none" || overview.DisableStats {
		return errors.New("the management plugin keeps no message statistics, so progress cannot be seen: see management.rates_mode and management.disable_stats")
	}
	queues, err := b.queues(ctx, look)
	if err != nil {
		return err
	}
	for _, q := range queues {
		group := q.describe(look)
		if b.queue.IsWild() && q.delays(look) {
			group.Paused, group.Notes = true, append(group.Notes, "It is taken for a delay queue, which needs no consumer.")
		}
		look.Add(messaging.Queue{Name: q.Name, Groups: []messaging.Group{group}})
	}
	look.CountDeadLetters(func(name string) (int64, error) {
		var q queue
		if err := b.Get(ctx, b.path(name), &q); err != nil {
			return 0, err
		}
		if q.Messages == nil {
			return 0, errNoCounts
		}
		return *q.Messages, nil
	})
	return nil
}

func (b *broker) queues(ctx context.Context, look *messaging.Look) ([]queue, error) {
	if !b.queue.IsWild() {
		var q queue
		if err := b.Get(ctx, b.path(string(b.queue)), &q); err != nil {
			return nil, err
		}
		if q.Type == "stream" {
			return nil, fmt.Errorf("%s is a stream, which keeps its messages after they are handled", q.Name)
		}
		return []queue{q}, nil
	}
	var page struct {
		Items []queue `json:"items"`
		Pages int     `json:"page_count"`
	}
	found := map[string]queue{}
	for number := 1; number <= max(page.Pages, 1) && len(found) <= messaging.MaxGroups; number++ {
		page.Items = nil
		query := fmt.Sprintf("?page=%d&page_size=500&use_regex=true&name=%s", number, url.QueryEscape(b.queue.Regexp()))
		if err := b.Get(ctx, "/api/queues/"+b.vhost+query, &page); err != nil {
			return nil, err
		}
		for _, q := range page.Items {
			// An exclusive queue ends with its connection, and has a new name each time.
			if q.Type != "stream" && !q.Exclusive {
				found[q.Name] = q
			}
		}
	}
	names, err := look.Queues("queue", b.queue, slices.Collect(maps.Keys(found)))
	queues := make([]queue, len(names))
	for i, name := range names {
		queues[i] = found[name]
	}
	return queues, err
}

// Probe publishes to a queue of its own, which it declares, and takes the message back.
func (b *broker) Probe(ctx context.Context, name string) error {
	type object = map[string]any
	// These arguments make the broker refuse the name of a real queue.
	declaration := object{"durable": true, "arguments": object{"x-queue-type": "classic", "x-message-ttl": 60_000, "x-expires": 3_600_000}}
	if err := b.Do(ctx, http.MethodPut, b.path(name), declaration, nil); err != nil {
		return err
	}
	token := rand.Text()
	message := object{"routing_key": name, "payload": token, "payload_encoding": "string", "properties": object{}}
	if err := b.Do(ctx, http.MethodPost, "/api/exchanges/"+b.vhost+"/amq.default/publish", message, nil); err != nil {
		return err
	}
	// Checks may share the queue, so each looks for its own message and leaves all to expire.
	for {
		var got []struct{ Payload string }
		request := object{"count": 1000, "ackmode": "ack_requeue_true", "encoding": "auto"}
		if err := b.Do(ctx, http.MethodPost, b.path(name)+"/get", request, &got); err != nil {
			return err
		}
		if slices.ContainsFunc(got, func(m struct{ Payload string }) bool { return m.Payload == token }) {
			return nil
		}
		messaging.Pause(ctx)
	}
}
