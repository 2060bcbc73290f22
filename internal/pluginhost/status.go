package pluginhost

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Status is the health of one plugin.
type Status struct {
	// Path is the plugin's file, or the command line of a child of Isolate.
	Path  string   `json:"path"`
	Types []string `json:"types"`
	// PID is 0 while the plugin is down.
	PID         int       `json:"pid,omitempty"`
	Restarts    int       `json:"restarts"`
	LastRestart time.Time `json:"last_restart,omitzero"`
	// DownSince is zero while the plugin is up.
	DownSince time.Time `json:"down_since,omitzero"`
	// LastError says why it last went down or failed to start, and outlasts the
	// restart. It may quote the plugin's output.
	LastError string `json:"last_error,omitempty"`
}

// Status lists the plugins in use, by path. Of a plugin that is being replaced,
// it shows the successor once that has started.
func (h *Host) Status() []Status {
	newest := map[string]Status{}
	for _, s := range h.list() {
		s.mu.Lock()
		if tried := s.process != nil || s.lastErr != nil; tried && s.ctx.Err() == nil {
			newest[s.status.Path] = s.status
		}
		s.mu.Unlock()
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b Status) int { return strings.Compare(a.Path, b.Path) })
}

func newCollector(h *Host) prometheus.Collector {
	up := prometheus.NewDesc("belfry_plugin_up", "Whether the plugin's process is running.", []string{"plugin"}, nil)
	restarts := prometheus.NewDesc("belfry_plugin_restarts_total", "Restarts after a crash or a hang.", []string{"plugin"}, nil)
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for _, status := range h.Status() {
			var running float64
			if status.DownSince.IsZero() {
				running = 1
			}
			path := strings.ToValidUTF8(status.Path, "\uFFFD")
			metrics <- prometheus.MustNewConstMetric(up, prometheus.GaugeValue, running, path)
			metrics <- prometheus.MustNewConstMetric(restarts, prometheus.CounterValue, float64(status.Restarts), path)
		}
	})
}
