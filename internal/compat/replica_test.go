package compat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const rulesText = `
notifiers:
  - {name: ops, type: fake}
  - {name: down, type: fake}
  - {name: strict, type: fake}
routes:
  - {match: {alertname: Undelivered}, notify: [down]}
  - {match: {alertname: Refused}, notify: [strict]}
  - {match: {alertname: Grouped}, notify: [ops], group_by: [alertname], group_wait: 10s, group_interval: 30s}
  - notify: [ops]
jobs:
  - {name: report, every: 20s, type: fake}
checks:
  - {name: api, every: 10s, type: fake, failures: 2}
heartbeats:
  - {name: backup, every: 1m, grace: 10s}
`

// replica is the parts of the daemon that store anything. It lives in a synctest bubble.
type replica struct {
	*engine.Engine
	t          *testing.T
	jobs       *jobs.Runner
	checks     *checks.Runner
	heartbeats *heartbeats.Monitor
	// troubled says that the job, the check and two notifiers fail.
	troubled bool

	mu   sync.Mutex
	sent []plugins.Notification
	runs []plugins.Run
}

// newReplica takes a nil shared store for a replica that is alone.
func newReplica(t *testing.T, shared, local store.Store, troubled bool) *replica {
	r := &replica{t: t, troubled: troubled}
	opts := runner.Options{
		Store: shared, Replica: "one", Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
		Redact: func(text string) string { return text },
	}
	if shared == nil {
		opts.Store = local
	}
	var err error
	r.Engine, err = engine.New(t.Context(), engine.Options{Shared: shared, Local: local, Console: r, Redact: opts.Redact, Log: opts.Log, Metrics: opts.Metrics})
	require.NoError(t, err)
	opts.Alerts = r.Engine
	r.jobs, r.checks = jobs.New(opts), checks.New(opts)
	r.heartbeats = heartbeats.New(heartbeats.Options{Store: opts.Store, Alerts: r.Engine, Redact: opts.Redact, Log: opts.Log, Metrics: opts.Metrics})

	fake := plugins.Info{Name: "fake"}
	loaded, err := rules.Parse("rules.yaml", []byte(rulesText), rules.Options{Types: plugins.Catalog{
		Notifiers: []plugins.NotifierType{{Info: fake, New: func(plugins.Config) (plugins.Notifier, error) { return r, nil }}},
		Checks:    []plugins.CheckType{{Info: fake, New: func(plugins.Config) (plugins.Check, error) { return r, nil }}},
	}})
	require.NoError(t, err)
	r.SetRules(loaded)
	r.jobs.SetRules(loaded)
	r.checks.SetRules(loaded)
	r.heartbeats.SetRules(loaded)
	return r
}

// runFor runs every loop for a while.
func (r *replica) runFor(length time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	var running sync.WaitGroup
	for _, loop := range append(slices.Collect(maps.Values(r.Loops())), r.jobs.Run, r.checks.Run, r.heartbeats.Run) {
		running.Go(func() { assert.NoError(r.t, loop(ctx, func() {})) })
	}
	running.Wait()
}

func (r *replica) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	r.jobs.Drain(ctx)
	r.checks.Drain(ctx)
	time.Sleep(time.Second) // for what lingers before it is written
}

func (r *replica) Notify(_ context.Context, n plugins.Notification) (plugins.Receipt, error) {
	switch {
	case r.troubled && n.Notifier == "down":
		return plugins.Receipt{}, errors.New("answered 503")
	case r.troubled && n.Notifier == "strict":
		return plugins.Receipt{}, plugins.Permanent(errors.New("answered 400"))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sent = append(r.sent, n)
	return plugins.Receipt{State: []byte("thread of " + n.Alerts[0].Name)}, nil
}

func (r *replica) Check(_ context.Context, run plugins.Run) (plugins.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs = append(r.runs, run)
	result := plugins.Result{Output: "output of " + run.Name, State: []byte("offset 42"), Measurements: []plugins.Measurement{{Name: "lag_seconds", Value: 7}}}
	if r.troubled {
		result.Findings = []plugins.Finding{{Summary: "it is down"}}
	}
	return result, nil
}

// told returns each alert in each message so far, as "notifier: Name status".
func (r *replica) told() (told []string) {
	for _, n := range r.sent {
		for _, a := range n.Alerts {
			told = append(told, fmt.Sprintf("%s: %s%s %s", n.Notifier, a.Name, a.Labels["n"], a.Status))
		}
	}
	return told
}

func (r *replica) message(name string) plugins.Notification {
	i := slices.IndexFunc(r.sent, func(n plugins.Notification) bool { return n.Alerts[0].Name == name })
	require.GreaterOrEqual(r.t, i, 0, "nothing was sent about %s", name)
	return r.sent[i]
}

// input is about the alert with a name and, if n is not empty, the label n.
func input(kind alerts.Kind, name, n string) alerts.Input {
	return alerts.Input{Kind: kind, Body: alerts.Body{
		Labels:  labels.FromMap(map[string]string{labels.AlertName: name, "host": "db1", "n": n}),
		Summary: "summary of " + name, Description: "blåbær\nsecond line", URL: "https://example.com/" + name,
		Annotations: labels.FromMap(map[string]string{"runbook": "page 7"}),
	}}
}

func (r *replica) say(in alerts.Input) alerts.Result {
	results, err := r.Apply(context.Background(), []alerts.Input{in})
	require.NoError(r.t, err)
	return results[0]
}

func (r *replica) idOf(name string) alerts.ID {
	in := input(alerts.Raise, name, "")
	alerts.Identify(&in, r.Rules())
	return in.ID
}
