package runner

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// Retention is how long the data of a name outlasts its place in the rules.
	Retention  = 30 * 24 * time.Hour
	sweepEvery = time.Hour
)

// listing is kept for each name that has data. leftAt is zero while the rules have it.
type listing struct{ leftAt time.Time }

func (l *listing) Fields(c *codec.Codec) { codec.Time(c, &l.leftAt) }

func (c *Core[S]) retain(ctx context.Context) {
	if c.names.Load() == nil || c.Draining() || time.Now().Before(c.nextRetention) {
		return
	}
	err := c.sweep(ctx)
	if c.note(ctx, err); err == nil {
		c.nextRetention = time.Now().Add(sweepEvery)
	}
}

// sweep marks the names that have left the rules, and removes those that left long
// ago. While replicas' rules differ, those that have a name keep clearing its mark.
func (c *Core[S]) sweep(ctx context.Context) error {
	kind := c.kind.Name + ".listed"
	names := slices.Clone(c.Names())
	for page, err := range store.Pages(ctx, c.Store, kind) {
		if err != nil {
			return err
		}
		for _, listed := range page {
			names = append(names, listed.ID)
		}
	}
	slices.Sort(names)
	for batch := range slices.Chunk(slices.Compact(names), batchSize) {
		left := make([]bool, len(batch))
		key := func(i int) store.Key { return store.Key{Kind: kind, ID: batch[i]} }
		err := store.Update(ctx, c.Store, store.Batch{
			Len:    len(batch),
			Keys:   func(i int, keys []store.Key) []store.Key { return append(keys, key(i)) },
			Decide: func(i int, tx *store.Tx) { left[i] = c.relist(tx, key(i)) },
		})
		if err != nil {
			return err
		}
		for i, name := range batch {
			if left[i] && c.kind.Left != nil {
				c.Submit(c.kind.Left, name)
			}
		}
	}
	c.forgetUnnamed()
	return nil
}

// relist reports whether the name has just been found to have left.
func (c *Core[S]) relist(tx *store.Tx, key store.Key) (left bool) {
	stored, now := tx.Get(key), c.Store.Now()
	var l listing
	damaged := codec.Decode(stored.Value, &l) != nil
	tx.Lazy()
	switch {
	case c.named(key.ID):
		if !stored.Exists() || !l.leftAt.IsZero() {
			tx.Write(store.Put(key, codec.Encode(&listing{})))
		}
	case !stored.Exists():
	case l.leftAt.IsZero() || damaged:
		tx.Write(store.Put(key, codec.Encode(&listing{leftAt: now})))
		return true
	case now.Sub(l.leftAt) >= Retention:
		for _, data := range append(c.kind.Records(key.ID), key, c.key(key.ID)) {
			tx.Write(store.Delete(data))
		}
		tx.Write(store.Unschedule(c.queue, key.ID))
	}
	return false
}

func (c *Core[S]) forgetUnnamed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name := range c.seen {
		if !c.named(name) {
			delete(c.seen, name)
		}
	}
}
