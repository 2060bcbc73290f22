package simulation

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/store"
)

// sabotage breaks the stores from outside, in ways that no fault excuses. The zero value breaks nothing.
type sabotage struct {
	onShared, onDisk func(*store.Txn)
	// ahead is how far each replica's reading of the store's clock is ahead of the one before.
	ahead time.Duration
}

func (s sabotage) shared(replica int, honest store.Store) store.Store {
	return crooked{honest, s.onShared, time.Duration(replica) * s.ahead}
}

func (s sabotage) disk(honest store.Store) store.Store { return crooked{honest, s.onDisk, 0} }

type crooked struct {
	store.Store
	change func(*store.Txn)
	ahead  time.Duration
}

func (c crooked) Now() time.Time { return c.Store.Now().Add(c.ahead) }

func (c crooked) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	if c.change != nil {
		txns = rewrite(txns, c.change)
	}
	return c.Store.Commit(ctx, txns)
}

func dropWrites(unwanted func(store.Write) bool) func(*store.Txn) {
	return func(txn *store.Txn) { txn.Writes = slices.DeleteFunc(txn.Writes, unwanted) }
}

func isLaneDue(w store.Write) bool {
	return w.Op == store.OpSchedule && strings.HasPrefix(w.Kind, "lane/")
}

func TestSabotageIsCaught(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage sabotage
		// Only seeds with this fault are tried, and with no other.
		fault  faultKind
		caught []breach
	}{
		"every claim is won": {
			sabotage{onShared: func(txn *store.Txn) { txn.If, txn.Claims = nil, nil }}, kill, []breach{duplicate, doubledRun},
		},
		"a lease keeps nobody out": {
			sabotage{ahead: 4 * time.Second, onShared: func(txn *store.Txn) {
				for i, w := range txn.Writes {
					if isLaneDue(w) {
						txn.Writes[i].N -= (3 * time.Second).Milliseconds()
					}
				}
			}}, slow, []breach{duplicate},
		},
		"a lane is never taken up again": {sabotage{onShared: dropWrites(isLaneDue)}, failing, []breach{lostAlert, heldP0}},
		"the journal is never replayed": {
			sabotage{onDisk: dropWrites(func(w store.Write) bool { return w.Kind == "journal" })}, storeDown, []breach{falseLastWord},
		},
		"a job's history is not kept": {
			sabotage{onShared: dropWrites(func(w store.Write) bool { return w.Kind == "job.history" })}, kill, []breach{badRecord},
		},
	} {
		t.Run(name, func(t *testing.T) {
			missed := slices.Clone(c.caught)
			for seed := uint64(1); seed <= 200 && len(missed) > 0; seed++ {
				p := newPlan(seed)
				if p.replicas == 1 {
					continue
				}
				p.faults, p.skew = nil, 0
				p.addFaults(newDice(seed, 2), c.fault)
				for _, found := range simulate(t, p, c.sabotage).violations {
					missed = slices.DeleteFunc(missed, func(b breach) bool { return b == found.breach })
				}
			}
			assert.Empty(t, missed, "the checks did not notice")
		})
	}
}
