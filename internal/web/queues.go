package web

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/checks"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/prose"
)

const (
	queuesPerPage  = 10
	groupsInList   = 4
	groupsInDetail = 50
	partitionLabel = "partition"
)

// lag is how far behind a consumer group, or one of its partitions, is. What is unknown is nil.
type lag struct {
	Name              string
	Messages, Seconds *float64
	Partitions        []*lag
}

// lagName names the group that labels belong to, and its partition if they have one.
func lagName(labels map[string]string) (group, partition string) {
	others := maps.Clone(labels)
	maps.DeleteFunc(others, func(name, _ string) bool { return name == "queue" || name == "group" || name == partitionLabel })
	for _, part := range []string{labels["queue"], labels["group"], describe(others)} {
		if group != "" && part != "" {
			group += " → "
		}
		group += part
	}
	return cmp.Or(group, "the queue"), labels[partitionLabel]
}

// lagsOf gathers the last run's measurements by group, those furthest behind first.
func lagsOf(check checks.Detail) []*lag {
	var all lag
	known := map[[2]string]*lag{}
	within := func(parent *lag, key [2]string, name string) *lag {
		if known[key] == nil {
			known[key] = &lag{Name: name}
			parent.Partitions = append(parent.Partitions, known[key])
		}
		return known[key]
	}
	for _, m := range check.Measurements {
		if m.Name != desk.LagMessages && m.Name != desk.LagSeconds {
			continue
		}
		group, partition := lagName(m.Labels)
		of := within(&all, [2]string{group}, group)
		if partition != "" {
			of = within(of, [2]string{group, partition}, partition)
		}
		if m.Name == desk.LagMessages {
			of.Messages = &m.Value
		} else {
			of.Seconds = &m.Value
		}
	}
	all.sort()
	return all.Partitions
}

func (l *lag) sort() {
	value := func(known *float64) float64 { return *cmp.Or(known, new(0.0)) }
	slices.SortStableFunc(l.Partitions, func(a, b *lag) int {
		return cmp.Or(cmp.Compare(value(b.Seconds), value(a.Seconds)), cmp.Compare(value(b.Messages), value(a.Messages)))
	})
	for _, part := range l.Partitions {
		part.sort()
	}
}

// lagPlots plots the messages that wait and their age: of each group, or of each partition of one group.
func lagPlots(check checks.Detail, zone *time.Location, ofGroup string) []*plot {
	lines := map[string][]series{}
	for _, measured := range check.Series {
		switch group, partition := lagName(measured.Labels); {
		case ofGroup == "" && partition == "":
			lines[measured.Name] = append(lines[measured.Name], seriesOf(prose.Cut(80, group), measured))
		case ofGroup == group && partition != "":
			lines[measured.Name] = append(lines[measured.Name], seriesOf("partition "+prose.Cut(40, partition), measured))
		}
	}
	return []*plot{
		samplePlot("Messages waiting", inNumbers, zone, check, lines[desk.LagMessages]),
		samplePlot("Age of the oldest", inSeconds, zone, check, lines[desk.LagSeconds]),
	}
}

type queueView struct {
	checks.Detail
	Groups listing[*lag]
	Plots  []*plot
	// Chosen is the group that is shown by partition, in PartitionPlots.
	Chosen         *lag
	PartitionPlots []*plot
}

func (s *site) queueOf(check checks.Detail, groups []*lag, room int) queueView {
	shown := min(len(groups), room)
	return queueView{Detail: check, Groups: listing[*lag]{groups[:shown], len(groups) - shown}, Plots: lagPlots(check, s.Now().Location(), "")}
}

func (s *site) queuesPage(r request) (answer, error) {
	query := r.named()
	query.Limit = queuesPerPage
	found, err := s.Queues(r.Context(), query)
	troubledFirst(found.Items, func(c checks.Detail) any { return c.Status })
	list := desk.Page[queueView]{Next: found.Next}
	for _, check := range found.Items {
		list.Items = append(list.Items, s.queueOf(check, lagsOf(check), groupsInList))
	}
	return page{template: "queues", Section: "queues", Title: "Queues", Data: list}, err
}

func (s *site) queuePage(r request) (answer, error) {
	check, err := s.Checks.Detail(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	groups, asked := lagsOf(check), r.Form.Get("group")
	view := s.queueOf(check, groups, groupsInDetail)
	if i := slices.IndexFunc(groups, func(g *lag) bool { return len(g.Partitions) > 0 && (asked == "" || asked == g.Name) }); i >= 0 {
		view.Chosen, view.PartitionPlots = groups[i], lagPlots(check, s.Now().Location(), groups[i].Name)
	}
	return page{template: "queue", Section: "queues", Title: check.Name, Data: view}, nil
}
