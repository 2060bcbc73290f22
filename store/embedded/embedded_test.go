package embedded_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
	"github.com/belfry-alerts/belfry/store/storetest"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerFolder); dir != "" {
		writeUntilKilled(dir)
	}
	goleak.VerifyTestMain(m)
}

func TestConformanceInMemory(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(*testing.T) storetest.Harness {
		return storetest.Harness{Store: embedded.InMemory(), Advance: time.Sleep}
	})
}

func TestConformanceOnDisk(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) storetest.Harness {
		dir := t.TempDir()
		reopen := func() store.Store { return open(t, dir) }
		return storetest.Harness{Store: reopen(), Advance: time.Sleep, Reopen: reopen}
	})
}

func open(t testing.TB, dir string) *embedded.Store {
	t.Helper()
	s, err := embedded.Open(dir, embedded.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func TestInMemoryKeepsFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := embedded.InMemory()
		commit(t, s, claiming("daily", 24*time.Hour))
		time.Sleep(24*time.Hour - time.Second)
		// Enough other claims come and go for the expired ones to be swept.
		for i := range 5000 {
			commit(t, s, claiming(fmt.Sprint(i), 0))
		}
		assert.Equal(t, store.Result{Outcome: store.ClaimLost, ClaimLeft: time.Second}, commit(t, s, claiming("daily", time.Hour)))
		time.Sleep(time.Second)
		assert.Equal(t, store.Result{}, commit(t, s, claiming("daily", time.Hour)))
	})
}

func TestMalformedTransactionsChangeNothing(t *testing.T) {
	s := embedded.InMemory()
	good := durable(store.Put(key("a"), nil))
	for cause, bad := range map[string]store.Txn{"no ID": {Writes: good.Writes}, "unknown op": durable(store.Write{})} {
		_, err := s.Commit(t.Context(), []store.Txn{good, bad})
		require.ErrorContains(t, err, cause)
		assert.False(t, read(t, s, "a").Exists())
	}
}

func TestClosedStoreRefuses(t *testing.T) {
	s := open(t, t.TempDir())
	require.NoError(t, s.Close())
	_, err := s.Commit(t.Context(), []store.Txn{durable(store.Put(key("a"), nil))})
	assert.ErrorIs(t, err, embedded.ErrClosed)
}

func dataFile(dir string) string { return filepath.Join(dir, embedded.FileName) }

func fileBytes(t testing.TB, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(dataFile(dir))
	require.NoError(t, err)
	return data
}

func folderWith(t testing.TB, data []byte) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dataFile(dir), data, 0o600))
	return dir
}

func key(id string) store.Key { return store.Key{Kind: "thing", ID: id} }

func durable(writes ...store.Write) store.Txn {
	txn := store.NewTxn()
	txn.Writes = writes
	return txn
}

func lazy(writes ...store.Write) store.Txn {
	txn := durable(writes...)
	txn.Lazy = true
	return txn
}

func claiming(name string, ttl time.Duration) store.Txn {
	txn := lazy()
	txn.Claims = []store.Claim{{Key: name, TTL: ttl}}
	return txn
}

func commit(t testing.TB, s store.Store, txns ...store.Txn) (first store.Result) {
	t.Helper()
	results, err := s.Commit(t.Context(), txns)
	require.NoError(t, err)
	return results[0]
}

func read(t testing.TB, s store.Store, id string) store.Record {
	t.Helper()
	records, err := s.Read(t.Context(), []store.Key{key(id)})
	require.NoError(t, err)
	return records[0]
}

const samples = 40

// fill stores some of everything. The file in testdata holds the same, so a change
// here must leave what it writes as it is.
func fill(t testing.TB, s store.Store) {
	for i := range samples {
		id := fmt.Sprintf("\x00\xff%d", i)
		value := []byte(strings.Repeat(id, i*i))
		commit(t, s, store.Txn{
			ID: 1<<63 + store.Version(i), Lazy: i%10 > 0,
			Claims: []store.Claim{{Key: id, TTL: 200 * 365 * 24 * time.Hour}, {Key: "released", TTL: time.Hour}},
			Writes: []store.Write{
				store.Put(key(id), value), store.Append(key(id), value, 0), store.Append(key(id), nil, 0),
				store.Append(key("capped"), value, 5), store.Append(key("dropped"), value, 0), store.DropLog(key("dropped"), i%2),
				store.Put(key("deleted"), value), store.Delete(key("deleted")), store.Release("released"),
				store.Schedule("due", id, time.UnixMilli(int64(1000-i))), store.Schedule("due", "gone", time.UnixMilli(1)), store.Unschedule("due", "gone"),
			},
		})
	}
}

// contents describes all that fill can leave in a store, without changing it.
func contents(t testing.TB, s store.Store) (lines []string) {
	t.Helper()
	ids := []string{"capped", "dropped", "deleted", "released"}
	for i := range samples {
		ids = append(ids, fmt.Sprintf("\x00\xff%d", i))
	}
	for _, id := range ids {
		record := read(t, s, id)
		log, err := s.ReadLog(t.Context(), key(id), 0, -1)
		require.NoError(t, err)
		// The claim is taken and released at once, unless it is held.
		probe := claiming(id, time.Hour)
		probe.Writes = []store.Write{store.Release(id)}
		lines = append(lines, fmt.Sprintf("%q %d %x %x %d", id, record.Version, record.Value, log, commit(t, s, probe).Outcome))
	}
	queues, err := s.Queues(t.Context())
	require.NoError(t, err)
	return append(lines, fmt.Sprint(queues))
}

func filledContents(t testing.TB) []string {
	s := embedded.InMemory()
	fill(t, s)
	return contents(t, s)
}
