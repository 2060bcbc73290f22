package plugintest

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/plugins"
)

const (
	// patience is long enough for a loaded machine.
	patience        = time.Minute
	concurrentCalls = 8
)

// ConformNotifier tests what Belfry expects of every notifier. The settings must
// lead to a receiver that accepts some thirty messages in quick succession.
func ConformNotifier(t *testing.T, typ plugins.NotifierType, with any) {
	t.Helper()
	t.Run("is described", func(t *testing.T) { conformInfo(t, typ.Info, with) })
	notifier := NewNotifier(t, typ, with)

	t.Run("sends an incident with every reason", func(t *testing.T) {
		var state []byte
		subject := plugins.Sample().Subject
		for _, reason := range Reasons() {
			if reason == plugins.ReasonAcknowledged && !typ.Acknowledgements {
				continue
			}
			n := Notification(reason)
			n.Subject, n.Alerts[0].ID, n.State = subject, subject, state
			if receipt := send(t, notifier, n); receipt.State != nil {
				state = receipt.State
			}
		}
	})
	standIn := Notification(plugins.ReasonNew)
	standIn.FallbackFor, standIn.Folded = "pager", 12
	for name, n := range map[string]plugins.Notification{
		"a resolve with no state": Notification(plugins.ReasonResolved),
		"a bare alert":            Bare(),
		"as a fallback":           standIn,
		"a group of one":          Group(1),
		"a group of 2,000":        Group(2000),
		"hostile text":            Hostile(),
		"huge text":               Huge(),
	} {
		t.Run("sends "+name, func(t *testing.T) { send(t, notifier, n) })
	}
	t.Run("sends concurrently", func(t *testing.T) {
		concurrently(func() { send(t, notifier, Notification(plugins.ReasonNew)) })
	})
	t.Run("honours a cancelled context", func(t *testing.T) {
		_, err := notifier.Notify(cancelled(t), plugins.Sample())
		require.Error(t, err, "Notify must give up when its context has ended")
		assert.False(t, plugins.Classify(err).Permanent, "a cancelled send must be tried again")
	})
}

// ConformCheck tests what Belfry expects of every check. The settings must lead to
// a target that the check can look at, whether it is healthy or not.
func ConformCheck(t *testing.T, typ plugins.CheckType, with any) {
	t.Helper()
	t.Run("is described", func(t *testing.T) { conformInfo(t, typ.Info, with) })
	check := NewCheck(t, typ, with)
	first := plugins.Run{Name: "test", Window: time.Now().UTC().Truncate(time.Second), Attempt: 1}

	t.Run("hands its state to another replica", func(t *testing.T) {
		next := first
		next.State, next.Window = look(t, check, first).State, first.Window.Add(time.Second)
		look(t, NewCheck(t, typ, with), next)
	})
	job, foreign := first, first
	job.Job, job.Attempt = true, 2
	foreign.State = []byte(HostileText)
	t.Run("runs as a job", func(t *testing.T) { look(t, check, job) })
	t.Run("starts afresh from state that it cannot read", func(t *testing.T) { look(t, check, foreign) })
	t.Run("runs concurrently", func(t *testing.T) { concurrently(func() { look(t, check, first) }) })
	t.Run("honours a cancelled context", func(t *testing.T) {
		result, err := check.Check(cancelled(t), first)
		assert.True(t, err != nil || len(result.Findings) > 0, "a check that did not look must not say that all is well")
	})
}

func conformInfo(t *testing.T, info plugins.Info, with any) {
	assert.Regexp(t, `^[a-z][a-z0-9_-]*$`, info.Name, "the type's name")
	assert.NotEmpty(t, info.Doc, "the type needs a Doc")
	conformSettings(t, info.Settings)

	var given map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(Config(t, with).With, &given), "the settings must be a JSON object")
	for name := range given {
		known := slices.ContainsFunc(info.Settings, func(s plugins.Setting) bool { return s.Name == name })
		assert.True(t, known, "the type does not describe %q, so rules could not give it", name)
	}
}

func conformSettings(t *testing.T, settings []plugins.Setting) {
	seen := map[string]bool{}
	for _, setting := range settings {
		assert.Regexp(t, `^[a-z][a-z0-9_]*$`, setting.Name, "a setting's name is in snake case")
		assert.False(t, seen[setting.Name], "%s is described twice", setting.Name)
		seen[setting.Name] = true
		if setting.Kind != plugins.KindObject {
			assert.NotEmpty(t, setting.Doc, "%s needs a doc tag", setting.Name)
		}
		if setting.Default != "" && setting.Enum != nil {
			assert.Contains(t, setting.Enum, setting.Default, "the default of %s", setting.Name)
		}
		for inner := &setting; inner != nil; inner = inner.Elem {
			conformSettings(t, inner.Fields)
		}
	}
}

// send and look use assert alone, since they also run on other goroutines.
func send(t *testing.T, notifier plugins.Notifier, n plugins.Notification) plugins.Receipt {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	before := fmt.Sprint(n)
	receipt, err := notifier.Notify(ctx, n)
	assert.NoError(t, err, "reason %q", n.Reason)
	assert.LessOrEqual(t, len(receipt.State), 4<<10, "the size of the receipt's state")
	assert.True(t, before == fmt.Sprint(n), "Notify must not modify the notification")
	return receipt
}

func look(t *testing.T, check plugins.Check, run plugins.Run) plugins.Result {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	result, err := check.Check(ctx, run)
	assert.NoError(t, err)
	assert.LessOrEqual(t, len(result.State), 1<<20, "the size of the result's state")
	for _, finding := range result.Findings {
		assert.True(t, finding.Unknown || finding.Summary != "", "a finding needs a summary")
		assert.Regexp(t, `^(P[0-4])?$`, string(finding.Priority), "a finding's priority")
	}
	for _, m := range result.Measurements {
		assert.Regexp(t, `^[a-z][a-z0-9_]*$`, m.Name, "a measurement's name is in snake case")
		assert.False(t, math.IsNaN(m.Value) || math.IsInf(m.Value, 0), "%s: leave out what is unknown", m.Name)
	}
	return result
}

func concurrently(call func()) {
	var calls sync.WaitGroup
	for range concurrentCalls {
		calls.Go(call)
	}
	calls.Wait()
}

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}
