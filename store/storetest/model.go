package storetest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

// model is the contract in its plainest form. Its claims never expire.
type model struct {
	records map[store.Key]store.Record
	logs    map[store.Key][]string
	claims  map[string]store.Version
	due     map[store.Key]int64
	feed    []store.Change
}

func (m *model) commit(t store.Txn) store.Outcome {
	switch {
	case slices.ContainsFunc(t.If, func(c store.Condition) bool { return m.records[c.Key].Version == t.ID }),
		slices.ContainsFunc(t.Claims, func(c store.Claim) bool { return m.claims[c.Key] == t.ID }):
		return store.Applied
	case slices.ContainsFunc(t.If, func(c store.Condition) bool {
		return m.records[c.Key].Version != c.Version || c.EmptyLog && len(m.logs[c.Key]) > 0
	}):
		return store.Conflict
	case slices.ContainsFunc(t.Claims, func(c store.Claim) bool { return !c.Force && m.claims[c.Key] != 0 }):
		return store.ClaimLost
	}
	for _, c := range t.Claims {
		m.claims[c.Key] = t.ID
	}
	for _, w := range t.Writes {
		m.write(w, t.ID)
	}
	return store.Applied
}

func (m *model) write(w store.Write, id store.Version) {
	log := m.logs[w.Key]
	switch w.Op {
	case store.OpPut:
		m.records[w.Key] = store.Record{Value: w.Value, Version: id}
	case store.OpDelete:
		delete(m.records, w.Key)
		delete(m.logs, w.Key)
	case store.OpAppend:
		if log = append(log, string(w.Value)); w.N > 0 {
			log = log[max(len(log)-int(w.N), 0):]
		}
		m.logs[w.Key] = log
	case store.OpDropLog:
		m.logs[w.Key] = log[min(int(w.N), len(log)):]
	case store.OpSchedule, store.OpScheduleIfAbsent:
		if _, present := m.due[w.Key]; !present || w.Op == store.OpSchedule {
			m.due[w.Key] = w.N
		}
	case store.OpUnschedule:
		delete(m.due, w.Key)
	case store.OpRelease:
		delete(m.claims, w.ID)
	case store.OpAnnounce:
		m.feed = append(m.feed, store.Change{Key: w.Key, Version: id})
	}
}

// walk drives a store and the model through the same random steps. Kinds double
// as the names of queues, and ids as those of claims: a store must keep them apart.
type walk struct {
	*suite
	model
	random *rand.Rand
	kinds  []string
	keys   []store.Key
	sent   []store.Txn
	cursor string
}

func matchesModel(s *suite) {
	const seeds, steps = 4, 100
	for seed := range uint64(seeds) {
		name := "seed" + strconv.FormatUint(seed, 10)
		s.Run(name, func(t *testing.T) {
			w := newWalk(&suite{T: t, Harness: s.Harness}, seed, name)
			defer func() { s.Store = w.Store }()
			for step := range steps {
				w.commitSome()
				if step%5 == 4 {
					w.compare()
					w.takeSome()
				}
				if step%40 == 39 && w.Reopen != nil {
					w.restart()
					w.cursor = w.follow("").Cursor
				}
			}
		})
	}
}

func newWalk(s *suite, seed uint64, name string) *walk {
	w := &walk{suite: s, random: rand.New(rand.NewPCG(seed, 1)), kinds: []string{name, name + "x"}, cursor: s.follow("").Cursor}
	w.model = model{records: map[store.Key]store.Record{}, logs: map[store.Key][]string{}, claims: map[string]store.Version{}, due: map[store.Key]int64{}}
	for _, kind := range w.kinds {
		for _, id := range []string{"", "\x00", "a", "b", "\xff:"} {
			w.keys = append(w.keys, store.Key{Kind: kind, ID: name + id})
		}
	}
	return w
}

