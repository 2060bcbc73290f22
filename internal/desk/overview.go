package desk

import (
	"context"
	"time"

	"github.com/belfry-alerts/belfry/internal/live"
	"github.com/belfry-alerts/belfry/plugins"
)

// Overview is a page of alerts, with how many the other states and priorities hold.
type Overview struct {
	Page[Alert]
	// ByPriority counts the alerts in the state that was asked for.
	ByPriority map[plugins.Priority]int
	// ByState counts the firing alerts of every priority. It is empty when the ended ones were asked for.
	ByState map[string]int
	// Worst is the highest priority among the open alerts.
	Worst plugins.Priority
}

// Overview is Alerts for one priority, or for all if that is empty. It counts in the
// same pass, since a pass over 100,000 alerts is most of the time that a page may take.
func (d *Desk) Overview(ctx context.Context, q AlertQuery, priority plugins.Priority) (Overview, error) {
	var firing, open, acknowledged, muted int
	view := Overview{ByPriority: map[plugins.Priority]int{}}
	fits, err := stateFilter(q.State)
	if err != nil {
		return view, err
	}
	now := d.Now()
	standingOf := d.standingAt(now)
	page, err := d.list(ctx, q, now, func(e *live.Entry) bool {
		is := standingOf(e)
		firing, acknowledged, muted = firing+1, acknowledged+one(is.acknowledged), muted+one(is.muted)
		if is.open() {
			if open++; e.Priority.Above(view.Worst) {
				view.Worst = e.Priority
			}
		}
		if fits != nil && !fits(is) {
			return false
		}
		view.ByPriority[e.Priority]++
		return priority == "" || e.Priority == priority
	})
	if view.Page = page.Page; q.State != StateEnded {
		view.ByState = map[string]int{StateFiring: firing, StateOpen: open, StateAcknowledged: acknowledged, StateMuted: muted}
	}
	return view, err
}

func one(counts bool) int {
	if counts {
		return 1
	}
	return 0
}

// standing is what people have done about a firing alert.
type standing struct{ acknowledged, muted bool }

func (s standing) open() bool { return !s.acknowledged && !s.muted }

func (d *Desk) standingAt(now time.Time) func(*live.Entry) standing {
	muted := d.Engine.MutedAt(now)
	return func(e *live.Entry) standing { return standing{e.Acknowledged(now), muted(e.Labels, e.Priority)} }
}

// stateFilter returns nil for a state that leaves no alert out.
func stateFilter(state string) (func(standing) bool, error) {
	switch state {
	case "", StateFiring, StateEnded:
		return nil, nil
	case StateOpen:
		return standing.open, nil
	case StateAcknowledged:
		return func(s standing) bool { return s.acknowledged }, nil
	case StateMuted:
		return func(s standing) bool { return s.muted }, nil
	default:
		return nil, BadRequest("state: %.40q is not firing, open, acknowledged, muted or ended", state)
	}
}
