package simulation

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/jobs"
)

// longestRun is how long after its window a run may still have no record.
const longestRun = 15 * time.Second

// checkJob is promises 1, 2 and 6 for jobs: each window runs once and has a true record.
func (v *verdict) checkJob(name string, period time.Duration) {
	for window := period; window < v.ended-longestRun; window += period {
		runs := slices.DeleteFunc(slices.Clone(v.runs), func(r jobRun) bool { return r.job != name || r.window != window })
		for i := 1; i < len(runs); i++ {
			if v.totals["doubled"]++; !v.mayDouble(runs[i-1], runs[i]) {
				v.report(doubledRun, name, "window %v ran on r%d and on r%d", window, runs[i-1].replica, runs[i].replica)
			}
		}
		at := v.began.Add(window)
		i := slices.IndexFunc(v.histories[name], func(r jobs.Record) bool {
			return r.Window.Equal(at) || r.Count > 0 && !at.Before(r.FirstWindow) && !at.After(r.Window)
		})
		if i < 0 {
			v.report(badRecord, name, "window %v has none", window)
		} else if outcome := v.histories[name][i].Outcome; !v.mayRecord(name, window, outcome, len(runs) > 0) {
			v.report(badRecord, name, "window %v had %d runs, and is recorded as %s", window, len(runs), outcome)
		}
	}
}

func (v *verdict) mayDouble(first, second jobRun) bool {
	alone := func(r jobRun) bool { return v.during(r.window, r.at, r.replica, outages...) }
	return v.during(first.window, second.at, everyReplica, lostWrites) || first.job != "bill" && (alone(first) || alone(second))
}

func (v *verdict) mayRecord(name string, window time.Duration, outcome jobs.Outcome, ran bool) bool {
	troubled := func(kinds ...faultKind) bool {
		return v.during(window-longestRun, window+longestRun, everyReplica, kinds...)
	}
	interrupted := troubled(kill, restart, pause, lostWrites)
	switch outcome {
	case jobs.Succeeded:
		return ran
	case jobs.Failed:
		return ran || troubled(restart)
	case jobs.Skipped:
		// One replica skipped it while another ran it alone, whose account of that was then lost.
		return !ran || troubled(outages...) && v.during(window, v.ended, everyReplica, kill, restart, lostWrites)
	default:
		// Without the store a job runs all the same, unless it is one that waits.
		return interrupted || (ran || name == "bill") && troubled(outages...)
	}
}
