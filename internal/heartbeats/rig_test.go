package heartbeats

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errAway = errors.New("away")

// rig is replicas on one real store. Their alerts go through the real
// life of an alert, and what would be sent to people is noted.
type rig struct {
	t     *testing.T
	store store.Store
	// folder is the data folder of the replicas that start next.
	folder store.Store

	mu     sync.Mutex
	alerts map[alerts.ID]alerts.Alert
	told   []string
	last   alerts.Alert
}

func inFakeTime(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, store: embedded.InMemory(), alerts: map[alerts.ID]alerts.Alert{}}
		t.Cleanup(func() { assert.NoError(t, r.store.Close()) })
		test(t, r)
	})
}

func (*rig) Muted(labels.Set, time.Time) alerts.Mute   { return alerts.Mute{} }
func (*rig) Unsent(alerts.ID, alerts.Destination) bool { return false }
func (*rig) Bursting(*rules.Notifier, string) bool     { return false }

func (r *rig) take(in *alerts.Input) {
	r.mu.Lock()
	defer r.mu.Unlock()
	routes := &rules.Rules{Notifiers: []rules.Notifier{{Name: "ops", SendResolved: true}}, Routes: []rules.Route{{Notify: []string{"ops"}}}}
	alerts.Identify(in, routes)
	before := r.alerts[in.ID]
	before.ID = in.ID
	outcome := alerts.Step(before, in, &alerts.World{Now: time.Now(), Rules: routes, Facts: r})
	r.alerts[in.ID] = outcome.Alert
	if len(outcome.Notices) > 0 {
		r.told = append(r.told, string(outcome.Alert.Phase.Status())+" "+strings.TrimPrefix(in.Name(), "Heartbeat"))
		r.last = outcome.Alert
	}
}

// after lets time pass, and requires that people were told just this since the last call.
func (r *rig) after(wait time.Duration, told ...string) {
	r.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	require.Equal(r.t, told, r.told)
	r.told = nil
}

type replica struct {
	*Monitor
	t    *testing.T
	link *link
	stop func()
}

// link is a replica's way to the store and the engine, which can fail.
type link struct {
	store.Store
	rig                                *rig
	storeAway, repliesLost, engineAway atomic.Bool
}

func (l *link) Read(ctx context.Context, keys []store.Key) ([]store.Record, error) {
	if l.storeAway.Load() {
		return nil, errAway
	}
	return l.Store.Read(ctx, keys)
}

func (l *link) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	if l.storeAway.Load() {
		return nil, errAway
	}
	return l.Store.Take(ctx, wants, hold)
}

func (l *link) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	results, err := l.Store.Commit(ctx, txns)
	if l.repliesLost.Load() {
		return nil, errAway
	}
	return results, err
}

func (l *link) Apply(_ context.Context, inputs []alerts.Input) ([]alerts.Result, error) {
	if l.engineAway.Load() {
		return nil, errAway
	}
	for i := range inputs {
		l.rig.take(&inputs[i])
	}
	return make([]alerts.Result, len(inputs)), nil
}

// start returns once a new replica has had its first round.
func (r *rig) start(heartbeats ...rules.Heartbeat) *replica {
	defer synctest.Wait()
	return r.launch(heartbeats...)
}

func (r *rig) launch(heartbeats ...rules.Heartbeat) *replica {
	l := &link{Store: r.store, rig: r}
	m := New(Options{
		Store: l, Local: r.folder, Alerts: l, Redact: strings.NewReplacer("hunter2", "***").Replace,
		Log: slog.New(slog.NewTextHandler(r.t.Output(), nil)), Metrics: prometheus.NewRegistry(),
	})
	m.SetRules(&rules.Rules{Heartbeats: heartbeats})
	ctx, cancel := context.WithCancel(r.t.Context())
	done := make(chan error)
	go func() { done <- m.Run(ctx, func() {}) }()
	stop := sync.OnceFunc(func() { cancel(); assert.NoError(r.t, <-done) })
	r.t.Cleanup(stop)
	return &replica{Monitor: m, t: r.t, link: l, stop: stop}
}

func (p *replica) ping(signals ...Signal) {
	for _, signal := range signals {
		require.NoError(p.t, p.Ping(p.t.Context(), "backup", Ping{Signal: signal}))
	}
}

func (p *replica) detail() Detail {
	detail, err := p.Detail(p.t.Context(), "backup")
	require.NoError(p.t, err)
	return detail
}
