package rules_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/rules"
)

func TestAlertFor(t *testing.T) {
	r := loadFull(t)
	assert.Same(t, &r.Alerts[0], r.AlertFor(set("alertname", "LowCredit", "team", "data")))
	assert.Same(t, &r.Alerts[1], r.AlertFor(set("alertname", "Flappy", "env", "prod")))
	assert.Same(t, &r.Alerts[2], r.AlertFor(set("alertname", "Flappy", "team", "data")))
	assert.Same(t, &r.Alerts[2], r.AlertFor(set("team", "data", "env", "prod")))
	assert.Same(t, &r.Alerts[3], r.AlertFor(set("team", "web", "env", "prod")))
	assert.Equal(t, &rules.Alert{Dedup: 4 * time.Hour, Expire: 24 * time.Hour}, r.AlertFor(set("alertname", "Other")))
}

func TestRoutesFor(t *testing.T) {
	r := loadFull(t)
	assert.Equal(t, []*rules.Route{&r.Routes[0], &r.Routes[1]}, r.RoutesFor(set("priority", "P0", "team", "data"), nil))
	assert.Equal(t, []*rules.Route{nil, &r.Routes[2]}, r.RoutesFor(set("priority", "P2"), []*rules.Route{nil}))
}

func TestLookupsAllocateNothing(t *testing.T) {
	r, labels, room, now := loadFull(t), set("team", "data", "priority", "P4"), make([]*rules.Route, 0, 4), time.Now()
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		r.AlertFor(labels)
		r.RoutesFor(labels, room)
		r.QuietUntil(labels, now)
	}))
}

func instant(t *testing.T, text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return at
}

func TestQuietNext(t *testing.T) {
	const newYork = ", timezone: America/New_York"
	for _, c := range []struct{ name, item, now, from, to string }{
		{"at its start", `from: "12:00", to: "13:00"`, "2026-01-05T12:00:00Z", "2026-01-05T12:00:00Z", "2026-01-05T13:00:00Z"},
		{"at its end", `from: "12:00", to: "13:00"`, "2026-01-05T13:00:00Z", "2026-01-06T12:00:00Z", "2026-01-06T13:00:00Z"},
		{"past midnight", `days: fri, from: "22:00", to: "06:00"`, "2026-01-10T05:00:00Z", "2026-01-09T22:00:00Z", "2026-01-10T06:00:00Z"},
		{"next week", `days: fri, from: "22:00", to: "06:00"`, "2026-01-10T23:00:00Z", "2026-01-16T22:00:00Z", "2026-01-17T06:00:00Z"},
		{"a short day", `days: sun` + newYork, "2026-03-08T12:00:00Z", "2026-03-08T00:00:00-05:00", "2026-03-09T00:00:00-04:00"},
		{"a skipped start", `from: "02:30", to: "04:00"` + newYork, "2026-03-08T05:00:00Z", "2026-03-08T03:00:00-04:00", "2026-03-08T04:00:00-04:00"},
		{"a skipped period", `days: sun, from: "02:10", to: "02:50"` + newYork, "2026-03-02T05:00:00Z", "2026-03-15T02:10:00-04:00", "2026-03-15T02:50:00-04:00"},
		{"a repeated start", `from: "01:30", to: "02:00"` + newYork, "2026-11-01T01:10:00-05:00", "2026-11-01T01:30:00-04:00", "2026-11-01T02:00:00-05:00"},
		{"a skipped midnight", `days: sun, timezone: America/Santiago`, "2026-09-05T12:00:00Z", "2026-09-06T01:00:00-03:00", "2026-09-07T00:00:00-03:00"},
		{"a leap year's end", `from: "12:00", to: "13:00"` + newYork, "2040-12-31T20:00:00Z", "2041-01-01T12:00:00-05:00", "2041-01-01T13:00:00-05:00"},
	} {
		from, to := parse(t, "quiet: [{"+c.item+"}]").Quiet[0].Next(instant(t, c.now))
		assert.Equal(t, []string{c.from, c.to}, []string{from.Format(time.RFC3339), to.Format(time.RFC3339)}, c.name)
	}
}

func TestQuietUntilJoinsPeriodsThatTouch(t *testing.T) {
	r := parse(t, `quiet:
  - {match: team=data, days: mon, to: "08:00"}
  - {match: team=~data|web, days: [sat, sun]}
  - {match: team=lab, days: mon-sun}`)
	saturday := instant(t, "2026-01-10T12:00:00Z")
	for team, want := range map[string]time.Time{"data": instant(t, "2026-01-12T08:00:00Z"), "web": instant(t, "2026-01-12T00:00:00Z"), "lab": instant(t, "2026-01-18T00:00:00Z"), "ops": {}} {
		until, quiet := r.QuietUntil(set("team", team), saturday)
		assert.Equal(t, team != "ops", quiet, team)
		assert.Equal(t, want, until, team)
	}
	_, quiet := r.QuietUntil(set("team", "data"), saturday.AddDate(0, 0, 3))
	assert.False(t, quiet)
}
