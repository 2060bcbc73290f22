package amapi

import (
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/reply"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/rules"
)

type status struct {
	Cluster     cluster     `json:"cluster"`
	VersionInfo versionInfo `json:"versionInfo"`
	Config      struct {
		Original string `json:"original"`
	} `json:"config"`
	// Uptime is when the replica started.
	Uptime time.Time `json:"uptime"`
}

type cluster struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Peers  []peer `json:"peers"`
}

type peer struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

// versionInfo has the fields that clients require, also those that Belfry leaves empty.
type versionInfo struct {
	Version   string `json:"version"`
	Revision  string `json:"revision"`
	Branch    string `json:"branch"`
	BuildUser string `json:"buildUser"`
	BuildDate string `json:"buildDate"`
	GoVersion string `json:"goVersion"`
}

// receiver is a notifier.
type receiver struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

func (a api) status(w http.ResponseWriter, _ *http.Request) (err error) {
	own := a.Status()
	shown := status{
		Cluster:     cluster{own.Replica, "ready", []peer{}},
		VersionInfo: versionInfo{Version: own.Version, GoVersion: runtime.Version()},
		Uptime:      own.StartedAt,
	}
	if !own.Store.Shared {
		shown.Cluster.Status = "disabled"
	} else if own.Store.Error != "" {
		shown.Cluster.Status = "settling"
	}
	for _, replica := range own.Replicas {
		shown.Cluster.Peers = append(shown.Cluster.Peers, peer{replica.ID, replica.Name})
	}
	if shown.Config.Original, err = a.outline(a.Engine.Rules()); err != nil {
		return err
	}
	reply.JSON(w, http.StatusOK, shown)
	return nil
}

func (a api) listReceivers(w http.ResponseWriter, r *http.Request) error {
	p := paramsOf(r)
	list := receiversOf(a.Engine.Rules(), p.receivers())
	if p.err != nil {
		return p.err
	}
	reply.List(w, slices.Values(list))
	return nil
}

func receiversOf(r *rules.Rules, match labels.Matchers) (list []receiver) {
	for i := range r.Notifiers {
		name := r.Notifiers[i].Name
		if set := labels.New(labels.Label{Name: "name", Value: name}); match.Matches(set) {
			list = append(list, receiver{name, set.Map()})
		}
	}
	return list
}

// notifiersOf returns whom the routes tell, each once.
func notifiersOf(routes []*rules.Route) (names []string) {
	for _, route := range routes {
		names = append(names, route.Notify...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
