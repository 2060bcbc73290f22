package pagerduty

import (
	"encoding/json"
	"slices"

	"github.com/belfry-alerts/belfry/plugins"
)

// pages is what an incident has opened in PagerDuty. A trigger under a key that is
// open pages nobody, so each rise in priority takes a key of its own.
type pages struct {
	// Highest is the highest priority so far, and empty if that is not known.
	Highest plugins.Priority `json:"highest,omitempty"`
	// Rises holds the priorities that the incident rose to, in order.
	Rises []plugins.Priority `json:"rises,omitempty"`
}

// pagesOf adds a notification to what its state says.
func pagesOf(n *plugins.Notification) pages {
	var p pages
	_ = json.Unmarshal(n.State, &p) // with no state, nothing is known
	switch {
	case p.Highest == "" && n.Status == plugins.Resolved:
		// Any of them may be open, and PagerDuty drops the resolve of one that is not.
		p.Rises = []plugins.Priority{plugins.P3, plugins.P2, plugins.P1, plugins.P0}
	case p.Highest == "" && n.Reason != plugins.ReasonPriorityRose:
		p.Highest = n.Priority
	case p.Highest == "" || n.Priority.Above(p.Highest):
		p.Highest, p.Rises = n.Priority, append(p.Rises, n.Priority)
	}
	return p
}

// keysFor returns the newest key for a trigger, and otherwise all, newest first.
func (p pages) keysFor(action string, n *plugins.Notification) (keys []string) {
	for _, priority := range slices.Backward(p.Rises) {
		keys = append(keys, n.Subject+"-"+string(priority))
	}
	if keys = append(keys, n.Subject); action == trigger {
		return keys[:1]
	}
	return keys
}
