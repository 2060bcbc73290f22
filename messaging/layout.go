package messaging

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/belfry-alerts/belfry/internal/codec"
)

// layout follows a queue's partitions.
type layout struct {
	arrivals []Count
	// The count was last seen to change, from before, at changed.
	before  int
	changed time.Time
}

// judge reports a changed partition count, and returns each partition's keyed traffic since the last run.
func (l *layout) judge(d *diagnosis, about subject, queue *Queue) map[string]int64 {
	if len(queue.Arrivals) == 0 {
		return nil
	}
	// In the run that sees the change, only messages from before the last run surely predate it.
	cutoff, seenNow := l.changed, len(l.arrivals) > 0 && len(l.arrivals) != len(queue.Arrivals)
	if seenNow {
		l.before, l.changed, cutoff = len(l.arrivals), d.now, d.last.at
	}
	older := slices.IndexFunc(queue.Groups, func(group Group) bool {
		load := loadOf(group.Partitions, d.AllowedLag)
		return load.waiting && load.oldest.Before(cutoff) && (seenNow || !load.oldest.IsZero())
	})
	if older >= 0 {
		about.report(PartitionsChanged, fmt.Sprintf("It went from %d to %d partitions, and %s has older messages waiting.",
			l.before, len(queue.Arrivals), queue.Groups[older].Name), loadOf(queue.Groups[older].Partitions, d.AllowedLag).describe(d.now))
	} else if !seenNow {
		l.changed = time.Time{}
	}
	before, traffic := l.arrivals, map[string]int64{}
	// A producer may stay with one partition for as long as it takes to fill a batch.
	if l.arrivals = queue.Arrivals; queue.Unkeyed {
		return nil
	}
	for number, now := range queue.Arrivals[:min(len(queue.Arrivals), len(before))] {
		if then := before[number]; now.Known && then.Known && now.N > then.N {
			traffic[strconv.Itoa(number)] = now.N - then.N
		}
	}
	return traffic
}

func (l *layout) fields(c *codec.Codec) {
	codec.Int(c, &l.before)
	codec.Time(c, &l.changed)
	codec.List(c, &l.arrivals, (*Count).fields)
}
