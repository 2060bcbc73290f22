package webhook_test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
	"github.com/belfry-alerts/belfry/notifiers/webhook"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t testing.TB, with vendortest.With, template string) (plugins.Notifier, *vendortest.Server) {
	return vendortest.Vendor{Type: webhook.Type(), Service: vendortest.Accept, With: func(target string) vendortest.With {
		with["url"] = strings.Replace(target, "//", "//user:p%40ss@", 1)
		return with
	}}.Start(t, template)
}

func deliver(t *testing.T, with vendortest.With, template string, n plugins.Notification) vendortest.Request {
	notifier, server := start(t, with, template)
	vendortest.Send(t, notifier, n)
	return server.Last()
}

func TestConforms(t *testing.T) {
	server := vendortest.Serve(t, vendortest.Accept)
	plugintest.ConformNotifier(t, webhook.Type(), vendortest.With{"url": server.URL})
	for _, request := range server.Requests() {
		assert.True(t, json.Valid(request.Body) && utf8.Valid(request.Body))
	}
}

func TestPayload(t *testing.T) {
	began := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	labels := map[string]string{"alertname": `shop "eu"`, "path": "C:\\x\ny"}
	request := deliver(t, vendortest.With{}, "", plugins.Notification{
		ID: "n1", Subject: "a1", Notifier: "hook", Status: plugins.Resolved, Reason: plugins.ReasonUnreported, Priority: plugins.P1,
		Folded: 2, FallbackFor: "ops", Link: "http://b/alerts/a1", ExternalURL: "http://b",
		Alerts: []plugins.Alert{{
			ID: "a1", Status: plugins.Resolved, Unreported: true, Priority: plugins.P1, Labels: labels, Summary: "down",
			Annotations: map[string]string{"k": "v"}, URL: "http://g", StartsAt: began, EndsAt: began.Add(time.Hour), AckedBy: "me",
		}},
	})
	assert.Equal(t, "n1", request.Header.Get("Idempotency-Key"))
	assert.Equal(t, "application/json", request.Header.Get("Content-Type"))
	assert.JSONEq(t, strings.ReplaceAll(`{
		"version": "4", "id": "n1", "groupKey": "a1", "receiver": "hook", "status": "resolved", "priority": "P1",
		"reason": "no longer reported", "notification_reason": "all alerts resolved", "truncatedAlerts": 0,
		"externalURL": "http://b", "link": "http://b/alerts/a1", "folded": 2, "fallbackFor": "ops",
		"routeLabels": {}, "groupLabels": LABELS, "commonLabels": LABELS, "commonAnnotations": {"k": "v", "summary": "down"},
		"alerts": [{
			"status": "resolved", "labels": LABELS, "annotations": {"k": "v", "summary": "down"},
			"startsAt": "2026-01-02T03:04:05Z", "endsAt": "2026-01-02T04:04:05Z", "generatorURL": "http://g",
			"fingerprint": "a1", "priority": "P1", "ackedBy": "me", "unreported": true
		}]
	}`, "LABELS", `{"alertname": "shop \"eu\"", "path": "C:\\x\ny"}`), string(request.Body))
}

func TestGroupsShareOnlyWhatAllMembersHave(t *testing.T) {
	n := plugintest.Group(5)
	n.Alerts[4].Summary = "another"
	got := vendortest.Decode[struct {
		TruncatedAlerts                              int
		GroupLabels, CommonLabels, CommonAnnotations map[string]string
		Alerts                                       []struct{ EndsAt string }
	}](t, deliver(t, vendortest.With{"max_alerts": 2}, "", n))
	require.Len(t, got.Alerts, 2)
	assert.Equal(t, 3, got.TruncatedAlerts)
	assert.Equal(t, "0001-01-01T00:00:00Z", got.Alerts[0].EndsAt)
	assert.Equal(t, n.GroupLabels, got.GroupLabels)
	assert.Contains(t, got.CommonLabels, "alertname")
	assert.NotContains(t, got.CommonLabels, "instance")
	assert.Contains(t, got.CommonAnnotations, "runbook")
	assert.NotContains(t, got.CommonAnnotations, "summary")
}

