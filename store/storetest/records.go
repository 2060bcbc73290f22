package storetest

import (
	"context"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

func records(s *suite) {
	s.holds(keyA, "", store.Absent)
	first := s.write(put(keyA, "one"), put(keyB, "two"))
	found := s.read(keyB, keyC, keyA, keyB)
	second := s.write(put(keyA, "new"), store.Delete(keyB), store.Delete(keyC))
	s.holds(keyA, "new", second)
	s.holds(keyB, "", store.Absent)
	s.holds(store.Key{Kind: "other", ID: keyA.ID}, "", store.Absent)

	// What was handed out is in the order asked for, and later writes leave it alone.
	s.same(found[0], keyB, "two", first)
	s.same(found[1], keyC, "", store.Absent)
	s.same(found[2], keyA, "one", first)
	s.same(found[3], keyB, "two", first)

	lazy := txn(put(keyC, "lazy"))
	lazy.Lazy = true
	s.expect(store.Applied, lazy)
	s.holds(keyC, "lazy", lazy.ID)

	// All 64 bits of a version count, which a float would not keep.
	high := store.Txn{ID: math.MaxUint64, Writes: []store.Write{put(keyA, "high")}}
	s.expect(store.Applied, high)
	s.holds(keyA, "high", high.ID)
	s.expect(store.Conflict, when(keyA, high.ID-2, txn()))
}

func binaryKeysAndEmptyValues(s *suite) {
	ids := []string{"", "\x00", "\x00\x00", "\xff\xfe", "a", "A", "a:b", "{a}", "*", "a b\r\n", "é", strings.Repeat("k", 40_000)}
	cursor := s.follow("").Cursor
	for _, id := range ids {
		t := claiming(id, long, txn(put(key(id), id), add(key(id), id, 0), add(key(id), "", 0),
			store.Schedule("q", id, time.UnixMilli(1)), store.Announce(key(id))))
		s.expect(store.Applied, when(key(id), store.Absent, t))
	}
	scanned, changes := s.scan("thing"), s.follow(cursor).Changes
	require.Len(s, scanned, len(ids))
	require.Len(s, changes, len(ids))
	for i, id := range ids {
		s.holds(key(id), id, changes[i].Version)
		s.same(scanned[id], changes[i].Key, id, changes[i].Version)
		s.logIs(key(id), id, "")
		s.expect(store.ClaimLost, claiming(id, long, txn()))
	}
	assert.ElementsMatch(s, ids, s.take("q", 100, long).IDs)

	large := strings.Repeat("\x00\xffvalue", 150_000)
	joinsLike := store.Key{Kind: "thin", ID: "ga"}
	version := s.write(store.Put(keyB, nil), put(joinsLike, large), add(joinsLike, large, 0))
	s.holds(keyB, "", version)
	s.holds(joinsLike, large, version)
	s.logIs(joinsLike, large)
	s.logIs(keyA, "a", "")
}

func conditions(s *suite) {
	version := s.write(put(keyA, "one"))
	cursor := s.follow("").Cursor
	everything := func() store.Txn {
		return claiming("c", long, txn(put(keyC, "x"), store.Delete(keyA), add(keyC, "x", 0),
			store.Schedule("q", "x", s.Store.Now()), store.Announce(keyC)))
	}
	s.expect(store.Conflict,
		when(keyA, store.Absent, everything()),
		when(keyA, version^2, everything()),
		when(keyB, version, everything()),
		when(keyB, version, when(keyA, version, everything())))
	s.holds(keyA, "one", version)
	s.holds(keyC, "", store.Absent)
	s.logIs(keyC)
	assert.Empty(s, s.queues())
	assert.Empty(s, s.follow(cursor).Changes)
	s.expect(store.Applied, when(keyB, store.Absent, when(keyA, version, everything())))

	ifEmpty := func(version store.Version) store.Txn {
		t := txn()
		t.If = []store.Condition{{Key: keyB, Version: version, EmptyLog: true}}
		return t
	}
	s.expect(store.Applied, ifEmpty(store.Absent))
	s.write(add(keyB, "entry", 0))
	s.expect(store.Conflict, ifEmpty(store.Absent))
	version = s.write(put(keyB, "two"))
	s.expect(store.Conflict, ifEmpty(version))
	s.write(store.DropLog(keyB, 1))
	s.expect(store.Conflict, ifEmpty(store.Absent))
	s.expect(store.Applied, ifEmpty(version))
}

func order(s *suite) {
	first := when(keyA, store.Absent, txn(put(keyA, "first")))
	late := when(keyA, store.Absent, txn(put(keyA, "late")))
	next := when(keyA, first.ID, txn(add(keyA, "gone", 0), store.Delete(keyA), put(keyA, "x"), put(keyA, "next"), add(keyA, "kept", 0)))
	assert.Equal(s, []store.Result{{}, {Outcome: store.Conflict}, {}}, s.commit(first, late, next))
	s.holds(keyA, "next", next.ID)
	s.logIs(keyA, "kept")
}

func sentTwice(s *suite) {
	cursor := s.follow("").Cursor
	byRecord := when(keyA, store.Absent, txn(put(keyA, "a"), add(keyA, "once", 0), store.Announce(keyA)))
	byRecord = when(keyC, store.Absent, byRecord)
	byClaim := when(keyC, store.Absent, claiming("c", long, txn(add(keyB, "once", 0))))
	forced := txn(add(keyB, "forced", 0))
	forced.Claims = []store.Claim{{Key: "f", TTL: long, Force: true}}
	s.expect(store.Applied, byRecord, byRecord, byClaim, byClaim, forced, forced)

	// A repeat is known as one even when its other conditions have stopped holding.
	s.write(put(keyC, "c"))
	byRecord.If[0], byRecord.If[1] = byRecord.If[1], byRecord.If[0]
	s.expect(store.Applied, byRecord, byClaim, forced)
	s.logIs(keyA, "once")
	s.logIs(keyB, "once", "forced")
	assert.Len(s, s.follow(cursor).Changes, 1)
}

func logs(s *suite) {
	s.write(add(keyA, "1", 0), add(keyA, "2", 0))
	s.holds(keyA, "", store.Absent)
	version := s.write(put(keyA, "value"))
	s.write(add(keyA, "3", 0), add(keyA, "4", 9))
	s.logIs(keyA, "1", "2", "3", "4")
	s.write(add(keyA, "5", 3))
	s.logIs(keyA, "3", "4", "5")
	s.write(store.DropLog(keyA, 0), store.DropLog(keyB, 1), store.DropLog(keyA, 2))
	s.logIs(keyA, "5")
	s.write(store.DropLog(keyA, 7))
	s.logIs(keyA)
	s.holds(keyA, "value", version)

	s.write(add(keyA, "6", 1), add(keyB, "alone", 0))
	s.logIs(keyA, "6")
	s.write(store.Delete(keyA), store.Delete(keyB))
	s.logIs(keyA)
	s.logIs(keyB)
}

func logRanges(s *suite) {
	s.write(add(keyA, "a", 0), add(keyA, "b", 0), add(keyA, "c", 0), add(keyA, "d", 0))
	for bounds, want := range map[[2]int]string{
		{0, -1}: "abcd", {0, 0}: "a", {1, 2}: "bc", {-2, -1}: "cd", {-1, -1}: "d", {1, -2}: "bc", {-3, 1}: "b",
		{-99, 99}: "abcd", {2, 1}: "", {4, 9}: "", {0, -5}: "", {-1, 0}: "", {-9, -7}: "",
	} {
		assert.Equal(s, want, strings.Join(s.logRange(keyA, bounds[0], bounds[1]), ""), "range %v", bounds)
	}
}

func scan(s *suite) {
	assert.Empty(s, s.scan("thing"))
	const n = 1500
	writes := []store.Write{add(key("only a log"), "x", 0), put(store.Key{Kind: "things", ID: "x"}, "x")}
	for i := range n {
		writes = append(writes, put(key("stays"+strconv.Itoa(i)), "stays"), put(key("goes"+strconv.Itoa(i)), "goes"))
	}
	version := s.write(writes...)
	assert.Equal(s, 2*n, len(s.scan("thing")))

	stayed, pages := map[string]bool{}, 0
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page, next, err := s.Store.Scan(s.Context(), "thing", cursor, 100)
		require.NoError(s, err)
		require.Less(s, len(page), 1000, "a page is far above its limit")
		for _, record := range page {
			if strings.HasPrefix(record.ID, "stays") {
				s.same(record, key(record.ID), "stays", version)
				stayed[record.ID] = true
			}
		}
		churn := []store.Write{put(key("comes"+strconv.Itoa(pages)), "comes")}
		for i := range 50 {
			churn = append(churn, store.Delete(key("goes"+strconv.Itoa(pages*50+i))))
		}
		s.write(churn...)
		cursor = next
	}
	assert.Equal(s, n, len(stayed))
}

