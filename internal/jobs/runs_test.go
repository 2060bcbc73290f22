package jobs_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

func TestAFailureIsRetriedAndThenAlertsUntilASuccess(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := new(task)
		work.fail(true)
		job := every(time.Minute, work)
		job.Retries, job.Priority, job.Labels = 2, plugins.P1, labels.FromMap(map[string]string{"team": "data"})
		replica := c.Start(1, having(job))
		until("1m10s")
		assert.Empty(t, c.Said(), "a retry is left")
		until("1m30s")
		assert.Equal(t, []alerts.Input{{
			Kind: alerts.Raise, Origin: alerts.FromWatch, Priority: plugins.P1,
			Key:  labels.FromMap(map[string]string{"alertname": "JobFailed", "job": "job"}),
			Body: alerts.Body{Labels: job.Labels, Summary: "Job job failed after 3 attempts: status 500", Description: "token *** refused"},
		}}, c.Inputs())
		records := history(t, replica.Runner, "job")
		require.Len(t, records, 3)
		assert.InDelta(t, 5, records[1].StartedAt.Sub(records[2].StartedAt).Seconds(), 1.1)
		assert.InDelta(t, 10, records[0].StartedAt.Sub(records[1].StartedAt).Seconds(), 1.1)

		work.fail(false)
		until("3m30s")
		assert.Equal(t, []string{"+JobFailed", "-JobFailed"}, c.Said())
		assert.NoError(t, testutil.GatherAndCompare(replica.Metrics, strings.NewReader(`
# HELP belfry_job_runs_total Attempts, and windows that had none, by outcome.
# TYPE belfry_job_runs_total counter
belfry_job_runs_total{name="job",outcome="failed"} 3
belfry_job_runs_total{name="job",outcome="succeeded"} 2
`), "belfry_job_runs_total"))
	})
}

func TestPanicsAndTimeoutsAreFailedRuns(t *testing.T) {
	for reason, work := range map[string]runnertest.CheckFunc{
		"panic: boom": func(context.Context, plugins.Run) (plugins.Result, error) { panic("boom") },
		"timed out after 10s": func(context.Context, plugins.Run) (plugins.Result, error) {
			time.Sleep(30 * time.Second)
			return plugins.Result{}, nil
		},
	} {
		t.Run(reason, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				job := every(time.Minute, work)
				job.Timeout = 10 * time.Second
				r := c.Start(1, having(job)).Runner
				until("1m40s")
				assert.Equal(t, reason, history(t, r, "job")[0].Reason)
				assert.Equal(t, []string{"+JobFailed"}, c.Said())
			})
		})
	}
}

func TestARunThatDiedIsLostAndTheNextWindowRuns(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		all := having(every(10*time.Second, &task{takes: 50 * time.Second}))
		first := c.Start(1, all)
		until("15s")
		first.Kill()
		r := c.Start(1, all).Runner
		until("35s")
		assert.Equal(t, []string{"10s lost", "20s skipped"}, story(t, r, "job"))
		assert.Equal(t, []string{"JobLost"}, c.Firing())
		until("85s")
		assert.Contains(t, story(t, r, "job"), "30s succeeded")
		assert.NotContains(t, c.Firing(), "JobLost")
	})
}

func TestALostRunIsRetriedElsewhere(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		job := every(5*time.Minute, &task{takes: time.Minute})
		job.Retries = 1
		c.Start(2, having(job))
		until("5m30s")
		victim := holder(t, c)
		c.Replicas[victim].Kill()
		until("7m")
		assert.Equal(t, []string{"5m0s lost", "5m0s succeeded"}, story(t, c.Replicas[1-victim].Runner, "job"))
		assert.Equal(t, []string{"+JobLost", "-JobLost"}, c.Said())
	})
}

func TestAnAlertSurvivesTheReplicaThatOwedIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := &task{takes: 5 * time.Second}
		c.Start(3, having(every(time.Minute, work)))
		for _, step := range []struct {
			fails bool
			said  []string
		}{{true, []string{"+JobFailed"}}, {false, []string{"+JobFailed", "-JobFailed"}}} {
			work.fail(step.fails)
			time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(62 * time.Second)))
			reader := jobs.New(jobs.Options{Store: c.Store})
			reader.SetRules(having(every(time.Minute, work)))
			job, err := reader.Get(t.Context(), "job")
			require.NoError(t, err)
			owing := c.Replicas[job.Running[0].Replica[1]-'0']
			owing.Mute.Store(true)
			time.Sleep(5 * time.Second)
			owing.Kill()
			time.Sleep(20 * time.Second)
			assert.Equal(t, step.said, c.Said())
		}
	})
}

func TestARunOfTwelveHoursIsStuck(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		r := c.Start(1, having(every(24*time.Hour, &task{takes: 12*time.Hour + 5*time.Minute}))).Runner
		_, err := r.RunNow(t.Context(), "job", "admin")
		require.NoError(t, err)
		until("11h59m")
		assert.Empty(t, c.Said())
		until("12h6m")
		assert.Equal(t, []string{"+JobStuck", "-JobStuck"}, c.Said())
	})
}

