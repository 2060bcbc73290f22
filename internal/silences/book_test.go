package silences_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/silences"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/store/embedded"
)

func TestASilenceThatBeginsNowHoldsWhereTheClockIsBehind(t *testing.T) {
	now := time.Date(2030, 1, 7, 9, 0, 0, 500_000, time.UTC)
	book, err := silences.NewBook(t.Context(), embedded.OnClock(func() time.Time { return now }), nil)
	require.NoError(t, err)
	for host, start := range map[string]time.Time{"now": {}, "later": now.Add(time.Minute)} {
		_, err := book.Set(t.Context(), silences.Silence{Matchers: []silences.Matcher{{Name: "host", Op: "=", Value: host}}, StartsAt: start, EndsAt: now.Add(time.Hour)})
		require.NoError(t, err)
	}
	muting := func(host string, at time.Time) []*silences.Silence {
		return book.Muting(labels.FromMap(map[string]string{"host": host}), at)
	}
	assert.Empty(t, muting("later", now))
	held := muting("now", now.Add(-5*time.Millisecond))
	require.Len(t, held, 1)
	require.NoError(t, book.Expire(t.Context(), held[0].ID, "on-call"))
	assert.Empty(t, muting("now", now.Truncate(time.Millisecond)))
}
