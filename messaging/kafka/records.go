package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/messaging"
)

const (
	// A fetch leaves out a batch that is over its partition's share, unless it is
	// the first. So all partitions get a small share, and a few get a second try.
	tinyFetch   = 512
	smallFetch  = 16 << 10
	largeFetch  = 1<<20 + 4096
	secondTries = messaging.SampleBytes >> 20
)

// span is a range of offsets to read, and then what was read.
type span struct {
	topic     *topic
	partition int32
	from, end int64
	backlog   *messaging.Partition

	// records holds neither transaction markers nor aborted records. next follows the last offset read.
	records []*kgo.Record
	next    int64
}

// readOldest finds each backlog's age, and takes markers out of its count.
func (b *broker) readOldest(ctx context.Context, groups []*group, backlogs map[*group][]*span) (err error) {
	var total int
	for _, spans := range backlogs {
		total += len(spans)
	}
	for _, g := range groups {
		spans := slices.Clone(backlogs[g])
		if len(spans) == 0 {
			continue
		}
		err = cmp.Or(err, b.fetch(ctx, spans, min(max(messaging.SampleBytes/4/total, tinyFetch), smallFetch)))
		spans = slices.DeleteFunc(spans, (*span).settle)
		slices.SortStableFunc(spans, longestFirst)
		spans = spans[:min(len(spans), max(secondTries/len(groups), 1))]
		err = cmp.Or(err, b.fetch(ctx, spans, largeFetch))
		for _, s := range spans {
			s.settle()
		}
	}
	return err
}

// settle records what a fetch showed of a backlog, and reports whether that was enough.
func (s *span) settle() bool {
	whole, found := s.next >= s.end, len(s.records) > 0
	if whole {
		s.backlog.Backlog = messaging.Counted(len(s.records))
	}
	if found && s.records[0].Timestamp.Unix() > 0 {
		s.backlog.Oldest = s.records[0].Timestamp
	}
	s.records = nil
	return whole || found
}

func longestFirst(a, b *span) int { return cmp.Compare(b.end-b.from, a.end-a.from) }

// fetch reads spans of different partitions with one request per leader, outside any group.
func (b *broker) fetch(ctx context.Context, spans []*span, bytesEach int) error {
	byLeader := map[int32][]*span{}
	for _, s := range spans {
		leader := s.topic.Partitions[s.partition].Leader
		byLeader[leader] = append(byLeader[leader], s)
	}
	var leaders errgroup.Group
	for leader, spans := range byLeader {
		leaders.Go(func() error { return b.fetchFrom(ctx, leader, spans, int32(bytesEach)) })
	}
	return leaders.Wait()
}

func (b *broker) fetchFrom(ctx context.Context, leader int32, spans []*span, bytesEach int32) error {
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.SessionEpoch, request.MaxBytes = 1, -1, 2*messaging.SampleBytes
	// Newer brokers name a topic by its id alone.
	type place struct {
		name      string
		id        [16]byte
		partition int32
	}
	asked, index := make(map[place]*span, 2*len(spans)), map[*topic]int{}
	for _, s := range spans {
		if _, ok := index[s.topic]; !ok {
			index[s.topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: s.topic.Topic, TopicID: s.topic.ID})
		}
		partition, t := kmsg.NewFetchRequestTopicPartition(), &request.Topics[index[s.topic]]
		partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = s.partition, s.from, bytesEach
		t.Partitions = append(t.Partitions, partition)
		asked[place{name: t.Topic, partition: s.partition}], asked[place{id: t.TopicID, partition: s.partition}] = s, s
	}
	response, err := request.RequestWith(ctx, b.client.Broker(int(leader)))
	if err != nil {
		return fmt.Errorf("broker %d: %w", leader, err)
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	decompressor := kgo.DefaultDecompressor()
	for _, t := range response.Topics {
		for i := range t.Partitions {
			if s := asked[place{t.Topic, t.TopicID, t.Partitions[i].Partition}]; s != nil {
				err = cmp.Or(err, s.decode(&t.Partitions[i], decompressor))
			}
		}
	}
	return err
}

func (s *span) decode(reply *kmsg.FetchResponseTopicPartition, decompressor kgo.Decompressor) error {
	options := kgo.ProcessFetchPartitionOpts{Offset: s.from, IsolationLevel: kgo.ReadCommitted(), Topic: s.topic.Topic, Partition: s.partition}
	fetched, next := kgo.ProcessFetchPartition(options, reply, decompressor, nil)
	s.records, s.next = slices.DeleteFunc(fetched.Records, func(r *kgo.Record) bool { return r.Offset >= s.end }), next
	// Retention may have moved the start since it was read.
	if fetched.Err != nil && !errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
		return fmt.Errorf("partition %d of %s: %w", s.partition, s.topic.Topic, fetched.Err)
	}
	return nil
}
