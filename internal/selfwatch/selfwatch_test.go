package selfwatch_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/selfwatch"
	"github.com/belfry-alerts/belfry/internal/supervisor"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

type cluster struct {
	t      *testing.T
	shared store.Store

	mu    sync.Mutex
	heard []string
}

type replica struct {
	*engine.Engine
	trouble atomic.Pointer[selfwatch.Trouble]
	stop    func()
}

func (c *cluster) Notify(_ context.Context, n plugins.Notification) (plugins.Receipt, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heard = append(c.heard, fmt.Sprint(n.Alerts[0].Name, " ", n.Reason))
	return plugins.Receipt{}, nil
}

func (c *cluster) after(d time.Duration) (heard []string) {
	time.Sleep(d)
	c.mu.Lock()
	defer c.mu.Unlock()
	heard, c.heard = c.heard, nil
	return heard
}

func (c *cluster) start(name, rulesText string) *replica {
	console := plugins.NewNotifierType(plugins.Info{Name: "console"}, struct{}{}, func(struct{}, plugins.Config) (plugins.Notifier, error) { return c, nil })
	loaded, err := rules.Parse("rules.yaml", []byte(rulesText), rules.Options{Types: plugins.Catalog{Notifiers: []plugins.NotifierType{console}}})
	require.NoError(c.t, err)
	log, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	r := new(replica)
	r.Engine, err = engine.New(c.t.Context(), engine.Options{Shared: c.shared, Local: embedded.InMemory(), Log: log, Metrics: metrics})
	require.NoError(c.t, err)
	r.SetRules(loaded)
	loops := r.Loops()
	loops["watch"] = selfwatch.New(selfwatch.Options{
		Engine: r.Engine, Shared: c.shared, Self: selfwatch.Replica{ID: name, Name: name},
		Troubles: func(context.Context) []selfwatch.Trouble {
			if trouble := r.trouble.Load(); trouble != nil {
				return []selfwatch.Trouble{*trouble}
			}
			return nil
		},
	}).Run
	r.stop = supervisor.New(log, metrics).Start(loops)
	c.t.Cleanup(r.stop)
	return r
}

func TestAnAlertFiresWhileAnyReplicaSeesItsTrouble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, shared: embedded.InMemory()}
		a, b := c.start("a", ""), c.start("b", "")
		a.trouble.Store(&selfwatch.Trouble{Name: "Trouble", Doubtful: true})
		assert.Empty(t, c.after(time.Minute))
		b.trouble.Store(&selfwatch.Trouble{Name: "Trouble"})
		assert.Equal(t, []string{"Trouble new"}, c.after(time.Minute))
		b.trouble.Store(nil)
		assert.Equal(t, []string{"Trouble reminder"}, c.after(4*time.Hour))
		a.stop()
		assert.Equal(t, []string{"Trouble resolved"}, c.after(10*time.Second))
	})
}

func TestARollingDeployThatRemovesAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, shared: embedded.InMemory()}
		old := c.start("old", "jobs: [{name: report, every: 1h, run: 'false'}]")
		_, err := old.Apply(t.Context(), []alerts.Input{{
			Kind: alerts.Raise, Origin: alerts.FromWatch, Key: labels.FromMap(map[string]string{"alertname": "JobFailed", "job": "report"}),
		}})
		require.NoError(t, err)
		assert.Equal(t, []string{"JobFailed new"}, c.after(time.Minute))

		c.start("new", "")
		assert.Empty(t, c.after(9*time.Minute))
		assert.Equal(t, []string{"BelfryRulesDiffer new"}, c.after(2*time.Minute))
		old.stop()
		assert.ElementsMatch(t, []string{"BelfryRulesDiffer resolved", "JobFailed resolved"}, c.after(time.Minute))
	})
}
