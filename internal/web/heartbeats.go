package web

import (
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
)

func (s *site) heartbeatsPage(r request) (answer, error) {
	list, err := s.ListHeartbeats(r.Context(), r.named())
	troubledFirst(list.Items, func(h heartbeats.Summary) any { return h.Status })
	return page{template: "heartbeats", Section: "checks", Title: "Heartbeats", Data: list}, err
}

type heartbeatView struct {
	heartbeats.Summary
	History listing[heartbeats.Entry]
	// Period is nil until something has happened.
	Period *uptime
	Plots  []*plot
	// Base is the address under which pings arrive, as far as the rules say.
	Base string
}

func (s *site) heartbeatPage(r request) (answer, error) {
	beat, err := s.Heartbeats.Detail(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	var runTimes, intervals series
	var last time.Time
	for _, entry := range slices.Backward(beat.History) {
		if entry.Signal != heartbeats.Success && entry.Signal != heartbeats.Fail {
			continue
		}
		if entry.RunSeconds > 0 {
			runTimes.points = append(runTimes.points, point{entry.At, entry.RunSeconds, entry.Signal == heartbeats.Fail})
		}
		if !last.IsZero() {
			intervals.points = append(intervals.points, point{entry.At, entry.At.Sub(last).Seconds(), entry.Signal == heartbeats.Fail})
		}
		last = entry.At
	}
	now := s.Now()
	view := heartbeatView{
		Summary: beat.Summary, History: listingOf(r, beat.History), Period: heartbeatUptime(beat, now), Base: s.Engine.Rules().ExternalURL,
		Plots: []*plot{plotOf("Run time", inSeconds, now.Location(), 0, runTimes), plotOf("Time between finishes", inSeconds, now.Location(), 0, intervals)},
	}
	return page{template: "heartbeat", Section: "checks", Title: beat.Name, Data: view}, nil
}

// heartbeatUptime covers the time since the oldest thing on record, and 30 days at most.
func heartbeatUptime(beat heartbeats.Detail, now time.Time) *uptime {
	const slots = 48
	var span time.Duration
	for _, entry := range beat.History {
		span = max(span, now.Sub(entry.At))
	}
	for _, down := range beat.Downtime {
		span = max(span, now.Sub(down.From))
	}
	size := min(span, 30*day) / slots
	if size == 0 {
		return nil
	}
	shares := make([]float64, slots)
	for i := range shares {
		newest, lost := time.Duration(i)*size, time.Duration(0)
		for _, down := range beat.Downtime {
			ended := down.To
			if ended.IsZero() {
				ended = now
			}
			lost += max(min(now.Sub(down.From), newest+size)-max(now.Sub(ended), newest), 0)
		}
		shares[i] = max(1-float64(lost)/float64(size), 0)
	}
	return new(uptimeOf("Uptime", alerts.Clock(now.Add(-size*slots), now), shares))
}
