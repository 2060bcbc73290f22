package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/times"
)

func TestParseInstant(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Copenhagen")
	require.NoError(t, err)
	eveOfSummerTime := time.Date(2030, 3, 30, 12, 0, 0, 0, zone)
	for text, want := range map[string]string{
		"18:00":                "2030-03-30T18:00:00+01:00",
		"9:00":                 "2030-03-31T09:00:00+02:00",
		"2030-05-01":           "2030-05-01T00:00:00+02:00",
		"2030-05-01 06:30":     "2030-05-01T06:30:00+02:00",
		"2030-05-01t06:30:00z": "2030-05-01T06:30:00Z",
	} {
		got, err := times.Parse(text, eveOfSummerTime)
		require.NoError(t, err, text)
		assert.Equal(t, want, got.Format(time.RFC3339))
	}
	_, err = times.Parse("tomorrow", eveOfSummerTime)
	assert.ErrorContains(t, err, "write it like")
}
