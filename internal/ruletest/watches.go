package ruletest

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// watch is a check or a heartbeat on fake time.
type watch interface {
	// look returns what the engine is to hear now.
	look(now time.Time) []alerts.Input
	// due is when to look next, zero for never.
	due() time.Time
}

func watchesOf(r *rules.Rules, start time.Time) (watches []watch) {
	for i := range r.Checks {
		watches = append(watches, &checkWatch{rule: &r.Checks[i]})
	}
	for i := range r.Heartbeats {
		heartbeat := &heartbeatWatch{rule: &r.Heartbeats[i], zone: r.Timezone}
		heartbeat.step(start, nil)
		watches = append(watches, heartbeat)
	}
	return watches
}

// checkWatch gives the same result at each of a check's windows, until it is told another.
type checkWatch struct {
	rule     *rules.Check
	findings []plugins.Finding
	failure  error
	counts   []checks.Count
	next     time.Time
}

func (c *checkWatch) set(e *event, now time.Time) error {
	c.findings, c.failure, c.next = nil, nil, checks.Schedule(c.rule).Next(now.Add(-time.Millisecond))
	switch summary := cmp.Or(e.Summary, "the test says so"); strings.ToLower(e.Result) {
	case "ok":
	case "fail":
		c.findings = []plugins.Finding{{Name: e.Finding, Labels: e.Labels, Summary: summary}}
	case "error":
		c.failure = errors.New(summary)
	default:
		return errors.New("a check's `result` is ok, fail or error")
	}
	return nil
}

func (c *checkWatch) look(now time.Time) (inputs []alerts.Input) {
	if c.next.IsZero() || c.next.After(now) {
		return nil
	}
	c.counts, inputs = checks.Judge(c.rule, c.counts, c.findings, c.failure, now)
	if c.next = checks.Schedule(c.rule).Next(now); len(c.counts) == 0 {
		c.next = time.Time{} // more good runs would change nothing
	}
	return inputs
}

func (c *checkWatch) due() time.Time { return c.next }

type heartbeatWatch struct {
	rule  *rules.Heartbeat
	zone  *time.Location
	state heartbeats.State
	pings uint32
}

func (h *heartbeatWatch) step(now time.Time, ping *heartbeats.Received) []alerts.Input {
	h.state, _ = heartbeats.Step(h.rule, h.state, heartbeats.Event{Now: now, Zone: h.zone, Ping: ping})
	inputs := h.state.Inputs(h.rule)
	h.state.Said(h.state.Version)
	return inputs
}

func (h *heartbeatWatch) look(now time.Time) []alerts.Input {
	if due := h.due(); due.IsZero() || due.After(now) {
		return nil
	}
	return h.step(now, nil)
}

func (h *heartbeatWatch) due() time.Time { return h.state.Deadline(h.rule, nil) }
