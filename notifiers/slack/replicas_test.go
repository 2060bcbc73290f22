package slack_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
)

// channel follows what real replicas say in the stand-in for Slack.
type channel struct {
	t         *testing.T
	api       *vendortest.Server
	responses *vendortest.Server
	read      int
}

// expect waits for the next calls, each given as its kind and a part of its title.
func (c *channel) expect(want ...string) (first call) {
	c.t.Helper()
	belfrytest.Await(c.t, fmt.Sprint(want), func() bool { return len(c.api.Requests()) >= c.read+len(want) })
	requests := c.api.Requests()[c.read:]
	c.read += len(want)
	for i := range want {
		wantedKind, title, _ := strings.Cut(want[i], " ")
		require.Equal(c.t, wantedKind, kind(requests[i]), shown(c.t, requests[i]))
		require.Contains(c.t, parse(requests[i]).Blocks[0].Text.Text, title)
	}
	return parse(requests[0])
}

// press carries no token of Belfry's, as Slack's requests do not.
func (c *channel) press(on *belfrytest.Replica, pressed button, secret string) int {
	body, headers := signed(interaction(pressed, c.responses.URL), secret, time.Now())
	headers = append(headers, "Authorization", "", "Content-Type", "application/x-www-form-urlencoded")
	return on.Request(http.MethodPost, "/callbacks/ops", body, headers...).Status
}

func TestReplicasShareAnIncidentsMessageAndTakeItsButtons(t *testing.T) {
	disk := func(name string) belfrytest.Alert {
		return belfrytest.Alert{Name: "DiskFull", Labels: map[string]string{"disk": name}, Priority: "P3"}
	}
	for name, c := range map[string]struct {
		route  string
		alerts []belfrytest.Alert
	}{
		"an alert": {"", []belfrytest.Alert{disk("a")}},
		"a group":  {", group_by: [alertname], group_wait: 2s, group_interval: 2s", []belfrytest.Alert{disk("a"), disk("b")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			belfrytest.Binary(t)
			ops := &channel{t: t, api: vendortest.Serve(t, webAPI), responses: vendortest.Serve(t, vendortest.Accept)}
			options := belfrytest.Options{Redis: testkit.Redis(t, "--appendfsync", "no").URL, Token: "the-operators-token", Rules: fmt.Sprintf(`
notifiers:
  - {name: ops, type: slack, with: {token: %s, channel: "#ops", signing_secret: signing, api_url: %q}}
  - {name: rest, type: console}
routes: [{match: {alertname: DiskFull}, notify: [ops]%s}, {notify: [rest]}]`, vendortest.Secret, ops.api.URL, c.route)}

			// Only one of them runs while a message is due, so that the test knows who sends it.
			a := belfrytest.Start(t, options)
			a.PostAll(c.alerts)
			buttons := elements[button](ops.expect("post FIRING P3"), "actions")
			require.Len(t, buttons, 2)
			b := belfrytest.Start(t, options)
			a.Stop()

			assert.Equal(t, http.StatusUnauthorized, ops.press(b, buttons[0], "another secret"))
			require.Equal(t, http.StatusOK, ops.press(b, buttons[0], "signing"))
			assert.Equal(t, buttons[1:], elements[button](ops.expect("edit ACKNOWLEDGED"), "actions"))

			worse := slices.Clone(c.alerts)
			worse[0].Priority = "P1"
			b.Post(worse[0])
			ops.expect("edit FIRING P1", "broadcast FIRING P1")
			if c.route != "" { // a new member is news for the channel, even if another ends beside it
				b.PostAll([]belfrytest.Alert{worse[1].Resolved(), disk("c")})
				ops.expect("edit FIRING P1", "broadcast FIRING P1")
				worse[1] = disk("c")
			}
			a.Restart()
			b.Stop()

			require.Equal(t, http.StatusOK, ops.press(a, buttons[1], "signing"))
			belfrytest.Await(t, "the answer to the press", func() bool { return len(ops.responses.Requests()) > 0 })
			assert.Equal(t, "🔕 Silenced for 1h by oncall", parse(ops.responses.Last()).Text)
			var silences struct{ Items []struct{ Match string } }
			a.Get("/v1/silences", &silences)
			assert.Len(t, silences.Items, len(c.alerts))

			for i := range worse {
				worse[i].Status = "resolved"
			}
			a.PostAll(worse)
			assert.Empty(t, elements[button](ops.expect("edit RESOLVED", "reply RESOLVED"), "actions"))
			a.Stop()
			assert.Len(t, ops.api.Requests(), ops.read)
		})
	}
}
