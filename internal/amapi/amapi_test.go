package amapi_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

type (
	object = map[string]any
	named  struct{ Name string }
	alert  struct {
		Fingerprint         string
		Labels, Annotations map[string]string
		EndsAt              time.Time
		Receivers           []named
		Status              struct {
			State                            string
			SilencedBy, InhibitedBy, MutedBy []string
		}
	}
	group struct {
		Receiver named
		Labels   map[string]string
		Alerts   []alert
	}
	silence struct {
		ID, CreatedBy, Comment string
		EndsAt                 time.Time
		Status                 struct{ State string }
	}
)

const routing = `
notifiers:
  - {name: ops, type: console}
  - {name: data, type: console}
routes:
  - {match: {team: data}, notify: [data, ops], group_by: [team], group_wait: 1h}
  - {notify: [ops]}
inhibit:
  - {when: {alertname: NodeDown}, mute: {job: node}}
  - {when: {alertname: Never}, mute: {job: patient}, wait: 1h}
quiet:
  - {match: 'priority="P4"', from: "00:00", to: "24:00"}
`

// post takes each alert's labels as name=value, separated by spaces.
func post(replica *belfrytest.Replica, alerts ...string) {
	var list []object
	for _, text := range alerts {
		set := object{}
		for pair := range strings.FieldsSeq(text) {
			name, value, _ := strings.Cut(pair, "=")
			set[name] = value
		}
		list = append(list, object{"labels": set})
	}
	replica.Call(http.MethodPost, "/api/v2/alerts", list, nil)
}

func silenceOf(name string) object {
	return object{
		"matchers": []object{{"name": "alertname", "value": name, "isRegex": false}},
		"startsAt": time.Now(), "endsAt": time.Now().Add(time.Hour), "createdBy": "dev", "comment": "disk swap",
	}
}

func save(replica *belfrytest.Replica, body object) string {
	var saved struct{ SilenceID string }
	replica.Call(http.MethodPost, "/api/v2/silences", body, &saved)
	return saved.SilenceID
}

func with(base object, key string, value any) object {
	changed := maps.Clone(base)
	changed[key] = value
	return changed
}

func alertsByName(replica *belfrytest.Replica, query string) map[string]alert {
	var list []alert
	replica.Get("/api/v2/alerts?"+query, &list)
	byName := map[string]alert{}
	for _, a := range list {
		byName[a.Labels["alertname"]] = a
	}
	return byName
}

func TestAlertsAndGroupsWithEachFilter(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{Rules: routing})
	silences := []string{save(replica, silenceOf("Silenced")), save(replica, silenceOf("Silenced"))}
	post(replica, "alertname=NodeDown severity=critical", "alertname=Inhibited job=node", "alertname=Waiting job=patient",
		"alertname=Quiet severity=info", "alertname=Silenced team=data", "alertname=Lag team=data")
	replica.Post(belfrytest.Alert{Name: "Ended"})
	replica.Post(belfrytest.Alert{Name: "Ended"}.Resolved())

	for query, want := range map[string]string{
		"": "Inhibited Lag NodeDown Quiet Silenced Waiting",
		"silenced=false&inhibited=false&unprocessed=false": "Lag NodeDown Quiet",
		"active=false":                             "Inhibited Silenced Waiting",
		"muted=false&silenced=0":                   "Inhibited Lag NodeDown Waiting",
		"filter=team%3Ddata&filter=alertname!~S.*": "Lag",
		"filter=priority%3DP1":                     "NodeDown",
		"receiver=d.*":                             "Lag Silenced",
		"receiver=dat":                             "",
		"receiver_matchers=name!%3Dops":            "Lag Silenced",
	} {
		assert.Equal(t, want, strings.Join(slices.Sorted(maps.Keys(alertsByName(replica, query))), " "), query)
	}

	all := alertsByName(replica, "")
	for name, state := range map[string]string{"Lag": "active", "Waiting": "unprocessed", "Quiet": "suppressed", "Silenced": "suppressed", "Inhibited": "suppressed"} {
		assert.Equal(t, state, all[name].Status.State, name)
	}
	assert.ElementsMatch(t, silences, all["Silenced"].Status.SilencedBy)
	assert.Equal(t, []string{all["NodeDown"].Fingerprint}, all["Inhibited"].Status.InhibitedBy)
	assert.Equal(t, []string{"quiet"}, all["Quiet"].Status.MutedBy)
	assert.Equal(t, []named{{"data"}, {"ops"}}, all["Lag"].Receivers)
	assert.Equal(t, map[string]string{"alertname": "Lag", "team": "data"}, all["Lag"].Labels)

	for query, want := range map[string][]string{
		"filter=job%3D&muted=false":    {"data map[team:data] 2", "ops map[team:data] 2", "ops map[alertname:NodeDown severity:critical] 1"},
		"receiver=data&silenced=false": {"data map[team:data] 1"},
		"filter=team%3Dnone":           nil,
	} {
		var groups []group
		var got []string
		replica.Get("/api/v2/alerts/groups?"+query, &groups)
		for _, g := range groups {
			got = append(got, fmt.Sprint(g.Receiver.Name, " ", g.Labels, " ", len(g.Alerts)))
		}
		assert.ElementsMatch(t, want, got, query)
	}
}

