package heartbeats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/scheduler"
)

// timeline steps one heartbeat through the days of March 2026, in UTC.
type timeline struct {
	t     *testing.T
	rule  rules.Heartbeat
	state State
	pings uint32
}

func cronRule(t *testing.T, spec, zoneName string, grace time.Duration) rules.Heartbeat {
	zone, err := time.LoadLocation(zoneName)
	require.NoError(t, err)
	cron, err := scheduler.ParseCron(spec, zone)
	require.NoError(t, err)
	return rules.Heartbeat{Name: "backup", Cron: cron, Grace: grace, Early: 5 * time.Minute}
}

func begin(t *testing.T, rule rules.Heartbeat, at string) *timeline {
	l := &timeline{t: t, rule: rule}
	l.look(at)
	return l
}

func (l *timeline) time(text string) time.Time {
	at, err := time.Parse("2006-01-02 15:04", "2026-03-"+text)
	require.NoError(l.t, err)
	return at
}

func (l *timeline) look(at string) { l.state, _ = Step(&l.rule, l.state, Event{Now: l.time(at)}) }

func (l *timeline) ping(at string, signal Signal, runID string) {
	l.pings++
	ping := &Received{Ping: Ping{Signal: signal, RunID: runID}, ID: l.pings, At: l.time(at)}
	l.state, _ = Step(&l.rule, l.state, Event{Now: ping.At, Ping: ping})
}

func (l *timeline) deadline(gaps ...Span) string {
	return l.state.Deadline(&l.rule, gaps).UTC().Format("02 15:04")
}

func TestWhichWindowAPingCountsFor(t *testing.T) {
	for name, c := range map[string]struct {
		cron     string
		pings    []string
		deadline string
	}{
		"on time":                     {"51 22 * * *", []string{"01 22:55"}, "02 23:01"},
		"a minute early":              {"51 22 * * *", []string{"01 22:50"}, "02 23:01"},
		"early twice":                 {"51 22 * * *", []string{"01 22:49", "01 22:50"}, "02 23:01"},
		"too early":                   {"51 22 * * *", []string{"01 22:45"}, "01 23:01"},
		"early after a missed day":    {"51 22 * * *", []string{"02 22:50"}, "03 23:01"},
		"a slow run on a short cycle": {"*/5 * * * *", []string{"01 12:09"}, "01 12:20"},
		"twice on a short cycle":      {"*/5 * * * *", []string{"01 12:05", "01 12:06"}, "01 12:20"},
	} {
		t.Run(name, func(t *testing.T) {
			l := begin(t, cronRule(t, c.cron, "UTC", 10*time.Minute), "01 12:01")
			for _, at := range c.pings {
				l.ping(at, Success, "")
			}
			assert.Equal(t, c.deadline, l.deadline())
		})
	}
}

func TestAlertShowsTheExpectedTimeAndItsZoneBesideTheLastPing(t *testing.T) {
	l := begin(t, cronRule(t, "0 8 * * *", "America/New_York", time.Hour), "01 00:00")
	l.ping("01 07:00", Success, "") // 08:00 in Copenhagen
	l.look("01 13:59")
	require.False(t, l.state.Down())
	l.look("01 14:00")
	assert.Equal(t, Words{
		Summary:     "backup was expected at 2026-03-01 08:00:00 America/New_York; its last ping was at 2026-03-01 02:00:00 America/New_York",
		Description: "The schedule is 0 8 * * * America/New_York, with a grace of 1h.",
	}, l.state.Missed)
}

var daily = rules.Heartbeat{Name: "backup", Every: 24 * time.Hour, Grace: 30 * time.Minute, Early: 5 * time.Minute, Timeout: 30 * time.Minute}

func TestWithNoTimeoutARunHasOneIntervalAndTwelveHoursAtMost(t *testing.T) {
	for spec, deadline := range map[string]string{"0 3 * * *": "01 15:04", "0 * * * *": "01 04:04"} {
		l := begin(t, cronRule(t, spec, "UTC", 5*time.Minute), "01 02:30")
		assert.Equal(t, "01 03:05", l.deadline(), "the start has only the grace")
		l.ping("01 02:59", Start, "")
		assert.Equal(t, deadline, l.deadline())
		l.look("01 03:20")
		assert.False(t, l.state.Down())
		l.look(deadline)
		assert.Contains(t, l.state.Missed.Description, "A run may take")
	}
}

