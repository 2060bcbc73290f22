package amapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/labels"
)

type group struct {
	Receiver receiver          `json:"receiver"`
	Labels   map[string]string `json:"labels"`
	// RouteLabels is required by the protocol. Belfry's routes have none.
	RouteLabels struct{} `json:"routeLabels"`
	Alerts      []alert  `json:"alerts"`
}

type groupKey struct {
	receiver string
	labels   labels.Set
}

func (k groupKey) compare(other groupKey) int {
	return cmp.Or(cmp.Compare(k.receiver, other.receiver), cmp.Compare(k.labels.Packed(), other.labels.Packed()))
}

func (a api) listGroups(w http.ResponseWriter, r *http.Request) error {
	list, receivers, err := a.find(r)
	if err != nil {
		return err
	}
	// The members of all groups stand in one list, so that small groups are loaded together.
	var keys []groupKey
	var members []*found
	groups := gather(list, receivers)
	for _, key := range slices.SortedFunc(maps.Keys(groups), groupKey.compare) {
		for _, member := range groups[key] {
			keys, members = append(keys, key), append(members, member)
		}
	}
	reply.List(w, func(yield func(*group) bool) {
		var open *group
		var openKey groupKey
		for i, shown := range a.load(r.Context(), members) {
			if keys[i] != openKey {
				if open != nil && !yield(open) {
					return
				}
				openKey, open = keys[i], &group{Receiver: receiver{Name: keys[i].receiver}, Labels: keys[i].labels.Map()}
			}
			open.Alerts = append(open.Alerts, shown)
		}
		if open != nil {
			yield(open)
		}
	})
	return nil
}

// gather puts each alert in a group for each of its routes and their receivers.
// Where a route does not group, the alert is a group by itself.
func gather(list []*found, receivers map[string]bool) map[groupKey][]*found {
	groups := map[groupKey][]*found{}
	for _, f := range list {
		for _, route := range f.routes {
			key := groupKey{labels: f.matchable.Only(route.GroupBy...)}
			if !route.Grouped {
				key.labels = alerts.Unmatchable(f.matchable)
			}
			for _, key.receiver = range route.Notify {
				if members := groups[key]; receivers[key.receiver] && (len(members) == 0 || members[len(members)-1] != f) {
					groups[key] = append(members, f)
				}
			}
		}
	}
	return groups
}
