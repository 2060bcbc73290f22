// Package catalog loads rules with every type there is: those built in, and those of plugins.
package catalog

import (
	"log/slog"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry-alerts/belfry/checks"
	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/messaging/brokers"
	"github.com/belfry-alerts/belfry/notifiers"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// ChildCommand is the hidden command with which this binary starts itself to run
// queue checks. The command calls ServeChild.
const ChildCommand = "serve-queue-checks"

// ServeChild serves the queue checks to the process that started this one.
func ServeChild() { plugins.Serve(plugins.Catalog{Checks: brokers.Types()}) }

// Catalog holds the types, and the processes that some of them run in.
type Catalog struct {
	Host  *pluginhost.Host
	Types plugins.Catalog
	log   *slog.Logger
}

// New returns a Catalog. It starts no process until rules ask for one.
func New(log *slog.Logger, metrics prometheus.Registerer) (*Catalog, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &Catalog{
		Host:  pluginhost.New(pluginhost.Options{Log: log, Metrics: metrics}),
		Types: plugins.Catalog{Notifiers: notifiers.Builtin(), Checks: checks.Builtin()},
		log:   log,
	}
	// With a child for each broker, one runaway client takes no other's checks with it.
	for _, broker := range brokers.Types() {
		c.Types.Checks = append(c.Types.Checks, c.Host.Isolate([]plugins.CheckType{broker}, []string{self, ChildCommand, broker.Name})...)
	}
	return c, nil
}

// Loaded is rules with what they hold open.
type Loaded struct {
	*rules.Rules
	load *pluginhost.Load
}

// Load reads the rules at a path. Of opts it sets the types, the plugins, the environment and the log.
func (c *Catalog) Load(path string, opts rules.Options) (*Loaded, error) {
	load := c.Host.Begin()
	opts.Types, opts.StartPlugin, opts.Environ, opts.Log = c.Types, load.Start, os.Environ(), c.log
	loaded, err := rules.Load(path, opts)
	if err != nil {
		load.Release()
		return nil, err
	}
	return &Loaded{loaded, load}, nil
}

// Close closes the rules' notifiers and checks, and stops the plugins that only they used.
func (l *Loaded) Close() error {
	defer l.load.Release()
	return l.Rules.Close()
}

// Close stops every process that the catalog started.
func (c *Catalog) Close() { c.Host.Close() }