func TestALongRunDoesNotAnswerForTheNextWindow(t *testing.T) {
	l := begin(t, cronRule(t, "0 * * * *", "UTC", 5*time.Minute), "01 02:30")
	l.ping("01 03:00", Start, "")
	l.ping("01 03:57", Success, "")
	assert.Equal(t, "01 04:05", l.deadline())
	l.ping("01 03:59", Start, "")
	l.ping("01 03:59", Success, "")
	assert.Equal(t, "01 05:05", l.deadline(), "one that began early does")
}

func TestAStartMustFinishWithinTheTimeout(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	l.ping("01 03:00", Start, "")
	l.ping("01 03:20", Log, "")
	l.look("01 03:30")
	assert.Equal(t, "backup started at 2026-03-01 03:00:00 UTC and has not finished", l.state.Missed.Summary)
	l.ping("01 04:00", Success, "named only now")
	assert.False(t, l.state.Down())
	assert.Equal(t, time.Hour, l.state.LastRunTime)
	assert.Equal(t, "02 04:30", l.deadline())
	assert.InDelta(t, 0.9, l.state.Uptime(l.time("01 05:00")), 1e-9)
}

func TestOverlappingRunsPairByID(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	l.ping("01 02:50", Start, "killed")
	l.ping("01 03:00", Start, "a")
	l.ping("01 03:05", Start, "b")
	l.ping("01 03:12", Success, "a")
	assert.Equal(t, 12*time.Minute, l.state.LastRunTime)
	assert.Equal(t, "01 03:35", l.deadline(), "b still runs")
	l.ping("01 03:15", Success, "b")
	assert.Equal(t, 10*time.Minute, l.state.LastRunTime)
	assert.Equal(t, "02 03:45", l.deadline())
}

func TestStartsAloneCannotPutOffTheDeadlineForEver(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	for _, at := range []string{"02 00:10", "02 00:35", "02 00:55"} {
		l.ping(at, Start, "")
	}
	assert.Equal(t, "02 01:00", l.deadline())
}

func TestAFailureDoesNotResolveAMiss(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	l.look("02 01:00")
	l.ping("02 02:00", Fail, "")
	assert.True(t, l.state.Missed.fires() && l.state.Failed.fires())
}

func TestOnlyAChangedScheduleStartsAfresh(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	l.rule.Grace = time.Hour
	l.look("02 01:00")
	require.True(t, l.state.Down())
	l.rule.Every = time.Hour
	l.look("02 02:00")
	assert.False(t, l.state.Down())
	assert.Equal(t, "02 04:00", l.deadline())
}

func TestOnlyAGapAroundTheAwaitedPingExcusesIt(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	gap := func(from, to string) Span { return Span{l.time(from), l.time(to)} }
	assert.Equal(t, "02 00:30", l.deadline(gap("01 10:00", "01 20:00")))
	assert.Equal(t, "02 00:30", l.deadline(gap("02 00:31", "02 09:00")))
	assert.Equal(t, "02 10:00", l.deadline(gap("01 23:00", "02 09:00")))
	assert.Equal(t, "02 01:10", l.deadline(gap("02 00:00", "02 00:10"), gap("02 01:00", "02 01:05")), "restarts cannot excuse it for ever")
}

func TestPingsCountAfterTheClockIsSetBack(t *testing.T) {
	l := begin(t, daily, "01 00:00")
	l.ping("20 00:00", Success, "")
	l.ping("01 01:00", Fail, "")
	assert.True(t, l.state.Down())
	assert.Equal(t, "02 01:30", l.deadline())
}

func TestParseSuffix(t *testing.T) {
	for suffix, want := range map[string]Ping{
		"": {Signal: Success}, "/": {Signal: Success}, "0": {Signal: Success}, "/START/": {Signal: Start},
		"log": {Signal: Log}, "fail": {Signal: Fail}, "255": {Signal: Fail, ExitCode: 255},
	} {
		got, err := ParseSuffix(suffix)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, suffix := range []string{"256", "-1", "failed", "start/1"} {
		_, err := ParseSuffix(suffix)
		assert.ErrorIs(t, err, ErrBadPing, suffix)
	}
}

func FuzzParseSuffix(f *testing.F) {
	for _, seed := range []string{"", "start", "/fail/", "007", "256"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, suffix string) {
		if ping, err := ParseSuffix(suffix); err == nil {
			assert.NoError(t, ping.check())
			assert.True(t, ping.ExitCode == 0 || ping.Signal == Fail && ping.ExitCode <= 255)
		}
	})
}
