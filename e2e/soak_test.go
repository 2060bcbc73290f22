package e2e

import (
	"flag"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var soak = flag.Duration("soak", 0, "run the long form of the faults for this long")

// gauge is something that must level off, give or take its slack.
type gauge struct {
	name    string
	slack   float64
	read    func() float64
	samples []float64
}

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("the long form needs -soak, such as -soak 20m -timeout 30m")
	}
	if deadline, ok := t.Deadline(); ok {
		require.Greater(t, time.Until(deadline), *soak+3*time.Minute, "give a longer -timeout")
	}
	r := withRedis(t)
	trial := startTrial(r, r.redisURL)
	// The first replica is never restarted and Redis is emptied only at the start, so that a leak can add up.
	veteran, end := trial.replicas[0], time.Now().Add(*soak)
	trial.endure(redisEmpties)
	faults := []fault{redisRestarts, kill9(2), redisHangs, sigstop(0), redisFills, rollingRestart(1), redisRefuses, killInOutage, redisSlows, redisCrawls}
	metric := func(name string) func() float64 { return func() float64 { return veteran.Metric(name) } }
	gauges := []*gauge{
		{name: "resident bytes", slack: 4 << 20, read: metric("process_resident_memory_bytes")},
		{name: "goroutines", slack: 10, read: metric("go_goroutines")},
		{name: "file descriptors", slack: 10, read: metric("process_open_fds")},
		{name: "Redis keys", slack: 50, read: func() float64 { return float64(r.redis.Do("DBSIZE").(int64)) }},
		{name: "bytes in the data folder", slack: 1 << 20, read: func() float64 { return r.sizeOf(veteran.DataDir) }},
	}
	for i := 0; i < 4 || time.Now().Before(end); i++ {
		trial.endure(faults[i%len(faults)])
		for _, g := range gauges {
			g.samples = append(g.samples, g.read())
		}
	}
	trial.judge()

	for _, g := range gauges {
		// Pools swell after a fault and shrink again. A leak lifts the floor.
		early, late := slices.Max(g.samples[:len(g.samples)/2]), slices.Min(g.samples[len(g.samples)*3/4:])
		t.Logf("%s: the peak of the first half is %.0f, and the floor of the last quarter %.0f; samples: %.0f", g.name, early, late, g.samples)
		assert.Positive(t, early, g.name)
		assert.LessOrEqual(t, late, 1.2*early+g.slack, "%s did not level off", g.name)
	}
}

func (r *rig) sizeOf(dir string) (size float64) {
	require.NoError(r, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}
