package storetest

import (
	"strconv"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

func feed(s *suite) {
	start := s.follow("")
	assert.True(s, start.Lost)
	quiet := s.follow(start.Cursor)
	assert.False(s, quiet.Lost)
	assert.Empty(s, quiet.Changes)

	first := s.write(put(keyA, "x"), put(keyC, "not announced"), store.Announce(keyB), store.Announce(keyA))
	second := s.write(store.Delete(keyA), store.Announce(keyA))
	want := []store.Change{{Key: keyB, Version: first}, {Key: keyA, Version: first}, {Key: keyA, Version: second}}
	for _, cursor := range []string{start.Cursor, quiet.Cursor} {
		news := s.follow(cursor)
		assert.False(s, news.Lost)
		assert.Equal(s, want, news.Changes)
		assert.Empty(s, s.follow(news.Cursor).Changes)
	}

	end := s.follow("")
	assert.True(s, end.Lost)
	assert.Empty(s, end.Changes)
	third := s.write(store.Announce(keyC))
	assert.Equal(s, []store.Change{{Key: keyC, Version: third}}, s.follow(end.Cursor).Changes)
}

// A reader that keeps up hears everything; one that does not hears everything or Lost.
func feedNeverSkipsQuietly(s *suite) {
	const rounds, each = 20, 2500
	start := s.follow("").Cursor
	cursor := start
	var all []store.Change
	for round := range rounds {
		t := txn()
		for i := range each {
			k := key(strconv.Itoa(round*each + i))
			t.Writes, all = append(t.Writes, store.Announce(k)), append(all, store.Change{Key: k, Version: t.ID})
		}
		s.expect(store.Applied, t)
		news := s.follow(cursor)
		require.False(s, news.Lost)
		require.Equal(s, all[round*each:], news.Changes)
		cursor = news.Cursor
	}
	behind := s.follow(start)
	if !behind.Lost {
		require.Equal(s, all, behind.Changes)
	}
	version := s.write(store.Announce(keyA))
	assert.Equal(s, []store.Change{{Key: keyA, Version: version}}, s.follow(behind.Cursor).Changes)
}
