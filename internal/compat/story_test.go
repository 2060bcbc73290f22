package compat

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/silences"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

// Every synctest bubble begins at storyBegins, so a fixture is always as old as reopenAfter says.
var storyBegins = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

const reopenAfter = 38 * time.Second

// writeStory leaves something of every kind in the stores.
func writeStory(t *testing.T, shared, local store.Store) {
	r := newReplica(t, shared, local, true)
	r.runFor(time.Second)
	_, err := r.Silences.Set(t.Context(), silences.Silence{
		Matchers: []silences.Matcher{{Name: "alertname", Op: "=~", Value: "Hush.*"}}, EndsAt: storyBegins.Add(time.Hour), CreatedBy: "on call", Comment: "disk swap",
	})
	require.NoError(t, err)
	require.NoError(t, r.heartbeats.Ping(t.Context(), "backup", heartbeats.Ping{Signal: heartbeats.Success, Body: "12 GB"}))
	acknowledged := input(alerts.Raise, "Acknowledged", "")
	acknowledged.Priority, acknowledged.Version, acknowledged.Versioned = plugins.P1, 7, true
	for _, in := range []alerts.Input{
		acknowledged, input(alerts.Raise, "Undelivered", ""), input(alerts.Raise, "Refused", ""), input(alerts.Raise, "Hushed", ""),
		input(alerts.Raise, "Grouped", "1"), input(alerts.Raise, "EndedInOutage", ""),
	} {
		r.say(in)
	}
	r.runFor(30 * time.Second)
	r.say(alerts.Input{Kind: alerts.Acknowledge, ID: r.idOf("Acknowledged"), Ack: alerts.Ack{By: "on call", Note: "looking"}})
	r.say(input(alerts.Raise, "Grouped", "2"))
	r.stop()

	if shared != nil {
		r = newReplica(t, away{shared}, local, true)
		r.say(input(alerts.Raise, "RaisedInOutage", ""))
		require.Equal(t, alerts.FateDeferred, r.say(input(alerts.Resolve, "EndedInOutage", "")).Fate)
		r.runFor(time.Second)
		r.stop()
	}
	require.Less(t, time.Since(storyBegins), reopenAfter)
}

// readStory finds all that writeStory left, and carries on from there.
func readStory(t *testing.T, shared, local store.Store) {
	time.Sleep(reopenAfter)
	r := newReplica(t, shared, local, false)
	defer r.stop()
	r.CatchUp(t.Context())
	findAlert(t, r)
	findSilenceAndDeadLetter(t, r)
	findWatches(t, r)

	stale := input(alerts.Resolve, "Acknowledged", "")
	stale.Version, stale.Versioned = 7, true
	assert.Equal(t, alerts.FateLate, r.say(stale).Fate)
	assert.Equal(t, alerts.FateAcknowledged, r.say(input(alerts.Raise, "Acknowledged", "")).Fate)
	assert.Equal(t, alerts.FateDuplicate, r.say(input(alerts.Raise, "Undelivered", "")).Fate)
	assert.Equal(t, alerts.FateSilenced, r.say(input(alerts.Raise, "Hushed", "")).Fate)
	assert.Equal(t, alerts.FateResolved, r.say(input(alerts.Resolve, "Acknowledged", "")).Fate)
	require.NoError(t, r.Delivery.Replay(t.Context(), []string{string(r.idOf("Refused")) + "/strict"}))
	want := []string{
		"ops: Acknowledged resolved", "down: Undelivered firing", "strict: Refused firing", "ops: Grouped1 firing", "ops: Grouped2 firing",
		"ops: JobFailed resolved", "ops: CheckFailed resolved", "ops: HeartbeatMissed firing",
	}
	r.runFor(6 * time.Minute) // a heartbeat gets time to ping again after Belfry was down
	if shared != nil {
		// The journal knows that ops was told of this one, so only its end is sent.
		assert.Equal(t, alerts.FateResolved, r.say(input(alerts.Resolve, "RaisedInOutage", "")).Fate)
		r.runFor(time.Second)
		want = append(want, "ops: EndedInOutage resolved", "ops: RaisedInOutage resolved")
	}
	require.ElementsMatch(t, want, r.told())

	assert.Equal(t, "thread of Acknowledged", string(r.message("Acknowledged").State))
	assert.Equal(t, plugins.ReasonChanged, r.message("Grouped").Reason)
	undelivered := r.message("Undelivered").Alerts[0]
	assert.Equal(t, plugins.Alert{
		ID: string(r.idOf("Undelivered")), Name: "Undelivered", Status: plugins.Firing, Priority: plugins.P2,
		Labels: map[string]string{"alertname": "Undelivered", "host": "db1"}, Annotations: map[string]string{"runbook": "page 7"},
		Summary: "summary of Undelivered", Description: "blåbær\nsecond line", URL: "https://example.com/Undelivered", StartsAt: storyBegins.Add(time.Second),
	}, undelivered)
	for _, run := range r.runs {
		assert.Greater(t, run.Window.Sub(storyBegins), 30*time.Second, "%s ran an old window again", run.Name)
		if !run.Job {
			assert.Equal(t, "offset 42", string(run.State))
		}
	}
}

