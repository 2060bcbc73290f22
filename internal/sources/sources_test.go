package sources_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/sources"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sink records what it accepts, and can refuse as an engine with no store does.
type sink struct {
	mu       sync.Mutex
	accepted []alerts.Input
	refusing bool
	refusals int
}

func (s *sink) Apply(_ context.Context, inputs []alerts.Input) ([]alerts.Result, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusing {
		s.refusals++
		return make([]alerts.Result, len(inputs)), errors.New("no store could keep it")
	}
	s.accepted = append(s.accepted, inputs...)
	return make([]alerts.Result, len(inputs)), nil
}

func (s *sink) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *sink) summaries() (list []string) {
	s.locked(func() {
		for _, in := range s.accepted {
			list = append(list, in.Summary)
		}
	})
	return list
}

type rig struct {
	*testing.T
	sink
	outbox *mongo.Collection
	rule   rules.Source
}

func (r *rig) start(metrics prometheus.Registerer, list ...rules.Source) *sources.Sources {
	s := sources.New(sources.Options{
		Alerts: &r.sink, Replica: "test", Log: slog.New(slog.DiscardHandler), Metrics: metrics,
		Redact: func(text string) string { return strings.ReplaceAll(text, "127.0.0.1", "[secret]") },
	})
	s.SetRules(&rules.Rules{Sources: list})
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(r, s.Run(r.Context(), func() {})) })
	r.Cleanup(running.Wait)
	return s
}

func (r *rig) insert(documents ...bson.M) {
	_, err := r.outbox.InsertMany(r.Context(), documents)
	require.NoError(r, err)
}

func (r *rig) count(filter bson.M) int64 {
	n, err := r.outbox.CountDocuments(r.Context(), filter)
	assert.NoError(r, err)
	return n
}

func (r *rig) until(done func() bool) {
	r.Helper()
	require.Eventually(r, done, 3*time.Minute, 25*time.Millisecond)
}

func (r *rig) awaitDrained() {
	r.Helper()
	r.until(func() bool { return r.count(bson.M{"handled_at": nil, "dead_at": nil}) == 0 })
}

func TestSources(t *testing.T) {
	uri := testkit.Mongo(t)
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Disconnect(context.Background())) })

	for name, run := range map[string]func(*rig){
		"an alert arrives if its transaction commits":                   inTransaction,
		"it is marked only once the engine has accepted it":             markedOnceAccepted,
		"two replicas keep the order inserted, whatever the ids":        orderInserted,
		"an invalid document is marked and counted, and blocks nothing": invalidDocuments,
		"no version waits for another, and the engine judges each":      versionsReachEngine,
		"a reload touches only what changed":                            reload,
		"trouble is told without secrets, and ends":                     trouble,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			outbox := client.Database("app").Collection("c" + bson.NewObjectID().Hex())
			run(&rig{T: t, outbox: outbox, rule: rules.Source{Name: "outbox", URI: uri, Database: "app", Collection: outbox.Name(), Recipient: "belfry"}})
		})
	}
}

func inTransaction(r *rig) {
	r.start(nil, r.rule)
	session, err := r.outbox.Database().Client().StartSession()
	require.NoError(r, err)
	defer session.EndSession(r.Context())
	for _, outcome := range []error{assert.AnError, nil} {
		_, err := session.WithTransaction(r.Context(), func(ctx context.Context) (any, error) {
			_, err := r.outbox.InsertOne(ctx, bson.M{
				"name": "LowCredit", "labels": bson.M{"builder": 17, "trial": true}, "priority": "p1", "summary": "low", "description": "nearly out",
				"annotations": bson.M{"left": 2.5}, "url": "https://example.com/17", "version": 3.0, "created_at": time.Now(),
			})
			if err != nil {
				return nil, err
			}
			return nil, outcome
		})
		require.ErrorIs(r, err, outcome)
	}
	r.awaitDrained()
	require.Equal(r, []string{"low"}, r.summaries())
	in := r.accepted[0]
	assert.Equal(r,
		[]any{alerts.Raise, "LowCredit", "17", "true", plugins.P1, "nearly out", "2.5", "https://example.com/17", uint64(3)},
		[]any{in.Kind, in.Name(), in.Labels.Get("builder"), in.Labels.Get("trial"), in.Priority, in.Description, in.Annotations.Get("left"), in.URL, in.Version})
}

func markedOnceAccepted(r *rig) {
	r.refusing = true
	r.insert(bson.M{"name": "A", "summary": "first"}, bson.M{"name": "A", "summary": "second", "status": "resolved"})
	s := r.start(nil, r.rule)
	r.until(func() (again bool) { r.locked(func() { again = r.refusals >= 2 }); return again })
	assert.EqualValues(r, 2, r.count(bson.M{"handled_at": nil, "dead_at": nil}))
	assert.Zero(r, s.Status()[0].Handled)
	r.locked(func() { r.refusing = false })
	r.awaitDrained()
	assert.Equal(r, []string{"first", "second"}, r.summaries())
}

