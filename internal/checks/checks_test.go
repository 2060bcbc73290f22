package checks_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type cluster = runnertest.Cluster[*checks.Runner]

const interval = 4 * time.Second

func onFakeTime(t *testing.T, test func(*testing.T, *cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, runnertest.NewCluster(t, checks.New)) })
}

func watching(check plugins.Check) *rules.Rules {
	return &rules.Rules{Checks: []rules.Check{{
		Name: "api", Type: "test", Check: check, Every: interval, Timeout: 2 * time.Second, Failures: 3, Successes: 2,
	}}}
}

// afterRuns sleeps until the check's next n windows have had time to end.
func afterRuns(n int) {
	next := checks.Schedule(&watching(nil).Checks[0]).Next(time.Now())
	time.Sleep(time.Until(next) + time.Duration(n-1)*interval + 3*time.Second)
	synctest.Wait()
}

// target is a check that counts its runs in the state that it hands on.
type target struct {
	mu     sync.Mutex
	down   bool
	broken error
	states []string
}

func (c *target) Check(_ context.Context, run plugins.Run) (plugins.Result, error) {
	time.Sleep(20 * time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states = append(c.states, string(run.State))
	if c.broken != nil {
		return plugins.Result{}, c.broken
	}
	runs, _ := strconv.Atoi(string(run.State))
	result := plugins.Result{
		State: []byte(strconv.Itoa(runs + 1)), Output: "sent " + runnertest.Secret,
		Measurements: []plugins.Measurement{{Name: "runs", Value: float64(runs + 1)}},
	}
	if c.down {
		result.Findings = []plugins.Finding{{Summary: runnertest.Secret + " refused", Description: "see " + runnertest.Secret}}
	}
	return result, nil
}

func (c *target) set(down bool, broken error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down, c.broken = down, broken
}

func detail(t *testing.T, r *checks.Runner) checks.Detail {
	detail, err := r.Detail(t.Context(), "api")
	require.NoError(t, err)
	return detail
}

func TestThresholdsAndStateHoldWhenEachRunIsOnAnotherReplica(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		api := new(target)
		var statuses []checks.Status
		for _, down := range []bool{false, true, true, true, true, false, false} {
			api.set(down, nil)
			replica := c.Start(1, watching(api))
			afterRuns(1)
			statuses = append(statuses, detail(t, replica.Runner).Status)
			replica.Stop(0)
		}
		assert.Equal(t, []string{"+CheckFailed", "=CheckFailed", "-CheckFailed"}, c.Said())
		assert.Equal(t, []checks.Status{"up", "failing", "failing", "down", "down", "down", "up"}, statuses)
		assert.Equal(t, []string{"", "1", "2", "3", "4", "5", "6"}, api.states)
	})
}

func TestEachWindowCountsOnceAndOneReplicaExportsIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		api := new(target)
		exporters := func() (names []string) {
			for i, replica := range c.Replicas {
				n, err := testutil.GatherAndCount(replica.Metrics, "belfry_check_up", "belfry_check_latency_seconds", "belfry_measured_runs")
				if require.NoError(t, err); n > 0 {
					require.Equal(t, 3, n)
					names = append(names, "r"+strconv.Itoa(i))
				}
			}
			return names
		}
		ranOn := map[string]bool{}
		for range 8 {
			r := c.Start(1, watching(api)).Runner
			afterRuns(2)
			last := detail(t, r).Replica
			assert.Equal(t, []string{last}, exporters())
			ranOn[last] = true
		}
		assert.Greater(t, len(ranOn), 1, "the check moved")
		assert.Len(t, api.states, 16)
		assert.Empty(t, c.Said())
	})
}

func TestACheckThatCannotLookResolvesNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		api := &target{down: true}
		r := c.Start(2, watching(api)).Runner
		afterRuns(3)
		api.set(false, errors.New("the plugin is down: "+runnertest.Secret))
		afterRuns(3)
		assert.Equal(t, []string{"CheckBroken", "CheckFailed"}, c.Firing())
		assert.Equal(t, "the plugin is down: ***", detail(t, r).Error)
		api.set(false, nil)
		afterRuns(2)
		assert.Empty(t, c.Firing())
		assert.Equal(t, []string{"", "1", "2", "3", "3", "3", "3", "4"}, api.states)
	})
}

