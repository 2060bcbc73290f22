package live

import (
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/times"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/rules"
)

// causes holds the firing alerts that inhibit others.
type causes struct {
	when, mute  *labels.Index[*rules.Inhibit]
	none        bool
	longestWait time.Duration
	firing      map[causeKey]map[alerts.ID]string
	// perRule counts each rule's keys in firing. Most rules have none.
	perRule map[*rules.Inhibit]int
}

type causeKey struct {
	rule  *rules.Inhibit
	equal labels.Set
	// mutable marks the causes that their own rule would mute. Those cannot
	// inhibit one another, or two of them would hide each other.
	mutable bool
}

func newCauses(inhibit []rules.Inhibit) *causes {
	c := &causes{
		when: labels.NewIndex[*rules.Inhibit](), mute: labels.NewIndex[*rules.Inhibit](),
		none: len(inhibit) == 0, firing: map[causeKey]map[alerts.ID]string{}, perRule: map[*rules.Inhibit]int{},
	}
	for i := range inhibit {
		c.when.Add(inhibit[i].When, &inhibit[i])
		c.mute.Add(inhibit[i].Mute, &inhibit[i])
		c.longestWait = max(c.longestWait, inhibit[i].Wait)
	}
	return c
}

func (c *causes) keys(set labels.Set) (keys []causeKey) {
	if c.none {
		return nil
	}
	for _, rule := range c.when.Matching(set, nil) {
		keys = append(keys, causeKey{rule, set.Only(rule.Equal...), rule.Mute.Matches(set)})
	}
	return keys
}

func (c *causes) add(id alerts.ID, set labels.Set) {
	for _, key := range c.keys(set) {
		if c.firing[key] == nil {
			c.firing[key] = map[alerts.ID]string{}
			c.perRule[key.rule]++
		}
		c.firing[key][id] = set.Get(labels.AlertName)
	}
}

// remove reports whether the alert was a cause.
func (c *causes) remove(id alerts.ID, set labels.Set) bool {
	keys := c.keys(set)
	for _, key := range keys {
		if delete(c.firing[key], id); len(c.firing[key]) == 0 {
			delete(c.firing, key)
			c.perRule[key.rule]--
		}
	}
	return len(keys) > 0
}

func (c *causes) inhibition(set labels.Set, since, learningUntil, now time.Time) (waiting alerts.Mute) {
	if c.none || len(c.firing) == 0 && !times.Later(since.Add(c.longestWait), learningUntil).After(now) {
		return waiting
	}
	for _, rule := range c.mute.Matching(set, make([]*rules.Inhibit, 0, 16)) {
		until := times.Later(since.Add(rule.Wait), learningUntil)
		if c.perRule[rule] == 0 && !until.After(now) {
			continue
		}
		isCause := rule.When.Matches(set)
		key := causeKey{rule: rule, equal: set.Only(rule.Equal...)}
		found := c.firing[key]
		if len(found) == 0 && !isCause {
			key.mutable = true
			found = c.firing[key]
		}
		for id, name := range found {
			return alerts.Mute{Kind: alerts.Inhibited, By: string(id), Note: name}
		}
		if until.After(now) && until.After(waiting.Until) && !isCause {
			waiting = alerts.Mute{Kind: alerts.AwaitingCause, Until: until}
		}
	}
	return waiting
}

// Inhibition says whether a firing alert inhibits one with these labels, or one is still awaited.
func (x *Index) Inhibition(matchable labels.Set, since, now time.Time) alerts.Mute {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.causes.inhibition(matchable, since, x.learningUntil, now)
}

// IsCause reports whether an alert with these labels inhibits others.
func (x *Index) IsCause(matchable labels.Set) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return len(x.causes.keys(matchable)) > 0
}
