package delivery

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

const (
	leaseLength = 3 * time.Second
	renewAfter  = time.Second
	// recordLinger is the least time between two commits, so that sends which end close together share one.
	recordLinger = 5 * time.Millisecond
	recordBatch  = 512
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

// Courier delivers from one store.
type Courier struct {
	d     *Dispatcher
	store store.Store
	// spare marks a store that is used only while the main one is away, and heir
	// is the courier of the next such store.
	spare bool
	heir  *Courier

	pollNow, recordNow, tendNow wake.Signal
	// away says that the store failed the last time that it was asked.
	away   atomic.Bool
	queues atomic.Pointer[[]store.Queue]
	ledger ledger
	// takeAgain is when Poll's loop may next lease lanes.
	takeAgain time.Time

	mu sync.Mutex
	// held has the leases that wait for a send or are in one, finished those that wait for the store.
	held     map[*lease]struct{}
	finished []*lease
}

func newCourier(d *Dispatcher, s store.Store, spare bool) *Courier {
	return &Courier{
		d: d, store: s, spare: spare, held: map[*lease]struct{}{},
		pollNow: wake.New(), recordNow: wake.New(), tendNow: wake.New(),
	}
}

// lease takes a lane that has entries, as part of a transaction.
func (c *Courier) lease(w *work, l *lane) {
	l.holder, l.leaseUntil = w.tx.ID(), w.now.Add(leaseLength)
	held := &lease{address: l.address, courier: c, token: l.holder, priority: l.priority(), entry: l.entries[0], receipt: l.receipt}
	held.renewed.Store(new(time.Now()))
	held.record = l.save(w.tx, w.now)
	w.leases = append(w.leases, held)
}

// Start acts on what an applied transaction queued.
func (c *Courier) Start(queued Queued) {
	c.ledger.add(queued.debts)
	for _, held := range queued.leases {
		c.mu.Lock()
		c.held[held] = struct{}{}
		c.mu.Unlock()
		c.d.outlet(held.notifier).add(held)
	}
	if queued.unleased {
		c.pollNow.Wake()
	}
}

// finish hands a lease over to be recorded.
func (c *Courier) finish(held *lease, a attempt) {
	held.attempt = a
	if a.verdict == sent || a.verdict == optedOut {
		c.ledger.paid(held.entry.id)
	}
	c.mu.Lock()
	delete(c.held, held)
	c.finished = append(c.finished, held)
	c.mu.Unlock()
	c.recordNow.Wake()
}

func (c *Courier) isBusy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.held) > 0 || len(c.finished) > 0 && !c.away.Load()
}

// Record is the loop that writes down what came of each send, and renews the leases.
func (c *Courier) Record(ctx context.Context, beat func()) error {
	var lastRenewal, lastRecord time.Time
	for {
		beat()
		pause := renewAfter
		if c.isBusy() || c.away.Load() {
			pause = renewAfter / 4
		}
		if !c.recordNow.Sleep(ctx, pause) || !wake.Sleep(ctx, recordLinger-time.Since(lastRecord)) {
			return nil
		}
		if time.Since(lastRenewal) >= renewAfter/4 {
			lastRenewal = time.Now()
			c.renew(ctx)
		}
		if c.recordFinished(ctx) {
			lastRecord = time.Now()
		}
	}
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

// recordFinished reports whether there was anything to record.
func (c *Courier) recordFinished(ctx context.Context) bool {
	c.mu.Lock()
	batch := slices.Clone(c.finished[:min(len(c.finished), recordBatch)])
	c.mu.Unlock()
	if c.spare {
		c.report(ctx, batch)
	} else if c.correctStaleEnds(ctx, batch) != nil {
		return true
	}
	recorded, lost := make([]bool, len(batch)), make([]bool, len(batch))
	err := c.update(ctx, len(batch), recordsOf(batch), func(i int, w *work) {
		held := batch[i]
		l := getLane(w.tx, held.address)
		if lost[i] = l.holder != held.token; lost[i] {
			return
		}
		c.settle(w, l, &held.entry, &held.attempt)
		if held.attempt.verdict != untried && len(l.entries) > 0 && !l.nextTry.After(w.now) && c.d.admits(l) {
			c.lease(w, l)
			return
		}
		l.save(w.tx, w.now)
		w.unleased = w.unleased || len(l.entries) > 0
	}, func(i int) { recorded[i] = true })

	var again, overtaken []*lease
	for i, held := range batch {
		switch {
		case !recorded[i]:
			again = append(again, held)
		case lost[i] && !c.spare:
			overtaken = append(overtaken, held)
		}
	}
	c.report(ctx, overtaken)
	c.mu.Lock()
	c.finished = slices.Replace(c.finished, 0, len(batch), again...)
	more := len(c.finished) > 0
	c.mu.Unlock()
	if more && err == nil {
		c.recordNow.Wake()
	}
	return len(batch) > 0
}

// report tells the engine of sends that may have come out of order, so that it
// can make the last word true. A send that got no answer may have arrived all the
// same. In a spare store the lane's next try reports it, but a lost lease has none.
func (c *Courier) report(ctx context.Context, leases []*lease) {
	var said []alerts.Input
	for _, held := range leases {
		if a := &held.attempt; a.reported || a.verdict != sent && (c.spare || !a.unanswered) {
			continue
		}
		held.attempt.reported = true
		if c.spare {
			c.d.couriers[0].ledger.paidByHeir(held.entry.id)
		}
		to := alerts.Destination{Notifier: held.notifier}
		if held.entry.grouped {
			to.Group = held.subject
		}
		for _, m := range held.entry.members {
			said = append(said, alerts.Input{Kind: alerts.Said, ID: m.id, To: to, Told: m.phase.Status()})
		}
	}
	c.say(ctx, said)
}

func (c *Courier) say(ctx context.Context, said []alerts.Input) {
	if len(said) > 0 {
		if _, err := c.d.Engine.Apply(ctx, said); err != nil {
			c.d.Log.Warn("could not keep a record of sends", "sends", len(said), "error", err)
		}
	}
}

func recordsOf(leases []*lease) []store.Record {
	records := make([]store.Record, len(leases))
	for i, held := range leases {
		records[i] = held.record
	}
	return records
}

// update makes n decisions about lanes, and starts whatever each one queued.
// Few need wait for the disk: if one is lost, a send is repeated.
func (c *Courier) update(ctx context.Context, n int, known []store.Record, decide func(i int, w *work), applied func(i int)) error {
	if n == 0 {
		return nil
	}
	works := make([]work, n)
	err := store.Update(ctx, c.store, store.Batch{
		Len:   n,
		Known: known,
		Decide: func(i int, tx *store.Tx) {
			works[i] = work{tx: tx, now: c.store.Now()}
			if decide(i, &works[i]); !works[i].durable {
				tx.Lazy()
			}
		},
		Applied: func(i int) {
			c.Start(works[i].Queued)
			if applied != nil {
				applied(i)
			}
		},
	})
	c.away.Store(err != nil)
	return err
}
