package runner

import (
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/store"
)

// Turn is one try at a decision about one name. A decision changes State and asks
// for effects. It may be tried again on a fresh state, so it acts on the world
// only through Then.
type Turn[S any] struct {
	Name  string
	State S
	// Now is by the store's clock.
	Now time.Time
	// Offline says that the store is away and State is this replica's own copy.
	// Claims are then taken as won, and log entries are kept for later.
	Offline bool
	// Settled says that the store has answered for long enough that every replica
	// has had time to report what it did alone. Only then is silence evidence.
	Settled bool
	// Recovering says that it is an outage, and not a fresh start, that is too recent.
	Recovering bool
	// ClaimLost says that the last try lost its claim.
	ClaimLost bool

	claims  []store.Claim
	writes  []store.Write
	inputs  []alerts.Input
	then    []func()
	durable bool
}

// Claim makes the decision depend on winning a claim.
func (t *Turn[S]) Claim(claim store.Claim) { t.claims = append(t.claims, claim) }

// Write commits other records with the state.
func (t *Turn[S]) Write(writes ...store.Write) { t.writes = append(t.writes, writes...) }

// Alert commits inputs with the state. They reach the engine at least once, in order.
func (t *Turn[S]) Alert(inputs ...alerts.Input) { t.inputs = append(t.inputs, inputs...) }

// Durable makes the commit wait for the disk.
func (t *Turn[S]) Durable() { t.durable = true }

// Then calls f once the decision holds. f must not block.
func (t *Turn[S]) Then(f func()) { t.then = append(t.then, f) }

func (t *Turn[S]) finish() {
	for _, f := range t.then {
		f()
	}
}
