package ruletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/internal/live"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	actor = "the test"
	// reportLife is how far ahead Prometheus puts endsAt at its default settings.
	reportLife = 4 * time.Minute
)

func (r *run) perform(ctx context.Context, e *event) error {
	verbs := []string{e.Fire, e.Report, e.Resolve, e.Recover, e.Ack, e.Silence, e.Check, e.Ping, e.Notifier}
	if verbs = slices.DeleteFunc(verbs, func(object string) bool { return object == "" }); len(verbs) != 1 {
		return errors.New("an event has one of fire, resolve, report, recover, ack, silence, check, ping and notifier")
	}
	switch {
	case e.Ack != "":
		return r.acknowledge(ctx, e)
	case e.Silence != "" && e.For == 0:
		return errors.New("a silence needs `for`")
	case e.Silence != "":
		_, err := r.desk.AddSilence(ctx, desk.NewSilence{Match: e.Silence, EndsAt: r.clock().Add(time.Duration(e.For)), By: actor, Comment: e.Summary})
		return err
	case e.Check != "":
		return r.setCheck(e)
	case e.Ping != "":
		return r.ping(ctx, e.Ping)
	case e.Notifier != "":
		return r.setNotifier(e)
	default:
		return r.post(ctx, verbs[0], e)
	}
}

// post says something about an alert, as a sender on /v1/alerts or as Prometheus.
func (r *run) post(ctx context.Context, name string, e *event) error {
	posted := intake.Alert{Name: name, Labels: e.Labels, Priority: e.Priority, Summary: e.Summary, Version: e.Version}
	in, err := posted.Input()
	if err != nil {
		return err
	}
	if e.Resolve != "" {
		in.Kind = alerts.Resolve
	}
	if e.Report == "" && e.Recover == "" {
		return r.apply(ctx, in)
	}
	now := r.clock()
	in.Kind, in.Origin, in.EndsAt = alerts.Refresh, alerts.FromPrometheus, now.Add(reportLife)
	if in.Priority != "" {
		in.Labels = in.Labels.With(labels.Priority, string(in.Priority))
	}
	alerts.Identify(&in, r.rules)
	in.StartsAt = cmp.Or(r.startOf[in.ID], now)
	if r.startOf[in.ID] = in.StartsAt; e.Recover != "" {
		in.Kind, in.EndsAt = alerts.Resolve, now
		delete(r.startOf, in.ID)
	}
	return r.apply(ctx, in)
}

func (r *run) acknowledge(ctx context.Context, e *event) error {
	match := labels.Matchers{{Name: labels.AlertName, Op: labels.Equal, Value: e.Ack}}
	for name, value := range e.Labels {
		match = append(match, labels.Matcher{Name: name, Op: labels.Equal, Value: value})
	}
	page, err := r.desk.Engine.Live.Select(live.Query{Match: match})
	if len(page.Entries) == 0 {
		return fmt.Errorf("no such alert fires at %s", offset(r.clock().Sub(r.start)))
	}
	for _, entry := range page.Entries {
		err = errors.Join(err, r.desk.Acknowledge(ctx, entry.ID, actor, e.Summary, time.Duration(e.For)))
	}
	return err
}

func (r *run) setNotifier(e *event) error {
	if r.rules.Notifier(e.Notifier) == nil {
		return fmt.Errorf("the rules have no notifier %q", e.Notifier)
	}
	results := map[string]error{"ok": nil, "fail": errors.New("failed"), "refuse": plugins.Permanent(errors.New("refused"))}
	failure, known := results[strings.ToLower(e.Result)]
	if !known {
		return errors.New("a notifier's `result` is ok, fail or refuse")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[e.Notifier] = failure
	return nil
}

func (r *run) setCheck(e *event) error {
	for _, w := range r.watches {
		if check, ok := w.(*checkWatch); ok && check.rule.Name == e.Check {
			return check.set(e, r.clock())
		}
	}
	return fmt.Errorf("the rules have no check %q", e.Check)
}

func (r *run) ping(ctx context.Context, path string) error {
	name, suffix, _ := strings.Cut(path, "/")
	ping, err := heartbeats.ParseSuffix(suffix)
	if err != nil {
		return err
	}
	for _, w := range r.watches {
		if heartbeat, ok := w.(*heartbeatWatch); ok && heartbeat.rule.Name == name {
			heartbeat.pings++
			return r.apply(ctx, heartbeat.step(r.clock(), &heartbeats.Received{Ping: ping, ID: heartbeat.pings, At: r.clock()})...)
		}
	}
	return fmt.Errorf("the rules have no heartbeat %q", name)
}
