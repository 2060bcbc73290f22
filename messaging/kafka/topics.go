package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/belfry-alerts/belfry/messaging"
)

// topic is a topic's layout, with the bounds of each partition by number.
type topic struct {
	kadm.TopicDetail
	starts, ends []messaging.Count
	sizeLimit    int64
	retention    time.Duration
	compacts     bool
}

// topics leaves out those that do not exist, as a commit can outlive its topic.
func (b *broker) topics(ctx context.Context, look *messaging.Look, names []string) (map[string]*topic, error) {
	details, err := b.admin.ListTopicsWithInternal(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("reading the topics: %w", err)
	}
	topics := map[string]*topic{}
	for name, detail := range details {
		switch {
		case detail.Err == nil:
			topics[name] = &topic{TopicDetail: detail}
		case !errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			return nil, fmt.Errorf("reading topic %s: %w", name, detail.Err)
		}
	}
	if names = slices.Sorted(maps.Keys(topics)); len(names) == 0 {
		return topics, nil
	}
	starts, startsErr := b.admin.ListStartOffsets(ctx, names...)
	ends, endsErr := b.admin.ListEndOffsets(ctx, names...)
	look.Problem("the offsets", errors.Join(startsErr, endsErr, starts.Error(), ends.Error()))
	for name, t := range topics {
		t.starts, t.ends = byNumber(starts[name], len(t.Partitions)), byNumber(ends[name], len(t.Partitions))
	}
	// Describing configs takes a permission that monitoring accounts often lack.
	// The size limit is then unknown unless max_size gives it.
	configs, _ := b.admin.DescribeTopicConfigs(ctx, names...)
	for _, config := range configs {
		if t := topics[config.Name]; t != nil {
			t.configure(config.Configs)
		}
	}
	return topics, nil
}

func byNumber(listed map[int32]kadm.ListedOffset, partitions int) []messaging.Count {
	offsets := make([]messaging.Count, partitions)
	for number := range offsets {
		if offset, ok := listed[int32(number)]; ok && offset.Err == nil && offset.Offset >= 0 {
			offsets[number] = messaging.Counted(offset.Offset)
		}
	}
	return offsets
}

func (t *topic) configure(configs []kadm.Config) {
	deletes := true
	for _, config := range configs {
		switch n, _ := strconv.ParseInt(config.MaybeValue(), 10, 64); config.Key {
		case "max.message.bytes":
			t.sizeLimit = n
		case "retention.ms":
			t.retention = time.Duration(min(max(n, 0), 1e12)) * time.Millisecond
		case "cleanup.policy":
			deletes, t.compacts = config.MaybeValue() != "compact", strings.Contains(config.MaybeValue(), "compact")
		}
	}
	if !deletes {
		t.retention = 0
	}
}

// total is how many records the topic has ever taken.
func (t *topic) total() messaging.Count {
	var total int64
	for _, end := range t.ends {
		if !end.Known {
			return messaging.Count{}
		}
		total += end.N
	}
	return messaging.Counted(total)
}
