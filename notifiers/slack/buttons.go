package slack

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/slack-go/slack"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/notifiers/internal/post"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	acknowledgeAction = "acknowledge"
	// silenceAction is followed by the length, since a press may reach any notifier of the same app.
	silenceAction = "silence:"
	pressTimeout  = 10 * time.Second
)

func (s *notifier) buttons(n *plugins.Notification, tone message.Tone) []slack.BlockElement {
	if n.Status != plugins.Firing || s.settings.AppToken == "" && s.settings.SigningSecret == "" {
		return nil
	}
	length := s.settings.SilenceFor
	silence := slack.NewButtonBlockElement(silenceAction+length.String(), n.Subject, plain("Silence "+message.Span(length)))
	if tone == message.Acknowledged {
		return []slack.BlockElement{silence}
	}
	acknowledge := slack.NewButtonBlockElement(acknowledgeAction, n.Subject, plain("Acknowledge")).WithStyle(slack.StylePrimary)
	return []slack.BlockElement{acknowledge, silence}
}

// press does what a button says. Slack has had its answer by now, so whatever
// the person must learn goes to the press's response URL.
func (s *notifier) press(ctx context.Context, actions plugins.Actions, callback *slack.InteractionCallback) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pressTimeout)
	defer cancel()
	by := cmp.Or(callback.User.Username, callback.User.Name, callback.User.ID)
	for _, action := range callback.ActionCallback.BlockActions {
		news, err := act(ctx, actions, action, by)
		switch {
		case err != nil:
			s.log.Warn("a button press failed", "action", action.ActionID, "subject", action.Value, "error", err)
			s.respond(ctx, callback, slack.ResponseTypeEphemeral, "That did not work: "+err.Error())
		case news != "":
			s.respond(ctx, callback, slack.ResponseTypeInChannel, news)
		}
	}
}

// act returns no news of an acknowledgement, which comes back as a notification.
func act(ctx context.Context, actions plugins.Actions, action *slack.BlockAction, by string) (news string, err error) {
	if action.ActionID == acknowledgeAction {
		return "", actions.Acknowledge(ctx, action.Value, by)
	}
	text, ok := strings.CutPrefix(action.ActionID, silenceAction)
	if !ok {
		return "", nil
	}
	length, err := time.ParseDuration(text)
	if err != nil {
		return "", err
	}
	return "🔕 Silenced for " + message.Span(length) + " by " + by, actions.Silence(ctx, action.Value, by, length)
}

func (s *notifier) respond(ctx context.Context, callback *slack.InteractionCallback, audience, text string) {
	response := slack.WebhookMessage{Text: plainText.Line(text, maxPreview), ResponseType: audience}
	if audience == slack.ResponseTypeInChannel {
		response.ThreadTimestamp = callback.Container.MessageTs
	}
	endpoint, err := post.New(post.Options{Setting: "response_url", URL: callback.ResponseURL})
	if err == nil {
		defer endpoint.Close()
		_, err = endpoint.PostJSON(ctx, response)
	}
	if err != nil {
		s.log.Warn("could not answer a button press", "error", err)
	}
}
