// Package sources takes in the alerts that applications insert into MongoDB collections.
package sources

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/rules"
)

// Options are the parts that sources need. Alerts is required.
type Options struct {
	Alerts alerts.Sink
	// Replica names this replica in MongoDB's log and list of operations.
	Replica string
	// Redact takes the secrets out of a cause.
	Redact  func(string) string
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Sources runs a consumer for each source in the rules.
type Sources struct {
	options Options
	changed wake.Signal

	mu   sync.Mutex
	list []*source
}

// Status is how a source fares on this replica. The counts begin when it is started or changed.
type Status struct {
	Name string `json:"name"`
	// Trouble is empty, "unreachable", "dispatcher stopped" or "polling only". Cause gives the details.
	Trouble      string    `json:"trouble,omitempty"`
	Cause        string    `json:"cause,omitempty"`
	TroubleSince time.Time `json:"trouble_since,omitzero"`

	Handled uint64 `json:"handled"`
	// DeadLetters counts the documents that were no valid alerts, the latest at LastDeadLetter.
	DeadLetters      uint64    `json:"dead_letters"`
	LastDeadLetter   time.Time `json:"last_dead_letter,omitzero"`
	WatchdogRestarts uint64    `json:"watchdog_restarts"`
}

// New returns Sources with none to run. It contacts nothing.
func New(options Options) *Sources {
	options.Log = cmp.Or(options.Log, slog.Default())
	if options.Redact == nil {
		options.Redact = func(text string) string { return text }
	}
	s := &Sources{options: options, changed: wake.New()}
	if options.Metrics != nil {
		options.Metrics.MustRegister(newCollector(s))
	}
	return s
}

// SetRules takes the rules, at the start and at each reload. An unchanged source runs on undisturbed.
func (s *Sources) SetRules(r *rules.Rules) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]*source, len(r.Sources))
	for i, rule := range r.Sources {
		if at := slices.IndexFunc(s.list, func(old *source) bool { return old.rule == rule }); at >= 0 {
			list[i] = s.list[at]
		} else {
			list[i] = newSource(rule, s.options)
		}
	}
	s.list = list
	s.changed.Wake()
}

func (s *Sources) current() []*source {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.list
}

// Run keeps the sources of the present rules running until the context ends.
func (s *Sources) Run(ctx context.Context, beat func()) error {
	var all sync.WaitGroup
	defer all.Wait()
	ctx, stopAll := context.WithCancel(ctx)
	defer stopAll()
	running := map[*source]context.CancelFunc{}
	for {
		beat()
		wanted := s.current()
		for src, stop := range running {
			if !slices.Contains(wanted, src) {
				stop()
				delete(running, src)
			}
		}
		for _, src := range wanted {
			if running[src] == nil {
				ctx, stop := context.WithCancel(ctx)
				running[src] = stop
				all.Go(func() { src.run(ctx) })
			}
		}
		if !s.changed.Sleep(ctx, 5*time.Second) {
			return nil
		}
	}
}

// Status returns each source's state, in the order of the rules.
func (s *Sources) Status() []Status {
	list := s.current()
	statuses := make([]Status, len(list))
	for i, src := range list {
		statuses[i] = src.status()
	}
	return statuses
}
