package silences

import (
	"context"
	"encoding/json"

	"github.com/belfry-alerts/belfry/store"
)

func (s *Silence) key() store.Key { return store.Key{Kind: Kind, ID: s.ID} }

func (s *Silence) put() store.Write {
	value, _ := json.Marshal(s) // validate has ruled out the years that JSON cannot hold
	return store.Put(s.key(), value)
}

func (b *Book) saveToMain(ctx context.Context, list []*Silence) error {
	return store.Update(ctx, b.main, store.Batch{
		Len: len(list),
		Decide: func(i int, tx *store.Tx) {
			s := list[i]
			if stored := decodeAll([]store.Record{tx.Get(s.key())}); len(stored) == 0 || s.UpdatedAt.After(stored[0].UpdatedAt) {
				tx.Write(s.put(), store.Announce(s.key()), store.Put(Changed, nil))
			}
		},
	})
}

func (b *Book) saveCopies(ctx context.Context, list []*Silence, lazy bool) error {
	if b.spare == nil || len(list) == 0 {
		return nil
	}
	txn := store.NewTxn()
	txn.Lazy = lazy
	for _, s := range list {
		txn.Writes = append(txn.Writes, s.put())
	}
	_, err := b.spare.Commit(ctx, []store.Txn{txn})
	return err
}

// Reread reads the silences that the store has announced.
func (b *Book) Reread(ctx context.Context, keys []store.Key) error {
	if len(keys) == 0 {
		return nil
	}
	records, err := b.main.Read(ctx, keys)
	_ = b.saveCopies(ctx, b.learn(decodeAll(records)), true) // memory has the copy
	return err
}

// Reload reads all silences, and notes those that the store lacks or has an older form of.
func (b *Book) Reload(ctx context.Context) error {
	stored := map[string]*Silence{}
	for page, err := range store.Pages(ctx, b.main, Kind) {
		if err != nil {
			return err
		}
		list := decodeAll(page)
		_ = b.saveCopies(ctx, b.learn(list), true) // memory has the copy
		for _, s := range list {
			stored[s.ID] = s
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, s := range b.all {
		if stored[id] == nil || s.UpdatedAt.After(stored[id].UpdatedAt) {
			b.unsaved[id] = true
		}
	}
	return nil
}

// Tend writes back what the store lacks, and deletes the silences that expired long ago.
func (b *Book) Tend(ctx context.Context) error {
	now := b.main.Now()
	var unsaved []*Silence
	purge := store.NewTxn()
	b.mu.Lock()
	for id, s := range b.all {
		if now.After(s.KeepUntil) {
			purge.Writes = append(purge.Writes, store.Delete(s.key()))
		} else if b.unsaved[id] {
			unsaved = append(unsaved, s)
		}
	}
	b.mu.Unlock()

	if err := b.saveToMain(ctx, unsaved); err != nil {
		return err
	}
	for _, s := range []store.Store{b.main, b.spare} {
		if s != nil && len(purge.Writes) > 0 {
			if _, err := s.Commit(ctx, []store.Txn{purge}); err != nil {
				return err
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range unsaved {
		if b.all[s.ID] == s {
			delete(b.unsaved, s.ID)
		}
	}
	for _, deleted := range purge.Writes {
		delete(b.all, deleted.ID)
		delete(b.unsaved, deleted.ID)
	}
	return nil
}
