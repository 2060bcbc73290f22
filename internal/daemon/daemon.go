// Package daemon puts one replica together, runs it, and takes it down in order.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/catalog"
	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/redact"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/internal/selfwatch"
	"github.com/belfry-alerts/belfry/internal/sources"
	"github.com/belfry-alerts/belfry/internal/supervisor"
	"github.com/belfry-alerts/belfry/notifiers/console"
)

// Config is the flags of `belfry run`.
type Config struct {
	Rules, DataDir   string
	Redis, Namespace string
	Listen           string
	TLSCert, TLSKey  string
	Token            string
	NoAuth, Pprof    bool
	Drain            time.Duration

	Version string
	// Log must redact with Secrets.
	Log     *slog.Logger
	Secrets *redact.Redactor
	// Hangups asks for reloads.
	Hangups <-chan os.Signal
}

type daemon struct {
	Config
	desk.Desk
	self    selfwatch.Replica
	metrics *prometheus.Registry
	loops   *supervisor.Supervisor
	catalog *catalog.Catalog
	guard   *access.Guard
	stores  *stores
	sources *sources.Sources
	watch   *selfwatch.Watch
	loader  loader
	ready   atomic.Bool
}

// Run runs a replica until ctx ends, and then drains it.
func Run(ctx context.Context, config Config) (err error) {
	d := &daemon{Config: config, metrics: prometheus.NewRegistry()}
	d.Secrets.Add(d.Token)
	d.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	d.loops = supervisor.New(d.Log, d.metrics)
	if d.catalog, err = catalog.New(d.Log, d.metrics); err != nil {
		return err
	}
	defer d.catalog.Close()

	// All that can be refused comes before the data folder is touched.
	first, err := d.load()
	if err != nil {
		return err
	}
	d.loader.current = first
	defer d.closeRules()
	listener, err := d.listen(first.Rules)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the server has closed it, unless it never started
	if d.stores, err = openStores(ctx, d.Config, d.metrics); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.stores.close()) }()
	if err := d.assemble(ctx, listener.Addr(), first.Timezone); err != nil {
		return err
	}
	d.adopt(first)
	return d.serve(ctx, listener)
}

func (d *daemon) assemble(ctx context.Context, addr net.Addr, zone *time.Location) (err error) {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	name := net.JoinHostPort(host, strconv.Itoa(addr.(*net.TCPAddr).Port))
	d.self = selfwatch.Replica{ID: uuid.NewString(), Name: name, Version: d.Version, StartedAt: time.Now().UTC()}
	d.Engine, err = engine.New(ctx, engine.Options{
		Shared: d.stores.shared(), Local: d.stores.local(), Console: console.New(os.Stdout, zone),
		Redact: d.Secrets.Text, Log: d.Log, Metrics: d.metrics,
		// Whoever raised a job's or a check's alert in the outage may be gone, and someone must resolve it.
		Replayed: func(in alerts.Input) { d.Jobs.Adopt(in); d.Checks.Adopt(in) },
	})
	if err != nil {
		return err
	}
	opts := runner.Options{
		Store: d.stores.main(), Local: d.stores.local(), Alerts: d.Engine, Replica: name, Redact: d.Secrets.Text, Log: d.Log, Metrics: d.metrics,
	}
	d.Jobs, d.Checks = jobs.New(opts), checks.New(opts)
	d.Heartbeats = heartbeats.New(heartbeats.Options{Store: opts.Store, Local: opts.Local, Alerts: d.Engine, Redact: opts.Redact, Log: d.Log, Metrics: d.metrics})
	d.sources = sources.New(sources.Options{Alerts: d.Engine, Replica: name, Redact: opts.Redact, Log: d.Log, Metrics: d.metrics})
	d.watch = selfwatch.New(selfwatch.Options{Engine: d.Engine, Shared: d.stores.shared(), Self: d.self, Troubles: d.troubles})
	d.Status, d.Reload, d.Redact = d.status, d.reload, d.Secrets.Text
	d.registerRulesMetrics()
	return nil
}

func (d *daemon) serve(ctx context.Context, listener net.Listener) error {
	stopEngine := d.loops.Start(d.Engine.Loops())
	defer stopEngine()
	defer d.loops.Start(map[string]supervisor.Loop{"supervisor": d.loops.Watch, "store inspection": d.stores.inspect})()
	stopIntake := d.loops.Start(map[string]supervisor.Loop{"heartbeats": d.Heartbeats.Run, "sources": d.sources.Run, "self-watch": d.watch.Run})
	stopTicking := d.loops.Start(map[string]supervisor.Loop{"jobs": d.Jobs.Run, "checks": d.Checks.Run, "rules": d.watchRules})

	server := d.server()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	d.ready.Store(true)
	d.Log.Info("Belfry is ready", "url", d.url(listener), "version", d.Version, "store", d.stores.status().Name)

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
		err = fmt.Errorf("serving HTTP: %w", err)
	}
	d.ready.Store(false)
	d.Log.Info("draining", "for_at_most", d.Drain)
	deadline, cancel := context.WithTimeout(context.Background(), d.Drain)
	defer cancel()
	// Runs end first, and may still call the API. Their alerts are sent last.
	var runs sync.WaitGroup
	runs.Go(func() { d.Jobs.Drain(deadline) })
	runs.Go(func() { d.Checks.Drain(deadline) })
	runs.Wait()
	stopTicking()
	requests, cancelRequests := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancelRequests()
	if server.Shutdown(requests) != nil {
		_ = server.Close() // what is still open was given its chance
	}
	stopIntake()
	d.Engine.Delivery.Drain(deadline)
	d.Log.Info("stopped")
	return err
}
