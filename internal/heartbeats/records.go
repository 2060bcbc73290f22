package heartbeats

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// kind names the records, whose logs are the histories, and the queue of their due times.
	kind       = "heartbeat"
	maxHistory = 100
	batchSize  = 256

	// callTimeout bounds one update of the store, or one call of the engine.
	callTimeout = 4 * time.Second
	// retryAfter is when work that its replica did not finish is due again.
	retryAfter = 5 * time.Second
	// unclaimedAfter is how long no replica must have reviewed a heartbeat before
	// it counts as removed, and retention is how long its data is then kept.
	unclaimedAfter = 3 * reviewEvery
	retention      = 30 * 24 * time.Hour
)

// change is an event for one heartbeat.
type change struct {
	name   string
	ping   *Received
	repeat bool
}

func keyOf(name string) store.Key { return store.Key{Kind: kind, ID: name} }

// decode reads a record that is absent or damaged as the zero value, so that its
// heartbeat is watched afresh and not left unwatched.
func decode[T any](data []byte) (value T) {
	if json.Unmarshal(data, &value) != nil {
		return *new(T)
	}
	return value
}

func encode(value any) []byte {
	data, _ := json.Marshal(value) // the stored types hold nothing that JSON cannot
	return data
}

// apply records changes, and then tells the engine their news. If only the
// recording succeeds, the news stays in the records and comes due again.
func (m *Monitor) apply(ctx context.Context, set *ruleSet, changes []change) error {
	states := make([]State, len(changes))
	err := m.update(ctx, changes, func(i int, tx *store.Tx, state State) {
		c := changes[i]
		rule := set.byName[c.name]
		if rule == nil {
			m.leaveAlone(tx, c.name, state)
			return
		}
		var history []Entry
		states[i], history = Step(rule, state, Event{Now: m.store.Now(), Zone: set.zone, Ping: c.ping, Gaps: *m.gaps.Load(), Repeat: c.repeat})
		m.put(tx, rule, &states[i])
		for _, entry := range history {
			tx.Write(store.Append(keyOf(c.name), encode(entry), maxHistory))
		}
		if c.ping == nil {
			tx.Lazy() // a look that is lost is made again
		}
	})
	if err == nil {
		m.deliver(ctx, set, changes, states)
	}
	return err
}

func (m *Monitor) deliver(ctx context.Context, set *ruleSet, changes []change, states []State) {
	var inputs []alerts.Input
	var said []change
	versions := map[string]uint64{}
	for i, c := range slices.Backward(changes) { // a heartbeat's last state holds all its news
		if _, done := versions[c.name]; !done && len(states[i].Unsaid) > 0 {
			inputs = append(inputs, states[i].Inputs(set.byName[c.name])...)
			said, versions[c.name] = append(said, c), states[i].Version
		}
	}
	if len(inputs) == 0 {
		return
	}
	err := m.tell(ctx, inputs)
	if err == nil {
		err = m.update(ctx, said, func(i int, tx *store.Tx, state State) {
			state.Said(versions[said[i].name])
			m.put(tx, set.byName[said[i].name], &state)
			tx.Lazy()
		})
	}
	if err != nil && ctx.Err() == nil {
		m.log.Warn("heartbeat alerts will be passed on again", "heartbeats", len(said), "error", err)
	}
}

func (m *Monitor) tell(ctx context.Context, inputs []alerts.Input) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := m.sink.Apply(ctx, inputs)
	return err
}

func (m *Monitor) update(ctx context.Context, changes []change, decide func(i int, tx *store.Tx, state State)) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return store.Update(ctx, m.store, store.Batch{
		Len:    len(changes),
		Keys:   func(i int, keys []store.Key) []store.Key { return append(keys, keyOf(changes[i].name)) },
		Decide: func(i int, tx *store.Tx) { decide(i, tx, decode[State](tx.Get(keyOf(changes[i].name)).Value)) },
	})
}

// put always leaves a due time, since that is how a removed heartbeat's data is found.
func (m *Monitor) put(tx *store.Tx, rule *rules.Heartbeat, state *State) {
	due := state.Deadline(rule, *m.gaps.Load())
	if limit := state.Seen.Add(unclaimedAfter); state.Missed.fires() || due.IsZero() || due.After(limit) {
		due = limit
	}
	if retry := m.store.Now().Add(retryAfter); len(state.Unsaid) > 0 && retry.Before(due) {
		due = retry
	}
	tx.Write(store.Put(keyOf(rule.Name), encode(state)), store.Schedule(kind, rule.Name, due))
}

// leaveAlone deals with a heartbeat that this replica's rules do not name.
func (m *Monitor) leaveAlone(tx *store.Tx, name string, state State) {
	tx.Lazy()
	switch now := m.store.Now(); {
	case now.Sub(state.Seen) >= retention:
		tx.Write(store.Delete(keyOf(name)), store.Unschedule(kind, name))
	case now.Sub(state.Seen) >= unclaimedAfter:
		// Its pings are refused meanwhile, so it starts afresh if it comes back.
		state.Schedule, state.Unsaid = "", nil
		tx.Write(store.Put(keyOf(name), encode(state)), store.Schedule(kind, name, state.Seen.Add(retention)))
	default:
		// Another replica's rules may name it: hand it straight back.
		tx.Write(store.Schedule(kind, name, now.Add(time.Millisecond)))
	}
}
