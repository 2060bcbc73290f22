package web_test

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

const (
	adminToken    = "admin-secret-0123456789"
	operatorToken = "on-call-secret-0123456789"
	readerToken   = "viewer-secret-0123456789"
	tokens        = `
tokens:
  - {name: on-call, secret: ` + operatorToken + `, can: [read, operate]}
  - {name: viewer, secret: ` + readerToken + `, can: [read]}
`
)

func quote(t *testing.T, text string) string {
	quoted, err := json.Marshal(text)
	require.NoError(t, err)
	return string(quoted)
}

func quoteMatcher(text string) string { return fmt.Sprintf("%q", text) }

func get(t testing.TB, belfry *belfrytest.Replica, path string, headers ...string) string {
	t.Helper()
	reply := belfry.Request(http.MethodGet, path, nil, headers...)
	require.Equal(t, http.StatusOK, reply.Status, "%s: %s", path, reply.Body)
	return reply.Body
}

func awaitPage(t *testing.T, belfry *belfrytest.Replica, path, text string) {
	t.Helper()
	belfrytest.Await(t, path+" to show "+text, func() bool { return strings.Contains(get(t, belfry, path), text) })
}

func submit(belfry *belfrytest.Replica, path string, fields []string, headers ...string) belfrytest.Reply {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Add(fields[i], fields[i+1])
	}
	return belfry.Request(http.MethodPost, path, form.Encode(), append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
}

// post sends a form, and returns the page that it leads to.
func post(t *testing.T, belfry *belfrytest.Replica, path string, fields ...string) string {
	t.Helper()
	reply := submit(belfry, path, fields)
	require.Equal(t, http.StatusOK, reply.Status, "%s: %s", path, reply.Body)
	return reply.Body
}

func find(pattern, page string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func rows(page string) []string { return find(`class="whole"[^>]*>([^<]*)`, page) }

func withoutRedirects() *http.Client {
	return &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

func TestEmptyPagesSayWhatToDoNext(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: "timezone: Asia/Tokyo"})
	for path, advice := range map[string]string{
		"/": "/v1/alerts", "/silences": "press Silence", "/jobs": "jobs:", "/checks": "checks:", "/heartbeats": "heartbeats:",
		"/queues": "redis-streams", "/status": "Belfry is well", "/you": "Add <code>tokens</code>", "/alerts?match=a%3Db": "those that have ended",
	} {
		reply := belfry.Request(http.MethodGet, path, nil)
		assert.Contains(t, reply.Body, advice, path)
		assert.Contains(t, reply.Body, " JST ", path)
		assert.Contains(t, reply.Header.Get("Content-Security-Policy"), "default-src 'none'", path)
		assert.NotContains(t, reply.Header.Get("Content-Security-Policy"), "unsafe", path)
	}
}

func TestErrorsAreToldInPlainWords(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	for path, want := range map[string]struct {
		status int
		text   string
	}{
		"/nowhere":                   {404, "no page at this address"},
		"/alerts/0123":               {404, "no such alert"},
		"/jobs/x":                    {404, "no such job"},
		"/checks/x":                  {404, "no such check"},
		"/queues/x":                  {404, "no such check"},
		"/heartbeats/x":              {404, "no such heartbeat"},
		"/alerts?match=%7Bteam":      {400, `value="{team"`},
		"/alerts?state=x":            {400, "is not firing, open"},
		"/alerts?priority=P9":        {400, "is not a priority"},
		"/silences/new?for=5":        {400, "add a unit"},
		"/silences/new?start=monday": {400, "is not a time"},
	} {
		reply := belfry.Request(http.MethodGet, path, nil)
		assert.Equal(t, want.status, reply.Status, path)
		assert.Contains(t, reply.Body, want.text, path)
		assert.NotContains(t, reply.Body, "All quiet", path)
	}
	everything := submit(belfry, "/silences", []string{"match", `a=""`, "previewed", `a=""`, "save", "1", "comment", "what I typed"})
	assert.Equal(t, http.StatusBadRequest, everything.Status)
	assert.Contains(t, everything.Body, "could mute everything")
	assert.Contains(t, everything.Body, "what I typed")
	assert.Equal(t, http.StatusBadRequest, submit(belfry, "/you", []string{"by", strings.Repeat("x", 600<<10)}).Status)
}

