package ruletest_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks"
	"github.com/belfry-alerts/belfry/internal/ruletest"
	"github.com/belfry-alerts/belfry/notifiers"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func load(t testing.TB, path string) *rules.Rules {
	r, err := rules.Load(path, rules.Options{Types: plugins.Catalog{Notifiers: notifiers.Builtin(), Checks: checks.Builtin()}, NoSecrets: true})
	require.NoError(t, err)
	return r
}

// The files in testdata are the rules of an alert's life, as the real engine must follow them.
func TestBehaviour(t *testing.T) {
	paths, err := filepath.Glob("testdata/*_test.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		file, err := ruletest.Read(path)
		require.NoError(t, err)
		for _, test := range file.Tests {
			t.Run(test.Name, func(t *testing.T) {
				difference, err := test.Run(t.Context(), load(t, file.Rules))
				require.NoError(t, err)
				if difference != "" {
					t.Error("\n" + difference)
				}
			})
		}
	}
}

func runText(t testing.TB, tests string) (string, error) {
	rulesPath, err := filepath.Abs("testdata/rules.yaml")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "t.yaml")
	require.NoError(t, os.WriteFile(path, []byte("rules: "+rulesPath+"\ntests:\n"+tests), 0o600))
	file, err := ruletest.Read(path)
	if err != nil {
		return "", err
	}
	return file.Tests[0].Run(t.Context(), load(t, file.Rules))
}

func TestAFailureShowsTheDifferenceAndTheTimeline(t *testing.T) {
	difference, err := runText(t, `
- events:
  - {fire: LowCredit, labels: {builder: acme}, every: 1h, until: 2h}
  - {at: 3h, resolve: LowCredit, labels: {builder: acme}}
  expect: [{notify: ops}, {at: 1h, notify: ops, alert: LowCredit}]`)
	require.NoError(t, err)
	assert.Equal(t, `(- expected but not sent, + sent but not expected)
  0s        ops: firing P2 LowCredit{builder="acme"} (new)
- 1h        ops: firing LowCredit  (line 7)
+ 3h        ops: resolved P2 LowCredit{builder="acme"} (resolved)

timeline of LowCredit{builder="acme"}
  0s        started firing as P2
  0s        queued for ops (new)
  0s        told ops (new)
  2h        not sent: told ops at 09:00, next after 09:00 tomorrow (2 times)
  3h        resolved; queued for ops
  3h        told ops (resolved)
`, difference)
}

func TestMistakesNameTheirPlace(t *testing.T) {
	for text, want := range map[string]string{
		"- events: [{fier: A}]":                        "t.yaml:3:13: there is no key `fier` here",
		"- events: [{at: 5, fire: A}]":                 "t.yaml:3:17: ",
		"- events: [{fire: A, resolve: A}]":            "t.yaml:3:12: an event has one of",
		"- events: [{ack: A}]":                         "t.yaml:3:12: no such alert fires at 0s",
		"- events: [{check: nope, result: ok}]":        `the rules have no check "nope"`,
		"- events: [{silence: 'a=b'}]":                 "a silence needs `for`",
		"- events: [{fire: A, priority: urgent}]":      `"urgent" is not a priority`,
		"- {for: 1m, events: [{at: 2m, fire: A}]}":     "this comes after the test's end",
		"- {for: 1d, events: [{fire: A, every: 1ms}]}": "a test may have 1000000 events",
		"- {start: tomorrow}":                          "start: write it like",
	} {
		_, err := runText(t, text)
		assert.ErrorContains(t, err, want, text)
	}
}

func BenchmarkAWeekOfPrometheus(b *testing.B) {
	for b.Loop() {
		_, err := runText(b, "- events: [{report: A, until: 1w}, {check: api, result: fail}]")
		require.NoError(b, err)
	}
}

func TestTheTimelineDoesNotSayToldOfWhatWasOnlyQueued(t *testing.T) {
	difference, err := runText(t, "- {events: [{notifier: ops, result: fail}, {fire: A}, {at: 1m, fire: A}], expect: [{}]}")
	require.NoError(t, err)
	assert.Contains(t, difference, "not sent: already queued for ops at 09:00")
}
