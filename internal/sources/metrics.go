package sources

import "github.com/prometheus/client_golang/prometheus"

// collector reads the metrics off Status, so a source that leaves the rules leaves them too.
type collector struct {
	sources                            *Sources
	up, handled, deadLetters, restarts *prometheus.Desc
}

func newCollector(sources *Sources) *collector {
	describe := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("belfry_source_"+name, help, []string{"source"}, nil)
	}
	return &collector{
		sources:     sources,
		up:          describe("up", "1 unless the source is in trouble."),
		handled:     describe("handled_total", "Documents that the engine accepted on this replica."),
		deadLetters: describe("dead_letters_total", "Documents that were no valid alerts."),
		restarts:    describe("watchdog_restarts_total", "Times that the watchdog restarted the change stream."),
	}
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.up, c.handled, c.deadLetters, c.restarts} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	for _, status := range c.sources.Status() {
		up := 0.0
		if status.Trouble == "" {
			up = 1
		}
		out <- prometheus.MustNewConstMetric(c.up, prometheus.GaugeValue, up, status.Name)
		out <- prometheus.MustNewConstMetric(c.handled, prometheus.CounterValue, float64(status.Handled), status.Name)
		out <- prometheus.MustNewConstMetric(c.deadLetters, prometheus.CounterValue, float64(status.DeadLetters), status.Name)
		out <- prometheus.MustNewConstMetric(c.restarts, prometheus.CounterValue, float64(status.WatchdogRestarts), status.Name)
	}
}
