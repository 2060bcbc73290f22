// Package checktest runs a broker's check in tests the way Belfry does, on a clock of its own.
package checktest

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	failures  = 3
	successes = 2
	eventStay = 2 * time.Minute
	// patience is how much real time a broker gets to show a change, and leastRuns how many runs, however slow.
	patience  = time.Minute
	leastRuns = 200
)

// With is a check's settings.
type With = map[string]any

// Watch is a check whose runs go to two replicas in turn.
type Watch struct {
	// Every is the time between runs.
	Every time.Duration
	// Traffic, if set, is called each time the clock has moved by Tick.
	Traffic func()
	Tick    time.Duration
	// State goes to the next run.
	State []byte
	Last  plugins.Result

	t           testing.TB
	replicas    [2]plugins.Check
	runs        int
	now, ticked time.Time
	started     time.Time
	alerts      map[string]*alert
}

type alert struct {
	plugins.Finding
	bad, good int
	firing    bool
	seen      time.Time
}

// Build constructs a check.
func Build(t testing.TB, checkType plugins.CheckType, with With) (plugins.Check, error) {
	t.Helper()
	data, err := json.Marshal(with)
	require.NoError(t, err)
	return checkType.New(plugins.Config{Name: "test", With: data, Log: slog.New(slog.DiscardHandler)})
}

// Start builds the check, and runs nothing yet.
func Start(t testing.TB, checkType plugins.CheckType, with With) *Watch {
	t.Helper()
	now := time.Now()
	w := &Watch{Every: 15 * time.Second, Tick: time.Second, t: t, now: now, ticked: now, started: now, alerts: map[string]*alert{}}
	for i := range w.replicas {
		built, err := Build(t, checkType, with)
		require.NoError(t, err)
		check := built.(*messaging.Check)
		check.Clock, w.replicas[i] = w, check
		t.Cleanup(func() { require.NoError(t, check.Close()) })
	}
	return w
}

// Now is the check's time. It starts at the real time and runs far ahead of it.
func (w *Watch) Now() time.Time { return w.now }

// Sleep moves the clock.
func (w *Watch) Sleep(_ context.Context, d time.Duration) {
	end := w.now.Add(d)
	for next := w.ticked.Add(w.Tick); !next.After(end); next = next.Add(w.Tick) {
		if w.now, w.ticked = next, next; w.Traffic != nil {
			w.Traffic()
		}
	}
	w.now = end
}

// Try makes the next run when it is due.
func (w *Watch) Try() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	w.Sleep(ctx, max(w.started.Add(w.Every).Sub(w.now), 0))
	w.started, w.runs = w.now, w.runs+1
	result, err := w.replicas[w.runs%2].Check(ctx, plugins.Run{Name: "test", Window: w.now, Attempt: 1, State: w.State})
	if err == nil {
		w.Last, w.State = result, result.State
		w.count(result.Findings)
	}
	return err
}

// Run makes the next run, which must succeed.
func (w *Watch) Run() {
	w.t.Helper()
	require.NoError(w.t, w.Try())
}

func (w *Watch) count(findings []plugins.Finding) {
	present := map[string]bool{}
	for _, finding := range findings {
		key := fmt.Sprint(finding.Name, finding.Labels)
		require.False(w.t, present[key], "%s is reported twice", key)
		if present[key] = true; finding.Unknown {
			continue
		}
		if w.alerts[key] == nil {
			w.alerts[key] = &alert{}
		}
		a := w.alerts[key]
		a.Finding, a.bad, a.good, a.seen = finding, a.bad+1, 0, w.now
		a.firing = a.firing || a.bad >= failures || a.Event
	}
	for key, a := range w.alerts {
		if present[key] {
			continue
		}
		if a.bad, a.good = 0, a.good+1; a.good >= successes && (!a.Event || w.now.Sub(a.seen) >= eventStay) {
			delete(w.alerts, key)
		}
	}
}

// Firing lists the names of the alerts that fire, sorted.
func (w *Watch) Firing() (names []string) {
	for _, a := range w.alerts {
		if a.firing {
			names = append(names, a.Name)
		}
	}
	slices.Sort(names)
	return names
}

