package http

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

func serve(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Version", "7")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// problem returns what a check finds, without the method and the host.
func problem(t *testing.T, settings with) string {
	t.Helper()
	_, problem, _ := strings.Cut(checktest.Summary(t, checktest.Look(t, Type(), settings)), ": ")
	return problem
}

var job = plugins.Run{Name: "report", Job: true, Window: time.Date(2026, 3, 1, 2, 30, 0, 0, time.UTC), Attempt: 2}

func runJob(t *testing.T, check plugins.Check) plugins.Result {
	result, err := check.Check(t.Context(), job)
	assert.NoError(t, err)
	return result
}

func TestConforms(t *testing.T) {
	plugintest.ConformCheck(t, Type(), with{"url": serve(t, answer(200, `{"ok": true}`)), "method": "POST", "body": "x", "conditions": []string{"json.ok"}})
}

func TestBadSettings(t *testing.T) {
	const url = "http://127.0.0.1"
	for _, bad := range []string{"", "localhost:80/hunter2", "ftp://me:hunter2@host", "http://me:hunter2%@host", "http:///path"} {
		checktest.Refuses(t, Type(), "url", with{"url": bad})
	}
	for _, bad := range []string{"ok", "99", "600", "204-200", "xx"} {
		checktest.Refuses(t, Type(), "status.1", with{"url": url, "status": []string{"200", bad}})
	}
	for _, bad := range []string{"", "status +", "status", "jsn.ok", `status == "200"`} {
		checktest.Refuses(t, Type(), "conditions.0", with{"url": url, "conditions": []string{bad}})
	}
	checktest.Refuses(t, Type(), "headers.Key", with{"url": url, "headers": with{"Key": "hunter2\nmore"}})
	checktest.Refuses(t, Type(), "max_latency", with{"url": url, "max_latency": -1})
	checktest.Refuses(t, Type(), "tls.ca_file", with{"url": url, "tls": with{"ca_file": "absent.pem"}})
}

func TestStatus(t *testing.T) {
	url := serve(t, answer(404, ""))
	assert.Equal(t, "status 404 Not Found, expected 2xx", problem(t, with{"url": url}))
	assert.Equal(t, "status 404 Not Found, expected 200 or 400-403", problem(t, with{"url": url, "status": []string{"200", "400-403"}}))
	for _, accepted := range []string{"404", "4XX", "400 - 404"} {
		assert.Empty(t, problem(t, with{"url": url, "status": []string{accepted}}))
	}
}

func TestConditions(t *testing.T) {
	url := serve(t, answer(200, "\uFEFF"+`{"state": "<degraded>", "queue": {"depth": 120}, "nodes": [{"up": true}, {"up": false}]}`))
	for condition, want := range map[string]string{
		`json.queue.depth > 100 && body contains "queue"`: "",
		`header("x-version") == "7" && status == 200`:     "",
		`json.state == "ok"`:                              `json.state == "ok" is false (json.state is "<degraded>")`,
		`json.queue.depth < 100 || len(json.nodes) > 2`:   `json.queue.depth < 100 || len(json.nodes) > 2 is false (json.queue.depth is 120, len(json.nodes) is 2)`,
		`all(json.nodes, .up)`:                            `all(json.nodes, .up) is false (json.nodes is [{"up":true},{"up":false}])`,
		`json.absent`:                                     `json.absent is false (json.absent is null)`,
		`json.absent.depth < 1`:                           `json.absent.depth < 1 cannot be tested: cannot fetch depth from <nil>`,
	} {
		assert.Equal(t, want, problem(t, with{"url": url, "conditions": []string{condition}}))
	}
	page := serve(t, answer(200, "<html>"))
	assert.Equal(t, `the body is not JSON: "<html>"`, problem(t, with{"url": page, "conditions": []string{`json?.error == nil`}}))
	assert.Empty(t, problem(t, with{"url": page, "conditions": []string{`body matches "^<h"`}}))
}

func TestSlowAndSilentServers(t *testing.T) {
	assert.Regexp(t, `^took .*, over the limit of 1ns$`, problem(t, with{"url": serve(t, answer(200, "")), "max_latency": 1}))
	stalls := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	assert.Contains(t, checktest.Summary(t, checktest.Within(t, 200*time.Millisecond, Type(), with{"url": stalls})), "no answer in time")
}

func TestAnEndlessBodyIsReadUpToTheLimit(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		for chunk := make([]byte, 1<<16); r.Context().Err() == nil; {
			_, _ = w.Write(chunk)
		}
	})
	assert.Empty(t, problem(t, with{"url": url}))
	assert.Contains(t, problem(t, with{"url": url, "conditions": []string{`body != ""`}}), "over 4 MB")
}

func TestNoSecretShows(t *testing.T) {
	echo := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		fmt.Fprint(w, r.URL, r.URL.Query(), password, r.Header.Get("X-Key"))
	})
	for _, host := range []string{strings.TrimPrefix(echo, "http://"), "127.0.0.1:" + strconv.Itoa(testkit.FreePort(t))} {
		settings := with{
			"url": "http://me:hunter2a@" + host + "/?token=hunter2%2Bb", "headers": with{"X-Key": "hunter2c"},
			"conditions": []string{`body == ""`},
		}
		result := runJob(t, plugintest.NewCheck(t, Type(), settings))
		assert.Contains(t, checktest.Summary(t, result), "GET "+host+": ")
		assert.NotContains(t, fmt.Sprint(result), "hunter2")
	}
}