func pick[T any](w *walk, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *walk) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *walk) randomWrite() store.Write {
	k, at := pick(w, w.keys...), time.UnixMilli(1+w.random.Int64N(1e11))
	value := strings.Repeat(strconv.Itoa(w.random.IntN(1000)), pick(w, 0, 1, 1, 50, 3000))
	return pick(w, put(k, value), put(k, value), store.Delete(k),
		add(k, value, 0), add(k, value, w.random.IntN(5)), store.DropLog(k, w.random.IntN(3)),
		store.Schedule(k.Kind, k.ID, at), store.ScheduleIfAbsent(k.Kind, k.ID, at), store.Unschedule(k.Kind, k.ID),
		store.Release(k.ID), store.Announce(k))
}

func (w *walk) randomTxn() store.Txn {
	if len(w.sent) > 0 && w.oneIn(8) {
		return pick(w, w.sent[max(len(w.sent)-5, 0):]...)
	}
	t := store.Txn{ID: store.Version(w.random.Uint64() | 1), Lazy: !w.oneIn(8)}
	for range w.random.IntN(3) {
		k := pick(w, w.keys...)
		present := w.records[k].Version
		t.If = append(t.If, store.Condition{Key: k, Version: pick(w, present, present, present, present, store.Absent, 2), EmptyLog: w.oneIn(6)})
	}
	for _, i := range w.random.Perm(len(w.keys) / len(w.kinds))[:pick(w, 0, 0, 0, 1, 2)] {
		t.Claims = append(t.Claims, store.Claim{Key: w.keys[i].ID, TTL: long, Force: w.oneIn(4)})
	}
	for range w.random.IntN(7) {
		t.Writes = append(t.Writes, w.randomWrite())
	}
	w.sent = append(w.sent, t)
	return t
}

func (w *walk) commitSome() {
	txns := make([]store.Txn, 1+w.random.IntN(6))
	want := make([]store.Outcome, len(txns))
	for i := range txns {
		txns[i] = w.randomTxn()
		want[i] = w.model.commit(txns[i])
	}
	for i, result := range w.suite.commit(txns...) {
		require.Equal(w, want[i], result.Outcome, "conditions %v, claims %v", txns[i].If, txns[i].Claims)
	}
}

// queue returns the ids of a queue in the model, earliest first.
func (w *walk) queue(name string) (ids []string, earliest int64) {
	byDue := map[int64]string{}
	for k, due := range w.due {
		if k.Kind == name {
			byDue[due] = k.ID
		}
	}
	for i, due := range slices.Sorted(maps.Keys(byDue)) {
		if ids = append(ids, byDue[due]); i == 0 {
			earliest = due
		}
	}
	return ids, earliest
}

// takeSome finishes what it takes, since a hold need not outlast a restart.
func (w *walk) takeSome() {
	name, limit := pick(w, w.kinds...), w.random.IntN(3)
	ids, _ := w.queue(name)
	ids = ids[:min(limit, len(ids))]
	require.Equal(w, strings.Join(ids, ","), strings.Join(w.take(name, limit, long).IDs, ","))
	done := txn()
	for _, id := range ids {
		done.Writes = append(done.Writes, store.Unschedule(name, id))
	}
	w.expect(w.model.commit(done), done)
}

func (w *walk) compare() {
	scanned, summaries := map[string]map[string]store.Record{}, w.queues()
	for _, kind := range w.kinds {
		scanned[kind] = w.scan(kind)
		ids, earliest := w.queue(kind)
		require.Equal(w, queueSummary{len(ids), earliest}, summaries[kind])
	}
	for i, record := range w.read(w.keys...) {
		k := w.keys[i]
		w.same(record, k, string(w.records[k].Value), w.records[k].Version)
		w.logIs(k, w.logs[k]...)
		listed, ok := scanned[k.Kind][k.ID]
		if require.Equal(w, record.Exists(), ok, "scan lists %q", k); ok {
			w.same(listed, k, string(record.Value), record.Version)
		}
	}
	news := w.follow(w.cursor)
	require.False(w, news.Lost)
	require.Equal(w, w.feed, news.Changes)
	w.cursor, w.feed = news.Cursor, nil
}
