// Package heartbeats watches outside jobs. A heartbeat is a stored deadline that a
// ping moves. Step makes every decision; a Monitor keeps its results in the store
// and tells the engine.
package heartbeats

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

// Options are a Monitor's parts. Store and Alerts are required.
type Options struct {
	Store store.Store
	// Local is the replica's own store. With it, the pings of an outage outlast a restart.
	Local  store.Store
	Alerts alerts.Sink
	// Redact takes the secrets out of a ping's body.
	Redact  func(string) string
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Monitor takes pings and judges deadlines. Any number may share a store.
type Monitor struct {
	store  store.Store
	sink   alerts.Sink
	redact func(string) string
	log    *slog.Logger
	pings  *prometheus.CounterVec

	rules atomic.Pointer[ruleSet]
	// gaps is a copy of the store's list of the times in which nobody listened.
	gaps atomic.Pointer[[]Span]
	kept keptPings
	// lastPing is the last ping's time in microseconds.
	lastPing atomic.Int64
	watch    watch
}

// ruleSet is the part of the rules that concerns heartbeats.
type ruleSet struct {
	list   []rules.Heartbeat
	byName map[string]*rules.Heartbeat
	zone   *time.Location
}

// New returns a Monitor with no heartbeats. It contacts nothing.
func New(options Options) *Monitor {
	m := &Monitor{store: options.Store, sink: options.Alerts, redact: options.Redact, log: cmp.Or(options.Log, slog.Default())}
	if m.redact == nil {
		m.redact = func(text string) string { return text }
	}
	if m.kept.log = m.log; options.Local != options.Store {
		m.kept.local = options.Local
	}
	m.kept.restore()
	metrics := promauto.With(options.Metrics)
	m.pings = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "belfry_heartbeat_pings_total", Help: "Pings that this replica took.",
	}, []string{"signal"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "belfry_heartbeat_pings_waiting", Help: "Pings that wait for the store.",
	}, func() float64 { return float64(len(m.kept.all())) })
	m.gaps.Store(new([]Span))
	m.SetRules(new(rules.Rules))
	return m
}

// SetRules takes the rules, at the start and at each reload.
func (m *Monitor) SetRules(r *rules.Rules) {
	set := &ruleSet{list: r.Heartbeats, byName: map[string]*rules.Heartbeat{}, zone: r.Timezone}
	for i := range set.list {
		set.byName[set.list[i].Name] = &set.list[i]
	}
	m.rules.Store(set)
}

// Ping records a ping, or keeps it until the store is back. Besides ErrUnknown and
// ErrBadPing, an error means that a failure's alert could be kept nowhere.
func (m *Monitor) Ping(ctx context.Context, name string, ping Ping) error {
	set := m.rules.Load()
	rule := set.byName[name]
	if rule == nil {
		return ErrUnknown
	}
	if err := ping.check(); err != nil {
		return err
	}
	m.pings.WithLabelValues(string(ping.Signal)).Inc()
	// Secrets go first, so that the cut leaves no part of one.
	ping.Body = process.Last(MaxBody, []byte(m.redact(ping.Body)))
	heard := change{name: rule.Name, ping: &Received{Ping: ping, ID: rand.Uint32(), At: m.stamp()}}

	ctx = context.WithoutCancel(ctx) // a client that hangs up has still pinged
	if m.apply(ctx, set, []change{heard}) == nil {
		return nil
	}
	defer m.kept.add(heard)
	if ping.Signal != Fail {
		return nil
	}
	news := News{Kind: alerts.Raise, Alert: AlertFailed, Version: versionAt(heard.ping.At), Words: failedWords(rule, heard.ping, zoneOf(rule, set.zone))}
	if err := m.tell(ctx, []alerts.Input{news.input(rule)}); err != nil {
		return fmt.Errorf("keeping the alert about %s: %w", name, err)
	}
	heard.ping.Told = true
	return nil
}

// stamp gives each ping a later time than the one before, however coarse the clock.
func (m *Monitor) stamp() time.Time {
	for {
		previous, next := m.lastPing.Load(), m.store.Now().UnixMicro()
		if previous-next < clockSlack.Microseconds() {
			next = max(next, previous+1)
		}
		if m.lastPing.CompareAndSwap(previous, next) {
			return time.UnixMicro(next).UTC()
		}
	}
}
