package redisstreams

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belfry-alerts/belfry/messaging"
)

const (
	// countLimit bounds the counting of entries where Redis gives no lag.
	countLimit = 1000
	page       = 50
)

type stream struct {
	redis.XInfoStream
	client *redis.Client
	name   string
}

func (s stream) groups(ctx context.Context, look *messaging.Look, pattern messaging.Pattern) ([]messaging.Group, error) {
	infos, err := s.client.XInfoGroups(ctx, s.name).Result()
	if err != nil {
		return nil, err
	}
	var groups []messaging.Group
	for _, info := range infos {
		if !pattern.Match(info.Name) {
			continue
		}
		group := messaging.Group{Name: info.Name, Pickup: &messaging.Pickup{Newest: s.LastGeneratedID, Busy: info.Pending > 0}}
		if info.Consumers == 0 { // Any other count includes consumers that are long gone.
			group.Members = messaging.Counted(0)
		}
		if s.EntriesAdded > 0 {
			group.Arrived = messaging.Counted(s.EntriesAdded)
		}
		var skipped int64
		if group.Lost, skipped = s.trimmedUnread(look, info); info.Lag > 0 {
			info.Lag = max(info.Lag-skipped, 1)
		}
		partition, err := s.unread(ctx, look, info)
		if err == nil && info.Pending > 0 {
			err = s.addPending(ctx, &group, &partition, info)
		}
		if err != nil {
			return nil, err
		}
		group.Partitions = []messaging.Partition{partition}
		groups = append(groups, group)
	}
	return groups, nil
}

// unread describes the entries that the group has not been given.
func (s stream) unread(ctx context.Context, look *messaging.Look, info redis.XInfoGroup) (messaging.Partition, error) {
	partition := messaging.Partition{Position: info.LastDeliveredID, Backlog: messaging.Counted(0)}
	// Redis gives no lag before 7.0, or after a deletion ahead of the group.
	count := int64(page)
	if info.Lag > 0 {
		count = 1
	}
	var bytes int64
	for after := info.LastDeliveredID; compareIDs(after, s.LastGeneratedID) < 0; {
		entries, err := s.client.XRangeN(ctx, s.name, "("+after, "+", count).Result()
		if err != nil || len(entries) == 0 {
			return partition, err
		}
		if partition.Backlog.N == 0 {
			partition.Oldest = timeOf(entries[0].ID)
		}
		if info.Lag > 0 {
			partition.Backlog.N = min(info.Lag, max(s.Length, 1))
			break
		}
		for _, entry := range entries {
			partition.Backlog.N, bytes, after = partition.Backlog.N+1, bytes+sizeOf(entry), entry.ID
		}
		if partition.Backlog.N >= max(countLimit, look.AllowedLag+1) || bytes >= messaging.SampleBytes {
			partition.Capped = true
			break
		}
	}
	return partition, nil
}

// addPending adds the entries that were delivered and not acknowledged. The oldest is the position.
func (s stream) addPending(ctx context.Context, group *messaging.Group, partition *messaging.Partition, info redis.XInfoGroup) error {
	pending, err := s.client.XPendingExt(ctx, &redis.XPendingExtArgs{Stream: s.name, Group: info.Name, Start: "-", End: "+", Count: page}).Result()
	if err != nil || len(pending) == 0 {
		return err
	}
	head := pending[0]
	partition.Backlog.N += info.Pending
	partition.Position, partition.Oldest = "pending "+head.ID, timeOf(head.ID)
	group.Notes = append(group.Notes, fmt.Sprintf("Unacknowledged: %d. The oldest, %s, is with %q after delivery number %d.",
		info.Pending, head.ID, head.Consumer, head.RetryCount))
	for _, entry := range pending {
		// A consumer that is still at work on a trimmed entry has its own copy.
		if entry.Idle >= 2*time.Minute && s.startsAfter(entry.ID) {
			group.Lost++
		}
	}
	return nil
}

