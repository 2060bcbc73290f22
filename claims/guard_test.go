package claims_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/store"
)

func TestMain(m *testing.M) {
	// A closed go-redis client ends this only after a sleep of up to a second.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

var errFull = errors.New("out of memory")

// scripted stands in for a store on fake time, where no real server can run.
type scripted struct {
	store.Store
	latency  atomic.Int64
	refusals atomic.Int64 // how many commits to refuse
	commits  atomic.Int64
}

const always = 1 << 40

func (s *scripted) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Duration(s.latency.Load())):
		return nil
	}
}

func (s *scripted) Read(ctx context.Context, _ []store.Key) ([]store.Record, error) {
	return nil, s.wait(ctx)
}

func (s *scripted) Commit(ctx context.Context, txns []store.Txn) ([]store.Result, error) {
	s.commits.Add(1)
	if s.refusals.Add(-1) >= 0 {
		return nil, errFull
	}
	return make([]store.Result, len(txns)), s.wait(ctx)
}

func (s *scripted) Close() error { return nil }

func write(ctx context.Context, s store.Store) error {
	_, err := s.Commit(ctx, []store.Txn{store.NewTxn()})
	return err
}

func read(ctx context.Context, s store.Store) error {
	_, err := s.Read(ctx, nil)
	return err
}

func isDown(g *claims.Guard) bool {
	since, _ := g.Down()
	return !since.IsZero()
}

func onFakeTime(t *testing.T, opts claims.GuardOptions, test func(*testing.T, *scripted, *claims.Guard)) {
	synctest.Test(t, func(t *testing.T) {
		s := new(scripted)
		guard := claims.NewGuard(s, opts)
		defer guard.Close()
		test(t, s, guard)
	})
}

func TestOneCallToAHangingStoreSparesTheRest(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.latency.Store(int64(time.Hour))
		began := time.Now()
		require.ErrorIs(t, read(t.Context(), guard), context.DeadlineExceeded)
		assert.Equal(t, claims.Timeout, time.Since(began))

		time.Sleep(700 * time.Millisecond)
		later := time.Now()
		assert.ErrorIs(t, write(t.Context(), guard), claims.ErrStoreDown)
		assert.Zero(t, time.Since(later))
		since, cause := guard.Down()
		assert.Equal(t, began.Add(claims.Timeout), since)
		assert.ErrorIs(t, cause, context.DeadlineExceeded)
	})
}

func TestReadsDoNotHideFailingWrites(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.refusals.Store(always)
		for range 3 {
			require.NoError(t, read(t.Context(), guard))
			require.ErrorIs(t, write(t.Context(), guard), errFull)
		}
		err := read(t.Context(), guard)
		assert.ErrorIs(t, err, claims.ErrStoreDown)
		assert.ErrorIs(t, err, errFull)
	})
}

func TestFailuresWithWritesBetweenThemOpenNothing(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		for range 5 {
			s.refusals.Store(2)
			require.Error(t, write(t.Context(), guard))
			require.Error(t, write(t.Context(), guard))
			require.NoError(t, write(t.Context(), guard))
		}
		assert.Zero(t, guard.Recovered())
	})
}

func TestProbeClosesTheBreakerAndThenRests(t *testing.T) {
	var log bytes.Buffer
	registry := prometheus.NewRegistry()
	opts := claims.GuardOptions{Logger: slog.New(slog.NewTextHandler(&log, nil)), Registerer: registry}
	metric := func(name string) float64 {
		families, err := registry.Gather()
		require.NoError(t, err)
		for _, family := range families {
			if family.GetName() == name {
				return family.Metric[0].GetGauge().GetValue() + family.Metric[0].GetCounter().GetValue()
			}
		}
		return -1
	}
	onFakeTime(t, opts, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.refusals.Store(always)
		require.Error(t, write(t.Context(), guard))
		time.Sleep(time.Minute)
		assert.InDelta(t, 120, metric("belfry_store_failures_total"), 5)
		assert.Zero(t, metric("belfry_store_up"))

		s.latency.Store(int64(time.Second)) // slow, but within Timeout
		s.refusals.Store(0)
		mended := time.Now()
		time.Sleep(2 * time.Second)
		assert.False(t, isDown(guard))
		assert.WithinRange(t, guard.Recovered(), mended, time.Now())
		assert.Equal(t, 1.0, metric("belfry_store_up"))

		commits := s.commits.Load()
		time.Sleep(time.Hour)
		assert.Equal(t, commits, s.commits.Load())
	})
	assert.Equal(t, 1, strings.Count(log.String(), "the store is down"))
	assert.Equal(t, 1, strings.Count(log.String(), "the store is back"))
}

func TestImpatientCallersDoNotOpenTheBreaker(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.latency.Store(int64(100 * time.Millisecond))
		for range 5 {
			cancelled, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			require.ErrorIs(t, write(cancelled, guard), context.Canceled)

			hurried, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			require.ErrorIs(t, write(hurried, guard), context.DeadlineExceeded)
			cancel()
		}
		time.Sleep(time.Minute)
		assert.False(t, isDown(guard))
		assert.Zero(t, guard.Recovered())
	})
}

func TestHangingStoreIsFoundOutByAnImpatientCaller(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.latency.Store(int64(time.Hour))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.Error(t, read(ctx, guard))
		time.Sleep(time.Second)
		assert.True(t, isDown(guard))
	})
}

func TestCallsLeftFromAnOutageDoNotStartAnother(t *testing.T) {
	onFakeTime(t, claims.GuardOptions{}, func(t *testing.T, s *scripted, guard *claims.Guard) {
		s.latency.Store(int64(time.Hour))
		var stuck sync.WaitGroup
		for range 5 {
			stuck.Go(func() { assert.Error(t, read(t.Context(), guard)) })
		}
		synctest.Wait()
		s.latency.Store(0)
		s.refusals.Store(3)
		require.Error(t, write(t.Context(), guard))

		stuck.Wait()
		assert.NotZero(t, guard.Recovered())
		assert.False(t, isDown(guard))
	})
}
