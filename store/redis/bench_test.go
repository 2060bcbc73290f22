package redis_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/store"
)

const batchSize = 256

var payload = make([]byte, 450)

// measure runs a benchmark, and reports Redis's whole CPU time for each of the
// items in one call.
func measure(b *testing.B, items int, prepare func(s store.Store) (call func())) {
	server := testkit.Redis(b, "--auto-aof-rewrite-percentage", "0")
	cpu := func() float64 {
		return infoNumber(b, server, "cpu", "used_cpu_sys") + infoNumber(b, server, "cpu", "used_cpu_user")
	}
	call := prepare(open(b, server.URL, "bench"))
	b.ReportAllocs()
	before := cpu()
	for b.Loop() {
		call()
	}
	b.ReportMetric((cpu()-before)*1e6/float64(b.N*items), "redis-µs/item")
}

// storm is a batch of new alerts, shaped as the engine commits them.
func storm() []store.Txn {
	txns, now := make([]store.Txn, batchSize), time.Now()
	for i := range txns {
		id := fmt.Sprintf("%016x", rand.Uint64())
		state, lane := store.Key{Kind: "state", ID: id}, store.Key{Kind: "lane", ID: id}
		txns[i] = txn(
			store.Put(state, payload[:90]), store.Put(store.Key{Kind: "body", ID: id}, payload[:300]), store.Put(lane, payload),
			store.Append(state, payload[:40], 100), store.Schedule("timers", id, now), store.Schedule("send", id, now), store.Announce(state))
		txns[i].If = []store.Condition{{Key: state}, {Key: lane}}
		txns[i].Claims = []store.Claim{{Key: id, TTL: time.Hour}}
	}
	return txns
}

func BenchmarkStorm(b *testing.B) {
	measure(b, batchSize, func(s store.Store) func() {
		return func() { commit(b, s, storm()...) }
	})
}

func BenchmarkConflict(b *testing.B) {
	measure(b, batchSize, func(s store.Store) func() {
		txns := storm()
		commit(b, s, txns...)
		for i := range txns {
			txns[i].ID = store.NewTxn().ID
		}
		return func() { commit(b, s, txns...) }
	})
}

func BenchmarkResend(b *testing.B) {
	measure(b, batchSize, func(s store.Store) func() {
		txns := storm()
		commit(b, s, txns...)
		return func() {
			now := time.Now()
			for i, last := range txns {
				state := last.If[0].Key
				txns[i] = txn(store.Put(state, payload[:90]), store.Schedule("timers", state.ID, now))
				txns[i].If = []store.Condition{{Key: state, Version: last.ID}}
			}
			commit(b, s, txns...)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	measure(b, batchSize, func(s store.Store) func() {
		txns := storm()
		commit(b, s, txns...)
		var keys []store.Key
		for _, txn := range txns {
			keys = append(keys, txn.If[0].Key)
		}
		return func() {
			_, err := s.Read(b.Context(), keys)
			require.NoError(b, err)
		}
	})
}

func BenchmarkSmallCommit(b *testing.B) {
	measure(b, 1, func(s store.Store) func() {
		return func() { commit(b, s, txn(store.Put(keyA, payload[:90]))) }
	})
}

func BenchmarkIdleTake(b *testing.B) {
	measure(b, 1, func(s store.Store) func() {
		var wants []store.Want
		for i := range 10 {
			wants = append(wants, store.Want{Queue: fmt.Sprint("queue", i), Limit: 100})
		}
		return func() {
			_, err := s.Take(b.Context(), wants, time.Second)
			require.NoError(b, err)
		}
	})
}

func BenchmarkIdleChanges(b *testing.B) {
	measure(b, 1, func(s store.Store) func() {
		cursor := changes(b, s, "").Cursor
		return func() { changes(b, s, cursor) }
	})
}
