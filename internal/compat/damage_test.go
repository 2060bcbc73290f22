package compat

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/live"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

var damages = flag.Int("damages", 400, "how many damaged records to try")

// recorder is a store that remembers the writes that it applied.
type recorder struct {
	store.Store
	mu     sync.Mutex
	writes []store.Write
}

func (r *recorder) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	results, err := r.Store.Commit(ctx, txns)
	for i, result := range results {
		if result.Outcome == store.Applied {
			r.writes = append(r.writes, txns[i].Writes...)
		}
	}
	return results, err
}

// slot is a record or a log, in the shared store (0) or the local one (1).
type slot struct {
	side int
	op   store.Op
	store.Key
}

// specimen is all that writeStory wrote, to be written again with one slot damaged.
type specimen struct {
	writes [2][]store.Write
	slots  []slot
	values map[slot][]byte
}

func newSpecimen(t *testing.T) *specimen {
	s := &specimen{values: map[slot][]byte{}}
	synctest.Test(t, func(t *testing.T) {
		shared, local := &recorder{Store: embedded.InMemory()}, &recorder{Store: embedded.InMemory()}
		writeStory(t, shared, local)
		s.writes = [2][]store.Write{shared.writes, local.writes}
	})
	for side, writes := range s.writes {
		for _, w := range writes {
			if w.Op == store.OpPut || w.Op == store.OpAppend {
				s.values[slot{side, w.Op, w.Key}] = w.Value
			}
		}
	}
	s.slots = slices.SortedFunc(maps.Keys(s.values), func(a, b slot) int {
		return cmp.Or(a.side-b.side, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.op, b.op), cmp.Compare(a.ID, b.ID))
	})
	return s
}

func (s *specimen) stores(t *testing.T, damaged slot, value []byte) (shared, local store.Store) {
	stores := [2]store.Store{embedded.InMemory(), embedded.InMemory()}
	for side, writes := range s.writes {
		txn := store.NewTxn()
		txn.Writes = slices.Clone(writes)
		for i, w := range writes {
			if damaged == (slot{side, w.Op, w.Key}) {
				txn.Writes[i].Value = value
			}
		}
		_, err := stores[side].Commit(t.Context(), []store.Txn{txn})
		require.NoError(t, err)
	}
	return stores[0], stores[1]
}

// survive works a replica on damaged data. Nothing may panic or hang, and a P0 must still go out.
func (s *specimen) survive(t *testing.T, damaged slot, value []byte) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(reopenAfter)
		shared, local := s.stores(t, damaged, value)
		r := newReplica(t, shared, local, false)
		defer r.stop()
		r.runFor(5 * time.Second)
		r.lookAtEverything()
		for _, kind := range []alerts.Kind{alerts.Raise, alerts.Resolve} {
			for _, name := range []string{"Acknowledged", "Undelivered", "Refused", "Hushed", "RaisedInOutage", "EndedInOutage"} {
				r.say(input(kind, name, ""))
			}
			r.say(input(kind, "Grouped", "1"))
		}
		urgent := input(alerts.Raise, "Undelivered", "")
		urgent.Priority, urgent.Summary = "P0", "after the damage"
		r.say(urgent)
		r.runFor(35 * time.Second)
		var summaries []string
		for _, n := range r.sent {
			summaries = append(summaries, n.Alerts[0].Summary)
		}
		assert.Contains(t, summaries, urgent.Summary, "with %+v as %q", damaged, value)
	})
}

// lookAtEverything reads as the API does. Damage may well be answered with an error.
func (r *replica) lookAtEverything() {
	ctx := r.t.Context()
	for _, ended := range []bool{false, true} {
		_, list, _ := r.Select(ctx, live.Query{Ended: ended})
		for _, alert := range list {
			events, _ := r.Timeline(ctx, alert.ID)
			for _, event := range append(events, alert.RepeatsEvent()) {
				event.Describe(time.Now())
			}
			alert.Held.Describe(time.Now())
			_, _ = r.Delivery.Backlogs(ctx, &alert)
			for _, to := range alert.Told {
				_, _ = r.Delivery.Members(ctx, to.Group)
			}
		}
	}
	letters, _ := r.Delivery.DeadLetters(ctx, "")
	for _, letter := range letters {
		_ = r.Delivery.Replay(ctx, []string{letter.ID})
	}
	r.Delivery.Status()
	r.Silences.List()
	_, _ = r.jobs.Get(ctx, "report")
	_, _ = r.jobs.Output(ctx, "report", "")
	_, _ = r.checks.Detail(ctx, "api")
	_, _ = r.heartbeats.Detail(ctx, "backup")
}

// damage changes a few bytes, which gets further into a decoder than noise does.
func damage(dice *rand.Rand, value []byte) []byte {
	value = slices.Clone(value)
	if len(value) == 0 || dice.IntN(8) == 0 {
		return append(value[:dice.IntN(len(value)+1)], byte(dice.Uint32()))
	}
	for range 1 + dice.IntN(2) {
		value[dice.IntN(len(value))] = []byte{0, 1, 2, 9, '9', 0x7f, 0xff, byte(dice.Uint32())}[dice.IntN(8)]
	}
	return value
}

func TestDamagedRecordsStopNothing(t *testing.T) {
	s, dice := newSpecimen(t), rand.New(rand.NewPCG(1, 2))
	for i := range *damages {
		at := s.slots[i%len(s.slots)]
		value := damage(dice, s.values[at])
		t.Run(at.Kind, func(t *testing.T) { s.survive(t, at, value) })
	}
}

func FuzzStoredRecords(f *testing.F) {
	for i := range uint8(4) {
		f.Add(i*16, uint16(0), []byte{0xff, 0xff, 0xff, 0xff, 0x0f}, true)
		f.Add(i*16+1, uint16(3), []byte{9}, false)
	}
	var s *specimen
	// The bytes are laid over a real value, and may end it.
	f.Fuzz(func(t *testing.T, which uint8, offset uint16, data []byte, ends bool) {
		if s == nil {
			s = newSpecimen(t)
		}
		at := s.slots[int(which)%len(s.slots)]
		whole := s.values[at]
		from := int(offset) % (len(whole) + 1)
		value := slices.Concat(whole[:from], data)
		if !ends && len(value) < len(whole) {
			value = append(value, whole[len(value):]...)
		}
		s.survive(t, at, value)
	})
}
