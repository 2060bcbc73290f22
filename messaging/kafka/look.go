package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/belfry-alerts/belfry/messaging"
)

func (b *broker) Look(ctx context.Context, look *messaging.Look) error {
	// Commits are read before end offsets, so that no lag comes out negative.
	groups, err := b.groups(ctx, look)
	if err != nil {
		return err
	}
	readers := b.readers(look, groups)
	names := slices.Sorted(maps.Keys(readers))
	if len(names) == 0 {
		return fmt.Errorf("no group that matches %q reads a topic that matches %q", b.group, b.topic)
	}
	topics, err := b.topics(ctx, look, slices.DeleteFunc(append(slices.Clone(names), look.DeadLetters), func(name string) bool { return name == "" }))
	if err != nil {
		return err
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return topics[name] == nil }); len(names) == 0 {
		return fmt.Errorf("no topic matches %q", b.topic)
	}
	queues := make([]messaging.Queue, len(names))
	backlogs := map[*group][]*span{}
	for i, name := range names {
		t := topics[name]
		queues[i] = messaging.Queue{Name: name, Arrivals: t.ends, SizeLimit: t.sizeLimit}
		for _, g := range readers[name] {
			described, spans := g.lag(look, t)
			queues[i].Groups, backlogs[g] = append(queues[i].Groups, described), append(backlogs[g], spans...)
		}
	}
	if look.Sample > 0 {
		readings := recallReadings(look, names)
		look.Problem("the oldest records (sample: 0 does without)", b.readOldest(ctx, groups, backlogs))
		boundAges(backlogs, readings)
		look.Problem("the newest records (sample: 0 does without)", b.sample(ctx, look, queues, topics, readings))
	}
	for _, queue := range queues {
		look.Add(queue)
	}
	look.CountDeadLetters(func(name string) (int64, error) {
		if topics[name] == nil {
			return 0, nil // The first dead letter may make the topic.
		}
		if total := topics[name].total(); total.Known {
			return total.N, nil
		}
		return 0, errors.New("a partition did not answer")
	})
	return nil
}

// readers maps each watched topic to the groups that read it.
func (b *broker) readers(look *messaging.Look, groups []*group) map[string][]*group {
	readers := map[string][]*group{}
	for _, g := range groups {
		if _, reads := g.topics[string(b.topic)]; !reads && !b.group.IsWild() && !b.topic.IsWild() {
			g.topics[string(b.topic)] = false
		}
		for name := range g.topics {
			if look.Watches(b.topic, name) {
				readers[name] = append(readers[name], g)
			}
		}
	}
	return readers
}

// lag describes a group's progress through a topic, and the records that it has yet to read.
func (g *group) lag(look *messaging.Look, t *topic) (messaging.Group, []*span) {
	described := messaging.Group{
		Name: g.name, Members: g.membersOf(t.Topic), Arrived: t.total(), Lifetime: t.retention,
		Partitions: make([]messaging.Partition, len(t.ends)),
	}
	// A group without a commit may start at the end, so only records that
	// arrive after it was first seen like that are its backlog.
	key, before, baselines := "uncommitted "+g.name+" "+t.Topic, map[int]int64{}, map[int]int64{}
	look.Recall(key, &before)
	var spans []*span
	for number, end := range t.ends {
		partition, start := &described.Partitions[number], t.starts[number]
		partition.Number = number
		commit, committed := g.commits[t.Topic][int32(number)]
		baseline, hadBaseline := before[number]
		if commit.Err != nil || !start.Known || !end.Known {
			if look.Problem("a commit of "+g.name, commit.Err); hadBaseline {
				baselines[number] = baseline
			}
			continue
		}
		from := commit.At
		if committed && from >= 0 {
			partition.Position = strconv.FormatInt(from, 10)
			// A group that is caught up may rest just before a transaction marker, which retention takes in the end.
			if gone := start.N - from; gone > max(look.AllowedLag, 1) {
				described.Lost += gone
			}
		} else {
			if from = end.N; hadBaseline {
				from = min(baseline, end.N)
			}
			baselines[number], partition.NoCommit = from, from == end.N && end.N > start.N
		}
		if from = max(from, start.N); !partition.NoCommit {
			partition.Backlog = messaging.Counted(max(end.N-from, 0))
		}
		if partition.Backlog.N > 0 {
			spans = append(spans, &span{topic: t, partition: int32(number), from: from, end: end.N, backlog: partition})
		}
	}
	if g.state != "" && g.state != "Stable" {
		described.Notes = append(described.Notes, "The group's state is "+g.state+".")
	}
	if len(baselines) > 0 {
		look.Note(key, baselines)
		described.Notes = append(described.Notes, fmt.Sprintf("It has no commit on %d of %d partitions.", len(baselines), len(t.ends)))
	}
	return described, spans
}
