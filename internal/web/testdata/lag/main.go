// Command lag is a check plugin that reports a queue whose partition 2 is stuck.
package main

import (
	"context"
	"strconv"

	"github.com/belfry-alerts/belfry/plugins"
)

type settings struct {
	Queue string `json:"queue" doc:"The name to report."`
}

func (s settings) Check(context.Context, plugins.Run) (plugins.Result, error) {
	result := plugins.Result{Output: s.Queue, Findings: []plugins.Finding{{
		Name: "PartitionBlocked", Summary: s.Queue + " stands still in partition 2", Description: "Look at the oldest message of " + s.Queue,
	}}}
	measure := func(partition string, messages float64) {
		labels := map[string]string{"queue": s.Queue, "group": "billing", "partition": partition}
		result.Measurements = append(result.Measurements,
			plugins.Measurement{Name: "lag_messages", Labels: labels, Value: messages},
			plugins.Measurement{Name: "lag_seconds", Labels: labels, Value: messages / 10})
	}
	measure("", 4212)
	for partition, messages := range []float64{5, 7, 4200} {
		measure(strconv.Itoa(partition), messages)
	}
	return result, nil
}

func main() {
	plugins.Serve(plugins.NewCheckType(plugins.Info{Name: "lag", Doc: "Reports a stuck partition."}, settings{},
		func(s settings, _ plugins.Config) (plugins.Check, error) { return s, nil }))
}
