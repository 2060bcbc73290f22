package bench

import (
	"fmt"
	"time"
)

// Clutter is the rules of a large installation. Half of the storm takes one of its
// routes, and its silences and inhibit rules come close but mute nothing.
const (
	clutterRoutes   = 1000
	clutterSilences = 1000
	clutterInhibits = 100
)

func routeClutter() []object {
	shapes := []string{
		`service="svc-%d"`,
		`service="svc-%d", severity=~"warning|critical"`,
		`service=~"svc-%[1]d|legacy-%[1]d"`,
		`instance=~"host-%d:.*", severity!="info"`,
		`alertname=~"Storm.*", service="svc-%d", env!~"test|dev"`,
		`severity="warning", service=~"(svc|app)-%d"`,
		`instance=~".*-%d:[0-9]+"`,
	}
	routes := make([]object, clutterRoutes)
	for i := range routes {
		routes[i] = object{"match": fmt.Sprintf(shapes[i%len(shapes)], i), "notify": []string{hookName}}
	}
	return routes
}

func inhibitClutter() []object {
	shapes := []struct{ when, mute, equal string }{
		{`alertname="NodeDown%d"`, `severity="warning"`, "instance"},
		{`service="svc-%d"`, `severity="info"`, "service"},
		{`severity="critical", service="svc-%d"`, `severity=~"warning|info"`, "service"},
		{`alertname=~"Zone%d(Down|Lost)"`, `service=~"svc-1.*", env!="test"`, "group"},
	}
	rules := make([]object, clutterInhibits)
	for i := range rules {
		shape := shapes[i%len(shapes)]
		rules[i] = object{"when": fmt.Sprintf(shape.when, i), "mute": shape.mute, "equal": []string{shape.equal}}
	}
	return rules
}

func (t *trial) postSilences() {
	matcher := func(name, value string, regex, equal bool) object {
		return object{"name": name, "value": value, "isRegex": regex, "isEqual": equal}
	}
	for i := range clutterSilences {
		n := fmt.Sprint(i)
		shapes := [][]object{
			{matcher("instance", "db-"+n+":9100", false, true)},
			{matcher("alertname", "Storm0", false, true), matcher("service", "old-"+n, false, true)},
			{matcher("service", "svc-"+n, false, true), matcher("severity", "warning", false, false)},
			{matcher("instance", "rack"+n+"-.*", true, true)},
			{matcher("severity", "warning", false, true), matcher("service", "(web|api)-"+n, true, true)},
			{matcher("instance", ".*-"+n+":808[0-9]", true, true)},
		}
		t.postObject(t.nodes[0].url("/api/v2/silences"), object{
			"matchers": shapes[i%len(shapes)], "createdBy": "benchmark", "comment": "Planned work",
			"startsAt": time.Now(), "endsAt": time.Now().Add(time.Hour),
		})
	}
}
