package delivery

import (
	"cmp"
	"time"
)

// health is how a notifier has fared on this replica.
type health struct {
	failingSince, lastFailure time.Time
	lastSuccess, pausedUntil  time.Time
	lastError                 string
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