func TestARetryHasTheSameBytes(t *testing.T) {
	n := plugintest.Huge()
	assert.True(t, bytes.Equal(deliver(t, vendortest.With{}, "", n).Body, deliver(t, vendortest.With{}, "", n).Body))
}

func TestHeadersLoginAndSignature(t *testing.T) {
	with := vendortest.With{"secret": vendortest.Secret, "headers": map[string]string{"x-team": "ops", "host": "hooks.internal"}}
	request := deliver(t, with, "", plugins.Sample())
	_, password, _ := request.BasicAuth()
	assert.Equal(t, []string{"ops", "hooks.internal", "p@ss"}, []string{request.Header.Get("X-Team"), request.Host, password})

	var at int64
	var signature []byte
	_, err := fmt.Sscanf(request.Header.Get("Belfry-Signature"), "t=%d,v1=%x", &at, &signature)
	require.NoError(t, err)
	mac := hmac.New(sha256.New, []byte(vendortest.Secret))
	fmt.Fprintf(mac, "%d.%s", at, request.Body)
	assert.Equal(t, mac.Sum(nil), signature)
	assert.WithinDuration(t, time.Now(), time.Unix(at, 0), time.Minute)
}

func TestTemplatesEscapeForTheContentType(t *testing.T) {
	n := plugins.Sample()
	n.Alerts[0].Summary = "a \"b\" \\ <c>\n&"
	for _, c := range []struct{ contentType, template, want string }{
		{"application/json", `{"a":"{{ .Summary }}","b":{{ json .Folded }}}`, `{"a":"a \"b\" \\ <c>\n&","b":0}`},
		{"application/x-www-form-urlencoded", `a={{ .Summary }}`, "a=a+%22b%22+%5C+%3Cc%3E%0A%26"},
		{"text/xml", `<a>{{ .Summary }}</a>`, "<a>a &#34;b&#34; \\ &lt;c&gt;\n&amp;</a>"},
		{"text/plain", `{{ .Summary }}`, n.Alerts[0].Summary},
	} {
		request := deliver(t, vendortest.With{"headers": map[string]string{"content-type": c.contentType}}, c.template, n)
		assert.Equal(t, c.want, string(request.Body))
		assert.Equal(t, c.contentType, request.Header.Get("Content-Type"))
	}
}

func TestOversizeBodyGivesWayToThePayload(t *testing.T) {
	with := vendortest.With{"headers": map[string]string{"Content-Type": "text/plain"}}
	request := deliver(t, with, "{{ range 20 }}{{ $.Description }}{{ end }}", plugintest.Huge())
	assert.Equal(t, "4", vendortest.Decode[struct{ Version string }](t, request).Version)
	assert.Equal(t, "application/json", request.Header.Get("Content-Type"))
}

func TestPrivateCertificateAuthority(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	with := vendortest.With{"url": server.URL}
	assert.ErrorContains(t, vendortest.Fail(t, plugintest.NewNotifier(t, webhook.Type(), with), plugins.Sample()), "certificate")

	with["tls"] = vendortest.Trusting(t, server)
	vendortest.Send(t, plugintest.NewNotifier(t, webhook.Type(), with), plugins.Sample())
}

func TestBadSettings(t *testing.T) {
	const target = "http://127.0.0.1/"
	vendortest.RefusesSettings(t, webhook.Type(), map[string]vendortest.With{
		"url":         {"url": "hooks.example.com/%zz" + vendortest.Secret},
		"headers.a b": {"url": target, "headers": map[string]string{"a b": "c"}},
		"headers.a":   {"url": target, "headers": map[string]string{"a": vendortest.Secret + "\nb: c"}},
		"max_alerts":  {"url": target, "max_alerts": -1},
	})
	_, err := vendortest.Build(t, webhook.Type(), vendortest.With{"url": target}, `{"text": {{ .Summary }}}`)
	assert.ErrorContains(t, err, "template: the body is not JSON")
}

// BenchmarkSend counts the receiver's work too, since it runs in this process.
func BenchmarkSend(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	notifier := plugintest.NewNotifier(b, webhook.Type(), vendortest.With{"url": server.URL})
	n := plugintest.Notification(plugins.ReasonNew)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := notifier.Notify(b.Context(), n); err != nil {
			b.Fatal(err)
		}
	}
}
