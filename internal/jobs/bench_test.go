package jobs_test

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store/redis"
)

// BenchmarkWindow has three replicas on a real Redis run jobs that do nothing and
// are due together. An iteration is one window; the CPU time is this process's.
func BenchmarkWindow(b *testing.B) {
	const interval = 2 * time.Second
	for _, size := range []int{500, 5000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			c := runnertest.NewCluster(b, jobs.New)
			shared, err := redis.Open(testkit.Redis(b).URL, "bench", redis.Options{})
			require.NoError(b, err)
			b.Cleanup(func() { require.NoError(b, shared.Close()) })
			c.Store = shared
			type start struct{ window, at time.Time }
			starts, all := make(chan start, 20*size), having()
			for i := range size {
				job := every(interval, runnertest.CheckFunc(func(_ context.Context, run plugins.Run) (plugins.Result, error) {
					starts <- start{run.Window, time.Now()}
					return plugins.Result{Output: "200 OK"}, nil
				}))
				job.Name = "job-" + strconv.Itoa(i)
				all.Jobs = append(all.Jobs, job)
			}
			c.Start(3, all)
			// Replicas look at every job each second until they have settled.
			time.Sleep(time.Until(time.Now().Truncate(interval).Add(6*interval + 3*interval/4)))
			for len(starts) > 0 {
				<-starts
			}
			var delays []time.Duration
			before := runnertest.CPU(b)
			for b.Loop() {
				time.Sleep(interval)
				for range size {
					s := <-starts
					delays = append(delays, s.at.Sub(s.window))
				}
			}
			slices.Sort(delays)
			b.ReportMetric(float64((runnertest.CPU(b)-before).Microseconds())/float64(len(delays)), "cpu-µs/run")
			b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms-late")
			require.Empty(b, c.Said())
		})
	}
}
