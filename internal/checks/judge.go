package checks

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// The alerts that are not named by a finding.
const (
	AlertFailed   = "CheckFailed"
	AlertBroken   = "CheckBroken"
	AlertOverflow = "CheckOverflow"
)

const (
	// EventStays is how long the alert about an event fires after the event was last seen.
	EventStays = 15 * time.Minute
	// MaxFindings is how many findings of one check are followed singly.
	MaxFindings = 1000
	maxSummary  = 500
)

// Count is where one finding stands against the check's thresholds.
type Count struct {
	Key     labels.Set
	Summary string
	// Bad and Good are runs in a row. One of them is zero.
	Bad, Good int
	Firing    bool
	// Since is when it was first seen, and StaysUntil when an event may resolve.
	Since, StaysUntil time.Time
}

// Judge applies a check's thresholds to one run, which had these findings and,
// if it could not look, an error. It returns the new counts and what to tell the
// engine. It is pure, and leaves counts as they are.
func Judge(rule *rules.Check, counts []Count, findings []plugins.Finding, failure error, now time.Time) ([]Count, []alerts.Input) {
	if len(counts) == 0 && len(findings) == 0 && failure == nil {
		return nil, nil
	}
	j := judgement{
		rule: rule, now: now, counts: slices.Clone(counts),
		index: map[labels.Set]int{}, met: map[labels.Set]bool{}, unknown: map[labels.Set]bool{},
	}
	for i, count := range counts {
		j.index[count.Key] = i
	}
	left := 0
	for _, finding := range findings {
		if !j.see(finding, len(j.counts) < MaxFindings) {
			left++
		}
	}
	if left > 0 {
		j.see(plugins.Finding{Name: AlertOverflow, Summary: fmt.Sprintf("Check %s has %d findings beyond the %d that it follows", rule.Name, left, MaxFindings)}, true)
	}
	if failure != nil {
		j.see(plugins.Finding{Name: AlertBroken, Summary: fmt.Sprintf("Check %s could not look: %v", rule.Name, failure)}, true)
		return j.counts, j.inputs
	}
	kept := j.counts[:0]
	for _, count := range j.counts {
		if j.met[count.Key] || j.unknown[count.Key] || j.mend(&count) {
			kept = append(kept, count)
		}
	}
	return kept, j.inputs
}

type judgement struct {
	rule   *rules.Check
	now    time.Time
	counts []Count
	index  map[labels.Set]int
	// What this run saw, and what it could not tell.
	met, unknown map[labels.Set]bool
	inputs       []alerts.Input
}

// see counts a finding. It returns false for a new one for which there is no room.
func (j *judgement) see(finding plugins.Finding, room bool) bool {
	key := keyOf(j.rule.Name, finding)
	i, known := j.index[key]
	if finding.Unknown {
		j.unknown[key] = true
		return true
	}
	if j.met[key] || !known && !room {
		return j.met[key]
	}
	if !known {
		i, j.counts = len(j.counts), append(j.counts, Count{Key: key, Since: j.now})
	}
	j.met[key] = true
	count := &j.counts[i]
	count.Bad, count.Good, count.Summary = count.Bad+1, 0, alerts.Cut(finding.Summary, maxSummary)
	if finding.Event {
		count.StaysUntil = j.now.Add(EventStays)
	}
	kind := alerts.Refresh
	if !count.Firing {
		kind, count.Firing = alerts.Raise, finding.Event || count.Bad >= j.rule.Failures
	}
	if count.Firing {
		j.inputs = append(j.inputs, alerts.Input{
			Kind: kind, Origin: alerts.FromWatch, Key: key, Priority: cmp.Or(j.rule.Priority, finding.Priority),
			Body: alerts.Body{Labels: j.rule.Labels, Summary: finding.Summary, Description: finding.Description},
		})
	}
	return true
}

// mend counts a run that did not have the finding, and reports whether it is still followed.
func (j *judgement) mend(count *Count) bool {
	if !count.Firing {
		return false
	}
	count.Bad, count.Good = 0, count.Good+1
	if count.Good < j.rule.Successes || j.now.Before(count.StaysUntil) {
		return true
	}
	j.inputs = append(j.inputs, alerts.Input{Kind: alerts.Resolve, Origin: alerts.FromWatch, Key: count.Key})
	return false
}

// keyOf renames a finding's label if it would pass for one that says whose alert this is.
func keyOf(check string, finding plugins.Finding) labels.Set {
	list := []labels.Label{{Name: labels.AlertName, Value: cmp.Or(finding.Name, AlertFailed)}, {Name: alerts.LabelCheck, Value: check}}
	for name, value := range finding.Labels {
		switch name {
		case labels.AlertName, alerts.LabelCheck, alerts.LabelJob, alerts.LabelHeartbeat:
			name = "target_" + name
		}
		list = append(list, labels.Label{Name: name, Value: value})
	}
	return labels.New(list...)
}
