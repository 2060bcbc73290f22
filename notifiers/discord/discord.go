// Package discord posts embeds to a Discord webhook.
package discord

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/notifiers/internal/post"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	maxTitle = 256
	// userAgent has the form that Discord asks for. It may block others.
	userAgent = "DiscordBot (https://github.com/belfry-alerts/belfry, 1)"
)

var layout = message.Layout{Format: message.Markdown, Limit: 4096, LinkRoom: 1300}

type settings struct {
	WebhookURL string `json:"webhook_url" required:"true" secret:"true" doc:"The URL of a channel's webhook."`
}

// Type describes the Discord notifier.
func Type() plugins.NotifierType {
	info := plugins.Info{Name: "discord", Doc: "Posts to a Discord channel.", Chat: true, Templates: true, PerSecond: 0.5}
	return plugins.NewNotifierType(info, settings{}, build)
}

type notifier struct {
	*post.Endpoint
	composer *message.Composer
}

func build(s settings, config plugins.Config) (plugins.Notifier, error) {
	composer, composerErr := message.NewComposer(config, layout)
	endpoint, endpointErr := post.New(post.Options{Setting: "webhook_url", URL: pinned(s.WebhookURL), Header: map[string]string{"User-Agent": userAgent}})
	if err := errors.Join(composerErr, endpointErr); err != nil {
		return nil, err
	}
	return &notifier{Endpoint: endpoint, composer: composer}, nil
}

// pinned asks for the API version that gives waits in seconds, and for an answer
// only once the message is saved: otherwise a lost message is no error.
func pinned(webhook string) string {
	parsed, err := url.Parse(strings.TrimSpace(webhook))
	if err != nil {
		return webhook
	}
	parsed.Path = strings.Replace(parsed.Path, "/api/webhooks/", "/api/v10/webhooks/", 1)
	query := parsed.Query()
	query.Set("wait", "true")
	parsed.RawQuery = query.Encode()
	return parsed.String()
}

func (d *notifier) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	m := d.composer.Compose(&n)
	_, err := d.PostJSON(ctx, map[string]any{
		"allowed_mentions": map[string][]string{"parse": {}},
		"embeds": []map[string]any{{
			"title": layout.Line(m.Tone.Emoji()+" "+m.Title, maxTitle), "description": m.Body, "color": m.Tone.Color(),
		}},
	})
	if post.HasStatus(err, http.StatusNotFound) {
		err = plugins.Permanent(err) // Discord restricts those who keep calling a deleted webhook
	}
	return plugins.Receipt{}, err
}
