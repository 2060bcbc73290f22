package storetest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

func claims(s *suite) {
	holder := claiming("long", 3*long, claiming("short", long, txn()))
	s.expect(store.Applied, holder)

	loser := claiming("long", time.Minute, claiming("short", time.Minute, claiming("free", long, txn(put(keyA, "x")))))
	result := s.commit(loser)[0]
	assert.Equal(s, store.ClaimLost, result.Outcome)
	assert.LessOrEqual(s, result.ClaimLeft, long, "the first lost claim counts")
	assert.Greater(s, result.ClaimLeft, long/2, "losing does not shorten a claim")
	s.holds(keyA, "", store.Absent)
	s.expect(store.Applied, claiming("free", long, txn()))
	s.expect(store.Conflict, when(keyA, holder.ID, claiming("short", long, txn())))

	forced := txn()
	forced.Claims = []store.Claim{{Key: "short", TTL: 5 * long, Force: true}}
	s.expect(store.Applied, forced)
	assert.Greater(s, s.commit(claiming("short", long, txn()))[0].ClaimLeft, 4*long)

	s.write(store.Release("short"), store.Release("never held"))
	s.expect(store.Applied, claiming("short", long, txn(store.Release("short"))), claiming("short", long, txn()))
	s.expect(store.ClaimLost, claiming("long", long, txn()))
}

func claimsExpire(s *suite) {
	s.expect(store.Applied, claiming("brief", brief, txn()), claiming("long", long, txn()),
		claiming("zero", 0, txn()), claiming("tiny", time.Microsecond, txn()), claiming("negative", -time.Second, txn()))
	before := s.Store.Now()
	s.Advance(2 * brief)
	assert.True(s, s.Store.Now().After(before), "the clock stands still")
	for _, name := range []string{"brief", "zero", "tiny", "negative"} {
		s.expect(store.Applied, claiming(name, long, txn()))
	}
	assert.LessOrEqual(s, s.commit(claiming("long", long, txn()))[0].ClaimLeft, long-brief)
}

func queues(s *suite) {
	assert.Empty(s, s.queues())
	assert.True(s, s.take("q", 1, long).Next.IsZero())
	now := s.Store.Now().Truncate(time.Millisecond)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	s.write(
		store.Schedule("q", "third", ago(9)), store.Schedule("q", "third", ago(1)),
		store.ScheduleIfAbsent("q", "second", ago(2)), store.ScheduleIfAbsent("q", "second", ago(8)),
		store.Schedule("q", "first", ago(3).Add(999*time.Microsecond)),
		store.Schedule("q", "later", now.Add(3*long)),
		store.Schedule("q", "gone", ago(7)), store.Unschedule("q", "gone"), store.Unschedule("none", "gone"),
		store.Schedule("other", "first", ago(5)))
	assert.Equal(s, map[string]queueSummary{"q": {4, ago(3).UnixMilli()}, "other": {1, ago(5).UnixMilli()}}, s.queues())

	look := s.take("q", 0, long)
	assert.Empty(s, look.IDs)
	assert.WithinDuration(s, ago(3), look.Next, 0)

	taken, err := s.Store.Take(s.Context(), []store.Want{{Queue: "q", Limit: 2}, {Queue: "none", Limit: 2}, {Queue: "other", Limit: 2}}, long)
	require.NoError(s, err)
	require.Len(s, taken, 3)
	assert.Equal(s, []string{"first", "second"}, taken[0].IDs)
	assert.WithinDuration(s, ago(1), taken[0].Next, 0)
	assert.Empty(s, taken[1].IDs)
	assert.True(s, taken[1].Next.IsZero())
	assert.Equal(s, []string{"first"}, taken[2].IDs)
	assert.WithinDuration(s, now.Add(long), taken[2].Next, long/2, "a held id is still in its queue")

	// A held id is present, so only Schedule moves it.
	s.write(store.ScheduleIfAbsent("q", "first", ago(9)), store.Schedule("q", "second", ago(9)), store.Unschedule("other", "first"))
	assert.Equal(s, []string{"second", "third"}, s.take("q", 9, long).IDs)
	assert.Empty(s, s.take("q", 9, long).IDs)
	assert.Equal(s, 4, s.queues()["q"].Len)
	assert.NotContains(s, s.queues(), "other")
}

func holdsEnd(s *suite) {
	now := s.Store.Now()
	s.write(store.Schedule("held", "id", now.Add(-time.Minute)), store.Schedule("soon", "id", now.Add(brief)))
	assert.Equal(s, []string{"id"}, s.take("held", 9, 0).IDs)
	s.Advance(brief)
	assert.Equal(s, []string{"id"}, s.take("held", 9, brief).IDs)
	s.Advance(3 * brief)
	assert.Equal(s, []string{"id"}, s.take("held", 9, long).IDs)
	assert.Equal(s, []string{"id"}, s.take("soon", 9, long).IDs)
}
