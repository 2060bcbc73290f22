package desk

import (
	"context"
	"slices"
	"strings"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/runner"
	"github.com/belfry-alerts/belfry/messaging/brokers"
	"github.com/belfry-alerts/belfry/plugins"
)

// The measurements that make a check a queue.
const (
	LagMessages = "lag_messages"
	LagSeconds  = "lag_seconds"
)

// maxLooks is how many checks one page of queues reads to see whether they measure lag.
const maxLooks = 40

// WatchesQueue reports whether a check measures lag, or would if it could reach its broker.
func WatchesQueue(check checks.Detail) bool {
	return slices.Contains(brokerTypes(), check.Type) ||
		slices.ContainsFunc(check.Measurements, func(m plugins.Measurement) bool { return m.Name == LagMessages || m.Name == LagSeconds })
}

func brokerTypes() (names []string) {
	for _, broker := range brokers.Types() {
		names = append(names, broker.Name)
	}
	return names
}

// Queues returns a page of the checks that watch queues. Only a command's or a plugin's
// last run tells whether it is one, so Total counts those too, and a page may be short.
func (d *Desk) Queues(ctx context.Context, q runner.Query) (Page[checks.Detail], error) {
	names, err := pageOf(d.possibleQueues(q.Search), Paging{q.After, maxLooks}, func(name string) string { return name })
	page := Page[checks.Detail]{Total: names.Total, Next: names.Next}
	for i, name := range names.Items {
		if len(page.Items) == (Paging{Limit: q.Limit}).limit() {
			page.Next = names.Items[i-1]
			break
		}
		check, err := d.Checks.Detail(ctx, name)
		if err != nil {
			return page, err
		}
		if WatchesQueue(check) {
			page.Items = append(page.Items, check)
		}
	}
	return page, err
}

// possibleQueues names the checks of brokers, and then those that may measure anything.
func (d *Desk) possibleQueues(search string) []string {
	ofBrokers, lagless := brokerTypes(), []string{"http", "tcp", "tls", "dns", "redis", "mongodb"}
	search = strings.ToLower(strings.TrimSpace(search))
	var certain, possible []string
	for _, check := range d.Engine.Rules().Checks {
		switch {
		case slices.Contains(lagless, check.Type) || !strings.Contains(strings.ToLower(check.Name), search):
		case slices.Contains(ofBrokers, check.Type):
			certain = append(certain, check.Name)
		default:
			possible = append(possible, check.Name)
		}
	}
	slices.Sort(certain)
	slices.Sort(possible)
	return append(certain, possible...)
}
