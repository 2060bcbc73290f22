package main

import (
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging/mongoqueue"
	"github.com/belfry-alerts/belfry/notifiers/console"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheRulesNameTheFaultAndSeeItMended(t *testing.T) {
	uri := testkit.Mongo(t) + "&w=1" // Orders must keep coming on a slow disk.
	loaded, err := rules.Load("rules.yaml", rules.Options{
		Types:   plugins.Catalog{Checks: []plugins.CheckType{mongoqueue.Type()}, Notifiers: []plugins.NotifierType{console.Type()}},
		Environ: []string{"MONGO_URI=" + uri},
	})
	require.NoError(t, err)

	check := loaded.Checks[0].Check
	defer check.(io.Closer).Close()

	var state []byte
	playUntil := func(s story, pollingOnly bool) {
		ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
		var playing sync.WaitGroup
		defer playing.Wait()
		defer stop()
		playing.Go(func() { assert.NoError(t, s.play(ctx, uri)) })
		for ; ; time.Sleep(100 * time.Millisecond) {
			require.NoError(t, ctx.Err())
			result, err := check.Check(ctx, plugins.Run{Name: "orders", State: state})
			if err != nil {
				continue // The first order has yet to create the collection.
			}
			state = result.State
			at := slices.IndexFunc(result.Findings, func(f plugins.Finding) bool { return f.Name == "PollingOnly" })
			if pollingOnly && at >= 0 && !result.Findings[at].Unknown || !pollingOnly && at < 0 {
				return
			}
		}
	}
	playUntil(story{halfAlive: time.Hour, poll: 5 * time.Second}, true)
	playUntil(story{poll: time.Hour}, false)
}
