// Package storetest is the conformance suite that every store.Store passes.
package storetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

// Harness is one empty store and the means to test it.
type Harness struct {
	Store store.Store
	// Advance lets at least that much of the store's time pass. It may really wait:
	// the suite asks for fractions of a second.
	Advance func(time.Duration)
	// Reopen, if set, returns a new Store on the same data. The suite has closed the old one.
	Reopen func() store.Store
}

// Run tests a store against the contract. It calls open once for each test, and
// closes the stores that it is given.
func Run(t *testing.T, open func(t *testing.T) Harness) {
	for _, test := range []struct {
		name string
		run  func(*suite)
	}{
		{"Records", records},
		{"BinaryKeysAndEmptyValues", binaryKeysAndEmptyValues},
		{"Conditions", conditions},
		{"Order", order},
		{"SentTwice", sentTwice},
		{"Logs", logs},
		{"LogRanges", logRanges},
		{"Scan", scan},
		{"Claims", claims},
		{"ClaimsExpire", claimsExpire},
		{"Queues", queues},
		{"HoldsEnd", holdsEnd},
		{"Feed", feed},
		{"FeedNeverSkipsQuietly", feedNeverSkipsQuietly},
		{"EmptyCalls", emptyCalls},
		{"EndedContext", endedContext},
		{"Reopen", reopen},
		{"LargeBatch", largeBatch},
		{"LargeTransaction", largeTransaction},
		{"ConcurrentSwaps", concurrentSwaps},
		{"ConcurrentClaimsAndTakes", concurrentClaimsAndTakes},
		{"Model", matchesModel},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &suite{T: t, Harness: open(t)}
			t.Cleanup(func() { _ = s.Store.Close() }) // the harness may close it too
			test.run(s)
		})
	}
}

// suite is one test's store, with calls that fail the test on an error.
type suite struct {
	*testing.T
	Harness
}

// long outlasts any test, and brief is what tests wait out. No test counts on
// something happening within brief.
const (
	long  = time.Hour
	brief = 50 * time.Millisecond
)

var keyA, keyB, keyC = key("a"), key("b"), key("c")

func key(id string) store.Key { return store.Key{Kind: "thing", ID: id} }

func put(key store.Key, value string) store.Write { return store.Put(key, []byte(value)) }

func add(key store.Key, entry string, keep int) store.Write {
	return store.Append(key, []byte(entry), keep)
}

func txn(writes ...store.Write) store.Txn {
	t := store.NewTxn()
	t.Writes = writes
	return t
}

func when(key store.Key, version store.Version, t store.Txn) store.Txn {
	t.If = append(t.If, store.Condition{Key: key, Version: version})
	return t
}

func claiming(name string, ttl time.Duration, t store.Txn) store.Txn {
	t.Claims = append(t.Claims, store.Claim{Key: name, TTL: ttl})
	return t
}

func (s *suite) commit(txns ...store.Txn) []store.Result {
	s.Helper()
	results, err := s.Store.Commit(s.Context(), txns)
	require.NoError(s, err)
	require.Len(s, results, len(txns))
	return results
}

func (s *suite) expect(want store.Outcome, txns ...store.Txn) {
	s.Helper()
	for i, result := range s.commit(txns...) {
		require.Equal(s, want, result.Outcome, "outcome of transaction %d", i)
	}
}

func (s *suite) write(writes ...store.Write) store.Version {
	s.Helper()
	t := txn(writes...)
	s.expect(store.Applied, t)
	return t.ID
}

func (s *suite) read(keys ...store.Key) []store.Record {
	s.Helper()
	found, err := s.Store.Read(s.Context(), keys)
	require.NoError(s, err)
	require.Len(s, found, len(keys))
	return found
}

func (s *suite) holds(key store.Key, value string, version store.Version) {
	s.Helper()
	s.same(s.read(key)[0], key, value, version)
}

// same does not tell a nil value from an empty one, and neither does the contract.
func (s *suite) same(record store.Record, key store.Key, value string, version store.Version) {
	s.Helper()
	require.Equal(s, key, record.Key)
	require.Equal(s, version, record.Version, "version of %q", key)
	require.Equal(s, value, string(record.Value), "value of %q", key)
}

func (s *suite) logRange(key store.Key, first, last int) (texts []string) {
	s.Helper()
	entries, err := s.Store.ReadLog(s.Context(), key, first, last)
	require.NoError(s, err)
	for _, entry := range entries {
		texts = append(texts, string(entry))
	}
	return texts
}

func (s *suite) logIs(key store.Key, want ...string) {
	s.Helper()
	require.Equal(s, append([]string(nil), want...), s.logRange(key, 0, -1), "log of %q", key)
}

func (s *suite) take(queue string, limit int, hold time.Duration) store.Taken {
	s.Helper()
	taken, err := s.Store.Take(s.Context(), []store.Want{{Queue: queue, Limit: limit}}, hold)
	require.NoError(s, err)
	require.Len(s, taken, 1)
	return taken[0]
}

type queueSummary struct {
	Len      int
	Earliest int64
}

func (s *suite) queues() map[string]queueSummary {
	s.Helper()
	all, err := s.Store.Queues(s.Context())
	require.NoError(s, err)
	byName := map[string]queueSummary{}
	for _, q := range all {
		byName[q.Name] = queueSummary{q.Len, q.Earliest.UnixMilli()}
	}
	require.Len(s, all, len(byName), "a queue is listed twice")
	return byName
}

func (s *suite) scan(kind string) map[string]store.Record {
	s.Helper()
	byID := map[string]store.Record{}
	for page, err := range store.Pages(s.Context(), s.Store, kind) {
		require.NoError(s, err)
		for _, record := range page {
			byID[record.ID] = record
		}
	}
	return byID
}

// follow reads the feed to its end.
func (s *suite) follow(cursor string) (all store.Feed) {
	s.Helper()
	for all.Cursor = cursor; ; {
		page, err := s.Store.Changes(s.Context(), all.Cursor)
		require.NoError(s, err)
		require.NotEmpty(s, page.Cursor)
		all.Changes, all.Cursor, all.Lost = append(all.Changes, page.Changes...), page.Cursor, all.Lost || page.Lost
		if !page.More {
			return all
		}
	}
}

func (s *suite) restart() {
	s.Helper()
	require.NoError(s, s.Store.Close())
	s.Store = s.Reopen()
}
