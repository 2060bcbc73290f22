package slack_test

import (
	"encoding/json"
	"html"
	"maps"
	"net/url"
	"slices"
	"testing"
	"unicode/utf8"

	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/notifiers/slack"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// call is a request to the Web API or to an incoming webhook.
type call struct {
	url.Values `json:"-"`
	Text       string
	Blocks     []block
}

type block struct {
	Type     string
	Text     textObject
	Elements []json.RawMessage
}

type textObject struct {
	Type, Text string
	Verbatim   bool
}

type button struct {
	ActionID string `json:"action_id"`
	Value    string `json:"value"`
}

func parse(r vendortest.Request) (c call) {
	if json.Unmarshal(r.Body, &c) != nil {
		c.Values, _ = url.ParseQuery(string(r.Body))
		c.Text = c.Get("text")
		_ = json.Unmarshal([]byte(c.Get("blocks")), &c.Blocks) // none is allowed
	}
	return c
}

func elements[T any](c call, blockType string) (all []T) {
	for _, b := range c.Blocks {
		for _, raw := range b.Elements {
			var element T
			if b.Type == blockType && json.Unmarshal(raw, &element) == nil {
				all = append(all, element)
			}
		}
	}
	return all
}

func (c call) validBlocks() bool {
	within := func(text textObject, limit int) bool {
		return text.Text != "" && utf8.RuneCountInString(text.Text) <= limit
	}
	for _, b := range c.Blocks {
		if b.Type == "header" && (!within(b.Text, 150) || b.Text.Type != "plain_text") ||
			b.Type == "section" && !within(b.Text, 3000) ||
			b.Type == "context" && len(b.Elements) > 10 || b.Type == "actions" && len(b.Elements) > 25 {
			return false
		}
	}
	return len(c.Blocks) <= 50 &&
		!slices.ContainsFunc(elements[textObject](c, "context"), func(text textObject) bool { return !within(text, 3000) })
}

const firstTS = "1700000000.000100"

func refusal(code string) vendortest.Reply {
	return vendortest.Reply{Body: `{"ok":false,"error":"` + code + `"}`}
}

func webAPI(r vendortest.Request) vendortest.Reply {
	c, editing := parse(r), r.URL.Path == "/chat.update"
	switch {
	case c.Get("token") != vendortest.Secret && r.Header.Get("Authorization") != "Bearer "+vendortest.Secret:
		return refusal("invalid_auth")
	case c.Get("channel") != "C1" && (editing || c.Get("channel") != "#ops"):
		return refusal("channel_not_found")
	case editing && c.Get("ts") != firstTS:
		return refusal("message_not_found")
	case editing && utf8.RuneCountInString(c.Text) > 4000:
		return refusal("msg_too_long")
	case c.Text == "":
		return refusal("no_text")
	case !c.validBlocks():
		return vendortest.Reply{Status: 418} // invalid_blocks would be hidden by the plain text that follows it
	case c.Has("thread_ts"):
		return vendortest.Reply{Body: `{"ok":true,"channel":"C1","ts":"1700000001.000200"}`}
	}
	return vendortest.Reply{Body: `{"ok":true,"channel":"C1","ts":"` + firstTS + `"}`}
}

func incomingWebhook(r vendortest.Request) vendortest.Reply {
	if c := parse(r); c.Text == "" || !c.validBlocks() {
		return vendortest.Reply{Status: 400, Body: "invalid_payload"}
	}
	return vendortest.Reply{Body: "ok"}
}

func shown(_ testing.TB, r vendortest.Request) (text string) {
	for _, b := range parse(r).Blocks {
		text += html.UnescapeString(b.Text.Text) + "\n"
	}
	return text
}

func bot(extra vendortest.With) vendortest.Vendor {
	return vendortest.Vendor{Type: slack.Type(), Service: webAPI, Shown: shown, With: func(target string) vendortest.With {
		with := vendortest.With{"token": vendortest.Secret, "channel": "#ops", "api_url": target}
		maps.Copy(with, extra)
		return with
	}}
}

var hook = vendortest.Vendor{Type: slack.Type(), Service: incomingWebhook, Shown: shown, With: func(target string) vendortest.With {
	return vendortest.With{"webhook_url": target + "/services/T1/B1/" + vendortest.Secret}
}}
