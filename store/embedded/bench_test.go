package embedded_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

const batchSize = 256

func alertIDs(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("%016x", rand.Uint64())
	}
	return ids
}

// storm accepts new alerts durably and marks them delivered lazily. It reuses its
// transactions, so that the cost is the store's.
func storm(b *testing.B, s store.Store, ids []string) {
	value, now := make([]byte, 450), time.Now()
	accept, deliver := make([]store.Txn, batchSize), make([]store.Txn, batchSize)
	for ; len(ids) > 0; ids = ids[min(len(ids), batchSize):] {
		n := min(len(ids), batchSize)
		for i, id := range ids[:n] {
			head, body, lane := store.Key{Kind: "head", ID: id}, store.Key{Kind: "body", ID: id}, store.Key{Kind: "lane", ID: id}
			a, d := &accept[i], &deliver[i]
			a.ID, d.ID, d.Lazy = store.NewTxn().ID, store.NewTxn().ID, true
			a.If = append(a.If[:0], store.Condition{Key: head}, store.Condition{Key: lane})
			a.Claims = append(a.Claims[:0], store.Claim{Key: id, TTL: time.Hour})
			a.Writes = append(a.Writes[:0], store.Put(head, value[:90]), store.Put(body, value[:300]), store.Put(lane, value),
				store.Append(head, value[:40], 50), store.Schedule("alerts", id, now.Add(time.Hour)), store.Schedule("lanes", id, now), store.Announce(head))
			d.If = append(d.If[:0], store.Condition{Key: lane, Version: a.ID})
			d.Writes = append(d.Writes[:0], store.Delete(lane), store.Unschedule("lanes", id), store.Append(head, value[:40], 50))
		}
		commit(b, s, accept[:n]...)
		commit(b, s, deliver[:n]...)
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkStorm(b *testing.B) {
	for _, n := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			ids := alertIDs(n)
			var cpu time.Duration
			for b.Loop() {
				s, err := embedded.Open(b.TempDir(), embedded.Options{})
				require.NoError(b, err)
				heap, start := liveHeap(), cpuTime(b)
				storm(b, s, ids)
				require.NoError(b, s.Close())
				cpu += cpuTime(b) - start
				b.ReportMetric((liveHeap()-heap)/float64(n), "heap-B/alert")
				runtime.KeepAlive(s)
			}
			b.ReportMetric(float64(cpu)/float64(b.N*n), "cpu-ns/alert")
		})
	}
}

// BenchmarkRefresh includes the compaction that rewriting brings.
func BenchmarkRefresh(b *testing.B) {
	s, ids, head := open(b, b.TempDir()), alertIDs(200*batchSize), make([]byte, 90)
	storm(b, s, ids)
	txns, start := make([]store.Txn, batchSize), cpuTime(b)
	for round := 0; b.Loop(); round++ {
		due := time.Now().Add(time.Hour)
		for i, id := range ids[round%200*batchSize:][:batchSize] {
			txns[i] = lazy(store.Put(store.Key{Kind: "head", ID: id}, head), store.Schedule("alerts", id, due))
		}
		commit(b, s, txns...)
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*batchSize), "cpu-ns/alert")
}

func BenchmarkOpenWith100000Alerts(b *testing.B) {
	dir := b.TempDir()
	s := open(b, dir)
	storm(b, s, alertIDs(100_000))
	require.NoError(b, s.Close())
	start := cpuTime(b)
	for b.Loop() {
		s, err := embedded.Open(dir, embedded.Options{})
		require.NoError(b, err)
		require.NoError(b, s.Close())
	}
	b.ReportMetric(float64(cpuTime(b)-start)/1e6/float64(b.N), "cpu-ms/op")
}
