package redis

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]struct {
		place, password, sentinelPassword string
		db                                int
	}{
		"REDIS://localhost":                                      {place: "localhost:6379"},
		"redis://[::1]:7000/2":                                   {place: "[::1]:7000", db: 2},
		"rediss://user:a%2Fb@host/":                              {"host:6379", "a/b", "a/b", 0},
		"redis://host?password=a+b":                              {place: "host:6379", password: "a+b"},
		"unix:///run/redis@1.sock?db=4":                          {place: "/run/redis@1.sock", db: 4},
		"redis://a?cluster=true&addr=b:1&addr=c":                 {place: "cluster a:6379, b:1, c:6379"},
		"redis://:both@a?master_name=m":                          {"master m of sentinels a:26379", "both", "both", 0},
		"redis://:watch@a/1?master_name=m&addr=b:1&password=key": {"master m of sentinels a:26379, b:1", "key", "watch", 1},
	} {
		s, err := parseURL(" " + url + "\r\n")
		require.NoError(t, err, url)
		assert.Equal(t, []any{want.place, want.password, want.sentinelPassword, want.db},
			[]any{s.String(), s.Password, s.SentinelPassword, s.DB}, url)
	}
}

var badURLs = map[string]string{
	"":                                     "must start with redis://",
	"localhost:6379":                       "must start with redis://",
	"http://:hunter2@host":                 "must start with redis://",
	"redis://:hunter2/x@host":              "percent-encoded",
	"redis://user:12/hunter2@host":         "percent-encoded",
	"redis://user:12?hunter2@host":         "percent-encoded",
	"redis://user:12#hunter2@host":         "percent-encoded",
	"redis://:hunter2%@host":               "percent-encoded",
	"redis://hunter2@host":                 "after a colon",
	"redis://host?password=a&hunter2":      "parameter other than",
	"redis://host?replica_only=true":       "parameter other than",
	"redis://host?db=1&db=2":               "db twice",
	"redis://host/1?db=2":                  "database twice",
	"redis://host/hunter2":                 "must be a number",
	"redis://host/1?cluster=true":          "only database 0",
	"redis://host?cluster=maybe":           "true or false",
	"redis://host?cluster=1&master_name=m": "exclude each other",
	"redis://host?master_name=":            "master_name is empty",
	"redis://host?addr=other":              "addr needs",
	"redis://a,b?cluster=true":             "one host",
	"redis://host:99999":                   "one host",
	"redis://":                             "one host",
	"redis://host?ca_file=ca.pem":          "need rediss://",
	"rediss://host?ca_file=missing.pem":    "ca_file",
	"unix://run/redis.sock":                "whole path",
	"unix:///redis.sock?cluster=true":      "one server",
}

func TestBadURLsNameTheCauseAndNoSecret(t *testing.T) {
	for url, cause := range badURLs {
		_, err := Open(url, "test", Options{})
		require.ErrorContains(t, err, cause, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestBadNamespaces(t *testing.T) {
	for _, namespace := range []string{"", "a}b", "a:b", "a b", "a\n", strings.Repeat("a", 65)} {
		_, err := Open("redis://127.0.0.1", namespace, Options{})
		assert.ErrorContains(t, err, "1 to 64 letters")
	}
}

func TestSecrets(t *testing.T) {
	assert.Empty(t, Secrets(""))
	assert.Empty(t, Secrets("redis://host:6379/0"))
	assert.ElementsMatch(t, []string{"a%2fb", "a/b", "c%40d", "c@d"}, Secrets("redis://user:a%2fb@host?master_name=m&password=c%40d"))
	assert.Equal(t, []string{"redis://:a/b@host"}, Secrets("redis://:a/b@host"))
}

func FuzzURL(f *testing.F) {
	for url := range badURLs {
		f.Add(url)
	}
	f.Add("redis://user:a%2Fb@host?master_name=m&password=c")
	f.Fuzz(func(t *testing.T, url string) {
		url = strings.ReplaceAll(url, "_file", "") // so that no file is read
		if s, err := parseURL(url); err == nil {
			assert.NotEmpty(t, s.Addrs)
			assert.Subset(t, append(Secrets(url), ""), []string{s.Password, s.SentinelPassword})
		}
	})
}

func FuzzFeedEntry(f *testing.F) {
	f.Add("alert", "id", uint64(1))
	f.Add("", "\x00\x00\x00\x00\x00\x00\x00\x01\xff\xff\x7f", uint64(0))
	f.Fuzz(func(t *testing.T, kind, id string, version uint64) {
		parseChanges(nil, []byte(id)) // any bytes, without a panic
		change := store.Change{Key: store.Key{Kind: kind, ID: id}, Version: store.Version(version)}
		entry := appendChange(nil, change)
		parsed, whole := parseChanges(nil, entry)
		assert.True(t, whole)
		assert.Equal(t, []store.Change{change}, parsed)
		_, whole = parseChanges(nil, entry[:len(entry)-1])
		assert.False(t, whole)
	})
}

// A real Redis on the same machine has the same clock, so its readings are made up here.
func TestClockFollowsRedis(t *testing.T) {
	s := &Store{clock: clock{start: time.Now()}}
	for _, skew := range []time.Duration{time.Hour, -time.Minute, 0} {
		sent := time.Now()
		s.clock.learn(sent.Round(0).Add(skew), sent, sent.Add(time.Millisecond))
		assert.InDelta(t, skew, s.Skew(), float64(5*time.Second))

		s.clock.learn(sent.Round(0).Add(skew), sent, sent.Add(time.Minute))
		assert.InDelta(t, skew, s.Skew(), float64(5*time.Second), "a slow reply moved the clock")
	}
}
