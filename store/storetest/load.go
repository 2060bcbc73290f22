package storetest

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

func largeBatch(s *suite) {
	const n = 10_000
	txns, keys := make([]store.Txn, n), make([]store.Key, n)
	previous := txn(put(keyA, ""))
	s.expect(store.Applied, previous)
	for i := range txns {
		id := strconv.Itoa(i)
		keys[i] = key(id)
		// Each needs the one before it, however the store splits the batch.
		txns[i] = when(keyA, previous.ID, txn(put(keyA, id), put(keys[i], id), store.Schedule("q", id, time.UnixMilli(int64(i+1)))))
		previous = txns[i]
	}
	s.expect(store.Applied, txns...)
	taken := s.take("q", 2*n, long).IDs
	require.Equal(s, n, len(taken))
	for i, record := range s.read(keys...) {
		s.same(record, keys[i], taken[i], txns[i].ID)
	}
}

func largeTransaction(s *suite) {
	const n = 25_000
	t := txn()
	for i := range n {
		id := strconv.Itoa(i)
		t.If = append(t.If, store.Condition{Key: key(id)})
		t.Writes = append(t.Writes, put(key(id), id), add(keyA, id, 0))
	}
	s.expect(store.Conflict, when(keyB, t.ID^2, t))
	assert.Empty(s, s.scan("thing"))
	s.expect(store.Applied, t, t)
	assert.Equal(s, n, len(s.scan("thing")))
	assert.Equal(s, n, len(s.logRange(keyA, 0, -1)))
	s.write(store.DropLog(keyA, n-1))
	s.logIs(keyA, strconv.Itoa(n-1))
}

const workers = 8

func together(work func()) {
	var group sync.WaitGroup
	for range workers {
		group.Go(work)
	}
	group.Wait()
}

// Writers count up in two records at once: no count is lost, and no read sees them differ.
func concurrentSwaps(s *suite) {
	const each = 20
	together(func() {
		for done := 0; done < each; {
			found, err := s.Store.Read(s.Context(), []store.Key{keyA, keyB})
			if !assert.NoError(s, err) || !assert.Equal(s, found[0].Version, found[1].Version) {
				return
			}
			tally := string(found[0].Value) + "|"
			t := when(keyA, found[0].Version, txn(put(keyA, tally), put(keyB, tally)))
			t.Lazy = done%2 == 0
			results, err := s.Store.Commit(s.Context(), []store.Txn{t})
			if !assert.NoError(s, err) {
				return
			}
			if results[0].Outcome == store.Applied {
				done++
			}
		}
	})
	assert.Len(s, s.read(keyB)[0].Value, workers*each)
}

func concurrentClaimsAndTakes(s *suite) {
	const n = 40
	var won, taken atomic.Int64
	together(func() {
		for i := range n {
			id := strconv.Itoa(i)
			results, err := s.Store.Commit(s.Context(), []store.Txn{claiming(id, long, txn(store.Schedule("q", id, time.UnixMilli(1))))})
			if assert.NoError(s, err) && results[0].Outcome == store.Applied {
				won.Add(1)
			}
			got, err := s.Store.Take(s.Context(), []store.Want{{Queue: "q", Limit: 3}}, long)
			if assert.NoError(s, err) {
				taken.Add(int64(len(got[0].IDs)))
			}
		}
	})
	assert.EqualValues(s, n, won.Load())
	assert.EqualValues(s, n, taken.Load())
}