// Clients dereference these fields without a check.
func TestRepliesHaveEveryRequiredField(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{Rules: routing})
	for _, path := range []string{"alerts", "alerts/groups", "silences"} {
		assert.JSONEq(t, "[]", replica.Request(http.MethodGet, "/api/v2/"+path, nil).Body)
	}
	post(replica, "alertname=Bare")
	save(replica, silenceOf("Other"))
	for path, fields := range map[string]string{
		"alerts":        "labels annotations receivers.name fingerprint startsAt updatedAt endsAt status.state status.silencedBy status.inhibitedBy status.mutedBy",
		"alerts/groups": "labels routeLabels receiver.name alerts.status.mutedBy",
		"silences":      "id status.state updatedAt annotations startsAt endsAt createdBy comment matchers.name matchers.value matchers.isRegex matchers.isEqual",
		"receivers":     "name",
		"status": "cluster.status cluster.peers config.original uptime versionInfo.version versionInfo.revision versionInfo.branch " +
			"versionInfo.buildUser versionInfo.buildDate versionInfo.goVersion",
	} {
		var body any
		replica.Get("/api/v2/"+path, &body)
		for field := range strings.FieldsSeq(fields) {
			value := body
			for key := range strings.SplitSeq(field, ".") {
				if list, ok := value.([]any); ok {
					value = list[0]
				}
				value = value.(object)[key]
				require.NotNil(t, value, "%s: %s", path, field)
			}
		}
	}
}

// Grafana's Silence button makes a matcher of each label that it was shown.
func TestASendersOwnPriorityLabelCanBeMatched(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{})
	post(replica, "alertname=Disk priority=high", "alertname=Net")
	id := save(replica, with(silenceOf(""), "matchers", []object{{"name": "priority", "value": "high"}}))
	found := alertsByName(replica, "filter=priority%3Dhigh")
	assert.Len(t, found, 1)
	assert.Equal(t, []string{id}, found["Disk"].Status.SilencedBy)
	assert.Contains(t, replica.Request(http.MethodGet, "/api/v2/silence/"+id, nil).Body, `"name":"priority"`)
}

func TestAnAlertWithNoEndIsNotShownAsEnded(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{Rules: "heartbeats: [{name: backup, every: 1h}]"})
	replica.Request(http.MethodPost, "/ping/backup/fail", nil)
	var failed alert
	belfrytest.Await(t, "the alert", func() (found bool) { failed, found = alertsByName(replica, "")["HeartbeatFailed"]; return found })
	assert.True(t, failed.EndsAt.After(time.Now()))
	assert.Contains(t, failed.Annotations["summary"], "backup")
}

func TestLongListsAreWhole(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{Rules: routing})
	many := make([]string, 2500)
	for i := range many {
		many[i] = fmt.Sprintf("alertname=Lag%d team=data", i)
	}
	post(replica, many...)
	assert.Len(t, alertsByName(replica, ""), len(many))
	var groups []group
	replica.Get("/api/v2/alerts/groups", &groups)
	require.Len(t, groups, 2)
	assert.Equal(t, []int{len(many), len(many)}, []int{len(groups[0].Alerts), len(groups[1].Alerts)})
}

