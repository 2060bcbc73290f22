package slack

import (
	"context"
	"fmt"
	"sync"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"

	"github.com/belfry-alerts/belfry/plugins"
)

// Listen takes button presses by Socket Mode. It reconnects by itself, and fails
// only if Slack refuses the app token.
func (s *notifier) Listen(ctx context.Context, actions plugins.Actions) error {
	if s.settings.AppToken == "" {
		return nil
	}
	client := socketmode.New(s.api)
	ended := make(chan error, 1)
	go func() { ended <- client.RunContext(ctx) }()
	var presses sync.WaitGroup
	defer presses.Wait()
	for {
		select {
		case err := <-ended:
			if ctx.Err() != nil {
				return nil
			}
			return fmt.Errorf("opening Socket Mode: %w", s.apiError(ctx, err))
		case event := <-client.Events:
			// Acknowledging fails only when ctx has ended, and the connection with it.
			if event.Request != nil && event.Request.EnvelopeID != "" && client.AckCtx(ctx, event.Request.EnvelopeID, nil) != nil {
				continue
			}
			switch data := event.Data.(type) {
			case slack.InteractionCallback:
				presses.Go(func() { s.press(ctx, actions, &data) })
			case *slack.ConnectionErrorEvent:
				s.log.Warn("buttons do not work while Socket Mode cannot connect", "error", s.apiError(ctx, data.ErrorObj))
			}
		}
	}
}
