package web_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

func TestSignInAndAcknowledgeByKeyboardUnderAPathPrefix(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: tokens, Token: adminToken})
	id := belfry.Post(belfrytest.Alert{Name: "DiskFull", Priority: "P1"}).ID
	target, err := url.Parse(belfry.URL)
	require.NoError(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/ops/belfry", httputil.NewSingleHostReverseProxy(target)))
	t.Cleanup(proxy.Close)
	b, page := newBrowser(t), proxy.URL+"/ops/belfry/alerts/"+id

	b.open(page)
	b.await(`document.activeElement.name == "token"`)
	b.follow(chromedp.KeyEvent(operatorToken + "\r"))
	require.Equal(t, page, b.eval("location.href"))

	for tabs := 0; b.eval("document.activeElement.name") != "note"; tabs++ {
		require.Less(t, tabs, 15, "the note is within reach of the Tab key")
		b.do(chromedp.KeyEvent("\t"))
	}
	b.follow(chromedp.KeyEvent("clearing old logs\tnight shift\r"))
	assert.Equal(t, page, b.eval("location.href"))
	assert.Contains(t, b.text(), "Acknowledged by night shift (on-call)")
	assert.Contains(t, b.text(), "clearing old logs")

	b.press("Take it back")
	assert.Contains(t, b.text(), "night shift (on-call) took the acknowledgement back", "the name is remembered")
	b.press("night shift")
	b.press("Sign out")
	b.open(page)
	assert.Equal(t, "/ops/belfry/sign-in", b.eval("location.pathname"))
	assert.Empty(t, b.complaints())
}

func TestUpdatesDisturbNoTypingFocusOrSelection(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	first := belfrytest.Alert{Name: "First", Priority: "P2", Summary: "select these words"}
	second := belfrytest.Alert{Name: "Second", Priority: "P3"}
	id := belfry.PostAll([]belfrytest.Alert{first, second})[1].ID
	b := newBrowser(t)
	b.open(belfry.URL)

	b.fill("search", "half typed")
	belfry.Post(belfrytest.Alert{Name: "Newcomer", Priority: "P1"})
	b.awaitText("Newcomer")
	b.do(chromedp.KeyEvent(" on"))
	assert.Equal(t, "half typed on", b.eval("document.activeElement.value"))
	assert.Equal(t, "3 alerts need attention · Belfry", b.eval("document.title"))

	b.eval(`document.querySelectorAll(".whole")[2].focus(), getSelection().selectAllChildren(document.querySelector(".summary"))`)
	second.Priority = "P0"
	belfry.Post(second)
	b.await(`[...document.querySelectorAll(".whole")].map(a => a.textContent).join() == "Second,Newcomer,First"`)
	assert.Equal(t, "Second", b.eval("document.activeElement.textContent"))
	assert.Equal(t, first.Summary, b.eval("getSelection()"))

	b.open(belfry.URL + "/alerts/" + id)
	b.fill("note", "my own note")
	belfry.Call(http.MethodPost, "/v1/alerts/"+id+"/ack", map[string]string{"by": "day shift"}, nil)
	b.awaitText("Acknowledged by day shift")
	assert.Equal(t, "my own note", b.eval("document.activeElement.value"))
	assert.Empty(t, b.complaints())
}

func TestAStalePageNeverLooksHealthy(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	b := newBrowser(t)
	b.open(belfry.URL)
	b.awaitText("All quiet")

	belfry.Signal(syscall.SIGSTOP) // connections open, and nothing answers
	b.awaitText("The connection to Belfry is lost")
	assert.NotContains(t, b.text(), "All quiet")
	assert.Equal(t, "Not live · Belfry", b.eval("document.title"))

	belfry.Signal(syscall.SIGCONT)
	b.awaitText("All quiet")
	assert.NotContains(t, b.text(), "Not live")

	belfry.WriteRules(tokens)
	b.awaitText("You are signed out")
	assert.NotContains(t, b.text(), "All quiet")
}

