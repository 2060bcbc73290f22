package claims_test

import (
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/redis"
)

const day = 24 * time.Hour

// replica is one process's claims on a Redis.
func replica(t testing.TB, url string) (*claims.Claims, *claims.Guard) {
	t.Helper()
	s, err := redis.Open(url, "test", redis.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	guard := claims.NewGuard(s, claims.GuardOptions{})
	t.Cleanup(func() { assert.NoError(t, guard.Close()) })
	return claims.New(guard, claims.Options{}), guard
}

func TestOneReplicaWinsUntilTheClaimIsReleased(t *testing.T) {
	t.Parallel()
	url := testkit.Redis(t).URL
	var wins atomic.Int64
	var racers sync.WaitGroup
	var replicas []*claims.Claims
	for range 5 {
		c, _ := replica(t, url)
		replicas = append(replicas, c)
		racers.Go(func() {
			if c.Claim(t.Context(), "acme", day).Won {
				wins.Add(1)
			}
		})
	}
	racers.Wait()
	assert.EqualValues(t, 1, wins.Load())

	fresh, _ := replica(t, url)
	lost := fresh.Claim(t.Context(), "acme", day)
	assert.False(t, lost.Won)
	assert.InDelta(t, day, lost.Left, float64(time.Minute))
	assert.True(t, fresh.Claim(t.Context(), "globex", day).Won)

	require.NoError(t, fresh.Release(t.Context(), "acme"))
	assert.Equal(t, claims.Result{Won: true}, replicas[0].Claim(t.Context(), "acme", day), "memory must not overrule the store")
}

func TestWritesAreCommittedOnlyWithTheirClaim(t *testing.T) {
	t.Parallel()
	c, s := replica(t, testkit.Redis(t).URL)
	key := store.Key{Kind: "run", ID: "report"}
	writes := func(value string) []store.Write { return []store.Write{store.Put(key, []byte(value))} }
	results := c.ClaimAll(t.Context(), []claims.Request{
		{Key: "monday", Window: day, Writes: writes("won")},
		{Key: "monday", Window: day, Writes: writes("lost")},
		{Key: "tuesday", Window: day, If: []store.Condition{{Key: key}}, Writes: writes("conflict")},
	})
	results[1].Left = results[1].Left.Round(time.Hour)
	assert.Equal(t, []claims.Result{{Won: true}, {Left: day}, {Conflict: true}}, results)
	records, err := s.Read(t.Context(), []store.Key{key})
	require.NoError(t, err)
	assert.Equal(t, "won", string(records[0].Value))
}

func TestClaimsFailOpenAndKnownOnesStayQuiet(t *testing.T) {
	t.Parallel()
	type server = testkit.RedisServer
	for name, fault := range map[string]struct{ do, undo func(*server) }{
		"stopped":   {(*server).Stop, (*server).Restart},
		"hanging":   {(*server).Freeze, (*server).Thaw},
		"full":      {(*server).Fill, (*server).Unfill},
		"read-only": {(*server).ReadOnly, (*server).Writable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, server := t.Context(), testkit.Redis(t)
			c, guard := replica(t, server.URL)
			other, _ := replica(t, server.URL)
			require.True(t, c.Claim(ctx, "won", day).Won)
			require.True(t, other.Claim(ctx, "lost", day).Won)
			require.False(t, c.Claim(ctx, "lost", day).Won)

			fault.do(server)
			result := c.Claim(ctx, "new", day)
			assert.True(t, result.Won && result.FailedOpen, "%+v", result)
			require.Eventually(t, func() bool { return isDown(guard) }, time.Minute, 10*time.Millisecond)
			for _, key := range []string{"won", "lost", "new"} {
				result := c.Claim(ctx, key, day)
				assert.False(t, result.Won, key)
				assert.ErrorIs(t, result.Cause, claims.ErrStoreDown)
			}
			assert.ErrorIs(t, c.Release(ctx, "won"), claims.ErrStoreDown)
			assert.True(t, c.Claim(ctx, "won", day).Won)

			fault.undo(server)
			require.Eventually(t, func() bool { return !isDown(guard) }, time.Minute, 10*time.Millisecond)
			assert.Equal(t, claims.Result{Won: true}, c.Claim(ctx, "afterwards", day))
		})
	}
}

func TestClaimWhoseReplyIsLostDoesNotLoseToItself(t *testing.T) {
	t.Parallel()
	ctx, proxy := t.Context(), testkit.Proxy(t, testkit.Redis(t).Addr)
	c, guard := replica(t, "redis://"+proxy.Addr)
	require.True(t, c.Claim(ctx, "warm-up", day).Won)

	proxy.LoseReply()
	assert.Equal(t, claims.Result{Won: true}, c.Claim(ctx, "dropped", day))

	request := []claims.Request{{Key: "swallowed", Window: day, Token: store.NewTxn().ID}}
	proxy.Swallow()
	require.True(t, c.ClaimAll(ctx, request)[0].FailedOpen)
	proxy.Mend()
	require.Eventually(t, func() bool { return write(ctx, guard) == nil }, time.Minute, 10*time.Millisecond)

	other, _ := replica(t, "redis://"+proxy.Addr)
	require.False(t, other.Claim(ctx, "swallowed", day).Won, "the claim did arrive")
	assert.Equal(t, claims.Result{Won: true}, c.ClaimAll(ctx, request)[0])
}

func TestClaimTriesAgainOnlyWithinTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(scripted)
		c := claims.New(s, claims.Options{})
		defer c.Close()
		s.refusals.Store(1)
		assert.Equal(t, claims.Result{Won: true}, c.Claim(t.Context(), "a", day))

		s.latency.Store(int64(time.Hour))
		began := time.Now()
		assert.True(t, c.Claim(t.Context(), "b", day).FailedOpen)
		assert.Equal(t, claims.Timeout, time.Since(began))
	})
}

func TestEachClaimInMemoryKeepsItsOwnExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, c := t.Context(), claims.New(nil, claims.Options{})
		require.Equal(t, claims.Result{Won: true}, c.Claim(ctx, "daily", day))
		for range 6 { // enough for several sweeps
			time.Sleep(20 * time.Minute)
			for i := range 600 {
				require.True(t, c.Claim(ctx, strconv.Itoa(i), 10*time.Minute).Won)
			}
		}
		assert.Equal(t, claims.Result{Left: 22 * time.Hour}, c.Claim(ctx, "daily", day))
		time.Sleep(22 * time.Hour)
		assert.True(t, c.Claim(ctx, "daily", day).Won)
	})
}

func BenchmarkClaim(b *testing.B) {
	for name, start := range map[string]func(*testing.B) *claims.Claims{
		"memory": func(*testing.B) *claims.Claims { return claims.New(nil, claims.Options{}) },
		"redis": func(b *testing.B) *claims.Claims {
			c, _ := replica(b, testkit.Redis(b).URL)
			return c
		},
	} {
		b.Run(name, func(b *testing.B) {
			c := start(b)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				if result := c.Claim(b.Context(), strconv.Itoa(i), 100*time.Millisecond); result != (claims.Result{Won: true}) {
					b.Fatalf("%+v", result)
				}
			}
		})
	}
}