func findAlert(t *testing.T, r *replica) {
	alert := r.Load(t.Context(), []alerts.ID{r.idOf("Acknowledged")})[0]
	assert.Equal(t, input(alerts.Raise, "Acknowledged", "").Body, alert.Body)
	assert.Equal(t, alerts.Firing, alert.Phase)
	assert.Equal(t, plugins.P1, alert.Priority)
	assert.Equal(t, storyBegins.Add(time.Second), alert.StartsAt)
	assert.Equal(t, storyBegins.Add(time.Second+4*time.Hour), alert.ClaimUntil)
	assert.Equal(t, alerts.Ack{By: "on call", Note: "looking", Until: storyBegins.Add(31*time.Second + 24*time.Hour)}, alert.Ack)

	events, err := r.Timeline(t.Context(), alert.ID)
	require.NoError(t, err)
	type step struct {
		kind alerts.EventKind
		who  string
	}
	var steps []step
	for _, event := range events {
		steps = append(steps, step{event.Kind, event.Who})
	}
	assert.Equal(t, []step{{alerts.EventFired, ""}, {alerts.EventQueued, "ops"}, {alerts.EventSent, "ops"}, {alerts.EventAcknowledged, "on call"}}, steps)
}

func findSilenceAndDeadLetter(t *testing.T, r *replica) {
	list := r.Silences.List()
	require.Len(t, list, 1)
	assert.Equal(t, "disk swap", list[0].Comment)
	assert.Equal(t, storyBegins.Add(time.Hour), list[0].EndsAt)

	letters, err := r.Delivery.DeadLetters(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, letters, 1)
	assert.Equal(t, []string{"Refused", "strict", "answered 400"}, []string{letters[0].Name, letters[0].Notifier, letters[0].Error})
}

func findWatches(t *testing.T, r *replica) {
	job, err := r.jobs.Get(t.Context(), "report")
	require.NoError(t, err)
	assert.Equal(t, []string{"JobFailed"}, job.Alerts)
	output, err := r.jobs.Output(t.Context(), "report", "")
	require.NoError(t, err)
	assert.Equal(t, jobs.Failed, output.Outcome)
	assert.Equal(t, storyBegins.Add(20*time.Second), output.Window)
	assert.Equal(t, "output of report", output.Text)

	check, err := r.checks.Detail(t.Context(), "api")
	require.NoError(t, err)
	require.Len(t, check.Findings, 1)
	assert.True(t, check.Findings[0].Firing)
	assert.Equal(t, "it is down", check.Findings[0].Summary)
	assert.Equal(t, []plugins.Measurement{{Name: "lag_seconds", Labels: map[string]string{}, Value: 7}}, check.Measurements)
	require.NotEmpty(t, check.Recent)
	assert.Equal(t, checks.Failed, check.Recent[0].Outcome)

	heartbeat, err := r.heartbeats.Detail(t.Context(), "backup")
	require.NoError(t, err)
	assert.Equal(t, storyBegins.Add(time.Second), heartbeat.LastSuccess.UTC())
	require.NotEmpty(t, heartbeat.History)
	assert.Equal(t, "12 GB", heartbeat.History[0].Body)
}

// away is a store in an outage, as far as writeStory gets with it.
type away struct{ store.Store }

var errAway = errors.New("the store is away")

func (away) Read(context.Context, []store.Key) ([]store.Record, error) { return nil, errAway }

func (away) Commit(context.Context, []store.Txn) ([]store.Result, error) { return nil, errAway }

func (away) Take(context.Context, []store.Want, time.Duration) ([]store.Taken, error) {
	return nil, errAway
}

func (away) Queues(context.Context) ([]store.Queue, error) { return nil, errAway }