func TestRedirects(t *testing.T) {
	arrived := make(chan *http.Request, 1)
	elsewhere := serve(t, func(_ http.ResponseWriter, r *http.Request) { arrived <- r })
	home := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if status, err := strconv.Atoi(r.URL.Path[1:]); err == nil {
			http.Redirect(w, r, r.URL.Query().Get("to"), status)
		} else if r.URL.Path == "/loop" {
			http.Redirect(w, r, "/loop", http.StatusFound)
		} else {
			arrived <- r
		}
	})
	headers := with{"X-Key": "hunter2", "Authorization": "Bearer hunter2", "Cookie": "id=hunter2"}
	require.Empty(t, problem(t, with{"url": home + "/302?to=/here", "headers": headers}))
	assert.Equal(t, "hunter2", (<-arrived).Header.Get("X-Key"))
	require.Empty(t, problem(t, with{"url": home + "/302?key=hunter2&to=" + elsewhere, "headers": headers}))
	assert.Equal(t, http.Header{"User-Agent": {"Belfry"}}, (<-arrived).Header)
	require.Empty(t, problem(t, with{"url": home + "/307?to=/here", "method": "POST", "body": "four"}))
	assert.EqualValues(t, 4, (<-arrived).ContentLength)

	assert.Contains(t, problem(t, with{"url": home + "/307?to=" + elsewhere, "method": "POST", "body": "hunter2"}), "not sent the request's body")
	assert.Contains(t, problem(t, with{"url": home + "/301?to=/here", "method": "POST"}), "status 301")
	assert.Contains(t, problem(t, with{"url": home + "/302?to=/here", "follow_redirects": false}), "status 302")
	assert.Empty(t, problem(t, with{"url": home + "/302?to=/here", "status": []string{"302"}}))
	assert.Equal(t, "more than 10 redirects", problem(t, with{"url": home + "/loop"}))
	assert.Empty(t, arrived)
}

func TestAJobNamesItsWindowAndKeepsTheTail(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(make([]byte, 3*maxBody))
		fmt.Fprint(w, r.Method, " ", r.Host, " ", string(body))
		for _, name := range []string{"Content-Type", "Belfry-Job", "Belfry-Window", "Belfry-Attempt", "Idempotency-Key"} {
			fmt.Fprint(w, r.Header[name])
		}
	})
	result := runJob(t, plugintest.NewCheck(t, Type(), with{"url": url, "method": "POST", "body": "{}", "headers": with{"host": "app.test"}}))
	assert.Empty(t, result.Findings)
	assert.Len(t, result.Output, process.MaxOutput)
	assert.Equal(t, "POST app.test {}[application/json][report][2026-03-01T02:30:00Z][2][report@2026-03-01T02:30:00Z]", strings.TrimLeft(result.Output, "\x00"))
}

func TestAJobIsNotRepeatedWhenItsConnectionBreaks(t *testing.T) {
	for _, method := range []string{"POST", "GET"} {
		var calls atomic.Int32
		check := plugintest.NewCheck(t, Type(), with{"method": method, "url": serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
			} else if calls.Add(1) > 1 {
				panic(http.ErrAbortHandler)
			}
		})})
		assert.Empty(t, runJob(t, check).Findings, method)
		assert.Len(t, runJob(t, check).Findings, 1, method)
		assert.EqualValues(t, 2, calls.Load(), method)
	}
}

func TestJobsThatAreDueTogetherFindTheirConnectionsAgain(t *testing.T) {
	const jobs = 150
	var connections atomic.Int32
	arrived, release := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-release
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	typ := Type()
	for range 2 {
		done := make(chan plugins.Result)
		for range jobs {
			check := plugintest.NewCheck(t, typ, with{"url": server.URL})
			go func() { done <- runJob(t, check) }()
			<-arrived
		}
		for range jobs {
			release <- struct{}{}
			assert.Empty(t, (<-done).Findings)
		}
	}
	assert.EqualValues(t, jobs, connections.Load())
}

func TestTLSAndAChangedCAFile(t *testing.T) {
	server := httptest.NewUnstartedServer(answer(200, ""))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	assert.Contains(t, problem(t, with{"url": server.URL}), "certificate")

	file := filepath.Join(t.TempDir(), "ca.pem")
	typ, settings := Type(), with{"url": server.URL, "tls": with{"ca_file": file}}
	lookTrusting := func(der []byte) string {
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
		return checktest.Summary(t, checktest.Look(t, typ, settings))
	}
	assert.Empty(t, lookTrusting(server.Certificate().Raw))
	assert.Contains(t, lookTrusting(checktest.Issue(t, "other", time.Hour, nil).Leaf.Raw), "unknown authority")
}

func FuzzParseStatuses(f *testing.F) {
	for _, seed := range []string{"200", "2xx", "200-299", "-", "xx-xx"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if accepted, err := parseStatuses([]string{text}); err == nil {
			assert.True(t, accepted.has(accepted.spans[0].first) && !accepted.has(99) && !accepted.has(600))
		}
	})
}

// BenchmarkJob counts the server's allocations too.
func BenchmarkJob(b *testing.B) {
	check := plugintest.NewCheck(b, Type(), with{"method": "POST", "url": serve(b, func(http.ResponseWriter, *http.Request) {})})
	b.ReportAllocs()
	for b.Loop() {
		if result, err := check.Check(b.Context(), job); err != nil || len(result.Findings) > 0 {
			b.Fatal(result, err)
		}
	}
}
