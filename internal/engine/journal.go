package engine

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

const (
	kindJournal = "journal"
	// journalLength bounds one alert's journal, however long it flaps in an outage.
	journalLength = 16
	replayBatch   = 128
)

func journalKey(id alerts.ID) store.Key { return store.Key{Kind: kindJournal, ID: string(id)} }

// pages is what a replica accepted about one alert while the main store was away, oldest first.
type pages []alerts.Input

func (p *pages) Fields(c *codec.Codec) {
	codec.List(c, (*[]alerts.Input)(p), (*alerts.Input).Fields)
}

func decodePages(record store.Record) (p pages) {
	if codec.Decode(record.Value, &p) != nil {
		return nil
	}
	return p
}

// journal adds an input, with its time and who was told, to a spare store's transaction.
func journal(tx *store.Tx, in *alerts.Input, out *alerts.Outcome, now time.Time) {
	page := *in
	page.At = now
	for _, notice := range out.Notices {
		page.Heard = append(page.Heard, notice.To)
	}
	if in.Kind == alerts.Said || in.Kind == alerts.Replay {
		page.Heard = nil // what these send is not news of the alert
	}
	key := journalKey(in.ID)
	p := decodePages(tx.Get(key))
	if out.Fate != alerts.FateLate && (in.Kind != alerts.Tick || len(page.Heard) > 0) {
		p = p.add(page)
	}
	// Even an empty journal is kept, as the sign that the spare holds a state to clear away.
	tx.Write(store.Put(key, codec.Encode(&p)))
}

func (p pages) add(page alerts.Input) pages {
	if n := len(p) - 1; n >= 0 && len(p[n].Heard) == 0 && len(page.Heard) == 0 && supersedes(&page, &p[n]) {
		p = p[:n]
	}
	p = append(p, page)
	for i := 1; len(p) > journalLength && i < len(p); i++ {
		if later := slices.IndexFunc(p[i+1:], func(in alerts.Input) bool { return supersedes(&in, &p[i]) }); later >= 0 {
			heir := &p[i+1+later]
			for _, to := range p[i].Heard {
				if !slices.Contains(heir.Heard, to) {
					heir.Heard = append(heir.Heard, to)
				}
			}
			p = slices.Delete(p, i, i+1)
		}
	}
	return p
}

func supersedes(newer, older *alerts.Input) bool {
	return newer.Kind == older.Kind && newer.To == older.To && newer.Version >= older.Version
}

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
	for _, spare := range e.spares {
		records, err := spare.store.Read(ctx, keys)
		if err != nil {
			e.log.Error("the journal in the data folder cannot be read", "alerts", len(ids), "error", err)
		}
		for _, record := range records {
			p := decodePages(record)
			for i := range p {
				batch = append(batch, &item{in: &p[i]})
			}
		}
	}
	slices.SortStableFunc(batch, func(a, b *item) int { return a.in.At.Compare(b.in.At) })
	e.resumedAt.Store(new(e.Now()))
	if err := e.commit(ctx, e.main, batch); err != nil {
		return err
	}
	for _, it := range batch {
		if e.replayed != nil {
			e.replayed(*it.in)
		}
	}
	e.clearJournals(ctx, ids)
	return e.remember(ctx, e.main.store, ids)
}

func (e *Engine) clearJournals(ctx context.Context, ids []alerts.ID) {
	txn := store.NewTxn()
	txn.Lazy = true
	for _, id := range ids {
		delete(e.journaled, id)
		txn.Writes = append(txn.Writes, store.Delete(journalKey(id)), store.Delete(alertstore.StateKey(id)), store.Delete(alertstore.BodyKey(id)))
	}
	for _, spare := range e.spares {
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
