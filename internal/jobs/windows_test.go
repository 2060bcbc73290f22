package jobs_test

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/scheduler"
)

func TestReplicasStartedApartRunEachWindowOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := &task{takes: 50 * time.Millisecond}
		for range 3 {
			c.Start(1, having(every(time.Minute, work)))
			time.Sleep(20 * time.Second)
		}
		until("3m10s")
		c.Start(1, having(every(time.Minute, work))) // later in a window that has run
		until("4m30s")
		assert.Equal(t, []string{"1m0s", "2m0s", "3m0s", "4m0s"}, work.windows())
		assert.Equal(t, plugins.Run{Name: "job", Job: true, Window: work.runs[0].Window, Attempt: 1}, work.runs[0])
		assert.Empty(t, c.Said(), "a healthy job costs the engine nothing")
	})
}

func TestReplicasThatTickTogetherRunAWindowOnce(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := new(task)
		until("59.9s") // too late for them to learn of each other
		c.Start(3, having(every(time.Minute, work)))
		until("90s")
		assert.Equal(t, []string{"1m0s"}, work.windows())
	})
}

func TestWorkSpreadsWithoutLostClaims(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work, all := new(task), having()
		for i := range 600 {
			job := every(time.Minute, work)
			job.Name = fmt.Sprintf("job-%03d", i)
			all.Jobs = append(all.Jobs, job)
		}
		r := c.Start(3, all).Runner
		until("50s")
		for _, replica := range c.Replicas {
			replica.Link.Lost.Store(0)
		}
		until("60.1s")
		assert.Len(t, work.windows(), 600, "no run waits for a stand-in")
		until("65s")
		assert.Len(t, work.windows(), 600)
		for _, replica := range c.Replicas {
			assert.Less(t, replica.Link.Lost.Load(), int64(10))
		}

		shares := map[string]int{}
		for q := (jobs.Query{Search: "JOB-", Limit: 250}); ; {
			page, err := r.List(t.Context(), q)
			require.NoError(t, err)
			assert.Equal(t, 600, page.Total)
			for _, job := range page.Items {
				shares[job.Recent[0].Replica]++
			}
			if q.After = page.Next; page.Next == "" {
				break
			}
		}
		assert.Equal(t, 600, shares["r0"]+shares["r1"]+shares["r2"])
		assert.InDeltaMapValues(t, map[string]int{"r0": 200, "r1": 200, "r2": 200}, shares, 50)
	})
}

func TestSurvivorsKeepTheSchedule(t *testing.T) {
	for victim := range 3 {
		t.Run(fmt.Sprint(victim), func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				work := new(task)
				c.Start(3, having(every(2*time.Minute, work)))
				until("3m59s")
				c.Replicas[victim].Kill()
				until("7m")
				assert.Equal(t, []string{"2m0s", "4m0s", "6m0s"}, work.windows())
				assert.Empty(t, c.Said())
			})
		})
	}
}

func TestOnlyTheLatestMissedWindowIsCaughtUp(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := &task{takes: time.Minute}
		until("59m")
		first := c.Start(1, having(every(time.Hour, work)))
		until("1h2m")
		first.Stop(0)
		until("9h20m")
		r := c.Start(2, having(every(time.Hour, work))).Runner
		until("9h22m")
		assert.Equal(t, []string{"1h0m0s", "9h0m0s"}, work.windows())
		assert.Equal(t, []string{"1h0m0s succeeded", "8h0m0s missed", "9h0m0s succeeded"}, story(t, r, "job"))
		records := history(t, r, "job")
		assert.Equal(t, jobs.CatchUp, records[0].Trigger)
		assert.Equal(t, 7, records[1].Count)
		assert.Equal(t, []string{"+JobMissed", "-JobMissed"}, c.Said())
		assert.Contains(t, c.Inputs()[0].Summary, "missed 7 windows from 2000-01-01 02:00:00 UTC")
	})
}

func TestAWindowOlderThanCatchUpIsAnAlert(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := new(task)
		job := every(10*time.Minute, work)
		job.CatchUp = time.Minute
		first := c.Start(1, having(job))
		until("1m")
		first.Stop(0)
		until("12m")
		r := c.Start(1, having(job)).Runner
		until("13m")
		assert.Equal(t, []string{"JobMissed"}, c.Firing())
		until("21m")
		assert.Equal(t, []string{"10m0s missed", "20m0s succeeded"}, story(t, r, "job"))
		assert.Equal(t, []string{"+JobMissed", "-JobMissed"}, c.Said())
	})
}

