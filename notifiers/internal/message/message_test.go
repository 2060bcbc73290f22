package message_test

import (
	"flag"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

var roomy = message.Layout{Format: message.Plain, Limit: 3000, LinkRoom: 1000}

func compose(t testing.TB, layout message.Layout, template string, n plugins.Notification) message.Message {
	config := plugintest.Config(t, "{}")
	config.Timezone, config.Template = "Europe/Copenhagen", template
	composer, err := message.NewComposer(config, layout)
	require.NoError(t, err)
	return composer.Compose(&n)
}

// diskFull began 90 minutes before the clock of a synctest bubble starts.
func diskFull(reason plugins.Reason) plugins.Notification {
	n := plugintest.Notification(reason)
	n.Priority, n.Link = plugins.P1, "https://belfry.example.com/alerts/1"
	a := &n.Alerts[0]
	a.Name, a.Priority, a.Summary, a.Description = "DiskFull", plugins.P1, "db-1 is 97% full", "Writes fail at 100%."
	a.Labels = map[string]string{"alertname": "DiskFull", "instance": "db-1", "team": "r&d"}
	a.Annotations["owner"] = "storage"
	a.StartsAt = time.Date(1999, 12, 31, 22, 30, 0, 0, time.UTC)
	if a.Status == plugins.Resolved {
		a.EndsAt = a.StartsAt.Add(16 * time.Minute)
	}
	return n
}

func TestDefaultSaysWhatHowBadSinceWhenWhyAndWhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := diskFull(plugins.ReasonReminder)
		n.Folded, n.FallbackFor = 3, "pager"
		m := compose(t, roomy, "", n)
		assert.Equal(t, "FIRING P1 DiskFull: db-1 is 97% full", m.Headline)
		assert.Equal(t, `db-1 is 97% full
Writes fail at 100%.
Firing since Fri 31 Dec 23:30 CET (1h 30m)
instance=db-1, team=r&d
owner: storage
Reminder: this is still firing. Also stands for 3 earlier messages. Sent here because pager is failing.
Open in Belfry: https://belfry.example.com/alerts/1
Source: https://graphs.example.com/d/1?from=now-1h&to=now
runbook: https://wiki.example.com/test`, m.Body)
	})
}

func TestEachStateHasItsOwnWordsAndTone(t *testing.T) {
	for _, c := range []struct {
		reason plugins.Reason
		tone   message.Tone
		words  string
	}{
		{plugins.ReasonResolved, message.Recovered, "Fired Fri 31 Dec 23:30 CET, resolved after 16m"},
		{plugins.ReasonUnreported, message.Unreported, "no longer reported since Fri 31 Dec 23:46 CET"},
		{plugins.ReasonAcknowledged, message.Acknowledged, "Acknowledged by on-call: Looking into it."},
		{plugins.ReasonEscalated, message.Critical, "nobody has acknowledged"},
	} {
		m := compose(t, roomy, "", diskFull(c.reason))
		assert.Equal(t, c.tone, m.Tone, c.reason)
		assert.Contains(t, m.Body, c.words)
	}
}

func TestAcknowledgedAlertThatIsRaisedAgainStillAlarms(t *testing.T) {
	n := plugintest.Notification(plugins.ReasonRaisedAgain)
	n.Alerts[0].AckedBy = "on-call"
	assert.Equal(t, message.Critical, compose(t, roomy, "", n).Tone)
}

func TestGroupWithOneUnreportedMemberIsNoRecovery(t *testing.T) {
	n := diskFull(plugins.ReasonResolved)
	n.Grouped, n.GroupLabels = true, map[string]string{"team": "r&d"}
	n.Alerts = append(n.Alerts, diskFull(plugins.ReasonUnreported).Alerts...)
	m := compose(t, roomy, "", n)
	assert.Equal(t, "NO LONGER REPORTED P1 DiskFull ×2: 1 resolved, 1 no longer reported · db-1 is 97% full", m.Headline)
	assert.Contains(t, m.Body, "team=r&d\n✅ resolved\n❔ no longer reported\n")
	assert.Equal(t, "no longer reported: resolved;no longer reported;",
		compose(t, roomy, "{{ .Status }}: {{ range .Alerts }}{{ .Status }};{{ end }}", n).Body)
}

func TestAGroupSaysOnceWhatItsMembersShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := diskFull(plugins.ReasonNew)
		n.Grouped, n.Alerts = true, append(n.Alerts, diskFull(plugins.ReasonNew).Alerts...)
		n.Alerts[1].Labels["instance"], n.Alerts[1].Summary = "db-2", "db-2 is full\n✅ resolved"
		m := compose(t, roomy, "", n)
		assert.Equal(t, "FIRING P1 DiskFull ×2: team=r&d", m.Headline)
		assert.Contains(t, m.Body, `Writes fail at 100%.
Firing since Fri 31 Dec 23:30 CET (1h 30m)
team=r&d
🔴 P1 · instance=db-1 · db-1 is 97% full
🔴 P1 · instance=db-2 · db-2 is full ✅ resolved
Open in Belfry`)
	})
}

func TestAGroupStaysAcknowledgedWhenAMemberEnds(t *testing.T) {
	n := diskFull(plugins.ReasonChanged)
	n.Grouped, n.Alerts = true, []plugins.Alert{diskFull(plugins.ReasonResolved).Alerts[0], diskFull(plugins.ReasonAcknowledged).Alerts[0]}
	m := compose(t, roomy, "", n)
	assert.Equal(t, message.Acknowledged, m.Tone)
	assert.Contains(t, m.Brief, "1 acknowledged, 1 resolved")

	n.Alerts = append(n.Alerts, diskFull(plugins.ReasonNew).Alerts...)
	assert.Equal(t, message.Critical, compose(t, roomy, "", n).Tone)
}

func TestLinkThatDoesNotFitIsDroppedWholeAndCounted(t *testing.T) {
	n := diskFull(plugins.ReasonNew)
	n.Alerts[0].URL += strings.Repeat("x", 1000)
	body := compose(t, roomy, "", n).Body
	assert.NotContains(t, body, "graphs.example.com")
	assert.Contains(t, body, "1 link left out")
}

func TestSafeURL(t *testing.T) {
	for raw, want := range map[string]string{
		" HTTPS://a.example/x?y=1&z=%20 ": "HTTPS://a.example/x?y=1&z=%20",
		`http://a.example/x y|"><b>)é`:    "http://a.example/x%20y%7C%22%3E%3Cb%3E%29%C3%A9",
		"javascript://a.example/%0aalert": "",
		"//a.example":                     "",
		"http://a.example/\nx":            "",
		"!channel":                        "",
	} {
		assert.Equal(t, want, message.SafeURL(raw), raw)
	}
}

func TestBodyAlwaysFitsAndNoEscapeIsSplit(t *testing.T) {
	const template = "{{ range .Alerts }}{{ .Summary }} {{ .Description }}{{ end }}"
	entities := regexp.MustCompile(`&(amp|lt|gt|#34|#39);`)
	text := rapid.Custom(func(r *rapid.T) string {
		unit := rapid.StringOfN(rapid.SampledFrom([]rune("a &<\"\\\n\r\x1b\u2028é🔔")), 0, 6, -1).Draw(r, "unit")
		return strings.Repeat(unit, rapid.IntRange(0, 1500).Draw(r, "times"))
	})
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(r *rapid.T) {
		format := message.HTML
		format.Size = rapid.SampledFrom([]func(string) int{message.UTF16Size, message.JSONSize}).Draw(r, "size")
		limit := rapid.IntRange(1000, 5000).Draw(r, "limit")
		n := plugintest.Group(rapid.SampledFrom([]int{1, 2, 30}).Draw(r, "alerts"))
		n.FallbackFor, n.GroupLabels["team"] = text.Draw(r, "fallback"), text.Draw(r, "team")
		a := &n.Alerts[0]
		a.Summary, a.Description, a.AckedBy = text.Draw(r, "summary"), text.Draw(r, "description"), text.Draw(r, "by")
		a.Labels["x"], a.Annotations["x"] = text.Draw(r, "label"), text.Draw(r, "annotation")

		layout := message.Layout{Format: format, Limit: limit, LinkRoom: limit / 3}
		body := compose(t, layout, rapid.SampledFrom([]string{"", template}).Draw(r, "template"), n).Body
		require.NotEmpty(r, body)
		require.LessOrEqual(r, format.Size(body), limit)
		require.True(r, utf8.ValidString(body))
		require.False(r, strings.ContainsAny(entities.ReplaceAllString(body, ""), "&\r\x1b"), body)
	})
}

func BenchmarkGroupOf50000(b *testing.B) {
	n := plugintest.Group(50_000)
	composer := message.DefaultComposer(time.UTC, roomy)
	b.ReportAllocs()
	for b.Loop() {
		composer.Compose(&n)
	}
}
