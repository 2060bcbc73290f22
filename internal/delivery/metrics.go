package delivery

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	attempts *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

type outletMetrics struct {
	sent, failed, refused prometheus.Counter
	seconds               prometheus.Observer
}

func registerMetrics(d *Dispatcher) {
	factory := promauto.With(d.Metrics)
	d.metrics = metrics{
		attempts: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "belfry_notifications_total", Help: "Attempts to send, by outcome: sent, failed or refused.",
		}, []string{"notifier", "outcome"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "belfry_notification_duration_seconds", Help: "How long attempts to send took.",
		}, []string{"notifier"}),
	}
	waiting := prometheus.NewDesc("belfry_lanes_waiting", "Alerts and groups with something to send, on all replicas.", []string{"notifier"}, nil)
	dead := prometheus.NewDesc("belfry_dead_letters", "Dead letters, on all replicas.", []string{"notifier"}, nil)
	d.Metrics.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if d.rules.Load() == nil {
			return
		}
		for _, status := range d.Status() {
			out <- prometheus.MustNewConstMetric(waiting, prometheus.GaugeValue, float64(status.Waiting), status.Name)
			out <- prometheus.MustNewConstMetric(dead, prometheus.GaugeValue, float64(status.DeadLetters), status.Name)
		}
	}))
}

func (m *metrics) of(notifier string) outletMetrics {
	notifier = strings.ToValidUTF8(notifier, "?") // it may come from a damaged record
	return outletMetrics{
		sent:    m.attempts.WithLabelValues(notifier, "sent"),
		failed:  m.attempts.WithLabelValues(notifier, "failed"),
		refused: m.attempts.WithLabelValues(notifier, "refused"),
		seconds: m.seconds.WithLabelValues(notifier),
	}
}
