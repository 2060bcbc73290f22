package slack

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/slack-go/slack"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
)

// thread is an incident's first message, which replicas share through the receipt.
type thread struct {
	Channel string `json:"channel"`
	TS      string `json:"ts"`
}

// tellInThread keeps the first message true and posts the news below it. The
// edit goes first, since a retry can repeat an edit without harm.
func (s *notifier) tellInThread(ctx context.Context, n *plugins.Notification, m message.Message, full content) (plugins.Receipt, error) {
	var first thread
	if n.Reason == plugins.ReasonNew || json.Unmarshal(n.State, &first) != nil || first.TS == "" {
		return s.startThread(ctx, full)
	}
	err := sendOrSimplify(full, func(c content) error {
		_, _, _, err := s.api.UpdateMessageContext(ctx, first.Channel, first.TS, c.options()...)
		return s.apiError(ctx, err)
	})
	if err == nil && n.Reason != plugins.ReasonAcknowledged {
		err = s.reply(ctx, first, n, m)
	}
	if plugins.Classify(err).Permanent {
		// The message was deleted, is too old to edit, or is in a channel that the bot has left.
		return s.startThread(ctx, full)
	}
	return plugins.Receipt{}, err
}

func (s *notifier) startThread(ctx context.Context, c content) (plugins.Receipt, error) {
	first, err := s.post(ctx, s.settings.Channel, c)
	if err != nil {
		return plugins.Receipt{}, err
	}
	state, err := json.Marshal(first)
	return plugins.Receipt{State: state}, err
}

func (s *notifier) reply(ctx context.Context, first thread, n *plugins.Notification, m message.Message) error {
	c, options := briefContent(m), []slack.MsgOption{slack.MsgOptionTS(first.TS)}
	if isBadNews(n) {
		// An edit notifies nobody, and a reply only those who follow the thread.
		c, options = fullContent(m, nil), append(options, slack.MsgOptionBroadcast())
	}
	_, err := s.post(ctx, first.Channel, c, options...)
	return err
}

func isBadNews(n *plugins.Notification) bool {
	return n.Alerts[0].Status == plugins.Firing && n.Reason != plugins.ReasonReminder && n.Reason != plugins.ReasonAcknowledged
}

func (s *notifier) post(ctx context.Context, channel string, c content, options ...slack.MsgOption) (posted thread, err error) {
	err = sendOrSimplify(c, func(c content) (err error) {
		posted.Channel, posted.TS, err = s.api.PostMessageContext(ctx, channel, append(c.options(), options...)...)
		return s.apiError(ctx, err)
	})
	if err == nil && posted.TS == "" {
		// slack-go takes any JSON without an error for success.
		err = errors.New("answered without the message's timestamp")
	}
	return posted, err
}
