package email_test

import (
	"context"
	"maps"
	"net"
	"testing"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/notifiers/email"
	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestConforms(t *testing.T) {
	_, with := serve(t, "starttls", sasl.Plain)
	plugintest.ConformNotifier(t, email.Type(), with)
}

func TestTexts(t *testing.T) {
	vendortest.Texts(t, func(t *testing.T, template string, n plugins.Notification) string {
		box, with := serve(t, "none", sasl.Plain)
		notifier, err := vendortest.Build(t, email.Type(), with, template)
		require.NoError(t, err)
		vendortest.Send(t, notifier, n)
		return box.last(t).text
	})
}

func TestAnIncidentIsOneThreadAndARetryKeepsItsID(t *testing.T) {
	box, with := serve(t, "tls", sasl.Login)
	send := func(n plugins.Notification) plugins.Receipt {
		return vendortest.Send(t, plugintest.NewNotifier(t, email.Type(), with), n)
	}
	n := plugintest.Notification(plugins.ReasonNew)
	send(n)
	first := box.last(t).Get("Message-ID")
	state := send(n).State
	assert.Regexp(t, `^<\S+@example\.com>$`, first)
	assert.Equal(t, first, box.last(t).Get("Message-ID"))

	for _, reason := range []plugins.Reason{plugins.ReasonReminder, plugins.ReasonResolved} {
		n := plugintest.Notification(reason)
		n.State = state
		state = send(n).State
		reply := box.last(t)
		assert.NotEqual(t, first, reply.Get("Message-ID"))
		assert.Equal(t, first, reply.Get("In-Reply-To"))
		assert.Equal(t, first, reply.Get("References"))
	}

	afterExpiry := plugintest.Notification(plugins.ReasonNew)
	afterExpiry.State = state
	assert.NotEqual(t, state, send(afterExpiry).State)
	assert.Empty(t, box.last(t).Get("In-Reply-To"))
}

func TestAlertTextMakesNoHeaderOrMarkup(t *testing.T) {
	box, with := serve(t, "none", sasl.Plain)
	notifier := plugintest.NewNotifier(t, email.Type(), with)
	n := plugintest.Hostile()
	n.Alerts[0].Name, n.Alerts[0].URL = "x\r\nBcc: evil@example.com", "javascript:alert(1)"
	vendortest.Send(t, notifier, n)
	got := box.last(t)
	assert.Empty(t, got.Get("Bcc"))
	assert.Equal(t, []string{"ops@example.com"}, got.to)
	assert.Contains(t, got.page, "&lt;script&gt;")
	assert.Contains(t, got.page, `<a href="`+n.Link+`">`)
	assert.NotRegexp(t, "<script|javascript:", got.page)

	n = plugins.Sample()
	n.Alerts[0].Summary = "=?utf-8?q?=0D=0Ahidden?="
	vendortest.Send(t, notifier, n)
	assert.NotContains(t, box.last(t).subject, "\n")
}

func TestRefusedRecipientStopsNoOtherAndIsReported(t *testing.T) {
	box, with := serve(t, "none", sasl.Plain)
	for _, c := range []struct {
		to, text  string
		permanent bool
	}{
		{"gone@example.com, ops@example.com", "answered 550: no such user (for gone@example.com); sent to 1 of 2", true},
		{"later@example.com, gone@example.com, ops@example.com", "answered 451: greylisted (for later@example.com); sent to 1 of 3", false},
		{"gone@example.com", "answered 550: no such user (for gone@example.com)", true},
	} {
		with["to"] = []string{c.to}
		failure := vendortest.Fail(t, plugintest.NewNotifier(t, email.Type(), with), plugins.Sample())
		assert.EqualError(t, failure, c.text)
		assert.Equal(t, c.permanent, failure.Permanent)
		assert.Equal(t, []string{"ops@example.com"}, box.last(t).to)
	}
}

func TestNothingGoesOutWithoutEncryptionOrLogin(t *testing.T) {
	fail := func(security, setting string, value any) *plugins.SendError {
		_, with := serve(t, security, sasl.Plain)
		with[setting] = value
		return vendortest.Fail(t, plugintest.NewNotifier(t, email.Type(), with), plugins.Sample())
	}
	assert.EqualError(t, fail("none", "security", ""), "the server does not offer STARTTLS")
	assert.ErrorContains(t, fail("starttls", "tls", nil), "certificate")
	refusal := fail("starttls", "password", "wrong")
	assert.ErrorContains(t, refusal, "answered 535")
	assert.False(t, refusal.Permanent)
	assert.Equal(t, time.Minute, refusal.Wait)
}

func TestServerThatNeverGreetsTimesOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	with := vendortest.With{"host": "127.0.0.1", "port": listener.Addr().(*net.TCPAddr).Port, "from": "a@example.com", "to": []string{"b@example.com"}}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = plugintest.NewNotifier(t, email.Type(), with).Notify(ctx, plugins.Sample())
	assert.EqualError(t, err, "timed out")
}

func TestBadSettings(t *testing.T) {
	cases := map[string]vendortest.With{
		"host":     {"host": "smtp.example.com:587"},
		"port":     {"port": 70000},
		"password": {"password": vendortest.Secret},
		"security": {"security": "none", "username": "a", "password": vendortest.Secret},
		"from":     {"from": "belfry"},
		"to":       {"to": []string{}},
		"to.1":     {"to": []string{"a@example.com", "b"}},
	}
	for name, change := range cases {
		cases[name] = vendortest.With{"host": "smtp.example.com", "from": "a@example.com", "to": []string{"b@example.com"}}
		maps.Copy(cases[name], change)
	}
	vendortest.RefusesSettings(t, email.Type(), cases)
}
