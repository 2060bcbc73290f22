package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/belfry-alerts/belfry/messaging"
)

// sampledPartitions is how many partitions a run reads new records from.
const sampledPartitions = 64

// reading is how far the side read of a topic has come.
type reading struct {
	// Ends are the end offsets of the time At, which is zero if some were unknown.
	Ends []int64
	At   time.Time
	// Owed says that records went unseen after the last one that was seen.
	Owed bool

	// skipped says that records go unseen in this run.
	skipped bool
	// unkeyed counts the records of the sample that have no key.
	unkeyed int
	sample  messaging.Sample
}

func recallReadings(look *messaging.Look, topics []string) map[string]*reading {
	readings := map[string]*reading{}
	for _, name := range topics {
		readings[name] = &reading{}
		look.Recall("sample "+name, readings[name])
	}
	return readings
}

// boundAges keeps a record that came since the last run from being older than that.
// A producer may give it the time of an event long past.
func boundAges(backlogs map[*group][]*span, readings map[string]*reading) {
	for _, spans := range backlogs {
		for _, s := range spans {
			r, oldest := readings[s.topic.Topic], &s.backlog.Oldest
			if int(s.partition) < len(r.Ends) && s.from >= r.Ends[s.partition] && !oldest.IsZero() && oldest.Before(r.At) {
				*oldest = r.At
			}
		}
	}
}

// sample reads what is new in the partitions that have taken the most.
func (b *broker) sample(ctx context.Context, look *messaging.Look, queues []messaging.Queue, topics map[string]*topic, readings map[string]*reading) error {
	var spans []*span
	for i, queue := range queues {
		r := readings[queue.Name]
		queues[i].Sample, spans = &r.sample, append(spans, r.advance(topics[queue.Name], look.Now)...)
	}
	slices.SortStableFunc(spans, longestFirst)
	chosen := spans[:min(len(spans), sampledPartitions)]
	// The quietest go first, and leave what they do not need to the busier.
	left := int64(look.Sample)
	for i, s := range slices.Backward(chosen) {
		take := min(s.end-s.from, max(left/int64(i+1), 1))
		r := readings[s.topic.Topic]
		r.skipped = r.skipped || take < s.end-s.from
		s.from, left = s.end-take, left-take
	}
	err := b.fetch(ctx, chosen, messaging.SampleBytes/max(len(chosen), 1))
	for _, s := range spans {
		readings[s.topic.Topic].take(look, s)
	}
	for i, queue := range queues {
		r := readings[queue.Name]
		queues[i].Unkeyed = 2*r.unkeyed > len(r.sample.Messages)
		look.Note("sample "+queue.Name, r)
	}
	return err
}

// advance returns the spans that are new, and counts them as read.
func (r *reading) advance(t *topic, now time.Time) (spans []*span) {
	r.At = now
	r.Ends = append(r.Ends, make([]int64, max(len(t.ends)-len(r.Ends), 0))...)
	for number, end := range t.ends {
		start, from := t.starts[number], r.Ends[number]
		if !start.Known || !end.Known {
			r.At = time.Time{}
			continue
		}
		r.sample.Restarted = r.sample.Restarted || from > end.N
		r.skipped = r.skipped || from < start.N
		if from, r.Ends[number] = max(from, start.N), end.N; from < end.N {
			spans = append(spans, &span{topic: t, partition: int32(number), from: from, end: end.N})
		}
	}
	return spans
}

func (r *reading) take(look *messaging.Look, s *span) {
	// Markers leave holes in the offsets too, but only compaction hides messages in them.
	compacted := s.topic.compacts && int64(len(s.records)) < s.end-s.from
	r.skipped = r.skipped || r.Owed
	for i, record := range s.records {
		if record.Key == nil {
			r.unkeyed++
		}
		message := describe(look, record)
		message.AfterUnseen = compacted || i == 0 && r.skipped
		r.sample.Messages = append(r.sample.Messages, message)
	}
	r.Owed = r.Owed && len(s.records) == 0 || s.next < s.end
}

func describe(look *messaging.Look, record *kgo.Record) messaging.Message {
	message := messaging.Message{
		ID: fmt.Sprintf("%d of partition %d", record.Offset, record.Partition), At: record.Timestamp,
		Partition: int(record.Partition), Size: int64(len(record.Key) + len(record.Value)),
	}
	for _, header := range record.Headers {
		message.Size += int64(len(header.Key) + len(header.Value))
	}
	look.Identify(&message, func(part string) []byte {
		name, isHeader := strings.CutPrefix(part, "header.")
		for _, header := range slices.Backward(record.Headers) {
			if isHeader && header.Key == name {
				return header.Value
			}
		}
		return map[string][]byte{"key": record.Key, "body": record.Value}[part]
	})
	return message
}
