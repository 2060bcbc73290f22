package redis

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/store"
)

// Take implements store.Store.
func (s *Store) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	args := append(make([]any, 0, 1+2*len(wants)), hold.Milliseconds())
	for _, want := range wants {
		args = append(args, s.names.key(queueKey(want.Queue)), max(want.Limit, 0))
	}
	reply, err := s.run(ctx, takeScript, s.baseKeys, args...)
	if err != nil {
		return nil, err
	}
	taken := make([]store.Taken, len(wants))
	for i := range taken {
		if next, ok := reply[2*i].(int64); ok {
			taken[i].Next = time.UnixMilli(next)
		}
		ids, _ := reply[2*i+1].([]any)
		taken[i].IDs = slices.Grow(taken[i].IDs, len(ids))
		for _, id := range ids {
			taken[i].IDs = append(taken[i].IDs, id.(string))
		}
	}
	return taken, nil
}

// Queues implements store.Store. The queues come sorted by name.
func (s *Store) Queues(ctx context.Context) ([]store.Queue, error) {
	reply, err := s.run(ctx, queuesScript, s.baseKeys, s.names.key(queuesKey), s.names.key(queueKey("")))
	var queues []store.Queue
	for _, row := range reply {
		row := row.([]any)
		queues = append(queues, store.Queue{Name: row[0].(string), Len: int(row[1].(int64)), Earliest: time.UnixMilli(row[2].(int64))})
	}
	slices.SortFunc(queues, func(a, b store.Queue) int { return strings.Compare(a.Name, b.Name) })
	return queues, err
}
