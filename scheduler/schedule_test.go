package scheduler_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/scheduler"
)

func zoneNamed(t testing.TB, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	require.NoError(t, err)
	return zone
}

func instant(t *testing.T, text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	require.NoError(t, err)
	return parsed
}

func TestEveryCountsFromTheEpoch(t *testing.T) {
	now := time.Unix(1_800_000_123, 5)
	for _, interval := range []time.Duration{time.Second, 7 * time.Minute, 11 * time.Hour, 7 * 24 * time.Hour} {
		s := scheduler.Every(interval)
		latest := s.Latest(now)
		assert.Zero(t, latest.UnixNano()%int64(interval), s)
		assert.WithinRange(t, now, latest, latest.Add(interval))
		assert.Equal(t, latest.Add(interval), s.Next(latest))
		assert.Equal(t, latest, s.Latest(latest))
	}
	assert.Equal(t, "every 2m", scheduler.Every(2*time.Minute).String())
	assert.Equal(t, "every 10h at +1m30s", scheduler.EveryShifted(10*time.Hour, 90*time.Second).String())
	assert.Equal(t, int64(1_800_000_130), scheduler.EveryShifted(time.Minute, 10*time.Second).Next(now).Unix())
	assert.Zero(t, scheduler.Every(0).Next(now))
}

func TestCronWindows(t *testing.T) {
	for _, c := range []struct {
		spec, zone, from string
		want             []string
	}{
		{"30 2 * * *", "America/New_York", "2026-03-07T12:00:00Z", []string{"2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"}},
		{"30 1 * * *", "America/New_York", "2026-10-31T12:00:00Z", []string{"2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"}},
		{"0 2 * * *", "America/Los_Angeles", "2025-03-08T12:00:00Z", []string{"2025-03-09T03:00:00-07:00", "2025-03-10T02:00:00-07:00"}},
		{"0,30 2,3 * * *", "America/New_York", "2026-03-07T12:00:00Z", []string{"2026-03-08T03:00:00-04:00", "2026-03-08T03:30:00-04:00"}},
		{"@hourly", "America/New_York", "2026-11-01T04:30:00Z", []string{"2026-11-01T01:00:00-04:00", "2026-11-01T01:00:00-05:00"}},
		{"30 * * * *", "America/New_York", "2026-03-08T06:00:00Z", []string{"2026-03-08T01:30:00-05:00", "2026-03-08T03:30:00-04:00"}},
		{"*/40 1 * * *", "America/New_York", "2026-11-01T05:30:00Z", []string{"2026-11-01T01:40:00-04:00", "2026-11-01T01:00:00-05:00"}},
		{"15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00:00Z", []string{"2026-10-04T02:30:00+11:00", "2026-10-05T02:15:00+11:00"}},
		{"0 12 * * *", "Pacific/Apia", "2011-12-29T23:00:00Z", []string{"2011-12-31T00:00:00+14:00", "2011-12-31T12:00:00+14:00"}},
		{"@daily", "Europe/Copenhagen", "2040-12-30T12:00:00Z", []string{"2040-12-31T00:00:00+01:00", "2041-01-01T00:00:00+01:00", "2041-01-02T00:00:00+01:00"}},
		{"0 9 30,31 10 1-5", "UTC", "2023-10-17T12:00:00Z", []string{"2023-10-18T09:00:00Z"}},
		{"0 0 */2 * MON", "UTC", "2026-01-01T00:00:00Z", []string{"2026-01-05T00:00:00Z", "2026-01-19T00:00:00Z"}},
		{"0 0 1-31/2 * mon", "UTC", "2026-01-10T00:00:00Z", []string{"2026-01-11T00:00:00Z", "2026-01-12T00:00:00Z"}},
		{"0 0 * * 7", "UTC", "2026-01-01T00:00:00Z", []string{"2026-01-04T00:00:00Z"}},
		{" 00\t08 * Feb-March sat-sun\r\n", "UTC", "2026-01-01T00:00:00Z", []string{"2026-02-01T08:00:00Z", "2026-02-07T08:00:00Z"}},
		{"10/25 * * * * *", "UTC", "2026-01-01T00:00:10Z", []string{"2026-01-01T00:00:35Z", "2026-01-01T00:01:10Z"}},
		{"0 0 29 2 */7", "UTC", "2088-03-01T00:00:00Z", []string{"2128-02-29T00:00:00Z"}},
	} {
		s, err := scheduler.ParseCron(c.spec, zoneNamed(t, c.zone))
		require.NoError(t, err, c.spec)
		at := instant(t, c.from)
		for _, want := range c.want {
			at = s.Next(at)
			assert.Equal(t, want, at.Format(time.RFC3339), s)
			assert.Equal(t, at, s.Latest(at.Add(time.Second/2)), s)
		}
	}
}

