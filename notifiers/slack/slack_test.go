package slack_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/notifiers/slack"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestBot(t *testing.T)             { bot(nil).Run(t) }
func TestIncomingWebhook(t *testing.T) { hook.Run(t) }

func TestAnIncidentIsOneEditedMessageWithItsNewsInTheThread(t *testing.T) {
	server := vendortest.Serve(t, webAPI)
	var state []byte
	for _, step := range []struct {
		reason plugins.Reason
		calls  []string
		title  string
	}{
		{plugins.ReasonNew, []string{"post"}, "FIRING"},
		{plugins.ReasonReminder, []string{"edit", "reply"}, "FIRING"},
		{plugins.ReasonAcknowledged, []string{"edit"}, "ACKNOWLEDGED"},
		{plugins.ReasonPriorityRose, []string{"edit", "broadcast"}, "FIRING P0"},
		{plugins.ReasonRaisedAgain, []string{"edit", "broadcast"}, "FIRING P0"},
		{plugins.ReasonResolved, []string{"edit", "reply"}, "RESOLVED"},
		{plugins.ReasonNew, []string{"post"}, "FIRING"}, // with state left over, as after an expiry
	} {
		replica := plugintest.NewNotifier(t, slack.Type(), bot(nil).With(server.URL))
		n := plugintest.Notification(step.reason)
		n.State = state
		before := len(server.Requests())
		if receipt := vendortest.Send(t, replica, n); receipt.State != nil {
			state = receipt.State
		}
		var calls []string
		for _, request := range server.Requests()[before:] {
			calls = append(calls, kind(request))
			assert.Contains(t, shown(t, request), step.title)
		}
		assert.Equal(t, step.calls, calls, step.reason)
	}
}

func kind(r vendortest.Request) string {
	switch c := parse(r); {
	case r.URL.Path == "/chat.update":
		return "edit"
	case c.Get("thread_ts") != firstTS:
		return "post"
	case c.Get("reply_broadcast") == "true":
		return "broadcast"
	default:
		return "reply"
	}
}

func TestFailedEditPostsAnewOnlyIfTheMessageIsGone(t *testing.T) {
	notifier, server := bot(nil).Start(t, "")
	n := plugintest.Notification(plugins.ReasonResolved)
	n.State = vendortest.Send(t, notifier, plugins.Sample()).State

	server.Queue(refusal("internal_error"))
	assert.False(t, vendortest.Fail(t, notifier, n).Permanent)
	assert.Len(t, server.Requests(), 1)

	for _, code := range []string{"message_not_found", "edit_window_closed"} {
		server.Queue(refusal(code))
		assert.NotEmpty(t, vendortest.Send(t, notifier, n).State)
		assert.Equal(t, "post", kind(server.Last()))
	}
}

func TestRefusalsInsideA200(t *testing.T) {
	notifier, server := bot(nil).Start(t, "")
	for code, permanent := range map[string]bool{"channel_not_found": true, "token_revoked": false, "ratelimited": false, "fatal_error": false} {
		server.Queue(refusal(code))
		failure := vendortest.Fail(t, notifier, plugins.Sample())
		assert.EqualError(t, failure, "answered "+code)
		assert.Equal(t, permanent, failure.Permanent, code)
	}
	server.Queue(vendortest.Reply{Body: "{}"})
	assert.False(t, vendortest.Fail(t, notifier, plugins.Sample()).Permanent)
}

func TestRefusedBlocksArriveAsText(t *testing.T) {
	for reply, vendor := range map[*vendortest.Reply]vendortest.Vendor{
		new(refusal("msg_blocks_too_long")):   bot(nil),
		{Status: 400, Body: "invalid_blocks"}: hook,
	} {
		notifier, server := vendor.Start(t, "")
		server.Queue(*reply)
		vendortest.Send(t, notifier, plugintest.Huge())
		assert.Empty(t, parse(server.Last()).Blocks)
		assert.Contains(t, parse(server.Last()).Text, "Firing since")
	}
}

func TestTextBlocksStayWithin3000Characters(t *testing.T) {
	notifier, server := bot(nil).Start(t, "{{ .Description }}")
	for text, cut := range map[string]bool{strings.Repeat("a", 3000): false, strings.Repeat("a", 3001): true, strings.Repeat("&", 601): true, "": false} {
		n := plugins.Sample()
		n.Alerts[0].Description = text
		vendortest.Send(t, notifier, n)
		assert.Equal(t, cut, strings.Contains(shown(t, server.Last()), "left out"), len(text))
	}
}

func TestTemplateMarkupIsKeptAndValuesAreEscapedOnce(t *testing.T) {
	notifier, server := bot(nil).Start(t, "*{{ .Summary }}* <{{ .URL }}|graph>")
	n := plugintest.Notification(plugins.ReasonNew)
	n.Alerts[0].Summary = "a < b & c > d"
	vendortest.Send(t, notifier, n)
	assert.Equal(t,
		textObject{"mrkdwn", "*a &lt; b &amp; c &gt; d* <https://graphs.example.com/d/1?from=now-1h&amp;to=now|graph>", true},
		parse(server.Last()).Blocks[1].Text)
}

func TestNoAlertTextPings(t *testing.T) {
	for _, template := range []string{"", "{{ .Summary }} <{{ .Annotations.runbook }}|runbook>"} {
		notifier, server := bot(nil).Start(t, template)
		n := plugintest.Hostile()
		n.Alerts[0].Annotations = map[string]string{"runbook": "!channel", "><!here>": "https://example.com/|><!here>"}
		vendortest.Send(t, notifier, n)
		c := parse(server.Last())
		assert.Equal(t, []string{"false", "none", ""}, []string{c.Get("mrkdwn"), c.Get("parse"), c.Get("link_names")})
		assert.NotRegexp(t, "<[!@#]", c.Text)
		for _, text := range append(elements[textObject](c, "context"), c.Blocks[0].Text, c.Blocks[1].Text) {
			assert.NotRegexp(t, "<[!@#]", text.Text)
			assert.True(t, text.Type == "plain_text" || text.Verbatim)
		}
	}
}

func TestBadSettings(t *testing.T) {
	vendortest.RefusesSettings(t, slack.Type(), map[string]vendortest.With{
		"token":       {},
		"channel":     {"token": vendortest.Secret},
		"webhook_url": {"webhook_url": "hooks.example.com/" + vendortest.Secret},
		"app_token":   {"token": "xoxb-1", "channel": "#ops", "app_token": vendortest.Secret},
		"silence_for": {"token": "xoxb-1", "channel": "#ops", "silence_for": 0},
	})
}
