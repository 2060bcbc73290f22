package claims

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestExpiredClaimsAreSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(nil, Options{})
		for i := range 20 * sweepFloor {
			c.Claim(t.Context(), strconv.Itoa(i), time.Minute)
			time.Sleep(time.Second)
		}
		assert.Less(t, len(c.memory.entries), 2*sweepFloor)
	})
}