func TestAlertsAreCountedFilteredAndPaged(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	all := []belfrytest.Alert{{Name: "Seen", Priority: "P0"}, {Name: "Hushed", Priority: "P1"}, {Name: "Over"}, {Name: "Open", Summary: "a needle"}}
	for i := range 60 {
		all = append(all, belfrytest.Alert{Name: fmt.Sprint("Minor", i), Priority: "P4", Labels: map[string]string{"team": "data"}})
	}
	post(t, belfry, "/alerts/"+belfry.PostAll(all)[0].ID+"/ack")
	post(t, belfry, "/silences", "match", "alertname=Hushed", "previewed", "alertname=Hushed", "save", "1")
	belfry.Post(all[2].Resolved())

	first := get(t, belfry, "/alerts")
	assert.Contains(t, first, "61 alerts need attention")
	assert.Contains(t, first, "Up to P2 · 1 acknowledged · 1 muted")
	assert.Equal(t, []string{"1", "1", "1", "0", "60"}, find(`</span> <b>(\d+)`, first))
	assert.Equal(t, []string{"Seen", "Hushed", "Open"}, rows(first)[:3])
	for query, want := range map[string]string{
		"state=acknowledged": "Seen", "state=muted": "Hushed", "state=ended": "Over", "search=NEEDLE": "Open",
		"priority=P1": "Hushed", "state=open&match=team!%3Ddata": "Open",
	} {
		assert.Equal(t, []string{want}, rows(get(t, belfry, "/alerts?"+query)), query)
	}

	first = get(t, belfry, "/alerts?match="+url.QueryEscape(`{team="data"}`))
	second := get(t, belfry, "/"+find(`rel="next" href="\./([^"]*)`, first)[0])
	var minor []string
	for _, alert := range all[4:] {
		minor = append(minor, alert.Name)
	}
	assert.ElementsMatch(t, minor, append(rows(first), rows(second)...))
}

func TestSignInLeadsOnlyToLocalPaths(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: tokens, Client: withoutRedirects()})
	assert.Equal(t, "./../sign-in?next=%2Fjobs%2Fa%2520b%3Frun%3D1", belfry.Request(http.MethodGet, "/jobs/a%20b?run=1", nil).Header.Get("Location"))
	assert.Equal(t, "./../../sign-in?next=%2Fjobs%2Fa", submit(belfry, "/jobs/a/run", nil).Header.Get("Location"))
	for next, want := range map[string]string{
		"/jobs/a%20b?run=1": "./jobs/a%20b?run=1", "/": "./", "": "./", "https://example.com/": "./", "//example.com": "./", "///example.com": "./",
		`/\example.com`: "./%5Cexample.com", "/../other": "./", "/%2e%2e/other": "./", "/a\r\nX: y": "./", "javascript:alert(1)": "./",
	} {
		reply := submit(belfry, "/sign-in", []string{"token", readerToken, "next", next})
		assert.Equal(t, want, reply.Header.Get("Location"), next)
		assert.NotContains(t, reply.Header.Get("Set-Cookie"), readerToken)
	}

	wrong := submit(belfry, "/sign-in", []string{"token", "a-wrong-secret"})
	assert.Equal(t, http.StatusUnauthorized, wrong.Status)
	assert.Empty(t, wrong.Header.Get("Set-Cookie"))
	assert.NotContains(t, wrong.Body, "a-wrong-secret")
	assets := find(`"(assets/[^"]*)`, wrong.Body)
	require.NotEmpty(t, assets)
	for _, asset := range assets {
		assert.NotEmpty(t, get(t, belfry, "/"+asset))
	}
}

func TestActionsNeedOperateAndAreHiddenWithoutIt(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: tokens + `jobs: [{name: report, cron: "0 0 1 1 *", run: "true"}]`, Token: adminToken})
	alert := "/alerts/" + belfry.Post(belfrytest.Alert{Name: "DiskFull"}).ID
	post(t, belfry, "/silences", "match", "a=b", "previewed", "a=b", "save", "1")
	reader := []string{"Authorization", "Bearer " + readerToken}
	for _, path := range []string{alert, "/silences", "/jobs/report"} {
		assert.NotContains(t, get(t, belfry, path, reader...), `method="post"`, path)
		actions := find(`method="post" action="([^"]*)`, get(t, belfry, path))
		require.NotEmpty(t, actions, path)
		for _, action := range actions {
			refused := submit(belfry, "/"+action, nil, reader...)
			assert.Equal(t, http.StatusForbidden, refused.Status, action)
			assert.Contains(t, refused.Body, "Sign in with another token")
			assert.Equal(t, http.StatusForbidden, submit(belfry, "/"+action, nil, "Sec-Fetch-Site", "cross-site").Status, action)
		}
	}
}

