package messaging_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/plugins"
)

// restless is a broker that always gives cause for another glance, and never answers a probe.
type restless struct{ groups int }

func (restless) Close() error { return nil }

func (restless) Probe(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func (r restless) Look(ctx context.Context, look *messaging.Look) error {
	for i := range r.groups {
		partitions := []messaging.Partition{{Backlog: messaging.Counted(1), Position: look.Now.String()}}
		look.Add(messaging.Queue{Name: fmt.Sprint(i), Groups: []messaging.Group{{Partitions: partitions, Pickup: &messaging.Pickup{}}}})
	}
	return ctx.Err()
}

func TestARunEndsWithinItsTimeoutAndItsInterval(t *testing.T) {
	for _, c := range []struct {
		every, timeout, took time.Duration
		probe                bool
	}{
		{every: time.Minute, timeout: 10 * time.Second, took: 6250 * time.Millisecond},
		{every: 2 * time.Second, timeout: 10 * time.Second, took: 0},
		{every: time.Minute, timeout: 2 * time.Second, took: 1800 * time.Millisecond, probe: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := messaging.Defaults()
			settings.Probe = c.probe
			check, err := messaging.NewCheck(settings, func(context.Context) (messaging.Broker, error) { return restless{1}, nil })
			require.NoError(t, err)
			first, err := check.Check(t.Context(), plugins.Run{})
			require.NoError(t, err)
			time.Sleep(c.every)

			ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
			defer cancel()
			began := time.Now()
			_, err = check.Check(ctx, plugins.Run{State: first.State})
			require.NoError(t, err)
			assert.Equal(t, c.took, time.Since(began))
		})
	}
}

func TestAConnectionIsRetriedAndThenKept(t *testing.T) {
	var attempts int
	check, err := messaging.NewCheck(messaging.Defaults(), func(context.Context) (messaging.Broker, error) {
		if attempts++; attempts == 1 {
			return nil, errors.New("refused")
		}
		return restless{messaging.MaxGroups + 1}, nil
	})
	require.NoError(t, err)
	require.Zero(t, attempts)
	for _, want := range []string{"connecting: refused", "narrow its patterns", "narrow its patterns"} {
		_, err = check.Check(t.Context(), plugins.Run{})
		require.ErrorContains(t, err, want)
	}
	assert.Equal(t, 2, attempts)
}