func TestAfterRunsOncePerSuccess(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		first, second, third := &task{takes: 10 * time.Second}, new(task), new(task)
		follower := func(name, leader string, work *task) rules.Job {
			return rules.Job{Name: name, After: leader, Check: work, Overlap: rules.OverlapSkip}
		}
		c.Start(2, having(every(time.Minute, first), follower("second", "job", second), follower("third", "second", third)))
		until("1m30s")
		first.fail(true)
		until("2m30s")
		first.fail(false)
		until("3m5s")
		c.Replicas[holder(t, c)].Stop(time.Minute) // it starts nothing more, so the other must
		until("3m50s")
		assert.Equal(t, []string{"1m0s", "3m0s"}, second.windows())
		assert.Equal(t, []string{"1m0s", "3m0s"}, third.windows())
	})
}

func TestOperatingFromAnyReplica(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		job := every(time.Minute, &task{takes: 30 * time.Second})
		job.Retries = 3
		c.Start(2, having(job))
		until("1m5s")
		ctx, busy := t.Context(), holder(t, c)
		r := c.Replicas[1-busy].Runner

		_, err := r.RunNow(ctx, "job", "admin")
		var refusal *jobs.OverlapError
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, "1m0s", clock(refusal.Run.Window))

		cancelled, err := r.Cancel(ctx, "job", "admin")
		require.NoError(t, err)
		assert.Equal(t, []jobs.Run{refusal.Run}, cancelled)
		until("1m8s")
		assert.Equal(t, "cancelled by admin", history(t, r, "job")[0].Reason)
		_, err = r.Cancel(ctx, "job", "admin")
		assert.ErrorIs(t, err, jobs.ErrNotRunning)

		require.NoError(t, r.Pause(ctx, "job", "admin"))
		view, err := c.Replicas[busy].Runner.Get(ctx, "job")
		require.NoError(t, err)
		assert.Equal(t, "admin", view.Paused.By)
		assert.Zero(t, view.NextRun)
		until("2m10s")
		manual, err := r.RunNow(ctx, "job", "bo")
		require.NoError(t, err)
		require.NoError(t, r.Resume(ctx, "job", "admin"))
		until("3m40s")
		assert.Equal(t, []string{"1m0s cancelled", "2m0s skipped", "2m10s succeeded", "3m0s succeeded"}, story(t, r, "job"))
		output, err := c.Replicas[busy].Runner.Output(ctx, "job", manual.ID)
		require.NoError(t, err)
		assert.Equal(t, []string{"done", "bo"}, []string{output.Text, output.By})
		assert.Empty(t, c.Said())

		_, err = r.RunNow(ctx, "nothing", "admin")
		assert.ErrorIs(t, err, jobs.ErrUnknownJob)
		_, err = r.Output(ctx, "job", "nothing")
		assert.ErrorIs(t, err, jobs.ErrUnknownRun)
	})
}

func TestAReloadInterruptsNoRun(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		next := new(task)
		old := having(every(time.Minute, &task{takes: 30 * time.Second}))
		r := c.Start(1, old).Runner
		until("1m10s")
		r.SetRules(having(every(time.Minute, next)))
		assert.True(t, r.Busy(old))
		until("2m10s")
		assert.False(t, r.Busy(old))
		assert.Equal(t, []string{"1m0s succeeded", "2m0s succeeded"}, story(t, r, "job"))
		assert.Equal(t, []string{"2m0s"}, next.windows())
	})
}

func TestDrain(t *testing.T) {
	for drain, want := range map[time.Duration][]string{
		25 * time.Second: {"1m0s succeeded"},
		15 * time.Second: {"1m0s failed", "1m0s succeeded"},
	} {
		t.Run(drain.String(), func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				job := every(time.Minute, &task{takes: 25 * time.Second})
				job.Retries = 1
				c.Start(2, having(job))
				until("1m5s")
				leaving := holder(t, c)
				c.Replicas[leaving].Stop(drain)
				until("1m59s")
				assert.Equal(t, want, story(t, c.Replicas[1-leaving].Runner, "job"))
				assert.Empty(t, c.Said())
				_, err := c.Replicas[leaving].Runner.RunNow(t.Context(), "job", "admin")
				assert.ErrorIs(t, err, jobs.ErrDraining)
			})
		})
	}
}

func TestHistoryIsBoundedAndKeepsTheOutputOfFailures(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := runnertest.CheckFunc(func(_ context.Context, run plugins.Run) (plugins.Result, error) {
			result := plugins.Result{Output: strings.Repeat("x", 70_000) + clock(run.Window)}
			if clock(run.Window) == "1m0s" {
				result.Findings = []plugins.Finding{{Summary: "once"}}
			}
			return result, nil
		})
		r := c.Start(1, having(every(time.Second, work))).Runner
		until("4m0.5s")
		records := history(t, r, "job")
		require.Len(t, records, jobs.HistoryKept)
		for i, want := range map[int]error{0: nil, jobs.OutputsKept: jobs.ErrOutputGone, 180: nil} {
			output, err := r.Output(t.Context(), "job", records[i].ID)
			if assert.ErrorIs(t, err, want); want == nil {
				assert.Len(t, output.Text, 64<<10)
				assert.True(t, strings.HasSuffix(output.Text, clock(records[i].Window)))
			}
		}
	})
}
