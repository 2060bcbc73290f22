package jobs

import (
	"slices"
	"strconv"
	"time"

	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// handoverClaim is how long a follower knows that it has had a window.
	handoverClaim = time.Hour
	// maxHandovers bounds what piles up for a follower that no replica can start.
	maxHandovers = 1000
)

// handOver notes a success for each follower. The note commits with the success,
// and goes only when the follower has its run, so a crash between them loses nothing.
func (r *Runner) handOver(t *turn, j *job, window time.Time) {
	s := t.State
	for _, follower := range j.followers {
		s.Handovers = append(s.Handovers, handover{To: follower, Window: window, At: t.Now, Due: t.Now})
	}
	s.Handovers = s.Handovers[max(0, len(s.Handovers)-maxHandovers):]
	r.resumeHandovers(t)
}

// resumeHandovers takes on the handovers that are due.
func (r *Runner) resumeHandovers(t *turn) {
	s, leader := t.State, t.Name
	s.Handovers = slices.DeleteFunc(s.Handovers, func(h handover) bool {
		// By now it is not a rolling deploy: the follower has left the rules.
		return r.job(h.To) == nil && t.Now.Sub(h.At) > handoverClaim
	})
	for i, h := range s.Handovers {
		if !h.Due.After(t.Now) && !r.core.Draining() && r.job(h.To) != nil {
			s.Handovers[i].Due = t.Now.Add(runner.Lease)
			t.Then(func() { r.core.Submit(func(t *turn) { r.follow(t, leader, h) }, h.To) })
		}
	}
}

// follow gives a follower the window in which its leader succeeded.
func (r *Runner) follow(t *turn, leader string, h handover) {
	j, s := r.job(t.Name), t.State
	if j == nil || r.core.Draining() || !j.mayStart(t) && t.Now.Sub(h.At) <= j.CatchUp {
		return
	}
	adopt(s, j, time.Now())
	next := r.newRun(j, h.Window, 1, After, leader)
	switch {
	case t.ClaimLost || j.After != leader || s.Followed.Equal(h.Window):
	case j.mayStart(t):
		s.Followed = h.Window
		t.Claim(store.Claim{Key: "job/" + j.Name + "/after/" + strconv.FormatInt(h.Window.UnixMilli(), 10), TTL: handoverClaim})
		r.runWindow(t, j, next)
	default:
		s.Followed = h.Window
		r.record(t, next.record(Missed, waitedTooLong), "")
		raise(t, j, missed, "missed its run after "+leader+": "+waitedTooLong, "")
	}
	t.Then(func() {
		r.core.Submit(func(t *turn) { t.State.Handovers = slices.DeleteFunc(t.State.Handovers, h.same) }, leader)
	})
}