func orderInserted(r *rig) {
	var documents []bson.M
	var want []string
	for i := range 1500 {
		ids := []any{-i, fmt.Sprint(-i), bson.NewObjectID(), bson.D{{Key: "n", Value: -i}}, bson.Binary{Subtype: 4, Data: fmt.Appendf(nil, "%016d", 9999-i)}}
		want = append(want, fmt.Sprint(i))
		documents = append(documents, bson.M{"_id": ids[i%len(ids)], "name": "A", "summary": want[i], "status": []string{"firing", "resolved"}[i%2]})
	}
	r.insert(documents[:1200]...)
	a, b := r.start(nil, r.rule), r.start(nil, r.rule)
	for some := range slices.Chunk(documents[1200:], 3) {
		r.insert(some...)
	}
	r.awaitDrained()
	assert.Equal(r, want, r.summaries())
	assert.EqualValues(r, len(want), a.Status()[0].Handled+b.Status()[0].Handled)
}

func invalidDocuments(r *rig) {
	bad := map[string]bson.M{
		"name: an alert needs one":     {"summary": "nameless"},
		`version: "1.5" is not`:        {"name": "A", "version": 1.5},
		"status: ":                     {"name": "A", "status": "over"},
		"labels.team: it must be a te": {"name": "A", "labels": bson.M{"team": bson.A{"a"}}},
		"labels: ":                     {"name": "A", "labels": "team=a", "key": "k", "version": 1},
	}
	for cause, document := range bad {
		document["_id"] = cause
		r.insert(document, bson.M{"name": "A", "summary": "good"})
	}
	r.insert(bson.M{"name": "A", "summary": "good", "key": "k", "version": 2})
	metrics := prometheus.NewPedanticRegistry()
	s := r.start(metrics, r.rule)
	r.awaitDrained()
	assert.Len(r, r.summaries(), len(bad)+1)
	for cause := range bad {
		document, err := r.outbox.FindOne(r.Context(), bson.M{"_id": cause, "handled_at": nil}).Raw()
		require.NoError(r, err)
		assert.Contains(r, document.Lookup("dead_cause").StringValue(), cause)
	}
	assert.EqualValues(r, len(bad), s.Status()[0].DeadLetters)
	assert.NotZero(r, s.Status()[0].LastDeadLetter)

	families, err := metrics.Gather()
	require.NoError(r, err)
	assert.Equal(r, "belfry_source_dead_letters_total", families[0].GetName())
	assert.EqualValues(r, len(bad), families[0].GetMetric()[0].GetCounter().GetValue())
}

func versionsReachEngine(r *rig) {
	r.start(nil, r.rule)
	for i, version := range []int{2, 9, 9, 5} {
		r.insert(bson.M{"name": fmt.Sprint("Alert", i), "key": "builder 17", "version": version, "summary": fmt.Sprint(version)})
		r.awaitDrained()
	}
	r.insert(bson.M{"name": "A", "version": "7", "summary": "quoted"}, bson.M{"name": "A", "version": nil, "summary": "none"})
	r.awaitDrained()
	require.Equal(r, []string{"2", "9", "9", "5", "quoted", "none"}, r.summaries())
	assert.Equal(r, []any{uint64(5), uint64(7), false}, []any{r.accepted[3].Version, r.accepted[4].Version, r.accepted[5].Versioned})
}

func reload(r *rig) {
	other := r.rule
	other.Name, other.Recipient = "other", "before"
	s := r.start(nil, r.rule, other)
	r.insert(bson.M{"name": "A", "recipient": "belfry"}, bson.M{"name": "A", "recipient": "before"})
	r.awaitDrained()

	other.Recipient = "after"
	s.SetRules(&rules.Rules{Sources: []rules.Source{r.rule, other}})
	assert.Equal(r, []sources.Status{{Name: "outbox", Handled: 1}, {Name: "other"}}, s.Status())
	r.insert(bson.M{"name": "A", "recipient": "after"})
	r.awaitDrained()

	s.SetRules(new(rules.Rules))
	assert.Empty(r, s.Status())
}

func trouble(r *rig) {
	addr := strings.Split(r.rule.URI, "/")[2]
	proxy := testkit.Proxy(r, addr)
	proxy.Cut()
	away, mistyped := r.rule, r.rule
	away.URI = strings.Replace(away.URI, addr, proxy.Addr, 1) + "&serverSelectionTimeoutMS=300"
	mistyped.Name, mistyped.URI = "mistyped", "mongodb://user:hunter%zz2@"+proxy.Addr
	s := r.start(nil, away, mistyped)
	r.until(func() bool { return s.Status()[0].Trouble == "unreachable" && s.Status()[1].Trouble == "unreachable" })
	status := s.Status()
	assert.NotZero(r, status[0].TroubleSince)
	assert.Contains(r, status[0].Cause, "[secret]")
	assert.NotContains(r, status[1].Cause, "zz")

	r.insert(bson.M{"name": "A"})
	proxy.Mend()
	r.awaitDrained()
	r.until(func() bool { return s.Status()[0].Trouble == "" })
}
