package jobs

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// nameLabel is not "job", which Prometheus sets itself.
const nameLabel = "name"

// metrics count what this replica did, so they add up over replicas and none goes stale.
type metrics struct {
	outcomes        *prometheus.CounterVec
	running         prometheus.Gauge
	delay, duration prometheus.Histogram
}

func newMetrics(registerer prometheus.Registerer) metrics {
	factory := promauto.With(registerer)
	return metrics{
		outcomes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "belfry_job_runs_total", Help: "Attempts, and windows that had none, by outcome.",
		}, []string{nameLabel, "outcome"}),
		running: factory.NewGauge(prometheus.GaugeOpts{Name: "belfry_jobs_running", Help: "Runs under way on this replica."}),
		delay: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "belfry_job_start_delay_seconds", Help: "Time from a scheduled window to the start of its first attempt.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 8),
		}),
		duration: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "belfry_job_duration_seconds", Help: "How long attempts took.",
			Buckets: prometheus.ExponentialBuckets(0.01, 4, 12),
		}),
	}
}

func (m metrics) started(r run) {
	m.running.Inc()
	if r.Trigger == OnSchedule && r.Attempt == 1 {
		m.delay.Observe(time.Since(r.Window).Seconds())
	}
}

func (m metrics) ended(r Record) {
	m.running.Dec()
	m.duration.Observe(r.DurationSeconds)
}

func (m metrics) recorded(name string, r Record) {
	if counter, err := m.outcomes.GetMetricWithLabelValues(name, string(r.Outcome)); err == nil {
		counter.Add(float64(max(r.Count, 1)))
	}
}

func (m metrics) forget(name string) {
	for _, outcome := range []Outcome{Succeeded, Failed, Cancelled, Skipped, Missed, Lost} {
		m.outcomes.DeleteLabelValues(name, string(outcome))
	}
}
