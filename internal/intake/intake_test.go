package intake_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/intake"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

var now = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

func prometheus(body []byte) (intake.Batch, error) { return intake.Prometheus(body, now) }

var readers = map[string]func([]byte) (intake.Batch, error){"native": intake.Native, "prometheus": prometheus}

func set(pairs ...string) labels.Set {
	var s labels.Set
	for i := 0; i < len(pairs); i += 2 {
		s = s.With(pairs[i], pairs[i+1])
	}
	return s
}

func only(t *testing.T, read func([]byte) (intake.Batch, error), body string) alerts.Input {
	t.Helper()
	batch, err := read([]byte(body))
	require.NoError(t, err, body)
	require.NoError(t, batch.Err(), body)
	require.Len(t, batch.Inputs, 1, body)
	return batch.Inputs[0]
}

func manyLabels(count int) string {
	pairs := make([]string, count)
	for i := range pairs {
		pairs[i] = fmt.Sprintf(`"l%d":"v"`, i)
	}
	return "{" + strings.Join(pairs, ",") + "}"
}

func TestAWholeAlertIsTheSameFromJSONAndFromASource(t *testing.T) {
	const body = `{"name":"Disk","labels":{"host":"a"},"priority":"P1","summary":"s","description":"d",
		"annotations":{"runbook":"r"},"url":"http://example.com","status":"resolved","version":7}`
	want := alerts.Input{
		Kind: alerts.Resolve, Origin: alerts.FromSender, Priority: plugins.P1, Version: 7, Versioned: true,
		Body: alerts.Body{Labels: set("alertname", "Disk", "host", "a"), Summary: "s", Description: "d", Annotations: set("runbook", "r"), URL: "http://example.com"},
	}
	assert.Equal(t, want, only(t, intake.Native, body))

	var alert intake.Alert
	require.NoError(t, json.Unmarshal([]byte(body), &alert))
	got, err := alert.Input()
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestNativeAlertsAsPeopleWriteThem(t *testing.T) {
	want := only(t, intake.Native, `{"name":"Disk","labels":{"port":"80","up":"true"},"priority":"P1","summary":"s","version":7}`)
	for _, body := range []string{
		"\uFEFF\r\n[{\"name\":\"Disk\",\r\n\"labels\":{\"port\":\"80\",\"up\":\"true\"},\"priority\":\"P1\",\"summary\":\"s\",\"version\":7}]\r\n",
		`{"Name":" Disk ","LABELS":{"up": true ,"port": 80 },"priority":"p1","summary":"s","status":"Firing","version":"7"}`,
		`{"labels":{"alertname":"Disk","port":"8\u0030","up":"true","gone":null,"empty":""},"priority":"P1","annotations":{"summary":"s"},"url":null,"version":7}`,
	} {
		assert.Equal(t, want, only(t, intake.Native, body), body)
	}
}

func TestPrometheusAlertFiresUntilItsEndHasPassed(t *testing.T) {
	for endsAt, want := range map[string]struct {
		kind alerts.Kind
		at   time.Time
	}{
		`null`:                          {alerts.Refresh, time.Time{}},
		`"0001-01-01T00:00:00.000Z"`:    {alerts.Refresh, time.Time{}},
		`"2030-01-31T12:00:00.001Z"`:    {alerts.Refresh, now.Add(time.Millisecond)},
		`"9999-12-31T23:59:59-05:00"`:   {alerts.Refresh, time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)},
		`"2030-01-31T12:00:00Z"`:        {alerts.Resolve, now},
		`"2030-01-31T13:00:00+01:00"`:   {alerts.Resolve, now},
		`"2030-01-31 13:00:00+01:00"`:   {alerts.Resolve, now},
		`"2030-01-31T13:00:00.00+0100"`: {alerts.Resolve, now},
		`"2030-01-31t12:00z"`:           {alerts.Resolve, now},
	} {
		// Alertmanager reads keys in any letter case, so senders rely on it.
		for _, key := range []string{"endsAt", "EndsAt"} {
			in := only(t, prometheus, fmt.Sprintf(`[{"labels":{"a":"b"},"unknown":[{}],%q:%s}]`, key, endsAt))
			assert.Equal(t, want.kind, in.Kind, endsAt)
			assert.Equal(t, want.at, in.EndsAt, endsAt)
		}
	}
}