func TestAJobIsRunCancelledPausedAndResumed(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Token: adminToken, Rules: `
jobs:
  - {name: a slow one, cron: "0 0 1 1 *", run: "sleep 600"}
  - {name: broken, cron: "0 0 1 1 *", run: "echo out of paper; exit 1"}
`})
	const slow = "/jobs/a%20slow%20one"
	assert.Contains(t, post(t, belfry, slow+"/run", "by", "night shift"), "asked for by <bdi>night shift (admin)")
	again := submit(belfry, slow+"/run", nil)
	assert.Equal(t, http.StatusConflict, again.Status)
	assert.Contains(t, again.Body, "is still going")
	post(t, belfry, slow+"/cancel")
	awaitPage(t, belfry, slow, "Recent runs: 1 cancelled")
	assert.Contains(t, post(t, belfry, slow+"/pause"), "Paused by <bdi>admin")
	assert.NotContains(t, post(t, belfry, slow+"/resume"), "Paused by")

	post(t, belfry, "/jobs/broken/run")
	awaitPage(t, belfry, "/jobs/broken", "out of paper")
	assert.Contains(t, get(t, belfry, "/jobs/broken"), "× failed")
	assert.Equal(t, []string{"broken", "a slow one"}, rows(get(t, belfry, "/jobs")))
	assert.Equal(t, []string{"a slow one"}, rows(get(t, belfry, "/jobs?search=SLOW")))
}

func TestQueuesAreTheChecksThatMeasureLag(t *testing.T) {
	t.Parallel()
	redis := testkit.Redis(t)
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: fmt.Sprintf(`
plugins: [{path: %s}]
checks:
  - {name: events, every: 1s, type: lag, with: {queue: events}}
  - {name: port, every: 1s, type: tcp, with: {address: %q}}
  - {name: script, every: 1s, type: command, with: {run: "true"}}
  - {name: stream, every: 1h, type: redis-streams, with: {url: %q, stream: orders}}
`, belfrytest.Build(t, "internal/web/testdata/lag"), redis.Addr, redis.URL)})
	awaitPage(t, belfry, "/queues/events", "partition 2</bdi> <b>4,200")
	assert.ElementsMatch(t, []string{"events", "stream"}, find(`<section class="card pad" data-key="([^"]*)`, get(t, belfry, "/queues")))
	page := get(t, belfry, "/queues/events")
	assert.Equal(t, []string{"2", "1", "0"}, find(`<th scope="row">(\d+)`, page))
	assert.Contains(t, page, "Look at the oldest message of events")
	awaitPage(t, belfry, "/checks/port", "<dd>100%")
}

func TestDeadLettersAreReplayedOrDiscarded(t *testing.T) {
	t.Parallel()
	receiver := belfrytest.NewReceiver(t)
	receiver.Fail(http.StatusGone, 0)
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: "notifiers: [" + receiver.Notifier("hook") + "]"})
	posted := belfry.PostAll([]belfrytest.Alert{{Name: "Wanted"}, {Name: "Unwanted"}})
	awaitPage(t, belfry, "/status", "The notifier hook has 2 dead letters")
	receiver.Mend()
	page := post(t, belfry, "/dead-letters/discard", "id", posted[1].ID+"/hook", "by", "night shift")
	assert.Equal(t, []string{posted[0].ID + "/hook"}, find(`name="id" value="([^"]*)`, page))
	belfry.AwaitOutput(`msg="dead letters discarded" count=1 by="night shift"`)
	post(t, belfry, "/dead-letters/replay", "all", "1")
	receiver.Await(1, "Wanted")
	assert.Empty(t, receiver.Messages("Unwanted"))
}

func TestThePagePromisesNoQuietForAnAcknowledgedP0(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	for priority, goesOn := range map[string]bool{"P0": true, "P1": false} {
		alert := belfrytest.Alert{Name: "Down" + priority, Priority: priority}
		path := "/alerts/" + belfry.Post(alert).ID
		assert.Equal(t, !goesOn, strings.Contains(get(t, belfry, path), "stops reminders"), priority)
		assert.Equal(t, goesOn, strings.Contains(post(t, belfry, path+"/ack"), "goes on notifying"), priority)
		assert.Equal(t, goesOn, belfry.Post(alert).Fate == "notified", priority)
	}
}

func TestAFloodOfDeadLettersIsListedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	receiver := belfrytest.NewReceiver(t)
	receiver.Fail(http.StatusGone, 0)
	belfry := belfrytest.Start(t, belfrytest.Options{Rules: "notifiers: [" + receiver.Notifier("hook") + "]"})
	flood := make([]belfrytest.Alert, 501)
	for i := range flood {
		flood[i].Name = fmt.Sprint("Alert", i)
	}
	belfry.PostAll(flood)
	awaitPage(t, belfry, "/status", "The notifier hook has 501 dead letters")
	page := get(t, belfry, "/status")
	assert.Contains(t, page, "Replay all")
	assert.NotContains(t, page, `name="id"`)
	assert.Len(t, find(`name="id" value="([^"]*)`, get(t, belfry, "/"+find(`href="([^"#]*)[^"]*">List them`, page)[0])), 50)
}

