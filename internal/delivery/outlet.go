package delivery

import (
	"cmp"
	"container/list"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	// Each notifier has its own slots, and a P0 has slots of its own among them.
	sendSlots = 64
	p0Slots   = 32
	// A replica leases at most this many lanes ahead, and none while the oldest has waited this long.
	maxWaiting   = 4096
	maxWaitToRun = 500 * time.Millisecond
	maxAppetite  = 1024
	rateBurst    = 5
)

// outlet is where this replica's sends to one notifier wait for their turn.
type outlet struct {
	d       *Dispatcher
	name    string
	limiter *rate.Limiter
	metrics outletMetrics

	mu sync.Mutex
	// waiting has a line for each priority, and places says where each lease stands.
	waiting         [5]list.List
	places          map[*lease]*list.Element
	senders, urgent int
	// appetite is how many lanes to take at once. It follows what the notifier gets through in a second.
	appetite int
	// hungry says that a poll found work but no room for it.
	hungry bool
	health health
}

// health is how a notifier has fared on this replica.
type health struct {
	failingSince, lastFailure time.Time
	lastSuccess, pausedUntil  time.Time
	lastError                 string
}

func newOutlet(d *Dispatcher, name string) *outlet {
	return &outlet{
		d: d, name: name, limiter: rate.NewLimiter(rate.Inf, rateBurst), metrics: d.metrics.of(name),
		places: map[*lease]*list.Element{}, appetite: sendSlots,
	}
}

func (o *outlet) line(priority plugins.Priority) *list.List { return &o.waiting[priority[1]-'0'] }

func (o *outlet) admits(priority plugins.Priority) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	first := o.line(priority).Front()
	return first == nil || len(o.places) < maxWaiting && first.Value.(*lease).age() < maxWaitToRun
}

// room says how many lanes of a priority to take from the store now.
func (o *outlet) room(priority plugins.Priority) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	ahead := 0
	for i := range priority[1] - '0' + 1 {
		ahead += o.waiting[i].Len()
	}
	if o.hungry = true; ahead >= sendSlots {
		return 0
	}
	return o.appetite
}

func (o *outlet) add(held *lease) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.places[held] = o.line(held.priority).PushBack(held)
	switch {
	case held.priority == plugins.P0 && o.urgent < p0Slots:
		o.urgent++
		go o.work(true)
	case o.senders < sendSlots:
		o.senders++
		go o.work(false)
	}
}

// withdraw gives up a lease that still waits for its turn, and reports whether it did.
func (o *outlet) withdraw(held *lease) bool {
	o.mu.Lock()
	place, waits := o.places[held]
	if !waits {
		o.mu.Unlock()
		return false
	}
	o.line(held.priority).Remove(place)
	delete(o.places, held)
	h := o.health
	// Behind a notifier that hangs, a lane must still reach its fallback.
	stuck := h.failingFor() >= fallbackAfter
	if o.appetite = max(o.appetite-1, sendSlots); stuck {
		o.appetite = maxAppetite
	}
	o.mu.Unlock()
	if stuck {
		held.courier.finish(held, h.asAttempt(held))
	} else {
		held.courier.finish(held, attempt{})
	}
	return true
}

// work sends until nothing waits that this slot is for.
func (o *outlet) work(onlyP0 bool) {
	for {
		held := o.next(onlyP0)
		if held == nil {
			return
		}
		held.courier.finish(held, o.try(held))
	}
}

func (o *outlet) next(onlyP0 bool) *lease {
	o.mu.Lock()
	defer o.mu.Unlock()
	for i := range o.waiting {
		if first := o.waiting[i].Front(); first != nil && (i == 0 || !onlyP0) {
			held := o.waiting[i].Remove(first).(*lease)
			delete(o.places, held)
			if o.hungry && len(o.places) < sendSlots {
				o.hungry, o.appetite = false, min(2*o.appetite, maxAppetite)
				held.courier.pollNow.Wake()
			}
			return held
		}
	}
	if onlyP0 {
		o.urgent--
	} else {
		o.senders--
	}
	return nil
}

// try makes the attempt, if the notifier may be called and the lease still holds.
func (o *outlet) try(held *lease) attempt {
	o.mu.Lock()
	h := o.health
	o.mu.Unlock()
	if held.priority != plugins.P0 {
		if time.Now().Before(h.pausedUntil) {
			return h.asAttempt(held)
		}
		if !o.awaitRate() {
			return attempt{}
		}
	}
	// After a pause of this process another replica may hold the lane, and only the store can say.
	if o.d.sends.Err() != nil || held.age() >= leaseLength && !held.courier.away.Load() {
		return attempt{}
	}
	a := o.send(held)
	if !held.entry.isOwn() || a.verdict == sent {
		o.observe(&a)
	}
	return a
}

// awaitRate waits for the service's own limit, unless the turn is too far off to keep a slot for.
func (o *outlet) awaitRate() bool {
	notifier := o.d.notifier(o.name)
	if notifier == nil || notifier.Type.PerSecond <= 0 {
		return true
	}
	delay, reserved := o.reserve(notifier.Type.PerSecond)
	if !reserved {
		wake.Sleep(o.d.sends, renewAfter) // or the lane would come straight back
		return false
	}
	return wake.Sleep(o.d.sends, delay)
}

// reserve holds the lock because a turn that is cancelled is lost if another was reserved after it.
func (o *outlet) reserve(perSecond float64) (delay time.Duration, reserved bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.limiter.SetLimit(rate.Limit(perSecond))
	turn := o.limiter.Reserve()
	if delay = turn.Delay(); delay > max(renewAfter, time.Duration(float64(time.Second)/perSecond)) {
		turn.Cancel()
		return 0, false
	}
	return delay, true
}

func (o *outlet) observe(a *attempt) {
	o.mu.Lock()
	defer o.mu.Unlock()
	h, now := &o.health, time.Now()
	switch a.verdict {
	case sent:
		if !h.failingSince.IsZero() {
			o.d.Log.Info("notifier works again", "notifier", o.name)
		}
		h.failingSince, h.lastSuccess = time.Time{}, now
	case failed:
		if h.failingFor() == 0 {
			h.failingSince = time.Time{}
			o.d.Log.Warn("notifier is failing; its sends are retried", "notifier", o.name, "error", a.cause)
		}
		h.failingSince, h.lastFailure, h.lastError = cmp.Or(h.failingSince, now), now, a.cause
		if until := now.Add(a.wait); until.After(h.pausedUntil) {
			h.pausedUntil = until
		}
	case refused:
		h.lastFailure, h.lastError = now, a.cause
		o.d.Log.Error("notifier refused a send, which is now a dead letter", "notifier", o.name, "error", a.cause)
	case untried, optedOut:
	}
}

// failingFor is zero if the notifier works, or if its retries have gone to other replicas.
func (h *health) failingFor() time.Duration {
	if h.failingSince.IsZero() || time.Since(h.pausedUntil) > 4*maxBackoff {
		return 0
	}
	return max(time.Since(h.failingSince), 1)
}

// asAttempt is the failure of a lane that was not tried because the notifier is failing others.
func (h *health) asAttempt(held *lease) attempt {
	since := held.courier.store.Now().Add(-h.failingFor())
	if since.Before(held.entry.queuedAt) {
		since = held.entry.queuedAt
	}
	return attempt{verdict: failed, cause: h.lastError, wait: time.Until(h.pausedUntil), since: since}
}
