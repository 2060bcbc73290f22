package cli_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// squeezed takes out the padding of tables.
func squeezed(text string) string { return regexp.MustCompile(` +`).ReplaceAllString(text, " ") }

const secretNotifier = `{name: secret, type: webhook, with: {url: "${env:HOOK_URL}"}}`

func TestValidate(t *testing.T) {
	t.Parallel()
	bad := writeFile(t, "timezone: Nowhere\njobs:\n  - {name: a, evry: 1m, run: x}\n")
	containsAll(t, fails(t, belfrytest.Run(t, nil, "validate", bad)), bad+":1:11: ", bad+":3:15: ")

	secret := writeFile(t, "notifiers: ["+secretNotifier+"]")
	assert.Contains(t, fails(t, belfrytest.Run(t, []string{"BELFRY_NO_SECRETS=true"}, "validate", "--rules", secret)), "HOOK_URL")
	assert.Contains(t, succeeds(t, belfrytest.Run(t, []string{"BELFRY_RULES=" + secret}, "validate", "--no-secrets")), "valid: 1 notifier")

	doubtful := writeFile(t, `jobs: [{name: a, cron: "0 0 1 * mon", run: "true"}]`)
	result := belfrytest.Run(t, []string{"BELFRY_RULES=" + bad}, "validate", doubtful)
	succeeds(t, result)
	assert.Contains(t, result.Stderr, doubtful+":1:24: warning: ")
}

func TestSchedule(t *testing.T) {
	t.Parallel()
	path := writeFile(t, `timezone: Europe/Copenhagen
jobs:
  - {name: report, cron: "30 2 * * *", run: "true"}
  - {name: sync, every: 12h, run: "true"}
  - {name: east, cron: "0 9 * * *", timezone: Asia/Tokyo, run: "true"}
  - {name: mail, after: report, run: "true"}
heartbeats: [{name: backup, cron: "0 4 * * *", grace: 30m}, {name: importer, every: 10m}]
quiet: [{match: 'priority="P4"', days: [sun], from: "22:00", to: "06:00"}]`)
	containsAll(t, squeezed(succeeds(t, belfrytest.Run(t, nil, "schedule", path, "--from", "2030-03-30T12:00:00Z", "--count", "2"))),
		"report 30 2 * * * Europe/Copenhagen Sun 2030-03-31 03:00:00 CEST", "Mon 2030-04-01 02:30:00 CEST",
		"sync every 12h Sun 2030-03-31 01:00:00 CET", "Sun 2030-03-31 09:00:00 JST", "mail after report",
		"Sun 2030-03-31 04:00:00 CEST Sun 2030-03-31 04:30:00 CEST", "importer every 10m",
		"Europe/Copenhagen Sun 2030-04-07 22:00:00 CEST Mon 2030-04-08 06:00:00 CEST")
}

func TestRouteAgreesWithAReplica(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: `notifiers: [{name: chat, type: console, fallback: boss}, {name: pager, type: console}, {name: boss, type: console}]
alerts: [{name: Disk, key: [host], dedup: 1d}]
routes:
  - {match: {team: data}, notify: [chat], group_by: [team], group_wait: 10s}
  - {match: 'priority=~"P0|P1"', notify: [pager], escalate: [{after: 10m, notify: [chat]}, {after: 2d, notify: [boss]}]}
  - notify: [chat]
inhibit: [{when: 'alertname="NodeDown"', mute: 'alertname="Disk"', equal: [host]}]
quiet: [{match: {team: data}, days: [sat], from: "00:00", to: "24:00"}]`})
	route := func(args ...string) string {
		return squeezed(succeeds(t, belfrytest.Run(t, nil, append([]string{"route"}, args...)...)))
	}
	id := r.Post(belfrytest.Alert{Name: "Disk", Labels: map[string]string{"host": "a"}}).ID
	containsAll(t, route(r.RulesPath, "Disk", "host=a", "team=data", "severity=critical", "--at", "2030-05-04T03:00:00Z"),
		"ID "+id, `Key {alertname="Disk", host="a"}`, "Priority P1", "once per 1d", r.RulesPath+":4:", r.RulesPath+":5:",
		`chat in the group {team="data"}, after 10s`, "boss if that fails", "pager at once", "to chat after 10m", "to boss after 2d",
		"nobody is told until 2030-05-05 00:00:00 UTC", `while {alertname="NodeDown"} fires with host="a"`)

	urgent := route("--rules", r.RulesPath, "Disk", "host=a", "team=data", "--priority", "P0", "--at", "2030-05-04T03:00:00Z")
	containsAll(t, urgent, "each raise of a P0 is sent", "chat at once", "only a silence")
	assert.NotContains(t, urgent, "NodeDown")
	containsAll(t, route(r.RulesPath, "Disk", "host=a", "job=node", "--prometheus"), `job="node"}`, "Route the default")

	partial := belfrytest.Run(t, nil, "route", writeFile(t, "notifiers: ["+secretNotifier+"]"), "Disk")
	assert.Contains(t, succeeds(t, partial), "secret at once")
	assert.Contains(t, partial.Stderr, "missing variable")
}

func TestCheckAndNotifyTest(t *testing.T) {
	t.Parallel()
	hook := belfrytest.NewReceiver(t)
	path := writeFile(t, "notifiers: ["+hook.Notifier("hook", "send_resolved: false")+`]
checks:
  - {name: good, every: 1m, type: command, with: {run: "echo fine"}}
  - {name: bad, every: 1m, type: command, with: {run: "echo $P refused; exit 2", env: {P: "${env:PASSWORD}"}}}`)
	env := []string{"PASSWORD=swordfish"}
	containsAll(t, succeeds(t, belfrytest.Run(t, env, "check", "good", "--rules", path)), ": ok", "fine")
	bad := belfrytest.Run(t, env, "check", path, "bad")
	fails(t, bad)
	containsAll(t, bad.Stdout, "1 finding", "[secret] refused")
	assert.NotContains(t, bad.Stdout, "swordfish")
	assert.Contains(t, fails(t, belfrytest.Run(t, nil, "check", path, "bad")), "PASSWORD")
	assert.Contains(t, fails(t, belfrytest.Run(t, env, "check", path, "nope")), "they have good, bad")

	succeeds(t, belfrytest.Run(t, env, "notify-test", "hook", "--rules", path))
	sent := hook.Messages("BelfryTest")
	require.Len(t, sent, 2)
	assert.Equal(t, []string{"firing", "resolved", sent[0].GroupKey}, []string{sent[0].Status, sent[1].Status, sent[1].GroupKey})
	assert.NotEqual(t, sent[0].Key, sent[1].Key)
	hook.Fail(http.StatusForbidden, 0)
	assert.Contains(t, fails(t, belfrytest.Run(t, env, "notify-test", "hook", "--rules", path)), "403")
}

func TestSchemaAndPluginNew(t *testing.T) {
	t.Parallel()
	schema := succeeds(t, belfrytest.Run(t, nil, "schema"))
	assert.True(t, json.Valid([]byte(schema)))
	containsAll(t, schema, `"pagerduty"`, `"kafka"`)

	dir := t.TempDir()
	create := []string{"plugin", "new", "sms", "--dir", dir, "--sdk", belfrytest.Root(t)}
	assert.Contains(t, succeeds(t, belfrytest.Run(t, nil, create...)), "go build")
	assert.FileExists(t, filepath.Join(dir, "go.sum"))
	assert.Contains(t, fails(t, belfrytest.Run(t, nil, create...)), "nothing was written")
	assert.True(t, strings.HasPrefix(succeeds(t, belfrytest.Run(t, nil, "version")), "belfry "))
}