func TestANewChangedOrReturningScheduleHasMissedNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work := new(task)
		until("30s")
		first := c.Start(1, having(every(time.Minute, work)))
		until("70s")
		first.Stop(0)
		until("11m")
		r := c.Start(1, having(every(2*time.Minute, work))).Runner
		until("13m")
		r.SetRules(having())
		until("19m")
		r.SetRules(having(every(2*time.Minute, work)))
		until("21m")
		assert.Equal(t, []string{"1m0s succeeded", "12m0s succeeded", "20m0s succeeded"}, story(t, r, "job"))
		assert.Empty(t, c.Said())
	})
}

func TestDaylightSavingRunsAFixedTimeOnce(t *testing.T) {
	for spec, days := range map[string][2]string{
		"30 2 * * *": {"2026-03-08T06:50:00Z", "03:00 EDT"},
		"30 1 * * *": {"2026-11-01T05:20:00Z", "01:30 EDT"},
	} {
		t.Run(spec, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				zone, err := time.LoadLocation("America/New_York")
				require.NoError(t, err)
				start, err := time.Parse(time.RFC3339, days[0])
				require.NoError(t, err)
				time.Sleep(time.Until(start))
				job := every(0, new(task))
				job.Schedule, err = scheduler.ParseCron(spec, zone)
				require.NoError(t, err)
				r := c.Start(2, having(job)).Runner
				time.Sleep(80 * time.Minute)
				records := history(t, r, "job")
				require.Len(t, records, 1)
				assert.Equal(t, days[1], records[0].StartedAt.In(zone).Format("15:04 MST"))
			})
		})
	}
}

func TestOverlap(t *testing.T) {
	for overlap, want := range map[rules.Overlap][]string{
		rules.OverlapSkip:  {"1m0s succeeded", "2m0s skipped", "3m0s skipped", "4m0s succeeded", "5m0s skipped", "6m0s skipped"},
		rules.OverlapWait:  {"1m0s succeeded", "2m0s succeeded", "3m0s skipped", "5m0s skipped", "6m0s skipped"},
		rules.OverlapAllow: {"1m0s succeeded", "2m0s succeeded", "3m0s succeeded", "4m0s succeeded"},
	} {
		t.Run(string(overlap), func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				job := every(time.Minute, &task{takes: 155 * time.Second})
				job.Overlap = overlap
				r := c.Start(2, having(job)).Runner
				until("6m50s")
				assert.Equal(t, want, story(t, r, "job"))
				assert.Empty(t, c.Said())
			})
		})
	}
}

func TestThreeSkipsInARowAreAnAlert(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		r := c.Start(1, having(every(time.Minute, &task{takes: 250 * time.Second}))).Runner
		until("3m30s")
		assert.Empty(t, c.Said())
		until("4m30s")
		assert.Equal(t, []string{"+JobOverlapping"}, c.Said())
		assert.Contains(t, history(t, r, "job")[0].Reason, "still going on r0")
		r.SetRules(having(every(time.Minute, new(task))))
		until("7m30s")
		assert.Equal(t, []string{"+JobOverlapping", "=JobOverlapping", "-JobOverlapping"}, c.Said())
	})
}

func TestAReplicaTakesOnlyWhatItsRulesName(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		work, other := new(task), every(time.Hour, new(task))
		work.fail(true)
		job := every(time.Minute, work)
		job.Retries, other.Name = 1, "other"
		c.Start(2, having(other))
		r := c.Start(1, having(job, other)).Runner
		until("5m50s")
		records := history(t, r, "job")
		require.Len(t, records, 10)
		for _, record := range records {
			assert.Equal(t, "r2", record.Replica)
		}
	})
}

func TestDataOutlastsTheRuleBy30Days(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		all := having(every(time.Minute, new(task)))
		visit := func(all *rules.Rules) {
			replica := c.Start(1, all)
			time.Sleep(70 * time.Second)
			replica.Stop(0)
		}
		reader := jobs.New(jobs.Options{Store: c.Store})
		reader.SetRules(all)
		visit(all)
		visit(having())
		time.Sleep(runner.Retention - time.Hour)
		visit(having())
		assert.Len(t, history(t, reader, "job"), 1)
		time.Sleep(time.Hour)
		visit(having())
		assert.Empty(t, history(t, reader, "job"))
		for _, kind := range []string{"job.state", "job.listed"} {
			left, _, err := c.Store.Scan(t.Context(), kind, "", 10)
			require.NoError(t, err)
			assert.Empty(t, left, kind)
		}
	})
}
