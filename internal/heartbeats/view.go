package heartbeats

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

// Status says in a word how a heartbeat is.
type Status string

// The statuses. Only the last two are alerts.
const (
	StatusNew     Status = "new" // it has not finished yet, and is not late
	StatusUp      Status = "up"
	StatusRunning Status = "running"
	StatusLate    Status = "late" // past its time, and not yet judged missed
	StatusMissed  Status = "missed"
	StatusFailed  Status = "failed"
)

// Summary is a heartbeat as people see it. Its times are in Timezone.
type Summary struct {
	Name         string            `json:"name"`
	Labels       map[string]string `json:"labels"`
	Schedule     string            `json:"schedule"`
	Timezone     string            `json:"timezone"`
	GraceSeconds float64           `json:"grace_seconds"`
	Status       Status            `json:"status"`
	// Problem is the summary of the alert that fires.
	Problem      string    `json:"problem,omitempty"`
	LastPing     time.Time `json:"last_ping,omitzero"`
	LastSuccess  time.Time `json:"last_success,omitzero"`
	RunningSince time.Time `json:"running_since,omitzero"`
	// Expected is when the next ping is due, and Deadline is when it counts as missed.
	Expected       time.Time `json:"expected,omitzero"`
	Deadline       time.Time `json:"deadline,omitzero"`
	LastRunSeconds float64   `json:"last_run_seconds,omitempty"`
	// Uptime is from 0 to 1, over the last 30 days at most.
	Uptime float64 `json:"uptime"`
}

// Detail is a Summary with its past, newest first.
type Detail struct {
	Summary
	History  []Entry `json:"history"`
	Downtime []Span  `json:"downtime"`
}

// List returns the heartbeats in the order of the rules.
func (m *Monitor) List(ctx context.Context) ([]Summary, error) {
	set := m.rules.Load()
	summaries := make([]Summary, 0, len(set.list))
	for batch := range slices.Chunk(set.list, batchSize) {
		states, err := m.read(ctx, batch)
		if err != nil {
			return nil, err
		}
		for i := range batch {
			summaries = append(summaries, m.summarize(&batch[i], states[i], zoneOf(&batch[i], set.zone)))
		}
	}
	return summaries, nil
}

// Detail returns one heartbeat, or ErrUnknown.
func (m *Monitor) Detail(ctx context.Context, name string) (Detail, error) {
	set := m.rules.Load()
	rule := set.byName[name]
	if rule == nil {
		return Detail{}, ErrUnknown
	}
	states, err := m.read(ctx, []rules.Heartbeat{*rule})
	if err != nil {
		return Detail{}, err
	}
	log, err := m.store.ReadLog(ctx, keyOf(name), 0, -1)
	if err != nil {
		return Detail{}, err
	}
	zone := zoneOf(rule, set.zone)
	detail := Detail{Summary: m.summarize(rule, states[0], zone), History: []Entry{}, Downtime: []Span{}}
	for _, data := range slices.Backward(log) {
		entry := decode[Entry](data)
		entry.At = entry.At.In(zone)
		detail.History = append(detail.History, entry)
	}
	// Pings that waited for the store are written after newer ones.
	slices.SortStableFunc(detail.History, func(a, b Entry) int { return b.At.Compare(a.At) })
	for _, span := range slices.Backward(states[0].Downtime) {
		detail.Downtime = append(detail.Downtime, Span{From: span.From.In(zone), To: span.To.In(zone)})
	}
	return detail, nil
}

func (m *Monitor) read(ctx context.Context, list []rules.Heartbeat) ([]State, error) {
	keys := make([]store.Key, len(list))
	for i := range list {
		keys[i] = keyOf(list[i].Name)
	}
	records, err := m.store.Read(ctx, keys)
	states := make([]State, len(records))
	for i, record := range records {
		states[i] = decode[State](record.Value)
	}
	return states, err
}

func (m *Monitor) summarize(rule *rules.Heartbeat, state State, zone *time.Location) Summary {
	now := m.store.Now()
	if state.Schedule != scheduleOf(rule) { // show what the coming review makes of it
		state, _ = Step(rule, state, Event{Now: now, Zone: zone})
	}
	summary := Summary{
		Name: rule.Name, Labels: rule.Labels.Map(), Schedule: state.Schedule, Timezone: zone.String(),
		GraceSeconds: rule.Grace.Seconds(), LastRunSeconds: state.LastRunTime.Seconds(), Uptime: state.Uptime(now),
		LastPing: state.LastPing.In(zone), LastSuccess: state.LastSuccess.In(zone), RunningSince: state.Running.At.In(zone),
		Expected: state.Expected.In(zone), Deadline: state.Deadline(rule, *m.gaps.Load()).In(zone),
	}
	switch {
	case state.Failed.fires():
		summary.Status, summary.Problem = StatusFailed, state.Failed.Summary
	case state.Missed.fires():
		summary.Status, summary.Problem = StatusMissed, state.Missed.Summary
	case !state.Running.At.IsZero():
		summary.Status = StatusRunning
	case !state.Expected.IsZero() && now.After(state.Expected):
		summary.Status = StatusLate
	case state.LastFinish.IsZero():
		summary.Status = StatusNew
	default:
		summary.Status = StatusUp
	}
	return summary
}
