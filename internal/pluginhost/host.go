// Package pluginhost keeps plugins running: those that the rules name, and the
// child process in which the queue checks run.
package pluginhost

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Options configures a Host. Every field is optional.
type Options struct {
	// Log gets the plugins' output too.
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Patience is how long a plugin may be unresponsive before it is killed: 10 s.
	Patience time.Duration
	// IsolatedMemory bounds each child process of Isolate, in bytes: 512 MB.
	IsolatedMemory int64
}

// Host supervises plugins. It runs nothing until it is asked for one.
type Host struct {
	options Options
	ctx     context.Context
	cancel  context.CancelFunc

	mu sync.Mutex
	// supervisors is oldest first. One stays here until its process is gone.
	supervisors []*supervisor
}

// New returns a host with no plugins.
func New(options Options) *Host {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.IsolatedMemory = cmp.Or(options.IsolatedMemory, 512<<20)
	h := &Host{options: options}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if options.Metrics != nil {
		options.Metrics.MustRegister(newCollector(h))
	}
	return h
}

// Close stops every plugin and returns when they are gone. It cancels the calls
// in flight, so drain first.
func (h *Host) Close() {
	h.cancel()
	for _, s := range h.list() {
		<-s.done
	}
}

func (h *Host) list() []*supervisor {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.supervisors)
}

// launch starts to supervise a plugin, which stops when the last hold on it is released.
func (h *Host) launch(s *supervisor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.supervisors = append(h.supervisors, s)
	go func() {
		defer close(s.done)
		s.run()
		h.mu.Lock()
		defer h.mu.Unlock()
		h.supervisors = slices.DeleteFunc(h.supervisors, func(other *supervisor) bool { return other == s })
	}()
}