func TestAlertsKeepNothingOfTheBufferOrOfTheirNeighbours(t *testing.T) {
	body := []byte(`[{"labels":{"a":"1"},"annotations":{"summary":"s","description":"d","b":"c"},"generatorURL":"u","startsAt":"2030-01-31T12:00:00Z"},{"labels":{"z":"2"}}]`)
	batch, err := prometheus(body)
	require.NoError(t, err)
	clear(body)
	assert.Equal(t, []alerts.Input{
		{Kind: alerts.Refresh, Origin: alerts.FromPrometheus, StartsAt: now, Body: alerts.Body{Labels: set("a", "1"), Summary: "s", Description: "d", Annotations: set("b", "c"), URL: "u"}},
		{Kind: alerts.Refresh, Origin: alerts.FromPrometheus, Body: alerts.Body{Labels: set("z", "2")}},
	}, batch.Inputs)
}

func TestLabelsThatAreNotUTF8StayApart(t *testing.T) {
	in := only(t, intake.Native, "{\"name\":\"X\",\"labels\":{\"a\":\"M\xfcller é\",\"b\":\"M\xf6ller é\"}}")
	assert.Equal(t, set("alertname", "X", "a", `M\xfcller é`, "b", `M\xf6ller é`), in.Labels)
}

func TestABadAlertIsRefusedAlone(t *testing.T) {
	for _, c := range []struct{ protocol, alert, cause string }{
		{"native", `{}`, "name: an alert needs one"},
		{"native", `null`, "name: an alert needs one"},
		{"native", `"Disk"`, "an alert must be an object"},
		{"native", `{"name":"A","labels":{"alertname":"B"}}`, "differs from the label alertname"},
		{"native", `{"name":["A"]}`, "name: it must be a text"},
		{"native", `{"name":"A","state":"resolved"}`, `"state" is not a field`},
		{"native", `{"name":"A","status":"ok"}`, `status: "ok" is neither`},
		{"native", `{"name":"A","priority":"high"}`, `priority: "high" is not a priority`},
		{"native", `{"name":"A","version":-1}`, "version: it must not be negative"},
		{"native", `{"name":"A","version":1.5}`, `version: "1.5" is not a whole number`},
		{"native", `{"name":"A","labels":["a"]}`, "labels must be an object"},
		{"native", `{"name":"A","labels":{"a":{"b":1}}}`, `labels: "a" must be a text`},
		{"native", `{"name":"A","annotations":{"":"x"}}`, "annotations: one has an empty name"},
		{"native", `{"name":"A","labels":` + manyLabels(intake.MaxLabels+1) + `}`, "labels: there are more than 256"},
		{"prometheus", `{"labels":{"a":""}}`, "labels: an alert needs at least one"},
		{"prometheus", `{"labels":` + manyLabels(5000) + `}`, "labels: there are more than 256"},
		{"prometheus", `{"labels":{"a":"b"},"endsAt":"2030-01-31T12:00:00"}`, `endsAt: "2030-01-31T12:00:00" is not a time with a zone`},
		{"prometheus", `{"labels":{"a":"b"},"startsAt":1700000000}`, `startsAt: "1700000000" is not a time`},
		{"prometheus", `{"labels":{"a":"b"},"startsAt":"2030-02-01T00:00:00Z","endsAt":"2030-01-01T00:00:00Z"}`, "endsAt: it is before startsAt"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			batch, err := readers[c.protocol]([]byte(`[{"labels":{"alertname":"Before"}},` + c.alert + `,{"labels":{"alertname":"After"}}]`))
			require.NoError(t, err)
			require.Len(t, batch.Inputs, 2)
			assert.Equal(t, set("alertname", "After"), batch.Inputs[1].Labels)
			assert.ErrorContains(t, batch.Err(), "1 of 3 alerts were refused and the others accepted; the first is at index 1")
			assert.ErrorContains(t, batch.Err(), c.cause)
		})
	}
}

