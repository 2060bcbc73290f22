package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

func TestTheQuickstart(t *testing.T) {
	r := alone(t)
	a := r.startWith(options{RulesPath: filepath.Join(belfrytest.Root(t), "examples/quickstart/rules.yaml")})

	r.await("the job's output", func() bool {
		return strings.Contains(a.Request(http.MethodGet, "/v1/jobs/hello/output", nil).Body, "hello from the window 2")
	})
	a.AwaitOutput("JobFailed")
	for range 2 {
		fired := a.Run("fire", "LowCredit", "builder=acme")
		require.Zero(t, fired.Code, fired.Stderr)
	}
	a.AwaitOutput("LowCredit")
	r.await("three failures", func() bool { return a.Metric("belfry_job_runs_total", `name="check-credit"`, `outcome="failed"`) >= 3 })

	a.Stop()
	assert.Equal(t, 1, linesWith(a.Output(), "JobFailed"), a.Output())
	assert.Equal(t, 1, linesWith(a.Output(), "LowCredit"), a.Output())
}

func TestTheThreeReplicasExample(t *testing.T) {
	r := withRedis(t)
	require.NoError(t, os.CopyFS(r.shared, os.DirFS(filepath.Join(belfrytest.Root(t), "examples/replicas"))))
	r.write("reconcile.sh", strings.Join(append(r.lines("reconcile.sh"), noteRun), "\n"))
	rules := strings.Join(r.lines("rules.yaml"), "\n")
	require.Contains(t, rules, "every: 2m")
	opts := options{RulesPath: r.write("rules.yaml", strings.Replace(rules, "every: 2m", "every: 2s", 1))}
	replicas := []*replica{r.startWith(opts), r.startWith(opts), r.startWith(opts)}

	for i, fate := range []string{"notified", "duplicate", "duplicate"} {
		r.post(replicas[i], lowCredit("acme"), fate)
	}
	r.awaitWindows(5)
	assert.Contains(t, r.awaitOutcomes(replicas[0], "reconcile", 4), "succeeded")
	var output string
	for _, one := range replicas {
		one.Stop()
		output += one.Output()
	}
	assert.Equal(t, 1, linesWith(output, "LowCredit"), output)
	r.assertEachWindowRanOnce()
}

func linesWith(text, part string) (count int) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			count++
		}
	}
	return count
}