func TestASilenceIsPreviewedAndSavedWithoutScripts(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	id := belfry.PostAll([]belfrytest.Alert{
		{Name: "DiskFull", Labels: map[string]string{"host": "db-1"}},
		{Name: "DiskFull", Labels: map[string]string{"host": "db-2"}, Priority: "P0"},
	})[0].ID
	b := newBrowser(t, chromedp.Flag("blink-settings", "scriptEnabled=false"))
	b.open(belfry.URL + "/alerts/" + id)
	assert.Contains(t, b.text(), "As of ")

	b.press("Silence…")
	assert.Contains(t, b.text(), "It would silence 1 firing alert")
	b.fill("match", "alertname=DiskFull")
	b.fill("comment", "new disks")
	b.press("Save the silence")
	assert.Contains(t, b.text(), "It would silence 2 firing alerts", "other matchers get a preview of their own")
	assert.Contains(t, b.text(), "That includes 1 P0 alert")
	assert.NotContains(t, belfry.Request(http.MethodGet, "/v1/silences", nil).Body, "DiskFull")

	b.press("Save the silence")
	assert.Contains(t, b.text(), "new disks")
	assert.Contains(t, get(t, belfry, "/"), "2 alerts firing, none open")
	b.press("Expire")
	assert.Contains(t, b.text(), "Nothing is silenced")
	assert.Contains(t, get(t, belfry, "/"), "2 alerts need attention")
	assert.Empty(t, b.complaints())
}

// hostile tries to leave a text, an attribute and a link, and is too long a word for a phone.
var hostile = `"'><img src=x onerror=alert(1)><script>alert(1)<\script> {{.}} ?#%&+ ` + strings.Repeat("W", 50)

func TestEveryPageKeepsHostileTextAsTextAndFitsAPhone(t *testing.T) {
	t.Parallel()
	refusing := belfrytest.NewReceiver(t)
	refusing.Fail(http.StatusGone, 0)
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: strings.NewReplacer(
		"TEXT", quote(t, hostile), "HOOK", refusing.Notifier("hook"), "PLUGIN", belfrytest.Build(t, "internal/web/testdata/lag"),
	).Replace(`
notifiers: [HOOK]
plugins: [{path: PLUGIN}]
jobs: [{name: TEXT, cron: "0 0 1 1 *", run: 'echo "$SAY"; exit 1', env: {SAY: TEXT}, labels: {note: TEXT}}]
checks: [{name: TEXT, every: 1s, type: lag, failures: 1, with: {queue: TEXT}}]
heartbeats: [{name: backup, every: 1h}]
`)})
	var posted struct{ Alerts []belfrytest.Receipt }
	belfry.Call(http.MethodPost, "/v1/alerts", map[string]any{
		"name": hostile, "summary": hostile, "description": hostile, "url": "javascript:alert(1)",
		"labels": map[string]string{hostile: hostile}, "annotations": map[string]string{hostile: hostile, "runbook": "javascript://x/%0Aalert(1)"},
	}, &posted)
	name, alert, match := url.PathEscape(hostile), "/alerts/"+posted.Alerts[0].ID, "alertname="+quoteMatcher(hostile)
	post(t, belfry, alert+"/ack", "note", hostile, "by", hostile)
	post(t, belfry, "/jobs/"+name+"/run", "by", hostile)
	belfry.Call(http.MethodPost, "/ping/backup/fail", hostile, nil)
	awaitPage(t, belfry, "/heartbeats", "Failed")
	awaitPage(t, belfry, "/jobs/"+name, "is firing")
	awaitPage(t, belfry, "/queues/"+name, "partition 2</bdi>")
	awaitPage(t, belfry, "/status", "Replay all")
	post(t, belfry, "/silences", "match", match, "previewed", match, "save", "1", "comment", hostile)

	b := newBrowser(t)
	for _, path := range []string{
		"/", "/alerts?match=" + url.QueryEscape("{"+match+"}"), alert, "/silences", "/silences/new?match=" + url.QueryEscape(match),
		"/jobs", "/jobs/" + name, "/checks", "/checks/" + name, "/heartbeats/backup", "/queues", "/queues/" + name, "/status",
	} {
		b.open(belfry.URL + path)
		assert.Contains(t, b.text(), "<img src=x onerror=alert(1)>", path)
		assert.Equal(t, "0", b.eval(`document.querySelectorAll("body img, body script, [style], [onerror]").length`), path)
		assert.Empty(t, b.eval(`[...document.links].filter(a => a.origin != location.origin)`), path)
		assert.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"), "%s fits", path)
		assert.Empty(t, b.eval(`[...document.querySelectorAll("main :is(a, p, button, .badge)")].filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML)`), "%s clips nothing", path)
		assert.Equal(t, "1", b.eval(`document.querySelectorAll("h1").length`), path)
		assert.Empty(t, b.eval(`[...document.querySelectorAll("input:not([type=hidden])")].filter(e => !e.labels.length).map(e => e.name)`), path)
	}
	for _, list := range []string{"jobs", "checks", "queues"} {
		b.open(belfry.URL + "/" + list)
		b.press(hostile)
		assert.Equal(t, hostile, b.eval(`document.querySelector("h1").textContent`), list)
	}
	assert.Empty(t, b.complaints())
}
