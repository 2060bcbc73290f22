package jobs

import (
	"slices"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/internal/times"
)

// outage is what a replica changed in its own copy of a state, as far as the copy
// does not tell. The functions here make those changes, in an outage or not.
type outage struct {
	covered []span
	// touched holds the ids of the runs that were added, changed or removed, less
	// those that came and went long ago, of which the store cannot have heard.
	touched       []uint64
	raised, cured troubles
}

func (o *outage) Fields(c *codec.Codec) {
	codec.List(c, &o.covered, (*span).Fields)
	codec.List(c, &o.touched, func(id *uint64, c *codec.Codec) { codec.Int(c, id) })
	codec.Int(c, &o.raised)
	codec.Int(c, &o.cured)
}

// touchedKept is how many of an outage's first runs stay in touched. A commit that
// failed may have been applied all the same, but only before the breaker opened.
const touchedKept = 4 * maxOverlapping

func cover(t *turn, j *job, done span) {
	t.State.cover(j.Schedule, done)
	if !t.Offline {
		return
	}
	covered := &t.State.alone.covered
	if n := len(*covered); n > 0 && !(span{(*covered)[n-1].Until, done.After}).holdsWindow(j.Schedule) {
		(*covered)[n-1].Until = done.Until
	} else {
		*covered = append(*covered, done)
	}
}

func put(t *turn, r run) {
	t.State.put(r)
	touch(t, r.ID)
}

func remove(t *turn, id uint64) {
	t.State.remove(id)
	touch(t, id)
}

func touch(t *turn, id uint64) {
	s := t.State
	if !t.Offline {
		return
	}
	if i := slices.Index(s.alone.touched, id); i < 0 {
		s.alone.touched = append(s.alone.touched, id)
	} else if i >= touchedKept && s.find(id) < 0 {
		s.alone.touched = slices.Delete(s.alone.touched, i, i+1)
	}
}

// merge tells the stored state what this replica did alone, so that no replica
// takes those windows for missed, runs them again, or takes their runs for lost.
func (r *Runner) merge(t *turn, local *state) {
	s, did := t.State, local.alone
	t.Durable()
	if j := r.job(t.Name); j != nil && j.when == local.When {
		if s.When != local.When {
			s.When, s.Window, s.Gaps = local.When, times.Later(s.Window, local.Window), nil
		}
		for _, done := range did.covered {
			s.cover(j.Schedule, done)
		}
	}
	for _, id := range did.touched {
		mergeRun(s, local, id)
	}
	s.Followed = times.Later(s.Followed, local.Followed)
	for _, h := range local.Handovers {
		if !slices.ContainsFunc(s.Handovers, h.same) {
			s.Handovers = append(s.Handovers, h)
		}
	}
	// Good news does not undo bad news that came after it.
	if !s.TroubleAt.After(local.SucceededAt) {
		resolve(t, did.cured&^did.raised)
	}
	s.Open |= did.raised
	s.TroubleAt, s.SucceededAt = times.Later(s.TroubleAt, local.TroubleAt), times.Later(s.SucceededAt, local.SucceededAt)
}

func mergeRun(stored, local *state, id uint64) {
	mine, theirs := local.find(id), stored.find(id)
	if mine < 0 {
		stored.remove(id)
		return
	}
	r := local.Runs[mine]
	if theirs >= 0 {
		r.CancelledBy = stored.Runs[theirs].CancelledBy
	}
	stored.put(r)
}
