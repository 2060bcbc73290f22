package mongoconsumer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry-alerts/belfry/internal/wake"
)

// maxSilence is the longest that the dispatcher may go without a beat.
const maxSilence = 20 * time.Second

// Stats counts what this replica has done since New.
type Stats struct {
	Handled uint64
	// Dropped counts duplicate and stale versions.
	Dropped     uint64
	Failures    uint64
	Panics      uint64
	DeadLetters uint64
	// LastDeadLetter is zero if there was none.
	LastDeadLetter time.Time
	// Gaps counts the gaps that were given up on, reloaded or passed.
	Gaps             uint64
	WatchdogRestarts uint64
	// Trouble is the gravest present trouble, or nil.
	Trouble *Trouble
}

// Trouble is a reason why messages are not handled, or only late.
type Trouble struct {
	Kind  TroubleKind
	Since time.Time
	Cause string
}

// TroubleKind names a kind of trouble.
type TroubleKind string

// The kinds of trouble, gravest first.
const (
	// DispatcherStopped means that work is not handed out, or that a handler does not return.
	DispatcherStopped TroubleKind = "dispatcher stopped"
	// Unreachable means that MongoDB does not answer, or refuses a read or a write.
	Unreachable TroubleKind = "unreachable"
	// PollingOnly means that the change stream fails, so messages wait for the poll.
	PollingOnly TroubleKind = "polling only"
)

func (t *Trouble) graverThan(other *Trouble) bool {
	kinds := []TroubleKind{DispatcherStopped, Unreachable, PollingOnly}
	if other == nil || t.Kind == other.Kind {
		return other == nil || t.Since.Before(other.Since)
	}
	return slices.Index(kinds, t.Kind) < slices.Index(kinds, other.Kind)
}

type health struct {
	handled, dropped, failures, panics, deadLetters, gaps, restarts atomic.Uint64
	lastDeadLetter                                                  atomic.Pointer[time.Time]
	// lastBeat is nil unless Run runs.
	lastBeat atomic.Pointer[time.Time]

	mu sync.Mutex
	// troubles is kept by part, so that one part's success hides no other's failure.
	troubles map[string]Trouble
}

func (h *health) beat() { h.lastBeat.Store(new(time.Now())) }

func (h *health) rest() {
	h.lastBeat.Store(nil)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.troubles = nil
}

// note records how a part's last try went.
func (h *health) note(part string, kind TroubleKind, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.troubles, part)
		return
	}
	if h.troubles == nil {
		h.troubles = map[string]Trouble{}
	}
	trouble, known := h.troubles[part]
	if !known {
		trouble.Since = time.Now()
	}
	trouble.Kind, trouble.Cause = kind, err.Error()
	h.troubles[part] = trouble
}

func (h *health) gravest(silence time.Duration) (gravest *Trouble) {
	if last := h.lastBeat.Load(); last != nil && time.Since(*last) > silence {
		return &Trouble{DispatcherStopped, *last, fmt.Sprintf("the dispatcher has not run for more than %s", silence)}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, trouble := range h.troubles {
		if trouble.graverThan(gravest) {
			gravest = &trouble
		}
	}
	return gravest
}

// Stats depends on none of the consumer's goroutines, so it tells the truth when they are stuck.
func (c *Consumer) Stats() Stats {
	h := &c.health
	return Stats{
		Handled: h.handled.Load(), Dropped: h.dropped.Load(), Failures: h.failures.Load(), Panics: h.panics.Load(),
		DeadLetters: h.deadLetters.Load(), Gaps: h.gaps.Load(), WatchdogRestarts: h.restarts.Load(),
		LastDeadLetter: *cmp.Or(h.lastDeadLetter.Load(), new(time.Time)),
		Trouble:        h.gravest(min(maxSilence, 2*c.options.PollInterval+time.Second)),
	}
}

// monitor runs the watchdog, and tells of each change in trouble.
func (c *Consumer) monitor(ctx context.Context) {
	var told TroubleKind
	for wake.Sleep(ctx, c.options.pause()) {
		if silence, restarted := c.watchdog.check(2 * c.options.PollInterval); restarted {
			c.health.restarts.Add(1)
			c.log.Warn("the watchdog restarted the change stream: the poll found messages that it never delivered",
				"silent_for", silence.Round(time.Millisecond))
		}
		switch trouble := c.Stats().Trouble; {
		case trouble != nil && trouble.Kind != told:
			told = trouble.Kind
			c.tell(trouble)
			c.log.Error("the consumer is in trouble", "trouble", trouble.Kind, "cause", trouble.Cause)
		case trouble == nil && told != "":
			told = ""
			c.tell(nil)
			c.log.Info("the consumer is well again")
		}
	}
}

func (c *Consumer) tell(trouble *Trouble) {
	if c.options.OnTrouble != nil {
		<-c.guard(func() error { c.options.OnTrouble(trouble); return nil })
	}
}
