package jobs_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/scheduler"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type cluster = runnertest.Cluster[*jobs.Runner]

// onFakeTime runs a test that begins at midnight.
func onFakeTime(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, runnertest.NewCluster(t, jobs.New)) })
}

// until sleeps until a time after that midnight.
func until(text string) {
	offset, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	time.Sleep(time.Until(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(offset)))
	synctest.Wait()
}

// task is a job's work. It takes a time, and then fails if told to.
type task struct {
	takes time.Duration

	mu    sync.Mutex
	fails bool
	runs  []plugins.Run
}

func (w *task) Check(ctx context.Context, run plugins.Run) (plugins.Result, error) {
	w.mu.Lock()
	w.runs = append(w.runs, run)
	fails := w.fails
	w.mu.Unlock()
	select {
	case <-time.After(w.takes):
	case <-ctx.Done():
		return plugins.Result{}, ctx.Err()
	}
	if fails {
		return plugins.Result{Output: "token " + runnertest.Secret + " refused", Findings: []plugins.Finding{{Summary: "status 500"}}}, nil
	}
	return plugins.Result{Output: "done"}, nil
}

func (w *task) fail(fails bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fails = fails
}

// windows returns the window of each run so far.
func (w *task) windows() (windows []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, run := range w.runs {
		windows = append(windows, clock(run.Window))
	}
	return windows
}

func clock(t time.Time) string { return t.Sub(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).String() }

func every(interval time.Duration, work plugins.Check) rules.Job {
	return rules.Job{Name: "job", Schedule: scheduler.Every(interval), Type: "test", Check: work, Overlap: rules.OverlapSkip, CatchUp: time.Hour}
}

func having(all ...rules.Job) *rules.Rules { return &rules.Rules{Jobs: all, Timezone: time.UTC} }

// story returns a job's history as "window outcome", oldest first.
func story(t *testing.T, r *jobs.Runner, name string) (lines []string) {
	for _, record := range slices.Backward(history(t, r, name)) {
		lines = append(lines, clock(record.Window)+" "+string(record.Outcome))
	}
	return lines
}

func history(t *testing.T, r *jobs.Runner, name string) []jobs.Record {
	records, err := r.History(t.Context(), name)
	require.NoError(t, err)
	return records
}

// holder returns the index of the replica that is running the job.
func holder(t *testing.T, c *cluster) int {
	job, err := c.Replicas[0].Runner.Get(t.Context(), "job")
	require.NoError(t, err)
	require.NotEmpty(t, job.Running)
	return int(job.Running[0].Replica[1] - '0')
}