func TestASilenceIsTheSameOnEveryReplicaAtOnce(t *testing.T) {
	t.Parallel()
	opts := belfrytest.Options{Redis: testkit.Redis(t).URL, Token: "a-token"}
	a, b := belfrytest.Start(t, opts), belfrytest.Start(t, opts)
	get := func(replica *belfrytest.Replica, id string) (s silence) {
		replica.Get("/api/v2/silence/"+id, &s)
		return s
	}
	first := save(a, silenceOf("Disk"))
	assert.Equal(t, first, save(b, with(with(silenceOf("Disk"), "id", first), "comment", "longer")), "the same matchers keep the id")
	assert.Equal(t, "longer", get(a, first).Comment)
	assert.Equal(t, "dev (admin)", get(a, first).CreatedBy)

	second := save(a, with(silenceOf("Net"), "id", first))
	pending := save(a, with(silenceOf("Later"), "startsAt", time.Now().Add(30*time.Minute)))
	for query, want := range map[string][]string{
		"":                            {second, pending, first},
		"expired=false&pending=false": {second},
		"active=false":                {pending, first},
		"filter=" + url.QueryEscape(`alertname="Disk"`):  {first},
		"filter=" + url.QueryEscape(`alertname=~"Disk"`): nil,
	} {
		var list []silence
		var ids []string
		b.Get("/api/v2/silences?"+query, &list)
		for _, s := range list {
			ids = append(ids, s.ID)
		}
		assert.Equal(t, want, ids, query)
	}
	post(a, "alertname=Net")
	assert.Equal(t, []string{second}, alertsByName(b, "")["Net"].Status.SilencedBy)

	b.Call(http.MethodDelete, "/api/v2/silence/"+pending, nil, nil)
	assert.Equal(t, "expired", get(a, pending).Status.State)
	assert.Contains(t, a.Request(http.MethodGet, "/v1/silences?expired=true", nil).Body, `"expired_by":"admin"`)
}

func TestMistakesAreAnsweredWithAString(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{})
	good := silenceOf("Disk")
	for _, c := range []struct {
		request string
		body    any
		status  int
		cause   string
	}{
		{"GET alerts?filter=team", nil, 400, "filter: expected ="},
		{"GET alerts?filter=a%3Db;c", nil, 400, "not percent-encoded"},
		{"GET alerts?" + strings.Repeat("filter=a%3Db&", 101), nil, 400, "there may be 100 matchers"},
		{"GET alerts/groups?receiver=(", nil, 400, "receiver: "},
		{"GET silences?active=maybe", nil, 400, "neither true nor false"},
		{"GET silence/none", nil, 404, "no such silence"},
		{"DELETE silence/none", nil, 404, "no such silence"},
		{"POST silences", with(good, "id", "none"), 404, "no such silence"},
		{"POST silences", "{}", 400, "matchers: "},
		{"POST silences", with(good, "endsAt", nil), 400, "endsAt: "},
		{"POST silences", with(good, "endsAt", "tomorrow"), 400, "not a time with a zone"},
		{"POST silences", with(good, "endsAt", "2020-01-01T00:00:00Z"), 400, "in the past"},
		{"POST silences", with(good, "matchers", []object{{"name": "a", "value": "b", "isEqual": false}}), 400, "mute everything"},
		{"POST silences", with(good, "matchers", []object{{"name": "a", "value": "(", "isRegex": true}}), 400, "cannot be saved"},
		{"POST alerts", `[{"labels":{}},{"labels":{"alertname":"Kept"}}]`, 400, "1 of 2 alerts were refused"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		reply := replica.Request(method, "/api/v2/"+path, c.body)
		assert.Equal(t, c.status, reply.Status, c.request)
		assert.Regexp(t, `^".*`+c.cause+`.*"\n$`, reply.Body, c.request)
	}
	assert.Contains(t, alertsByName(replica, ""), "Kept")
}
