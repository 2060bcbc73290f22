package delivery

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

const (
	leaseLength = 3 * time.Second
	renewAfter  = time.Second
)

// lease is a lane that this replica holds, for one attempt at its first entry.
type lease struct {
	address
	courier  *Courier
	token    store.Version
	priority plugins.Priority
	entry    entry
	receipt  []byte

	// record is the lane as this replica last wrote it. Only Record's loop uses it.
	record store.Record
	// renewed is when the last renewal was sent, on this replica's own clock.
	renewed atomic.Pointer[time.Time]
	// attempt is set before the lease is finished, and read after.
	attempt attempt
}

func (l *lease) age() time.Duration { return time.Since(*l.renewed.Load()) }

// lease takes a lane that has entries, as part of a transaction.
func (c *Courier) lease(w *work, l *lane) {
	l.holder, l.leaseUntil = w.tx.ID(), w.now.Add(leaseLength)
	held := &lease{address: l.address, courier: c, token: l.holder, priority: l.priority(), entry: l.entries[0], receipt: l.receipt}
	held.renewed.Store(new(time.Now()))
	held.record = l.save(w.tx, w.now)
	w.leases = append(w.leases, held)
}

// renew extends the leases of sends under way, and frees those that have waited
// for their turn too long, since another replica may have room.
func (c *Courier) renew(ctx context.Context) {
	var old []*lease
	c.mu.Lock()
	for held := range c.held {
		if held.age() >= renewAfter {
			old = append(old, held)
		}
	}
	c.mu.Unlock()
	if !c.away.Load() {
		old = slices.DeleteFunc(old, func(held *lease) bool { return c.d.outlet(held.notifier).withdraw(held) })
	}
	began := time.Now()
	renewed := make([]store.Record, len(old))
	// If this fails the sends go on: only another holder stops one.
	_ = c.update(ctx, len(old), recordsOf(old), func(i int, w *work) {
		renewed[i] = store.Record{}
		if l := getLane(w.tx, old[i].address); l.holder == old[i].token {
			l.leaseUntil = w.now.Add(leaseLength)
			renewed[i] = l.save(w.tx, w.now)
		}
	}, func(i int) {
		if renewed[i].Exists() {
			old[i].record = renewed[i]
			old[i].renewed.Store(&began)
		}
	})
}

func recordsOf(leases []*lease) []store.Record {
	records := make([]store.Record, len(leases))
	for i, held := range leases {
		records[i] = held.record
	}
	return records
}
