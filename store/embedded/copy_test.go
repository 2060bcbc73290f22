package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

// cutOff loses the reply to one commit.
type cutOff struct {
	store.Store
	after int
}

func (c *cutOff) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	results, err := c.Store.Commit(ctx, txns)
	if c.after--; c.after == -1 {
		return nil, errors.New("cut off")
	}
	return results, err
}

func TestCopyCanBeCutOffAndRepeated(t *testing.T) {
	src := open(t, folderWith(t, fixture(t, 1)))
	const logs = 300
	for i := range logs {
		commit(t, src, lazy(store.Append(key(fmt.Sprint(i)), []byte("no record"), 0)))
	}
	for after, cut := 0, true; cut; after++ {
		dst := &cutOff{Store: embedded.InMemory(), after: after}
		cut = src.CopyTo(t.Context(), dst) != nil
		require.Equal(t, dst.after < 0, cut)
		require.NoError(t, src.CopyTo(t.Context(), dst.Store))
		require.Equal(t, filledContents(t), contents(t, dst.Store))
		for i := range logs {
			entries, err := dst.ReadLog(t.Context(), key(fmt.Sprint(i)), 0, -1)
			require.NoError(t, err)
			require.Len(t, entries, 1)
		}
	}
}

func TestCopyKeepsTheTokenAndTimeOfAClaim(t *testing.T) {
	src, dst, holder := embedded.InMemory(), embedded.InMemory(), claiming("c", time.Hour)
	commit(t, src, holder)
	require.NoError(t, src.CopyTo(t.Context(), dst))
	assert.InDelta(t, time.Hour, commit(t, dst, claiming("c", 0)).ClaimLeft, float64(10*time.Minute))
	assert.Equal(t, store.Applied, commit(t, dst, holder).Outcome)
}

func TestCopyRefusesOtherData(t *testing.T) {
	src := embedded.InMemory()
	fill(t, src)
	for _, other := range []store.Write{store.Put(key("\x00\xff7"), nil), store.Append(key("capped"), nil, 0)} {
		dst := embedded.InMemory()
		commit(t, dst, durable(other))
		before := contents(t, dst)
		err := src.CopyTo(t.Context(), dst)
		require.ErrorIs(t, err, embedded.ErrOccupied)
		assert.ErrorContains(t, err, fmt.Sprintf("thing %q", other.ID))
		assert.Equal(t, before, contents(t, dst))
	}
}