func TestAPreviewShowsWhatASilenceOnTheSendersPriorityHolds(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{})
	belfry.PostAll([]belfrytest.Alert{{Name: "High", Labels: map[string]string{"priority": "high"}}, {Name: "Other"}})
	for match, want := range map[string]string{"priority=high": "High", "senders_priority=high": "High", "priority!=high,priority=P2": "Other"} {
		assert.Equal(t, []string{want}, rows(get(t, belfry, "/silences/new?match="+url.QueryEscape(match))), match)
	}
	post(t, belfry, "/silences", "match", "priority=high", "previewed", "priority=high", "save", "1")
	assert.Equal(t, []string{"High"}, rows(get(t, belfry, "/alerts?state=muted")))
}

func TestWithoutRedisJobsAndChecksAreUnknownAndNotNew(t *testing.T) {
	t.Parallel()
	belfry := belfrytest.Start(t, belfrytest.Options{Redis: fmt.Sprint("redis://127.0.0.1:", testkit.FreePort(t)), Rules: `
jobs: [{name: report, cron: "0 0 1 1 *", run: "true"}]
checks: [{name: slow, every: 1h, timeout: 30m, type: command, with: {run: "sleep 600"}}]
`, Args: []string{"--drain", "1s"}})
	for _, path := range []string{"/jobs", "/jobs/report", "/checks"} {
		page := get(t, belfry, path)
		assert.Contains(t, page, "<span>Unknown</span>", path)
		assert.NotContains(t, page, "<span>New</span>", path)
	}
	assert.Contains(t, get(t, belfry, "/jobs/report"), "cannot be read while the store is away")
}

func TestEveryPageWarnsOfBadRulesAndOfRedisBeingAway(t *testing.T) {
	t.Parallel()
	redis := testkit.Redis(t)
	belfry := belfrytest.Start(t, belfrytest.Options{Redis: redis.URL, Token: adminToken, Rules: `jobs: [{name: report, cron: "0 0 1 1 *", run: "true"}]`})
	alert := "/alerts/" + belfry.Post(belfrytest.Alert{Name: "DiskFull"}).ID
	awaitPage(t, belfry, "/", "DiskFull")
	belfry.WriteRules("jbos: []")
	awaitPage(t, belfry, "/status", "jbos")
	redis.Stop()
	awaitPage(t, belfry, "/", "Redis is away")
	for _, path := range []string{"/", alert, "/silences", "/jobs", "/jobs/report", "/checks", "/heartbeats", "/queues", "/status", "/nowhere"} {
		page := belfry.Request(http.MethodGet, path, nil).Body
		assert.Contains(t, page, "Redis is away", path)
		assert.Contains(t, page, "The rules files are bad", path)
	}
	assert.Contains(t, get(t, belfry, "/"), "DiskFull")
	assert.NotContains(t, get(t, belfry, "/sign-in", "Authorization", ""), "Redis", "strangers are told nothing")
}

// BenchmarkPages asks the real binary, with 100,000 alerts firing and 10,000 jobs.
func BenchmarkPages(b *testing.B) {
	var rules strings.Builder
	rules.WriteString("notifiers: [{name: log, type: console}]\nquiet: [{match: 'priority=\"P4\"', from: \"00:00\", to: \"24:00\"}]\njobs:\n")
	for i := range 10_000 {
		fmt.Fprintf(&rules, "  - {name: job-%d, cron: \"0 0 1 1 *\", run: \"true\"}\n", i)
	}
	belfry := belfrytest.Start(b, belfrytest.Options{Rules: rules.String(), Redis: testkit.Redis(b).URL})
	var id string
	for batch := range 100 {
		alerts := make([]belfrytest.Alert, 1000)
		for i := range alerts {
			alerts[i] = belfrytest.Alert{Name: fmt.Sprint("Alert", batch), Priority: fmt.Sprint("P", 1+i%4), Summary: "The disk is nearly full", Labels: map[string]string{
				"host": fmt.Sprint("host-", i), "team": fmt.Sprint("team-", i%20), "region": "eu-west",
			}}
		}
		id = belfry.PostAll(alerts)[0].ID
	}
	belfrytest.Await(b, "the notifications to go out", func() bool { return strings.Contains(get(b, belfry, "/status"), "Nothing waiting") })
	for _, path := range []string{
		"alerts", "alerts?state=open", "alerts?search=host-77+disk", "alerts?match=team%3D~team-1.*", "alerts/" + id,
		"silences/new?match=region%3Deu-west", "jobs", "jobs?search=99", "jobs/job-77", "status",
	} {
		b.Run(strings.Replace(path, id, "ID", 1), func(b *testing.B) {
			const cpu = "process_cpu_seconds_total"
			before := belfry.Metric(cpu)
			for b.Loop() {
				get(b, belfry, "/"+path)
			}
			b.ReportMetric((belfry.Metric(cpu)-before)*1000/float64(b.N), "replica-cpu-ms/op")
		})
	}
}
