package heartbeats

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/belfry-alerts/belfry/store"
)

const (
	// maxKept is how many pings of one heartbeat wait for the store.
	maxKept  = 16
	keptKind = "heartbeat-kept"
)

// keptPings holds the pings that the store could not take. The replica's own
// store, if it has one, has a copy for the next process.
type keptPings struct {
	local store.Store
	log   *slog.Logger

	mu     sync.Mutex
	byName map[string][]*Received
}

// restore takes on the pings that the process before this one kept.
func (k *keptPings) restore() {
	k.byName = map[string][]*Received{}
	if k.local == nil {
		return
	}
	for page, err := range store.Pages(context.Background(), k.local, keptKind) {
		if err != nil {
			k.log.Warn("the pings of an earlier outage could not be read", "error", err)
		}
		for _, record := range page {
			k.byName[record.ID] = decode[[]*Received](record.Value)
		}
	}
}

// add makes room by dropping the oldest ping that is not the last success, failure
// or start, which are all that the state depends on.
func (k *keptPings) add(c change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	list := k.byName[c.name]
	list = append(list, c.ping)
	slices.SortFunc(list, func(a, b *Received) int { return a.At.Compare(b.At) })
	for i := 0; len(list) > maxKept; i++ {
		signal := list[i].Signal
		if signal == Log || slices.ContainsFunc(list[i+1:], func(newer *Received) bool { return newer.Signal == signal }) {
			list = slices.Delete(list, i, i+1)
		}
	}
	k.byName[c.name] = list
	k.save([]change{c})
}

// all returns the pings, those of each heartbeat in order.
func (k *keptPings) all() (pings []change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, list := range k.byName {
		for _, ping := range list {
			pings = append(pings, change{name: name, ping: ping})
		}
	}
	return pings
}

func (k *keptPings) remove(written []change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, c := range written {
		k.byName[c.name] = slices.DeleteFunc(k.byName[c.name], func(kept *Received) bool { return kept == c.ping })
		if len(k.byName[c.name]) == 0 {
			delete(k.byName, c.name)
		}
	}
	k.save(written)
}

// save needs k.mu. If it fails, memory still has the pings.
func (k *keptPings) save(changed []change) {
	if k.local == nil {
		return
	}
	txn := store.NewTxn()
	for _, c := range changed {
		if key, list := (store.Key{Kind: keptKind, ID: c.name}), k.byName[c.name]; len(list) > 0 {
			txn.Writes = append(txn.Writes, store.Put(key, encode(list)))
		} else {
			txn.Writes = append(txn.Writes, store.Delete(key))
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	if _, err := k.local.Commit(ctx, []store.Txn{txn}); err != nil {
		k.log.Warn("pings wait in memory only", "error", err)
	}
}
