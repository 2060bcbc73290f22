package web

import (
	"html/template"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/prose"
)

const (
	resultsInStrip = 30
	// maxPlots is how many kinds of measurement a check's page plots.
	maxPlots = 6
)

func (s *site) checksPage(r request) (answer, error) {
	list, err := s.Checks.List(r.Context(), r.named())
	for i, check := range list.Items {
		if check.Remembered && check.Status == checks.Unseen {
			list.Items[i].Status = unknown
		}
	}
	troubledFirst(list.Items, func(c checks.Check) any { return c.Status })
	return page{template: "checks", Section: "checks", Title: "Checks", Data: list}, err
}

func checkStrip(c checks.Check) template.HTML {
	outcomes := make([]string, len(c.Recent))
	for i, result := range c.Recent {
		outcomes[i] = string(result.Outcome)
	}
	return stripOf(resultsInStrip, outcomes)
}

type checkView struct {
	checks.Detail
	IsQueue bool
	Periods []uptime
	Plots   []*plot
}

func (s *site) checkPage(r request) (answer, error) {
	check, err := s.Checks.Detail(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	now := s.Now()
	view := checkView{Detail: check, IsQueue: desk.WatchesQueue(check), Plots: latencyPlots(check, now.Location()), Periods: []uptime{
		uptimeOf("Uptime by hour", "24 h ago", sharesOf(check.Hours, now, time.Hour, 24)),
		uptimeOf("Uptime by day", "30 days ago", sharesOf(check.Days, now, day, 30)),
	}}
	if !view.IsQueue {
		view.Plots = append(view.Plots, measurementPlots(check, now.Location())...)
	}
	return page{template: "check", Section: "checks", Title: check.Name, Data: view}, nil
}

func sharesOf(periods []checks.Period, now time.Time, size time.Duration, slots int) []float64 {
	shares := slices.Repeat([]float64{-1}, slots)
	for _, period := range periods {
		if slot := max(int(now.Sub(period.Start)/size), 0); slot < slots && period.Runs > 0 {
			shares[slot] = float64(period.OK) / float64(period.Runs)
		}
	}
	return shares
}

func latencyPlots(check checks.Detail, zone *time.Location) []*plot {
	var recent series
	for _, result := range slices.Backward(check.Recent) {
		recent.points = append(recent.points, point{result.At, result.LatencySeconds, result.Outcome != checks.OK})
	}
	plots := []*plot{plotOf("Latency of recent runs", inSeconds, zone, 3*intervalOf(check), recent)}
	if len(check.Hours) < 2 {
		return plots
	}
	mean, slowest := series{name: "mean"}, series{name: "slowest"}
	for _, hour := range check.Hours {
		mean.points = append(mean.points, point{at: hour.Start, value: hour.MeanLatencySeconds})
		slowest.points = append(slowest.points, point{at: hour.Start, value: hour.MaxLatencySeconds})
	}
	return append(plots, plotOf("Latency by hour", inSeconds, zone, time.Hour+intervalOf(check), mean, slowest))
}

func intervalOf(check checks.Detail) time.Duration {
	return time.Duration(check.EverySeconds * float64(time.Second))
}

func measurementPlots(check checks.Detail, zone *time.Location) (plots []*plot) {
	byName := map[string][]series{}
	for _, measured := range check.Series {
		if measured.Name != "latency_seconds" || len(measured.Labels) > 0 { // that one has its plots already
			byName[measured.Name] = append(byName[measured.Name], seriesOf(describe(measured.Labels), measured))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName))[:min(len(byName), maxPlots)] {
		in := inNumbers
		if strings.HasSuffix(name, "_seconds") {
			in = inSeconds
		}
		plots = append(plots, samplePlot(name, in, zone, check, byName[name]))
	}
	return plots
}

func seriesOf(name string, measured checks.Series) series {
	s := series{name, make([]point, len(measured.Points))}
	for i, p := range measured.Points {
		s.points[i] = point{at: p.At, value: p.Value}
	}
	return s
}

// samplePlot plots the series that stand highest now.
func samplePlot(title string, in unit, zone *time.Location, check checks.Detail, all []series) *plot {
	slices.SortStableFunc(all, func(a, b series) int { return b.latest().compare(a.latest()) })
	if len(all) > maxLines {
		title += ", the highest " + prose.Number(maxLines) + " of " + prose.Number(len(all))
	}
	return plotOf(title, in, zone, 3*max(checks.SampleEvery, intervalOf(check)), all[:min(len(all), maxLines)]...)
}

// describe joins the values of labels, in the order of their names.
func describe(labels map[string]string) string {
	var values []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		values = append(values, labels[name])
	}
	return prose.Cut(80, strings.Join(values, " "))
}
