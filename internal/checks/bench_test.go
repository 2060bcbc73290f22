package checks_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/runner/runnertest"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store/embedded"
)

// BenchmarkSecond has one replica run 100 checks a second that do nothing, and keep their results on disk.
func BenchmarkSecond(b *testing.B) {
	const size = 100
	c := runnertest.NewCluster(b, checks.New)
	disk, err := embedded.Open(b.TempDir(), embedded.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, disk.Close()) })
	c.Store = disk
	ran, all := make(chan struct{}, 10*size), new(rules.Rules)
	for i := range size {
		rule := watching(runnertest.CheckFunc(func(context.Context, plugins.Run) (plugins.Result, error) {
			ran <- struct{}{}
			return plugins.Result{Output: "200 OK", Measurements: []plugins.Measurement{{Name: "latency_seconds", Value: 0.001}}}, nil
		})).Checks[0]
		rule.Name, rule.Every = "check-"+strconv.Itoa(i), time.Second
		all.Checks = append(all.Checks, rule)
	}
	c.Start(1, all)
	before := runnertest.CPU(b)
	for b.Loop() {
		for range size {
			<-ran
		}
	}
	b.ReportMetric(float64((runnertest.CPU(b)-before).Microseconds())/float64(b.N*size), "cpu-µs/run")
}
