package deploy_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestPromtoolAcceptsTheSettingsAndTheAlerts(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(testkit.Need(t, "promtool"), "check", "config", "--lint-fatal", "prometheus.yaml")
	cmd.Dir = t.TempDir()
	require.NoError(t, os.CopyFS(cmd.Dir, os.DirFS("prometheus")))
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "belfry-token"), []byte("a-token"), 0o600))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "rules found")
}

func TestTheAlertsAndTheManualNameTheMetricsThatExist(t *testing.T) {
	t.Parallel()
	receiver, redis := belfrytest.NewReceiver(t), testkit.Redis(t)
	replica := belfrytest.Start(t, belfrytest.Options{Redis: redis.URL, Rules: `
plugins: [{path: "` + belfrytest.Build(t, "examples/plugins/jsonl") + `"}]
notifiers: [` + receiver.Notifier("hook") + `]
jobs: [{name: job, every: 1s, run: "true"}]
checks: [{name: check, every: 1s, type: http, with: {url: "` + receiver.URL + `", method: POST}}]
heartbeats: [{name: beat, every: 1h}]
sources: [{name: absent, type: mongodb, with: {uri: "mongodb://127.0.0.1:` + strconv.Itoa(testkit.FreePort(t)) + `", database: a, collection: b}}]
`})
	replica.Post(belfrytest.Alert{Name: "Disk"})
	replica.Request(http.MethodPost, "/ping/beat", nil)

	names := regexp.MustCompile(`\b(belfry|process)_\w+`)
	manual := read(t, "../../docs/deployment.md")
	missing := names.FindAllString(read(t, "prometheus/alerts.yaml")+manual, -1)
	missing = slices.DeleteFunc(missing, func(name string) bool { return name == "belfry_measured_NAME" })
	defer func() { assert.Empty(t, missing) }()
	var metrics string
	belfrytest.Await(t, "each metric that is named", func() bool {
		metrics = replica.Request(http.MethodGet, "/metrics", nil).Body
		exported := names.FindAllString(metrics, -1)
		missing = slices.DeleteFunc(missing, func(name string) bool { return slices.Contains(exported, name) })
		return len(missing) == 0
	})
	for _, family := range regexp.MustCompile(`# TYPE (belfry_\w+)`).FindAllStringSubmatch(metrics, -1) {
		if name := family[1]; !strings.HasPrefix(name, "belfry_measured_") {
			assert.True(t, strings.Contains(manual, "`"+name), "docs/deployment.md lacks %s", name)
		}
	}
}

func TestAReplicaRunsOnTheRulesOfComposeAndKubernetes(t *testing.T) {
	t.Parallel()
	var configMap struct{ Data map[string]string }
	first, _, _ := strings.Cut(read(t, "kubernetes/belfry.yaml"), "\n---\n")
	require.NoError(t, yaml.Unmarshal([]byte(first), &configMap))
	for _, text := range []string{read(t, "compose/rules/rules.yaml"), configMap.Data["rules.yaml"]} {
		replica := belfrytest.Start(t, belfrytest.Options{Rules: text})
		assert.Equal(t, http.StatusOK, replica.Request(http.MethodGet, "/v1/jobs/reconcile", nil).Status)
	}
}

func TestTheWatchdogPingsOutAndNothingElseDoes(t *testing.T) {
	t.Parallel()
	job, alert := belfrytest.NewReceiver(t), belfrytest.NewReceiver(t)
	replica := belfrytest.Start(t, belfrytest.Options{Rules: read(t, "watchdog.yaml"), Env: []string{"STILL_HERE_URL=" + job.URL, "WATCHDOG_URL=" + alert.URL}})
	replica.Request(http.MethodPost, "/v1/jobs/still-here/run", nil) // a scheduled run that is in its way pings too
	job.AwaitAttempts(1)

	replica.Call(http.MethodPost, "/api/v2/alerts", `[{"labels":{"alertname":"Other"}},{"labels":{"alertname":"Watchdog"}}]`, nil)
	alert.Await(1, "Watchdog")
	replica.AwaitOutput("Other")
	assert.Empty(t, alert.Attempts("Other"))
}