func TestWhatBreaksACheck(t *testing.T) {
	for cause, check := range map[string]runnertest.CheckFunc{
		"panic: boom": func(context.Context, plugins.Run) (plugins.Result, error) { panic("boom") },
		"timed out after 2s": func(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
			<-ctx.Done()
			return plugins.Result{}, ctx.Err()
		},
		"the limit is": func(context.Context, plugins.Run) (plugins.Result, error) {
			return plugins.Result{State: make([]byte, checks.MaxState+1)}, nil
		},
	} {
		t.Run(cause, func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				c.Start(2, watching(check))
				afterRuns(3)
				require.Equal(t, []string{"+CheckBroken"}, c.Said())
				assert.Contains(t, c.Inputs()[0].Summary, cause)
			})
		})
	}
}

func TestCountingGoesOnInAnOutage(t *testing.T) {
	for _, outage := range []runnertest.Condition{runnertest.Refusing, runnertest.Hanging, runnertest.ReadOnly, runnertest.LosingReplies} {
		t.Run(fmt.Sprint(outage), func(t *testing.T) {
			onFakeTime(t, func(t *testing.T, c *cluster) {
				api := &target{down: true}
				first := c.Start(1, watching(api))
				afterRuns(2)
				c.SetLinks(outage)
				afterRuns(1)
				time.Sleep(100 * time.Millisecond) // a store that hangs holds up both the claim and the result
				assert.Equal(t, []string{"+CheckFailed"}, c.Said())
				afterRuns(2)
				page, err := first.Runner.List(t.Context(), checks.Query{})
				require.NoError(t, err)
				assert.True(t, page.Items[0].Remembered)
				assert.Equal(t, checks.Down, page.Items[0].Status)
				c.SetLinks(runnertest.Well)
				afterRuns(1)
				first.Kill()

				api.set(false, nil)
				r := c.Start(1, watching(api)).Runner
				afterRuns(2)
				said := c.Said()
				assert.Equal(t, len(said)-1, slices.Index(said, "-CheckFailed"), "it is resolved once, at the end")
				assert.Equal(t, []string{"", "1", "2", "3", "4", "5", "6", "7"}, api.states)
				assert.InDelta(t, 0.25, *detail(t, r).Uptime.Day, 0.001)
			})
		})
	}
}

func TestWhatAReplicaRaisedAloneIsResolved(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		c.Start(1, watching(new(target)))
		api := new(target)
		cut := c.Start(1, watching(api))
		afterRuns(2)
		cut.Link.Set(runnertest.Refusing)
		api.set(true, nil)
		afterRuns(4)
		assert.Equal(t, []string{"CheckFailed"}, c.Firing())
		cut.Link.Set(runnertest.Well)
		time.Sleep(900 * time.Millisecond)
		cut.Stop(0)
		afterRuns(3)
		assert.Empty(t, c.Firing())
	})
}

func TestAnAdoptedAlertIsResolved(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		first := c.Start(1, watching(&target{down: true}))
		first.Link.Set(runnertest.Refusing)
		afterRuns(3)
		first.Kill()
		c.Start(1, watching(new(target))).Runner.Adopt(c.Inputs()[0])
		afterRuns(2)
		assert.Equal(t, []string{"+CheckFailed", "-CheckFailed"}, c.Said())
	})
}

func TestAnAlertThatTheEngineCouldNotKeepIsSaidAgain(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		api := &target{down: true}
		replica := c.Start(1, watching(api))
		afterRuns(3)
		api.set(false, nil)
		replica.Mute.Store(true)
		afterRuns(3)
		replica.Mute.Store(false)
		afterRuns(10)
		assert.Equal(t, []string{"+CheckFailed", "-CheckFailed"}, c.Said())
	})
}

