package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/api"
	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/desk"
)

// succeeds returns the standard output of a command that must exit with 0.
func succeeds(t *testing.T, result belfrytest.Result) string {
	t.Helper()
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	return result.Stdout
}

// fails returns the standard error of a command that must exit with 1.
func fails(t *testing.T, result belfrytest.Result) string {
	t.Helper()
	require.Equal(t, 1, result.Code, "%s%s", result.Stdout, result.Stderr)
	return result.Stderr
}

func decoded[T any](t *testing.T, r *belfrytest.Replica, args ...string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, r.Run(append(args, "--json")...))), &value))
	return value
}

func containsAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		assert.Contains(t, text, part)
	}
}

func hookRules(hook *belfrytest.Receiver) string {
	return "notifiers:\n  - " + hook.Notifier("hook") + "\n"
}

func startWithHook(t *testing.T) (*belfrytest.Replica, *belfrytest.Receiver) {
	hook := belfrytest.NewReceiver(t)
	return belfrytest.Start(t, belfrytest.Options{Rules: hookRules(hook)}), hook
}

func TestFireWhyResolve(t *testing.T) {
	t.Parallel()
	r, hook := startWithHook(t)
	fire := []string{"fire", "Disk", "host=db1", "--label", "note=a,b=c", "--priority", "p1", "--summary", "nearly full",
		"--description", "one\ntwo", "--annotation", "runbook=disks", "--link", "https://example.com/d"}
	receipt := decoded[api.Receipt](t, r, fire...)
	assert.Contains(t, succeeds(t, r.Run(fire...)), "duplicate")
	sent := hook.Await(1)[0]
	assert.Equal(t, "P1", sent.Priority)
	assert.Equal(t, "a,b=c", sent.Alerts[0].Labels["note"])

	for _, ref := range [][]string{{string(receipt.ID)}, {string(receipt.ID[:6])}, {"Disk"}, {"Disk", "host=db1"}, {"host=db1"}} {
		containsAll(t, succeeds(t, r.Run(append([]string{"why"}, ref...)...)),
			string(receipt.ID), "nearly full", "  one\n  two\n", "runbook=disks", "https://example.com/d", "queued for hook")
	}

	near := r.Run("resolve", "Disk")
	assert.Contains(t, succeeds(t, near), "nothing to resolve")
	assert.Contains(t, near.Stderr, string(receipt.ID))
	assert.Contains(t, succeeds(t, r.Run("resolve", string(receipt.ID[:6]))), "resolved")
	assert.Equal(t, "resolved", hook.Await(2)[1].Status)
	assert.Contains(t, succeeds(t, r.Run("alerts")), "No firing alerts.")
	assert.Equal(t, "resolved", decoded[desk.Why](t, r, "why", "Disk").Status)
	assert.Contains(t, fails(t, r.Run("ack", "Disk")), "no firing alert fits Disk")
	assert.Contains(t, fails(t, r.Run("resolve", string(receipt.ID))), "no firing alert has the id")

	succeeds(t, r.Run("fire", "Versioned", "--version", "2"))
	assert.Contains(t, succeeds(t, r.Run("resolve", "Versioned", "--version", "0")), "late")
}

func TestOnlyItsSourceEndsAnAlertFromPrometheus(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: "alerts: [{name: Up, key: []}]"})
	r.Call(http.MethodPost, "/api/v2/alerts", `[{"labels":{"alertname":"Up","host":"a"}}]`, nil)
	id := decoded[desk.Why](t, r, "why", "Up").ID
	other := r.Post(belfrytest.Alert{Name: "Up"})

	assert.Contains(t, fails(t, r.Run("resolve", string(id))), "only its source can end it")
	assert.Equal(t, "firing", decoded[desk.Why](t, r, "why", other.ID).Status, "an alert that nobody meant was resolved")
}

func TestAlertsAreFilteredAndPaged(t *testing.T) {
	t.Parallel()
	r, _ := startWithHook(t)
	var many []belfrytest.Alert
	for i := range 1005 {
		many = append(many, belfrytest.Alert{Name: "Low", Labels: map[string]string{"n": fmt.Sprint(i)}})
	}
	r.PostAll(append(many, belfrytest.Alert{Name: "Disk", Priority: "P0", Summary: "Nearly full"}))

	first := r.Run("alerts")
	assert.Equal(t, 101, strings.Count(succeeds(t, first), "\n"))
	assert.Contains(t, first.Stderr, "100 of 1006")
	for want, args := range map[int][]string{1006: {"--all"}, 1002: {"--limit", "1002"}, 1: {"nearly"}, 2: {"n=~1|2", "low"}, 0: {"--state", "muted"}} {
		assert.Len(t, decoded[desk.Page[desk.Alert]](t, r, append([]string{"alerts"}, args...)...).Items, want, args)
	}
	containsAll(t, fails(t, r.Run("why", "Low")), "1005 alerts fit Low", "n=")
	assert.Equal(t, "Disk\n:4\n", succeeds(t, r.Run("__complete", "ack", "Di")))
}

func TestSendersTextCannotSteerTheTerminal(t *testing.T) {
	t.Parallel()
	r, _ := startWithHook(t)
	const text = "a\x1b[2J\r\u009b\u202eb"
	id := r.Post(belfrytest.Alert{Name: "N" + text, Labels: map[string]string{text: text}, Summary: text + "\nforged\trow", Description: text}).ID
	for _, args := range [][]string{{"alerts"}, {"why", id}} {
		out := succeeds(t, r.Run(args...))
		assert.False(t, strings.ContainsAny(out, "\x1b\r\t\u009b\u202e"), "%q", out)
		assert.Contains(t, out, `a\x1b[2J\r\u009b\u202eb\nforged\trow`)
	}
	assert.Equal(t, ":4\n", succeeds(t, r.Run("__complete", "why", "")))
}

