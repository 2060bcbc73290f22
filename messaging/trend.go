package messaging

import (
	"fmt"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
)

// trendSteps is how many periods max_lag is cut into.
const trendSteps = 5

// trend finds groups that move but fall behind. It compares the lowest backlog
// of each period, which the sawtooth of periodic commits does not disturb.
type trend struct {
	// periods ends with the one under way.
	periods []period
	growing bool
	// proven says that the group has been seen to keep up.
	proven bool
}

type period struct {
	start   time.Time
	lowest  int64
	arrived Count
}

func (t *trend) judge(g groupRun, moving []Partition, maxLag time.Duration) {
	if g.complete() {
		t.record(g, maxLag/trendSteps)
	}
	rest := loadOf(moving, g.allowed)
	age, known := rest.age(g.now)
	if !known {
		age = t.leastAge(g)
	}
	// More traffic means more messages in flight. Growth matters once they also wait.
	delayed := age > max(maxLag/10, g.interval)
	enough := len(t.periods) > trendSteps
	t.growing = enough && delayed && t.rises()
	t.proven = t.proven || enough || g.complete() && known && !delayed
	switch {
	case len(moving) < len(g.Partitions) && (!known || age <= maxLag):
		g.unsure(ConsumerLagging) // The stall is the finding.
	case age > maxLag:
		g.report(ConsumerLagging, fmt.Sprintf("The oldest message has waited at least %s, and max_lag is %s.", span(age), span(maxLag)))
	case t.growing:
		first := t.periods[0]
		g.report(ConsumerLagging, fmt.Sprintf("The backlog has kept growing for %s, from %s.", span(g.now.Sub(first.start)), plural(first.lowest, "message")))
	case !g.complete() || !t.proven:
		g.unsure(ConsumerLagging)
	}
}

func (t *trend) record(g groupRun, step time.Duration) {
	if !g.waiting {
		t.periods = nil
		return
	}
	// Runs jitter, so a period a little short still counts as whole.
	if n := len(t.periods); n > 0 && g.now.Sub(t.periods[n-1].start) < step-step/20 {
		t.periods[n-1].lowest = min(t.periods[n-1].lowest, g.messages)
		return
	}
	t.periods = append(t.periods, period{start: g.now, lowest: g.messages, arrived: g.Arrived})
	t.periods = t.periods[max(len(t.periods)-trendSteps-2, 0):]
}

// rises asks for a rise in nearly every period at first, and then only for one overall.
func (t *trend) rises() bool {
	recent := t.periods[len(t.periods)-trendSteps-1:]
	var dips int
	for i, p := range recent[1:] {
		if p.lowest <= recent[i].lowest {
			dips++
		}
	}
	lowest := recent[trendSteps].lowest
	return lowest > recent[0].lowest && (t.growing || dips <= 1 && lowest > recent[trendSteps-2].lowest)
}

// leastAge bounds the age of a backlog without timestamps: if more messages wait
// than have arrived since some moment, one of them is from before it.
func (t *trend) leastAge(g groupRun) time.Duration {
	for _, p := range t.periods {
		if since := g.Arrived.N - p.arrived.N; g.Arrived.Known && p.arrived.Known && since >= 0 && g.messages > since {
			return g.now.Sub(p.start)
		}
	}
	return 0
}

func (t *trend) fields(c *codec.Codec) {
	codec.Bool(c, &t.growing)
	codec.Bool(c, &t.proven)
	codec.List(c, &t.periods, func(p *period, c *codec.Codec) {
		codec.Time(c, &p.start)
		codec.Int(c, &p.lowest)
		p.arrived.fields(c)
	})
}
