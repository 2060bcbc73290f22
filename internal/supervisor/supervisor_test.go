package supervisor_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/internal/supervisor"
	"github.com/belfry-alerts/belfry/internal/wake"
)

func TestLoopsAreRestartedAndWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := supervisor.New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		starts, unstick := 0, wake.New()
		steady := func(ctx context.Context, beat func()) error {
			for wake.Sleep(ctx, 10*time.Second) {
				beat()
			}
			return nil
		}
		stop := s.Start(map[string]supervisor.Loop{
			"done": func(context.Context, func()) error { return nil },
			"flaky": func(ctx context.Context, beat func()) error {
				switch starts++; starts {
				case 1:
					return errors.New("failed")
				case 2:
					panic("oops")
				}
				return steady(ctx, beat)
			},
			"stuck":   func(ctx context.Context, beat func()) error { unstick.Sleep(ctx, time.Hour); return steady(ctx, beat) },
			"waiting": supervisor.Waiting(func(ctx context.Context) error { <-ctx.Done(); return nil }),
			"watch":   s.Watch,
		})
		defer stop()

		began := time.Now()
		time.Sleep(31 * time.Second)
		assert.Equal(t, []supervisor.Status{
			{Name: "flaky", Restarts: 2, LastFailure: began.Add(100 * time.Millisecond), LastError: "panic: oops"},
			{Name: "stuck", Stuck: true}, {Name: "waiting"}, {Name: "watch"},
		}, s.Status())

		unstick.Wake()
		time.Sleep(20 * time.Second)
		assert.False(t, s.Status()[1].Stuck)
	})
}