// Until runs the check until done, for which a real broker may need real time too.
func (w *Watch) Until(what string, done func() bool) {
	w.t.Helper()
	for deadline, runs := time.Now().Add(patience), 0; !done(); runs++ {
		require.True(w.t, runs < leastRuns || time.Now().Before(deadline), "waiting for %s; firing: %v; last run:\n%s%+v", what, w.Firing(), w.Last.Output, w.Last.Findings)
		if runs > 12 {
			time.Sleep(20 * time.Millisecond)
		}
		w.Run()
	}
}

// Fires runs the check until the alert fires, and returns its finding.
func (w *Watch) Fires(name string) (finding plugins.Finding) {
	w.t.Helper()
	w.Until(name, func() bool { return slices.Contains(w.Firing(), name) })
	for _, a := range w.alerts {
		if a.firing && a.Name == name {
			finding = a.Finding
		}
	}
	return finding
}

// Resolves runs the check until nothing fires.
func (w *Watch) Resolves() {
	w.t.Helper()
	require.NotEmpty(w.t, w.Firing())
	w.Until("all to resolve", func() bool { return len(w.Firing()) == 0 })
}

// Holds runs the check for a time, in which exactly the given alerts must fire.
func (w *Watch) Holds(d time.Duration, names ...string) {
	w.t.Helper()
	for end := w.now.Add(d); w.now.Before(end); {
		w.Run()
		require.ElementsMatch(w.t, names, w.Firing(), "%s%+v", w.Last.Output, w.Last.Findings)
	}
}

// Lag returns the last run's measurements, by name, that have no partition label.
func (w *Watch) Lag() map[string]float64 {
	lag := map[string]float64{}
	for _, m := range w.Last.Measurements {
		if _, partial := m.Labels["partition"]; !partial {
			lag[m.Name] += m.Value
		}
	}
	return lag
}

// Merge returns with, changed by more.
func Merge(with With, more ...With) With {
	with = maps.Clone(with)
	for _, changes := range more {
		maps.Copy(with, changes)
	}
	return with
}

// Send publishes a message with a key, a version and a sender.
type Send func(key string, version int, sender string)

// Order stages each fault that the side read finds. send must also get the message handled.
func (w *Watch) Order(send Send) {
	w.t.Helper()
	for version := 1; version <= 3; version++ {
		send("a", version, "shop")
		send("b", version, "shop")
	}
	send("b", 3, "shop")
	w.Holds(2 * time.Minute)

	for _, fault := range []struct {
		name, key, sender, evidence string
		version                     int
	}{
		{messaging.VersionRegressed, "a", "shop", `version 2 of key "a" after version 3`, 2},
		{messaging.TwoSenders, "b", "import", `"import"`, 2},
		{messaging.VersionGap, "a", "shop", "from version 3 to 6, and 2 versions did not come", 6},
	} {
		send(fault.key, fault.version, fault.sender)
		require.Contains(w.t, w.Fires(fault.name).Description, fault.evidence)
		require.Equal(w.t, []string{fault.name}, w.Firing())
		w.Resolves()
	}

	var version int
	w.Traffic, w.Tick = func() {
		version++
		send("hot", version, "shop")
	}, time.Second/2
	require.Contains(w.t, w.Fires(messaging.HotKey).Description, `Key "hot"`)
	w.Traffic = func() {
		version++
		send(fmt.Sprint("key ", version), 1, "shop")
	}
	w.Resolves()
	w.Traffic = nil
}

// Waves stages the half-alive consumer: it takes each message at once, then only
// every 10 s, and then at once again.
func (w *Watch) Waves(publish, drain func()) {
	w.t.Helper()
	var ticks int
	period := 1
	w.Tick, w.Traffic = time.Second, func() {
		if publish(); ticks%period == 0 {
			drain()
		}
		ticks++
	}
	w.Holds(8 * w.Every)
	period = 10
	require.Contains(w.t, w.Fires(messaging.PollingOnly).Summary, "fallback poll")
	w.Holds(time.Minute, messaging.PollingOnly)
	period = 1
	w.Resolves()
	w.Traffic = nil
}
