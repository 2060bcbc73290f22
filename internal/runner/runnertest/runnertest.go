// Package runnertest puts runners on one store, each behind a link that can fail.
package runnertest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/embedded"
)

// Secret is what the replicas redact.
const Secret = "hunter2"

// CheckFunc is a func as a check.
type CheckFunc func(context.Context, plugins.Run) (plugins.Result, error)

// Check implements plugins.Check.
func (f CheckFunc) Check(ctx context.Context, run plugins.Run) (plugins.Result, error) {
	return f(ctx, run)
}

// Runner is a runner of jobs or of checks.
type Runner interface {
	SetRules(*rules.Rules)
	Run(context.Context, func()) error
	Drain(context.Context)
}

// Cluster is replicas that share a store and a record of their alerts.
type Cluster[R Runner] struct {
	Store    store.Store
	Replicas []*Replica[R]

	t     testing.TB
	build func(runner.Options) R

	mu     sync.Mutex
	inputs []alerts.Input
}

// NewCluster returns a cluster with no replicas, on a store in memory.
func NewCluster[R Runner](t testing.TB, build func(runner.Options) R) *Cluster[R] {
	return &Cluster[R]{Store: inMemory(t), t: t, build: build}
}

func inMemory(t testing.TB) store.Store {
	s := embedded.InMemory()
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

// Replica is one runner.
type Replica[R Runner] struct {
	Runner R
	Link   *Link
	// Folder stands for its data folder.
	Folder  *Link
	Metrics *prometheus.Registry
	// Mute makes the engine refuse this replica's alerts.
	Mute atomic.Bool
	// Stop drains the replica for up to a time.
	Stop func(time.Duration)
}

// Kill is, for all that others can see, the end of the process.
func (r *Replica[R]) Kill() {
	r.Link.Set(Refusing)
	r.Folder.Set(Refusing)
	r.Mute.Store(true)
	go r.Stop(0)
}

type sinkFunc func([]alerts.Input) error

func (f sinkFunc) Apply(_ context.Context, inputs []alerts.Input) ([]alerts.Result, error) {
	return make([]alerts.Result, len(inputs)), f(inputs)
}

// Start adds n replicas, and returns the last.
func (c *Cluster[R]) Start(n int, all *rules.Rules) (last *Replica[R]) {
	for range n {
		last = c.start(all, inMemory(c.t), Well)
	}
	return last
}

// Restart kills a replica, and starts another on its folder with its link in the same condition.
func (c *Cluster[R]) Restart(old *Replica[R], all *rules.Rules) *Replica[R] {
	condition := Condition(old.Link.condition.Load())
	old.Kill()
	return c.start(all, old.Folder.Store, condition)
}

func (c *Cluster[R]) start(all *rules.Rules, folder store.Store, condition Condition) *Replica[R] {
	r := &Replica[R]{Link: &Link{Store: c.Store}, Folder: &Link{Store: folder}, Metrics: prometheus.NewRegistry()}
	r.Link.Set(condition)
	guard := claims.NewGuard(r.Link, claims.GuardOptions{})
	r.Runner = c.build(runner.Options{
		Store: guard, Local: r.Folder, Replica: "r" + strconv.Itoa(len(c.Replicas)), Metrics: r.Metrics,
		Redact: strings.NewReplacer(Secret, "***").Replace,
		Alerts: sinkFunc(func(inputs []alerts.Input) error {
			if r.Mute.Load() {
				return errors.New("nothing can be kept")
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.inputs = append(c.inputs, inputs...)
			return nil
		}),
	})
	r.Runner.SetRules(all)
	ctx, cancel := context.WithCancel(context.Background())
	ended, stopped := make(chan error, 1), make(chan struct{})
	go func() { ended <- r.Runner.Run(ctx, func() {}) }()
	var stopping atomic.Bool
	r.Stop = func(drain time.Duration) {
		if stopping.Swap(true) {
			<-stopped
			return
		}
		defer close(stopped)
		cancel()
		assert.NoError(c.t, <-ended)
		ctx, cancel := context.WithTimeout(context.Background(), drain)
		defer cancel()
		r.Runner.Drain(ctx)
		assert.NoError(c.t, guard.Close())
	}
	c.t.Cleanup(func() { r.Stop(0) })
	c.Replicas = append(c.Replicas, r)
	return r
}

// SetLinks puts every replica's link in one condition.
func (c *Cluster[R]) SetLinks(condition Condition) {
	for _, r := range c.Replicas {
		r.Link.Set(condition)
	}
}

// Inputs returns what the engine was told.
func (c *Cluster[R]) Inputs() []alerts.Input {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.inputs)
}

// Said returns Inputs as "+Name" for a raise, "=Name" for a refresh and "-Name" for a resolve.
func (c *Cluster[R]) Said() (said []string) {
	marks := map[alerts.Kind]string{alerts.Raise: "+", alerts.Refresh: "=", alerts.Resolve: "-"}
	for _, input := range c.Inputs() {
		said = append(said, marks[input.Kind]+input.Key.Get(labels.AlertName))
	}
	return said
}

// Firing returns the names of the alerts whose last word was bad news.
func (c *Cluster[R]) Firing() []string {
	firing := map[labels.Set]string{}
	for _, input := range c.Inputs() {
		if firing[input.Key] = input.Key.Get(labels.AlertName); input.Kind == alerts.Resolve {
			delete(firing, input.Key)
		}
	}
	return slices.Sorted(maps.Values(firing))
}

// CPU returns how much processor time this process has used.
func CPU(t testing.TB) time.Duration {
	var usage syscall.Rusage
	assert.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