// trimmedUnread counts the entries that went before the group was given them: those
// that it has yet to pass, and those that it has passed and Redis still counts as lag.
func (s stream) trimmedUnread(look *messaging.Look, info redis.XInfoGroup) (lost, skipped int64) {
	var last struct {
		// Added is how many entries the stream had taken when the group got to Delivered.
		Delivered string
		Added     int64
		// Skipped is by how many entries-read falls short for good, after an earlier loss.
		Skipped int64
	}
	key := "group " + s.name + " " + info.Name
	if !look.Recall(key, &last) || last.Delivered != info.LastDeliveredID {
		last.Delivered, last.Added = info.LastDeliveredID, s.EntriesAdded
	}
	// Some versions leave entries-read out, and then the time of the last move has to do.
	read := last.Added
	if info.EntriesRead > 0 {
		read = info.EntriesRead + last.Skipped
	}
	if s.startsAfter(info.LastDeliveredID) && compareIDs(info.LastDeliveredID, s.LastGeneratedID) < 0 {
		lost = max(s.EntriesAdded-read-s.Length, 0)
	}
	if info.EntriesRead > 0 && info.LastDeliveredID == s.LastGeneratedID {
		last.Skipped = max(s.EntriesAdded-info.EntriesRead, 0)
	}
	look.Note(key, last)
	return lost, last.Skipped
}

func (s stream) startsAfter(id string) bool {
	return s.Length == 0 || compareIDs(s.FirstEntry.ID, id) > 0
}

// sample reads backwards from the newest entry to the last one seen.
func (s stream) sample(ctx context.Context, look *messaging.Look, limit int, budget int64) (*messaging.Sample, error) {
	key, seen := "sample "+s.name, "0-0"
	look.Recall(key, &seen)
	look.Note(key, seen)
	sample := &messaging.Sample{Restarted: compareIDs(seen, s.LastGeneratedID) > 0}
	if sample.Restarted {
		seen = "0-0"
	}
	holes := compareIDs(s.MaxDeletedEntryID, seen) > 0
	reached := seen == s.LastGeneratedID
	// Pages grow from one entry, so that large entries do not overrun the budget by much.
	for end, count := s.LastGeneratedID, 1; !reached && len(sample.Messages) < limit && budget > 0; count = min(2*count, page, limit-len(sample.Messages)) {
		entries, err := s.client.XRevRangeN(ctx, s.name, end, "("+seen, int64(count)).Result()
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			message := messaging.Message{ID: entry.ID, At: timeOf(entry.ID), Size: sizeOf(entry), AfterUnseen: holes}
			look.Identify(&message, func(field string) []byte {
				if value, ok := entry.Values[field].(string); ok {
					return []byte(value)
				}
				return nil
			})
			sample.Messages, budget, end = append(sample.Messages, message), budget-message.Size, "("+entry.ID
		}
		reached = len(entries) < count
	}
	if slices.Reverse(sample.Messages); len(sample.Messages) > 0 && (!reached || s.startsAfter(seen)) {
		sample.Messages[0].AfterUnseen = true
	}
	look.Note(key, s.LastGeneratedID)
	return sample, nil
}

func sizeOf(entry redis.XMessage) (size int64) {
	for field, value := range entry.Values {
		text, _ := value.(string)
		size += int64(len(field) + len(text))
	}
	return size
}

func splitID(id string) (millis, sequence uint64) {
	first, second, _ := strings.Cut(id, "-")
	millis, _ = strconv.ParseUint(first, 10, 64)
	sequence, _ = strconv.ParseUint(second, 10, 64)
	return millis, sequence
}

func compareIDs(a, b string) int {
	aMillis, aSequence := splitID(a)
	bMillis, bSequence := splitID(b)
	return cmp.Or(cmp.Compare(aMillis, bMillis), cmp.Compare(aSequence, bSequence))
}

// timeOf is zero for an id that a sender chose and that is plainly no time.
func timeOf(id string) time.Time {
	if millis, _ := splitID(id); millis > 1e12 && millis < 1e13 {
		return time.UnixMilli(int64(millis))
	}
	return time.Time{}
}
