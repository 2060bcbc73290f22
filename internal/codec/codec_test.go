package codec_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/codec"
)

type older struct {
	Name  string
	Times []time.Time
}

func (o *older) Fields(c *codec.Codec) {
	codec.Text(c, &o.Name)
	codec.List(c, &o.Times, func(t *time.Time, c *codec.Codec) { codec.Time(c, t) })
}

type newer struct {
	older
	Count int64
	Flag  bool
}

func (n *newer) Fields(c *codec.Codec) {
	n.older.Fields(c)
	codec.Int(c, &n.Count)
	codec.Bool(c, &n.Flag)
}

func TestAFieldAddedAtTheEndReadsAsZeroFromOlderData(t *testing.T) {
	var got newer
	require.NoError(t, codec.Decode(codec.Encode(&older{Name: "a"}), &got))
	assert.Equal(t, newer{older: older{Name: "a"}}, got)
}

func TestALengthPastTheEndIsDamage(t *testing.T) {
	assert.ErrorIs(t, codec.Decode(codec.Encode(&older{Name: "abc"})[:2], new(older)), codec.ErrDamaged)
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("", int64(0), int32(0), true)
	f.Add("\xff\x00", int64(-1), int32(-1_000_000), false)
	f.Add("name", int64(1)<<62, int32(1)<<30, true)
	f.Fuzz(func(t *testing.T, name string, count int64, seconds int32, flag bool) {
		at := time.UnixMilli(int64(seconds)*1000 + 7).UTC()
		want := newer{older{name, []time.Time{at, {}, at.Add(-time.Hour), at.AddDate(5000, 0, 0)}}, count, flag}
		var got newer
		require.NoError(t, codec.Decode(codec.Encode(&want), &got))
		assert.Equal(t, want, got)
	})
}
