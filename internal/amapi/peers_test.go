package amapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

const prometheusConfig = `
global: {scrape_interval: 200ms, evaluation_interval: 200ms}
rule_files: [rules.yaml]
scrape_configs:
  - {job_name: disk, static_configs: [{targets: [%q]}]}
alerting:
  alertmanagers:
    - authorization: {credentials: a-token}
      static_configs: [{targets: [%q, %q, %q]}]
`

const prometheusRules = `
groups:
  - name: disk
    rules:
      - {alert: DiskFull, expr: disk_full == 1, labels: {severity: critical}, annotations: {summary: The disk is full}}
`

func TestPrometheusPostsToThreeReplicasAndEachChangeIsToldOnce(t *testing.T) {
	t.Parallel()
	program, receiver := testkit.Need(t, "prometheus"), belfrytest.NewReceiver(t)
	opts := belfrytest.Options{Rules: "notifiers: [" + receiver.Notifier("hook") + "]", Redis: testkit.Redis(t).URL, Token: "a-token"}
	replicas := []*belfrytest.Replica{belfrytest.Start(t, opts), belfrytest.Start(t, opts), belfrytest.Start(t, opts)}

	var full atomic.Int32
	full.Store(1)
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		fmt.Fprintln(w, "disk_full", full.Load())
	}))
	t.Cleanup(exporter.Close)
	// An alert's end is four resend delays away, which must outlast a pause of a loaded machine.
	cmd := exec.Command(program, "--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--rules.alert.resend-delay=3s",
		fmt.Sprint("--web.listen-address=127.0.0.1:", testkit.FreePort(t)))
	cmd.Dir = t.TempDir()
	config := fmt.Sprintf(prometheusConfig, exporter.Listener.Addr(), replicas[0].Addr, replicas[1].Addr, replicas[2].Addr)
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "prometheus.yaml"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "rules.yaml"), []byte(prometheusRules), 0o600))
	testkit.Start(t, cmd)

	awaitRepeats := func() {
		const received = "belfry_alerts_received_total"
		var before []float64
		for _, replica := range replicas {
			before = append(before, replica.Metric(received))
		}
		for i, replica := range replicas {
			belfrytest.Await(t, "Prometheus to post again", func() bool { return replica.Metric(received) >= max(before[i], 1)+1 })
		}
	}
	fired := receiver.Await(1, "DiskFull")[0]
	assert.Equal(t, []string{"firing", "P1", "The disk is full"}, []string{fired.Status, fired.Priority, fired.CommonAnnotations["summary"]})
	awaitRepeats()
	assert.Equal(t, fired.Alerts[0].Fingerprint, alertsByName(replicas[2], "")["DiskFull"].Fingerprint)

	full.Store(0)
	resolved := receiver.Await(2, "DiskFull")[1]
	assert.Equal(t, "resolved", resolved.Status)
	assert.False(t, resolved.Alerts[0].Unreported)
	awaitRepeats()
	assert.Len(t, receiver.Attempts("DiskFull"), 2)
	assert.NotContains(t, alertsByName(replicas[0], ""), "DiskFull")
}

// amtool runs the real one against a replica.
type amtool struct {
	t            *testing.T
	program, url string
}

func startWithAmtool(t *testing.T, opts belfrytest.Options) amtool {
	program := testkit.Need(t, "amtool")
	opts.Token = "a-token"
	return amtool{t, program, "http://amtool:a-token@" + belfrytest.Start(t, opts).Addr}
}

func (a amtool) run(args ...string) string {
	a.t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(a.program, append([]string{"--alertmanager.url=" + a.url}, args...)...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + a.t.TempDir()}, &stderr
	out, err := cmd.Output()
	require.NoError(a.t, err, "amtool %v: %s", args, &stderr)
	return strings.TrimSpace(string(out))
}

func (a amtool) silences(args ...string) (list []silence) {
	a.t.Helper()
	require.NoError(a.t, json.Unmarshal([]byte(a.run(append([]string{"silence", "query", "-o", "json"}, args...)...)), &list))
	return list
}