func TestEitherDay(t *testing.T) {
	for spec, want := range map[string]bool{"0 9 30,31 10 1-5": true, "0 9 */2 * 1": false, "0 9 1 * *": false, "@weekly": false} {
		s, err := scheduler.ParseCron(spec, nil)
		require.NoError(t, err)
		assert.Equal(t, want, scheduler.EitherDay(s), spec)
	}
	assert.False(t, scheduler.EitherDay(scheduler.Every(time.Hour)))
}

var badSpecs = map[string]string{
	"":                      "empty",
	"* * * *":               "has 4",
	"60 * * * *":            `minute "60": "60" is not a number from 0 to 59`,
	"* * 0 * *":             "from 1 to 31",
	"* * L * *":             "day of the month",
	"* * * smarch *":        "a name such as jan",
	"* 22-2 * * *":          "write 22-23,0-2",
	"*/0 * * * *":           "step",
	"1,,2 * * * *":          "not a number",
	"0 0 30 2 *":            "never fires",
	"0 0 12 ? * MON":        "write *",
	"0~30 * * * *":          "random",
	"@reboot":               "replicas",
	"@every 5m":             "`every`",
	"@fortnightly":          "@weekly",
	"CRON_TZ=UTC 0 0 * * *": "timezone",
}

func TestCronErrorsNameTheCause(t *testing.T) {
	for spec, cause := range badSpecs {
		_, err := scheduler.ParseCron(spec, nil)
		assert.ErrorContains(t, err, cause, spec)
	}
}

// The oracle watches a wall clock for a year. A fixed time is due when the clock
// first reaches or passes it; an hourly one whenever the clock shows it.
func TestDaylightSavingOverAYear(t *testing.T) {
	const tick = 15 * time.Minute
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{
		"UTC", "America/New_York", "Europe/Copenhagen", "Australia/Lord_Howe", "America/Santiago",
		"America/Havana", "Africa/Casablanca", "Antarctica/Troll", "Pacific/Chatham", "Asia/Kathmandu",
	} {
		zone := zoneNamed(t, name)
		start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		var instants, walls []time.Time
		for at := start; at.Year() == 2026; at = at.Add(tick) {
			_, offset := at.In(zone).Zone()
			instants, walls = append(instants, at), append(walls, at.Add(time.Duration(offset)*time.Second))
		}
		for _, hour := range []int{-1, 0, 1, 2, 3, 23} {
			minute := 15 * random.IntN(4)
			spec := fmt.Sprintf("%d %d * * *", minute, hour)
			if hour < 0 {
				spec = fmt.Sprintf("%d * * * *", minute)
			}
			var want []time.Time
			for i, reached := 1, walls[0]; i < len(walls); i++ {
				due := hour < 0 && walls[i].Minute() == minute
				for reached.Before(walls[i]) {
					reached = reached.Add(tick)
					due = due || reached.Hour() == hour && reached.Minute() == minute
				}
				if due {
					want = append(want, instants[i])
				}
			}
			s, err := scheduler.ParseCron(spec, zone)
			require.NoError(t, err)
			var got []time.Time
			for at := s.Next(start); at.UTC().Year() == 2026; at = s.Next(at) {
				if n := len(got); n > 0 && (hour >= 0 || n%50 == 0) {
					require.True(t, got[n-1].Equal(s.Latest(at.Add(-time.Second))), "%s before %s", s, at)
				}
				got = append(got, at)
			}
			require.True(t, slices.EqualFunc(want, got, time.Time.Equal), s)
		}
	}
}

func FuzzParseCron(f *testing.F) {
	for spec := range badSpecs {
		f.Add(spec, uint32(0))
	}
	f.Add("*/7 15 2 1-9/2 oct,APR fri-sun", uint32(1_790_000_000))
	f.Add("@yearly", uint32(4_000_000_000))
	zone := zoneNamed(f, "Australia/Lord_Howe")
	f.Fuzz(func(t *testing.T, spec string, seconds uint32) {
		s, err := scheduler.ParseCron(spec, zone)
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		next, latest := s.Next(now), s.Latest(now)
		require.True(t, next.After(now))
		require.False(t, latest.After(now))
		require.Equal(t, next, s.Next(latest))
	})
}
