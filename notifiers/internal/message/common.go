package message

import (
	"maps"

	"github.com/belfry-alerts/belfry/plugins"
)

// Common returns the labels, annotations, summary and description on which all alerts agree.
func Common(alerts []plugins.Alert) plugins.Alert {
	shared := alerts[0]
	if len(alerts) == 1 {
		return shared
	}
	shared.Labels, shared.Annotations = maps.Clone(shared.Labels), maps.Clone(shared.Annotations)
	for i := range alerts {
		a := &alerts[i]
		maps.DeleteFunc(shared.Labels, func(name, value string) bool { return a.Labels[name] != value })
		maps.DeleteFunc(shared.Annotations, func(name, value string) bool { return a.Annotations[name] != value })
		if a.Summary != shared.Summary {
			shared.Summary = ""
		}
		if a.Description != shared.Description {
			shared.Description = ""
		}
	}
	return shared
}
