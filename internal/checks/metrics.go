package checks

import (
	"maps"
	"regexp"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
)

// metrics exports a check's gauges from the one replica that has its last result.
type metrics struct {
	runs        *prometheus.CounterVec
	up, latency *prometheus.Desc
	notInName   *regexp.Regexp

	mu     sync.Mutex
	latest map[string]gauges
}

type gauges struct {
	result       result
	measurements []measurement
	staleAt      time.Time
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	check := []string{alerts.LabelCheck}
	m := &metrics{
		runs: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "belfry_check_runs_total", Help: "Runs of a check on this replica, by outcome.",
		}, []string{alerts.LabelCheck, "outcome"}),
		up:        prometheus.NewDesc("belfry_check_up", "Whether the last run of a check found nothing wrong.", check, nil),
		latency:   prometheus.NewDesc("belfry_check_latency_seconds", "How long the last run of a check took.", check, nil),
		notInName: regexp.MustCompile(`[^a-zA-Z0-9_]`),
		latest:    map[string]gauges{},
	}
	if registerer != nil {
		registerer.MustRegister(m)
	}
	return m
}

func (m *metrics) observe(o *outcome) {
	if counter, err := m.runs.GetMetricWithLabelValues(o.check.Name, string(o.result.Status)); err == nil {
		counter.Inc()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest[o.check.Name] = gauges{o.result, o.report.Measurements, time.Now().Add(2*o.check.Every + o.check.Timeout)}
}

// supersede drops a check's gauges if a later window is another replica's.
func (m *metrics) supersede(name string, window time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if window.After(m.latest[name].result.Window) {
		delete(m.latest, name)
	}
}

func (m *metrics) forget(name string) {
	for _, outcome := range outcomes {
		m.runs.DeleteLabelValues(name, string(outcome))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.latest, name)
}

// Describe describes nothing, since checks choose their measurements as they run.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out what Prometheus would refuse, since that would fail the whole scrape.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	maps.DeleteFunc(m.latest, func(_ string, g gauges) bool { return time.Now().After(g.staleAt) })
	latest := maps.Clone(m.latest)
	m.mu.Unlock()
	emit := func(desc *prometheus.Desc, value float64, labelValues ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labelValues...); err == nil {
			out <- metric
		}
	}
	descs := map[string]*prometheus.Desc{}
	for name, g := range latest {
		up := 0.0
		if g.result.Status == OK {
			up = 1
		}
		emit(m.up, up, name)
		emit(m.latency, g.result.Latency.Seconds(), name)
		told := map[series]bool{}
		for _, measured := range g.measurements {
			s := series{m.notInName.ReplaceAllString(measured.Name, "_"), measured.Labels.With(alerts.LabelCheck, name)}
			if !told[s] {
				told[s] = true
				desc, values := describe(descs, s.Name, s.Labels)
				emit(desc, measured.Value, values...)
			}
		}
	}
}

// describe shares one description among the series that have the same label names.
func describe(descs map[string]*prometheus.Desc, name string, set labels.Set) (*prometheus.Desc, []string) {
	id, names, values := name, []string{}, []string{}
	for label, value := range set.All() {
		id, names, values = id+"\xff"+label, append(names, label), append(values, value)
	}
	if descs[id] == nil {
		descs[id] = prometheus.NewDesc("belfry_measured_"+name, "What the last run of a check measured.", names, nil)
	}
	return descs[id], values
}
