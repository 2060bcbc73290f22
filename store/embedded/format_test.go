package embedded

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/store"
)

// The fuzzers add the checksum themselves, or no input would get past it.

func FuzzSegment(f *testing.F) {
	var all []byte
	for c := codePut; c <= codeRelease; c++ {
		one := appendChange(nil, change{code: c, key: store.Key{Kind: "k", ID: "id"}, n: int64(c) - 4, version: 7, value: []byte("value")})
		all = append(all, one...)
		f.Add(bytes.Clone(all))
		f.Add(one[:len(one)-int(c)])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		decode := func(body []byte) (changes []change, err error) {
			s := newState()
			err = decodeSegment(1, appendChecksum(bytes.Clone(body)), func(c change, at place) error {
				require.Equal(t, c.value, body[at.offset:][:at.size])
				s.apply(c, at)
				changes = append(changes, c)
				return nil
			})
			require.GreaterOrEqual(t, s.live, 0)
			return changes, err
		}
		changes, _ := decode(body)
		var encoded []byte
		for _, c := range changes {
			encoded = appendChange(encoded, c)
		}
		again, err := decode(encoded)
		require.NoError(t, err)
		require.Equal(t, changes, again)
	})
}

func FuzzHeader(f *testing.F) {
	f.Add([]byte("\x01\x09\x02id"))
	f.Add([]byte("\x09\x01\x7fid"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if h, err := decodeHeader(appendChecksum(bytes.Clone(body))); err == nil {
			again, err := decodeHeader(h.encode())
			require.NoError(t, err)
			require.Equal(t, h, again)
		}
	})
}
