package selfwatch

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const (
	kindReplica = "replica"
	// goneAfter is how long a replica that has gone quiet still counts.
	goneAfter = 4 * meetInterval
)

// Replica is what a replica publishes about itself.
type Replica struct {
	// ID is new at each start.
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	RulesHash string    `json:"rules_hash"`
	// Troubles holds the ids of the alerts about Belfry that this replica keeps firing.
	Troubles []alerts.ID `json:"troubles,omitempty"`
}

func (r *Replica) key() store.Key { return store.Key{Kind: kindReplica, ID: r.ID} }

func sameRules(replicas []Replica) bool {
	return !slices.ContainsFunc(replicas, func(r Replica) bool { return r.RulesHash != replicas[0].RulesHash })
}

// Replicas returns the live replicas as they were last read, by name.
func (w *Watch) Replicas() []Replica {
	if replicas := w.replicas.Load(); replicas != nil {
		return *replicas
	}
	return nil
}

// meet publishes this replica and reads the others, if it is time or something
// has changed. It reports whether the list is new and complete.
func (w *Watch) meet(ctx context.Context, r *rules.Rules, troubles []alerts.ID) (replicas []Replica, fresh bool) {
	changed := r.Hash != w.Self.RulesHash || !slices.Equal(troubles, w.Self.Troubles)
	w.Self.RulesHash, w.Self.Troubles, w.Self.SeenAt = r.Hash, troubles, w.Engine.Now().UTC()
	replicas = []Replica{w.Self}
	if w.Shared != nil {
		if !changed && w.unsettledUntil.IsZero() && time.Since(w.met) < meetInterval {
			return nil, false
		}
		var err error
		if replicas, err = w.exchange(ctx); err != nil {
			w.unsettledUntil = time.Now().Add(settleTime)
			w.replicas.CompareAndSwap(nil, &[]Replica{w.Self})
			return nil, false
		}
	}
	w.replicas.Store(&replicas)
	if w.met = time.Now(); w.met.After(w.unsettledUntil) {
		w.unsettledUntil = time.Time{}
	}
	return replicas, w.unsettledUntil.IsZero()
}

func (w *Watch) exchange(ctx context.Context) ([]Replica, error) {
	self, err := json.Marshal(w.Self)
	if err != nil {
		return nil, err
	}
	replicas, txn := []Replica{w.Self}, store.NewTxn()
	txn.Writes = []store.Write{store.Put(w.Self.key(), self)}
	for page, err := range store.Pages(ctx, w.Shared, kindReplica) {
		if err != nil {
			return nil, err
		}
		for _, record := range page {
			var other Replica
			switch {
			case slices.ContainsFunc(replicas, func(r Replica) bool { return r.ID == record.ID }):
			case json.Unmarshal(record.Value, &other) == nil && w.Self.SeenAt.Sub(other.SeenAt) < goneAfter:
				replicas = append(replicas, other)
			default:
				txn.Writes = append(txn.Writes, store.Delete(record.Key))
			}
		}
	}
	slices.SortFunc(replicas, func(a, b Replica) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.StartedAt.Compare(b.StartedAt)) })
	_, err = w.Shared.Commit(ctx, []store.Txn{txn})
	return replicas, err
}

func (w *Watch) leave() {
	if w.Shared != nil {
		txn := store.NewTxn()
		txn.Writes = []store.Write{store.Delete(w.Self.key())}
		_, _ = w.Shared.Commit(context.Background(), []store.Txn{txn}) // else it times out
	}
}