func TestAmtoolAddsAndQueriesAlerts(t *testing.T) {
	t.Parallel()
	tool := startWithAmtool(t, belfrytest.Options{Rules: routing})
	tool.run("alert", "add", "Lag", "team=data", "--annotation=summary=behind", "--generator-url=http://example.com/graph")
	tool.run("alert", "add", "Disk", `path="/var, /tmp"`)
	assert.Regexp(t, `Lag .* behind +active`, tool.run("alert", "query", "team=data"))
	assert.NotContains(t, tool.run("alert", "query", "--receiver=data"), "Disk")
	assert.Contains(t, tool.run("alert", "query", "-o", "extended", "Lag"), "http://example.com/graph")

	tool.run("silence", "add", "--author=dev", "--comment=swap", `path="/var, /tmp"`)
	assert.NotContains(t, tool.run("alert", "query"), "Disk")
	assert.Regexp(t, `Disk .* suppressed`, tool.run("alert", "query", "--silenced"))

	tool.run("alert", "add", "Lag", "team=data", "--end="+time.Now().Format(time.RFC3339Nano))
	assert.NotContains(t, tool.run("alert", "query"), "Lag")
}

func TestAmtoolManagesSilences(t *testing.T) {
	t.Parallel()
	tool := startWithAmtool(t, belfrytest.Options{})
	id := tool.run("silence", "add", "--author=dev", "--comment=swap", "Disk", `host=~db\d+`, "env!=test", "zone!~eu.*")
	assert.Contains(t, tool.run("silence", "query", `host=~db\d+`), `alertname="Disk" host=~"db\\d+" env!="test" zone!~"eu.*"`)
	assert.Contains(t, tool.run("silence", "query", "-o", "extended"), id)

	assert.Contains(t, tool.run("silence", "update", "--duration=48h", "--comment=longer", id), id)
	updated := tool.silences()
	require.Len(t, updated, 1)
	assert.Equal(t, []string{"dev (admin)", "longer"}, []string{updated[0].CreatedBy, updated[0].Comment})
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), updated[0].EndsAt, time.Hour)

	export := filepath.Join(t.TempDir(), "silences.json")
	require.NoError(t, os.WriteFile(export, []byte(tool.run("silence", "query", "-o", "json")), 0o600))
	other := startWithAmtool(t, belfrytest.Options{})
	updated[0].ID = other.run("silence", "import", export)
	assert.Equal(t, updated, other.silences())

	tool.run("silence", "expire", id)
	assert.Empty(t, tool.silences())
	assert.Len(t, tool.silences("--expired"), 1)
}

func TestAmtoolShowsTheRoutesAndNoSecret(t *testing.T) {
	t.Parallel()
	tool := startWithAmtool(t, belfrytest.Options{Env: []string{"TENANT=hush\"1"}, Rules: `
notifiers:
  - {name: ops, type: webhook, with: {url: "` + belfrytest.NewReceiver(t).URL + `/hush-2"}}
  - {name: data, type: console}
routes:
  - {match: {tenant: "${env:TENANT}"}, notify: [ops]}
  - {match: {team: data}, notify: [data], group_by: [team], group_wait: 90s}
  - {match: {team: web}, notify: [ops], group_by: []}
  - {notify: [ops, data]}
inhibit:
  - {when: {alertname: NodeDown}, mute: {job: node}, equal: [instance]}
tokens:
  - {name: other, secret: hush-3, can: [read]}
`})
	shown := tool.run("config", "show")
	assert.Contains(t, shown, "group_wait: 1m30s")
	assert.NotContains(t, shown, "hush")
	assert.Equal(t, "data", tool.run("config", "routes", "test", "team=data"))
	assert.Equal(t, "data,ops", tool.run("config", "routes", "test", "team=other"))
	assert.Contains(t, tool.run("cluster", "show"), "disabled")
}
