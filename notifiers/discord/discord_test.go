package discord_test

import (
	"encoding/json"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/notifiers/discord"
	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

type execution struct {
	AllowedMentions struct{ Parse []string } `json:"allowed_mentions"`
	Embeds          []struct{ Title, Description string }
}

func webhookAPI(r vendortest.Request) vendortest.Reply {
	var e execution
	if json.Unmarshal(r.Body, &e) != nil || len(e.Embeds) != 1 || e.Embeds[0].Description == "" ||
		utf8.RuneCountInString(e.Embeds[0].Title) > 256 || utf8.RuneCountInString(e.Embeds[0].Description) > 4096 {
		return vendortest.Reply{Status: 400, Body: `{"message":"Invalid Form Body","code":50035}`}
	}
	return vendortest.Reply{Body: `{"id":"1"}`}
}

var vendor = vendortest.Vendor{
	Type: discord.Type(),
	With: func(target string) vendortest.With {
		return vendortest.With{"webhook_url": target + "/api/webhooks/1/" + vendortest.Secret + "?thread_id=2"}
	},
	Service: webhookAPI,
	Shown: func(t testing.TB, r vendortest.Request) string {
		embed := vendortest.Decode[execution](t, r).Embeds[0]
		return vendortest.ReadMarkdown(embed.Title + "\n" + embed.Description)
	},
}

func TestVendor(t *testing.T) { vendor.Run(t) }

func TestAsksForConfirmationAndNoMentions(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	vendortest.Send(t, notifier, plugintest.Hostile())
	request := server.Last()
	assert.Equal(t, "/api/v10/webhooks/1/"+vendortest.Secret+"?thread_id=2&wait=true", request.RequestURI)
	assert.Regexp(t, `^DiscordBot \(\S+, \S+\)$`, request.UserAgent())
	assert.Equal(t, []string{}, vendortest.Decode[execution](t, request).AllowedMentions.Parse)
}

func TestWaitsFractionalSeconds(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	server.Queue(vendortest.Reply{Status: 429, Body: `{"message":"You are being rate limited.","retry_after":1.5,"global":false}`})
	assert.Equal(t, 1500*time.Millisecond, vendortest.Fail(t, notifier, plugins.Sample()).Wait)
}

func TestADeletedWebhookIsNotTriedAgain(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	server.Queue(vendortest.Reply{Status: 404, Body: `{"message":"Unknown Webhook","code":10015}`})
	assert.True(t, vendortest.Fail(t, notifier, plugins.Sample()).Permanent)
}