func TestARunThatADrainEndsCountsForNothing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		started := make(chan struct{})
		old := watching(runnertest.CheckFunc(func(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
			close(started)
			<-ctx.Done()
			return plugins.Result{Findings: []plugins.Finding{{Summary: "interrupted"}}}, nil
		}))
		replica := c.Start(1, old)
		<-started
		replica.Runner.SetRules(watching(new(target)))
		assert.True(t, replica.Runner.Busy(old))
		replica.Stop(time.Second)
		assert.False(t, replica.Runner.Busy(old))

		r := c.Start(1, watching(new(target))).Runner
		assert.Equal(t, checks.Unseen, detail(t, r).Status)
		afterRuns(1)
		assert.Equal(t, checks.Up, detail(t, r).Status)
	})
}

func TestChecksStartSpreadOnWholeSeconds(t *testing.T) {
	starts := map[time.Time]int{}
	for i := range 3000 {
		starts[checks.Schedule(&rules.Check{Name: strconv.Itoa(i), Every: 30 * time.Second}).Next(time.Unix(0, 0))]++
	}
	assert.Len(t, starts, 30)
	for start, n := range starts {
		assert.Zero(t, start.Nanosecond())
		assert.InDelta(t, 100, n, 40)
	}
}

func TestUptimeOverAMonth(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		api := new(target)
		all := watching(api)
		all.Checks[0].Every = 12 * time.Hour
		var last checks.Detail
		for day := range 40 {
			api.set(day >= 36, nil)
			replica := c.Start(1, all) // a check that is overdue runs at once
			time.Sleep(time.Second)
			last = detail(t, replica.Runner)
			replica.Stop(0)
			time.Sleep(24*time.Hour - time.Second)
		}
		assert.Zero(t, *last.Uptime.Day)
		assert.InDelta(t, 0.45, *last.Uptime.Week, 0.06)
		assert.InDelta(t, 0.87, *last.Uptime.Month, 0.01)
		assert.Len(t, last.Days, 31)
		assert.InDelta(t, 0.02, last.Days[0].MeanLatencySeconds, 1e-9)
		assert.Equal(t, []checks.Finding{{
			Name: "CheckFailed", Labels: map[string]string{}, Summary: "*** refused", Description: "see ***",
			Firing: true, Since: last.Findings[0].Since, BadRuns: 4,
		}}, last.Findings)
		assert.Equal(t, "2000-02-06", last.Findings[0].Since.Format(time.DateOnly))
		assert.Equal(t, "sent ***", last.Output)
	})
}

func TestManyMeasurementsAreKeptAndTheLargestPlotted(t *testing.T) {
	onFakeTime(t, func(t *testing.T, c *cluster) {
		measurements := []plugins.Measurement{{Name: "unknown", Value: math.NaN()}, {Name: "odd name"}, {Name: "odd-name"}}
		for i := range 15_000 {
			measurements = append(measurements, plugins.Measurement{
				Name: []string{"lag", "offset", "age"}[i%3], Labels: map[string]string{"partition": strconv.Itoa(i / 3)}, Value: float64(i),
			})
		}
		all := watching(runnertest.CheckFunc(func(context.Context, plugins.Run) (plugins.Result, error) {
			return plugins.Result{Measurements: measurements, State: make([]byte, checks.MaxState)}, nil
		}))
		all.Checks[0].Every = time.Minute
		replica := c.Start(1, all)
		time.Sleep(3 * time.Minute)
		got := detail(t, replica.Runner)
		assert.Len(t, got.Measurements, 15_002)
		require.Len(t, got.Series, checks.SampleSize)
		worst := slices.IndexFunc(got.Series, func(s checks.Series) bool { return s.Name == "lag" && s.Labels["partition"] == "4999" })
		require.GreaterOrEqual(t, worst, 0)
		assert.Len(t, got.Series[worst].Points, len(got.Recent))
		assert.Equal(t, 14_997.0, got.Series[worst].Points[0].Value)
		_, err := json.Marshal(got)
		assert.NoError(t, err)

		n, err := testutil.GatherAndCount(replica.Metrics, "belfry_measured_lag", "belfry_measured_odd_name")
		require.NoError(t, err)
		assert.Equal(t, 5001, n)

		page, err := replica.Runner.List(t.Context(), checks.Query{Search: "AP"})
		require.NoError(t, err)
		assert.Equal(t, []checks.Check{got.Check}, page.Items)
		_, err = replica.Runner.Detail(t.Context(), "nothing")
		assert.ErrorIs(t, err, checks.ErrUnknownCheck)
	})
}
