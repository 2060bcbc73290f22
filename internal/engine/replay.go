package engine

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/store"
)

const (
	replayBatch   = 128
	parallelReads = 16
)

// recallJournal remembers what an earlier run accepted and did not get to replay.
func (e *Engine) recallJournal(ctx context.Context) error {
	for _, spare := range e.spares {
		for page, err := range store.Pages(ctx, spare.store, kindJournal) {
			if err != nil {
				return err
			}
			ids := idsOf(page)
			for _, id := range ids {
				e.journaled[id] = struct{}{}
			}
			if err := e.remember(ctx, spare.store, ids); err != nil {
				return err
			}
		}
	}
	return nil
}

// replayFor replays the journals of a batch's alerts, so that their inputs stay in order.
func (e *Engine) replayFor(ctx context.Context, batch []*item) error {
	if len(e.journaled) == 0 {
		return nil
	}
	var ids []alerts.ID
	for _, it := range batch {
		if _, ok := e.journaled[it.in.ID]; ok {
			ids = append(ids, it.in.ID)
		}
	}
	slices.Sort(ids)
	return e.replay(ctx, slices.Compact(ids))
}

// replaySome replays a small batch of journals, and reports whether more are left.
func (e *Engine) replaySome(ctx context.Context) (more bool, err error) {
	var ids []alerts.ID
	for id := range e.journaled {
		if ids = append(ids, id); len(ids) == replayBatch {
			break
		}
	}
	err = e.replay(ctx, ids)
	return len(e.journaled) > 0, err
}

// replay takes journals through the main store, and then clears them away.
// Doing it twice does no harm.
func (e *Engine) replay(ctx context.Context, ids []alerts.ID) error {
	if len(ids) == 0 {
		return nil
	}
	// This fails at once while the breaker is open, before any journal is read.
	if _, err := e.main.store.Read(ctx, []store.Key{alertstore.StateKey(ids[0])}); err != nil {
		return err
	}
	keys := make([]store.Key, len(ids))
	for i, id := range ids {
		keys[i] = journalKey(id)
	}
	var batch []*item
	var read []*side
	for _, spare := range e.spares {
		records, err := spare.store.Read(context.WithoutCancel(ctx), keys) // the deadline is the main store's
		if err != nil {
			e.log.Error("the journal in the data folder cannot be read, and is left for the next start", "alerts", len(ids), "error", err)
			continue
		}
		read = append(read, spare)
		for _, record := range records {
			p := decodePages(record)
			for i := range p {
				batch = append(batch, &item{in: &p[i]})
			}
		}
	}
	slices.SortStableFunc(batch, func(a, b *item) int { return a.in.At.Compare(b.in.At) })
	if err := e.forgetOvertaken(ctx, batch); err != nil {
		return err
	}
	e.resumedAt.Store(new(e.Now()))
	if err := e.commit(ctx, e.main, batch); err != nil {
		return err
	}
	for _, it := range batch {
		if e.replayed != nil {
			e.replayed(*it.in)
		}
	}
	e.clearJournals(ctx, read, ids)
	return e.remember(ctx, e.main.store, ids)
}

// forgetOvertaken strikes from Heard the notifiers that the end of an alert, as the
// main store has it, may reach after what they heard in the outage.
func (e *Engine) forgetOvertaken(ctx context.Context, batch []*item) error {
	told := slices.DeleteFunc(slices.Clone(batch), func(it *item) bool { return len(it.in.Heard) == 0 })
	ids := make([]alerts.ID, len(told))
	for i, it := range told {
		ids[i] = it.in.ID
	}
	stored, err := alertstore.Load(ctx, e.main.store, ids)
	if err != nil {
		return err
	}
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, it := range told {
		if stored[i].Phase != alerts.Resolved && stored[i].Phase != alerts.Unreported {
			continue
		}
		reads.Go(func() error {
			events, err := e.Timeline(ctx, it.in.ID)
			it.in.Heard = slices.DeleteFunc(it.in.Heard, func(to alerts.Destination) bool {
				return !endCameFirst(&stored[i].Alert, events, to.Notifier, it.in.At)
			})
			return err
		})
	}
	return reads.Wait()
}

// endCameFirst reports whether a notifier had had all that it was owed of an ended alert by a time.
func endCameFirst(alert *alerts.Alert, events []alerts.Event, notifier string, at time.Time) bool {
	var last time.Time
	for _, event := range events {
		if event.Who == notifier && (event.Kind == alerts.EventSent || event.Kind == alerts.EventOptedOut) {
			last = event.At
		}
	}
	owed := slices.ContainsFunc(alert.Told, func(to alerts.Destination) bool { return to.Notifier == notifier })
	return last.Before(at) && (!owed || !last.Before(alert.EndToldAt))
}

func (e *Engine) clearJournals(ctx context.Context, spares []*side, ids []alerts.ID) {
	txn := store.NewTxn()
	txn.Lazy = true
	for _, id := range ids {
		delete(e.journaled, id)
		txn.Writes = append(txn.Writes, store.Delete(journalKey(id)), store.Delete(alertstore.StateKey(id)), store.Delete(alertstore.BodyKey(id)))
	}
	for _, spare := range spares {
		if _, err := spare.store.Commit(context.WithoutCancel(ctx), []store.Txn{txn}); err != nil {
			e.log.Warn("a replayed journal could not be cleared, and will be replayed again", "error", err)
		}
	}
}

func idsOf(records []store.Record) []alerts.ID {
	ids := make([]alerts.ID, len(records))
	for i, record := range records {
		ids[i] = alerts.ID(record.ID)
	}
	return ids
}
