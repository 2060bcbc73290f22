package pagerduty_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/notifiers/pagerduty"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

type event struct {
	RoutingKey string `json:"routing_key"`
	Action     string `json:"event_action"`
	DedupKey   string `json:"dedup_key"`
	Payload    struct {
		Summary, Source, Severity string
		Details                   map[string]string `json:"custom_details"`
	}
	Links []struct{ Href string }
}

func eventsAPI(r vendortest.Request) vendortest.Reply {
	var e event
	if json.Unmarshal(r.Body, &e) != nil || r.URL.Path != "/v2/enqueue" || len(r.Body) > 512_000 ||
		e.RoutingKey != vendortest.Secret || e.DedupKey == "" || len(e.DedupKey) > 255 ||
		!slices.Contains([]string{"trigger", "acknowledge", "resolve"}, e.Action) ||
		!slices.Contains([]string{"critical", "error", "warning", "info"}, e.Payload.Severity) ||
		e.Payload.Summary == "" || len(e.Payload.Summary) > 1024 || e.Payload.Source == "" {
		return vendortest.Reply{Status: 400, Body: `{"status":"invalid event","message":"Event object is invalid","errors":["a field is wrong"]}`}
	}
	return vendortest.Reply{Status: 202, Body: `{"status":"success","message":"Event processed"}`}
}

var vendor = vendortest.Vendor{
	Type: pagerduty.Type(),
	With: func(target string) vendortest.With {
		return vendortest.With{"routing_key": vendortest.Secret, "api_url": target + "/"}
	},
	Service: eventsAPI,
	Shown: func(t testing.TB, r vendortest.Request) string {
		e := vendortest.Decode[event](t, r)
		return e.Payload.Summary + "\n" + e.Payload.Details["details"]
	},
}

func TestVendor(t *testing.T) { vendor.Run(t) }

func TestAnIncidentKeepsItsKey(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	for reason, action := range map[plugins.Reason]string{
		plugins.ReasonNew: "trigger", plugins.ReasonReminder: "trigger", plugins.ReasonAcknowledged: "acknowledge",
		plugins.ReasonResolved: "resolve", plugins.ReasonUnreported: "resolve",
	} {
		n := plugintest.Notification(reason)
		n.Subject, n.Priority = "subject", plugins.P1
		vendortest.Send(t, notifier, n)
		e := vendortest.Decode[event](t, server.Last())
		assert.Equal(t, []string{action, "subject", "critical", n.Link}, []string{e.Action, e.DedupKey, e.Payload.Severity, e.Links[0].Href})
	}
}

func TestOneAcknowledgedMemberDoesNotAcknowledgeItsGroup(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	n := plugintest.Group(2)
	n.Reason, n.Alerts[0].AckedBy = plugins.ReasonAcknowledged, "on-call"
	vendortest.Send(t, notifier, n)
	assert.Equal(t, "trigger", vendortest.Decode[event](t, server.Last()).Action)
}

func TestInvalidEventIsFinalAndSaysWhy(t *testing.T) {
	with := vendor.With(vendortest.Serve(t, eventsAPI).URL)
	with["routing_key"] = "another-key"
	failure := vendortest.Fail(t, plugintest.NewNotifier(t, vendor.Type, with), plugins.Sample())
	assert.True(t, failure.Permanent)
	assert.EqualError(t, failure, "answered 400: a field is wrong")
}

func TestARisePagesAgainAndTheResolveClosesEveryPage(t *testing.T) {
	notifier, server := vendor.Start(t, "")
	var state []byte
	send := func(reason plugins.Reason, priority plugins.Priority) (events []string) {
		n := plugintest.Notification(reason)
		n.Subject, n.Priority, n.State = "a", priority, state
		before := len(server.Requests())
		state = vendortest.Send(t, notifier, n).State
		for _, request := range server.Requests()[before:] {
			e := vendortest.Decode[event](t, request)
			events = append(events, e.Action+" "+e.DedupKey)
		}
		return events
	}
	assert.Equal(t, []string{"trigger a"}, send(plugins.ReasonNew, plugins.P3))
	assert.Equal(t, []string{"acknowledge a"}, send(plugins.ReasonAcknowledged, plugins.P3))
	assert.Equal(t, []string{"trigger a-P1"}, send(plugins.ReasonPriorityRose, plugins.P1))
	assert.Equal(t, []string{"trigger a-P1"}, send(plugins.ReasonReminder, plugins.P2))
	assert.Equal(t, []string{"trigger a-P0"}, send(plugins.ReasonChanged, plugins.P0), "a group gained a worse member")
	assert.Equal(t, []string{"resolve a-P0", "resolve a-P1", "resolve a"}, send(plugins.ReasonResolved, plugins.P2))

	state = nil
	assert.Equal(t, []string{"trigger a-P1"}, send(plugins.ReasonPriorityRose, plugins.P1), "the state is lost")
	state = nil
	assert.Subset(t, send(plugins.ReasonResolved, plugins.P3), []string{"resolve a-P1", "resolve a"})
}