func emptyCalls(s *suite) {
	s.read()
	s.commit()
	s.expect(store.Applied, txn())
	taken, err := s.Store.Take(s.Context(), nil, long)
	require.NoError(s, err)
	assert.Empty(s, taken)
}

func endedContext(s *suite) {
	ctx, cancel := context.WithDeadline(s.Context(), time.Now().Add(-time.Second))
	defer cancel()
	failed := func(_ any, err error) { s.Helper(); assert.Error(s, err) }
	failed(s.Store.Read(ctx, []store.Key{keyA}))
	failed(s.Store.ReadLog(ctx, keyA, 0, -1))
	failed(s.Store.Commit(ctx, []store.Txn{txn(put(keyA, "x"))}))
	failed(s.Store.Take(ctx, []store.Want{{Queue: "q", Limit: 1}}, long))
	failed(s.Store.Queues(ctx))
	failed(s.Store.Changes(ctx, ""))
	_, _, err := s.Store.Scan(ctx, "thing", "", 1)
	assert.Error(s, err)
	s.holds(keyB, "", s.write(put(keyB, "")))
}

func reopen(s *suite) {
	before, err := s.Store.Inspect(s.Context())
	require.NoError(s, err)
	assert.NotEmpty(s, before.Name)
	assert.NotEmpty(s, before.Identity)
	cursor := s.follow("").Cursor
	s.write(put(keyB, "gone"), add(keyB, "gone", 0), store.Schedule("q", "gone", time.UnixMilli(1)))
	last := claiming("c", long, txn(put(keyA, "kept"), add(keyA, "kept", 0), store.Delete(keyB),
		store.Schedule("q", "kept", time.UnixMilli(7)), store.Unschedule("q", "gone"), store.Announce(keyA)))
	last.Lazy = true
	s.expect(store.Applied, last)
	if s.Reopen != nil {
		s.restart()
	}

	after, err := s.Store.Inspect(s.Context())
	require.NoError(s, err)
	assert.Equal(s, before.Identity, after.Identity)
	s.expect(store.Applied, last)
	s.expect(store.ClaimLost, claiming("c", long, txn()))
	s.holds(keyA, "kept", last.ID)
	s.holds(keyB, "", store.Absent)
	s.logIs(keyA, "kept")
	s.logIs(keyB)
	assert.Equal(s, map[string]queueSummary{"q": {1, 7}}, s.queues())
	if news := s.follow(cursor); !news.Lost {
		assert.Equal(s, []store.Change{{Key: keyA, Version: last.ID}}, news.Changes)
	}
}