func TestABadBodyIsRefusedWhole(t *testing.T) {
	const good = `{"labels":{"alertname":"A"}}`
	for _, c := range []struct{ body, cause string }{
		{"\r\n", "the body is empty"},
		{`"A"`, "must be a JSON object or a list"},
		{"// a comment\n" + good, "line 1, column 1: invalid character '/'"},
		{"\xff\xfe[\x00]\x00", "in UTF-8"},
		{"[" + good + ",\n {'name': 1}]", "line 2, column 3: invalid character"},
		{"[" + good + ",]", "line 1, column 31"},
		{"[" + good, "unexpected end"},
		{good + "}", "after top-level value"},
		{good + "\n" + good, "put several in a list"},
		{strings.Repeat("[", 8<<20), "exceeded max depth"},
		{`{"labels":` + strings.Repeat(`{"a":`, 1<<20), "exceeded max depth"},
		{"[" + strings.Repeat("0,", intake.MaxAlerts) + "0]", "a request may hold 200,000 alerts"},
	} {
		for name, read := range readers {
			batch, err := read([]byte(c.body))
			assert.ErrorContains(t, err, c.cause, name)
			assert.Empty(t, batch.Inputs)
		}
	}
}

// FuzzRead holds both readers against the standard library's idea of JSON.
func FuzzRead(f *testing.F) {
	f.Add(storm(2))
	f.Add([]byte(`{"name":"A\ud800","labels":{"a":1e3,"b":true,"c":null},"version":"7","status":"resolved"} `))
	f.Add([]byte("[null,[],{\"labels\":{\"\xff\":\"\\n\"},\"endsAt\":\"2030-01-31 12:00:00+01\"}]"))
	f.Fuzz(func(t *testing.T, body []byte) {
		text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
		isJSON := json.Valid(bytes.TrimPrefix(body, []byte("\uFEFF")))
		for name, read := range readers {
			batch, err := read(body)
			require.Equal(t, isJSON && (text[0] == '[' || text[0] == '{'), err == nil, "%s: %v", name, err)
			var list []json.RawMessage
			if err == nil && json.Unmarshal(text, &list) == nil {
				require.Len(t, list, len(batch.Inputs)+len(batch.Refused))
			}
			for _, in := range batch.Inputs {
				require.False(t, in.Labels.IsEmpty())
				require.True(t, utf8.ValidString(fmt.Sprint(in.Labels.Map(), in.Annotations.Map(), in.Summary, in.Description, in.URL)))
				_, err := json.Marshal([]time.Time{in.StartsAt, in.EndsAt})
				require.NoError(t, err)
			}
		}
	})
}

// storm is a batch as Prometheus posts it.
func storm(count int) []byte {
	list := make([]string, count)
	for i := range list {
		list[i] = fmt.Sprintf(`{"annotations":{"summary":"The disk of node-%[1]d is nearly full"},"endsAt":"2030-01-31T12:04:00.000Z",`+
			`"startsAt":"2030-01-31T11:00:00.000Z","generatorURL":"http://prometheus:9090/graph?g0.expr=disk_free+%%3C+0.1\u0026g0.tab=1",`+
			`"labels":{"alertname":"DiskFull","cluster":"eu-1","instance":"node-%[1]d:9100","job":"node","severity":"warning","team":"data"}}`, i)
	}
	return []byte("[" + strings.Join(list, ",") + "]")
}

func TestPrometheusAllocatesLittle(t *testing.T) {
	body := storm(256)
	assert.LessOrEqual(t, testing.AllocsPerRun(5, func() { _, _ = prometheus(body) })/256, 3.0)
}

func BenchmarkPrometheus(b *testing.B) {
	const count = 256
	body := storm(count)
	b.ReportAllocs()
	for b.Loop() {
		if batch, err := prometheus(body); err != nil || len(batch.Inputs) != count {
			b.Fatal(err, batch.Err())
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/alert")
}
