package claims

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	failuresToOpen = 3
	// Just after a failure the probe is quick, to spare further callers their
	// wait. A store that is merely slow then passes the patient probe that follows.
	quickProbeTimeout = 250 * time.Millisecond
	quickProbePause   = 50 * time.Millisecond
	openProbePause    = 500 * time.Millisecond
)

// access is what a call asks of the store, and so what its success proves.
type access uint8

const (
	reads access = iota
	mayWrite
	writes
)

// breakerState is replaced, never changed, when the breaker opens or closes.
type breakerState struct {
	downSince, recovered time.Time
	cause, refusal       error // nil while closed
}

type breaker struct {
	probe    func(context.Context) error
	log      *slog.Logger
	failures prometheus.Counter
	state    atomic.Pointer[breakerState]

	life   context.Context
	end    context.CancelFunc
	prober sync.WaitGroup

	mu                        sync.Mutex
	failedReads, failedWrites int
	firstFailure              time.Time
	doubted, probing          bool
}

func newBreaker(probe func(context.Context) error, opts GuardOptions) *breaker {
	b := &breaker{probe: probe, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	b.life, b.end = context.WithCancel(context.Background())
	b.state.Store(&breakerState{})

	metrics := promauto.With(opts.Registerer)
	b.failures = metrics.NewCounter(prometheus.CounterOpts{
		Name: "belfry_store_failures_total", Help: "Calls to the store that failed or timed out, probes included.",
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "belfry_store_up", Help: "1 while the store is in use, 0 while its breaker is open.",
	}, func() float64 {
		if b.isOpen() {
			return 0
		}
		return 1
	})
	return b
}

func (b *breaker) isOpen() bool { return b.state.Load().cause != nil }

func (b *breaker) succeeded(kind access) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failedReads = 0
	if kind == writes {
		b.failedWrites, b.doubted = 0, false
	}
}

// failed counts the failure of a call that began in the given state.
func (b *breaker) failed(began *breakerState, kind access, err error) {
	b.failures.Inc()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.isOpen() || began != b.state.Load() {
		return // it belongs to an outage that is known
	}
	if b.failedReads+b.failedWrites == 0 {
		b.firstFailure = time.Now()
	}
	if kind == reads {
		b.failedReads++
	} else {
		b.failedWrites++
	}
	if b.failedReads+b.failedWrites >= failuresToOpen {
		b.state.Store(&breakerState{
			downSince: b.firstFailure, recovered: began.recovered,
			cause: err, refusal: fmt.Errorf("%w: %w", ErrStoreDown, err),
		})
		b.log.Error("the store is down; failing open until it takes a write", "error", err)
	}
	b.startProbing()
}

// doubt has the store probed, and counts nothing against it.
func (b *breaker) doubt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.startProbing()
}

// startProbing needs b.mu.
func (b *breaker) startProbing() {
	b.doubted = true
	if !b.probing && b.life.Err() == nil {
		b.probing = true
		b.prober.Go(b.probeUntilWell)
	}
}

func (b *breaker) probeUntilWell() {
	for b.needsProbe() {
		pause, timeout := quickProbePause, quickProbeTimeout
		if b.isOpen() {
			pause, timeout = openProbePause, Timeout
		}
		select {
		case <-b.life.Done():
			return
		case <-time.After(pause):
			b.probeOnce(timeout)
		}
	}
}

func (b *breaker) needsProbe() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probing = b.doubted || b.isOpen()
	return b.probing
}

func (b *breaker) probeOnce(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(b.life, timeout)
	defer cancel()
	began := b.state.Load()
	if err := b.probe(ctx); err != nil {
		if b.life.Err() == nil {
			b.failed(began, writes, err)
		}
		return
	}
	b.succeeded(writes)
	if began.cause != nil {
		b.state.Store(&breakerState{recovered: time.Now()})
		b.log.Info("the store is back", "down_for", time.Since(began.downSince).Round(time.Millisecond))
	}
}

// stop tells the prober to end, and lets no other start.
func (b *breaker) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
}
