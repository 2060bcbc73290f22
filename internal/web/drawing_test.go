package web

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/prose"
)

var noon = time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)

func TestWords(t *testing.T) {
	for want, got := range map[string]string{
		"4 min ago": relative(noon.Add(-4*time.Minute-50*time.Second), noon), "in 3 h": relative(noon.Add(3*time.Hour), noon),
		"just now": relative(noon, noon), "1,005,000": number(1_005_000), "-1,200": prose.Number(-1200), "2.5": number(2.54),
		"35 ms": seconds(0.035), "7 min": seconds(420), "0 s": seconds(0), "99.99%": percent(0.999999), "100%": percent(1),
		"bøf…": prose.Cut(3, "bøffer"),
	} {
		assert.Equal(t, want, got)
	}
}

func TestAPlotDrawsNoLineThroughAGap(t *testing.T) {
	at := func(minutes int, value float64) point {
		return point{at: noon.Add(time.Duration(minutes) * time.Minute), value: value}
	}
	p := plotOf("Lag", inNumbers, time.FixedZone("", 3600), 2*time.Minute, series{points: []point{at(0, 0), at(1, 100), at(10, 190)}})
	assert.Equal(t, []string{"200", "100", "0"}, p.Y)
	assert.Equal(t, []string{"13:00", "13:05", "13:10"}, p.X)
	assert.Equal(t, "M 0.00,100.0 10.00,50.0", p.Lines[0].Path)
	assert.Equal(t, "M 100.00,5.0h0", p.Lines[0].Dots)

	assert.Equal(t, "M 100.00,100.0h0", plotOf("Lag", inSeconds, time.UTC, 0, series{points: []point{at(0, 0)}}).Lines[0].Dots)
	assert.Nil(t, plotOf("Lag", inSeconds, time.UTC, 0, series{}))
}

func TestUptimeCountsOnlyWhatIsOnRecord(t *testing.T) {
	hours := []checks.Period{{Start: noon.Add(-5 * time.Hour), Runs: 1}, {Start: noon.Add(-2 * time.Hour), Runs: 4, OK: 3}, {Start: noon, Runs: 2, OK: 2}}
	assert.Equal(t, []float64{1, -1, 0.75}, sharesOf(hours, noon.Add(time.Minute), time.Hour, 3))

	assert.Nil(t, heartbeatUptime(heartbeats.Detail{}, noon))
	drawn := heartbeatUptime(heartbeats.Detail{
		History:  []heartbeats.Entry{{At: noon.Add(-48 * time.Hour)}},
		Downtime: []heartbeats.Span{{From: noon.Add(-2 * time.Hour)}, {From: noon.Add(-10 * time.Hour), To: noon.Add(-10*time.Hour + time.Minute)}},
	}, noon)
	assert.Contains(t, drawn.Strip, "45 were all up, 1 at least 90% up, 2 worse")
}