func TestAck(t *testing.T) {
	t.Parallel()
	r, _ := startWithHook(t)
	succeeds(t, r.Run("fire", "Disk", "host=a"))
	succeeds(t, r.Run("fire", "Disk", "host=b"))
	containsAll(t, fails(t, r.Run("ack", "Disk")), "2 alerts fit", "host=a", "host=b")

	succeeds(t, r.Run("ack", "Disk", "host=a", "--note", "on it", "--for", "2d", "--by", "night shift"))
	ack := decoded[desk.Why](t, r, "why", "Disk", "host=a").Ack
	require.NotNil(t, ack)
	assert.Equal(t, []string{"night shift", "on it"}, []string{ack.By, ack.Note})
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), ack.Until, time.Hour)

	succeeds(t, r.Run("ack", "Disk", "host=a", "--undo"))
	current, err := user.Current()
	require.NoError(t, err)
	assert.Contains(t, succeeds(t, r.Run("why", "Disk", "host=a")), current.Username+" took the acknowledgement back")
}

func TestSilence(t *testing.T) {
	t.Parallel()
	r, hook := startWithHook(t)
	id := r.Post(belfrytest.Alert{Name: "Disk", Labels: map[string]string{"host": "db1"}}).ID
	assert.Contains(t, succeeds(t, r.Run("silence", "host=~db.*", "--for", "2h", "--dry-run")), id)
	assert.Contains(t, fails(t, r.Run("silence", "host=db1")), "--for 2h")
	assert.Contains(t, fails(t, r.Run("silence", "--for", "2h")), "say what to silence")
	assert.Contains(t, fails(t, r.Run("silence", "Disk", "swap", "--for", "2h")), "--comment")
	assert.Contains(t, succeeds(t, r.Run("silence")), "No silences.")

	containsAll(t, succeeds(t, r.Run("silence", id[:8], "--for", "1d")), `{alertname="Disk", host="db1"}`, "matches 1 firing alert now")
	saved := decoded[desk.Silence](t, r, "silence", "add", "Load", "host=db2", "--until", "2099-01-01T00:00:00Z", "--comment", "swap", "--by", "ops")
	assert.Equal(t, 2099, saved.EndsAt.Year())
	containsAll(t, succeeds(t, r.Run("silence")), saved.ID, "swap", "ops")
	assert.Contains(t, succeeds(t, r.Run("fire", "Load", "host=db2")), "silenced")

	succeeds(t, r.Run("silence", "expire", saved.ID[:8]))
	hook.Await(1, "Load")
	assert.NotContains(t, succeeds(t, r.Run("silence", "list")), saved.ID)
	assert.Contains(t, succeeds(t, r.Run("silence", "list", "--expired")), saved.ID)
}

func TestASilenceByIDHoldsWhenALabelOutsideTheKeyChanges(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: "alerts: [{name: Disk, key: [host]}]"})
	id := r.Post(belfrytest.Alert{Name: "Disk", Labels: map[string]string{"host": "db1", "used": "91"}}).ID
	succeeds(t, r.Run("silence", id, "--for", "1h"))
	assert.Contains(t, succeeds(t, r.Run("fire", "Disk", "host=db1", "used=99", "--priority", "P1")), "silenced")
	assert.Contains(t, succeeds(t, r.Run("fire", "Disk", "host=db2", "used=91")), "notified")
}

func TestAnAlertIsFoundByTheLabelsThatItWasFiredWith(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{})
	id := decoded[api.Receipt](t, r, "fire", "Disk", "priority=high").ID
	assert.Equal(t, id, decoded[desk.Why](t, r, "why", "Disk", "priority=high").ID)
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	hook, other := belfrytest.NewReceiver(t), belfrytest.NewReceiver(t)
	r := belfrytest.Start(t, belfrytest.Options{Rules: hookRules(hook) + "  - " + other.Notifier("other") + "\n"})
	hook.Fail(http.StatusBadRequest, 0)
	dropped := r.Post(belfrytest.Alert{Name: "Dropped"})
	r.Post(belfrytest.Alert{Name: "Kept"})
	belfrytest.Await(t, "two dead letters", func() bool { return decoded[desk.Page[delivery.DeadLetter]](t, r, "dead-letters").Total == 2 })
	containsAll(t, succeeds(t, r.Run("dead-letters", "list", "--notifier", "hook")), dropped.ID+"/hook", "Kept", "400")
	belfrytest.Await(t, "the status to name them", func() bool {
		status := r.Run("status")
		return status.Code == 1 && strings.Contains(status.Stdout, "hook has 2 dead letters")
	})
	hook.Mend()

	stray := []string{"BELFRY_URL=" + r.URL, "BELFRY_ALL=true", "BELFRY_NOTIFIER=hook"}
	assert.Contains(t, fails(t, belfrytest.Run(t, stray, "dead-letters", "discard")), "give either ids")
	assert.Contains(t, succeeds(t, r.Run("dead-letters", "discard", dropped.ID+"/hook")), "Discarded 1 dead letter.")
	assert.Contains(t, succeeds(t, r.Run("dead-letters", "replay", "--all")), "Replayed 1 dead letter.")
	hook.Await(1, "Kept")
	assert.Empty(t, hook.Messages("Dropped"))
}
