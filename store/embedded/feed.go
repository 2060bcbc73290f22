package embedded

import (
	"context"

	"github.com/belfry-alerts/belfry/store"
)

const (
	feedSize = 1 << 15
	feedPage = 1000
)

// feed is a ring of the newest announcements.
type feed struct {
	ring []store.Change
	end  int
}

func (f *feed) add(c store.Change) {
	if len(f.ring) < feedSize {
		f.ring = append(f.ring, c)
	} else {
		f.ring[f.end%feedSize] = c
	}
	f.end++
}

// Changes implements store.Store. A cursor from before a restart is Lost.
func (s *Store) Changes(ctx context.Context, cursor string) (store.Feed, error) {
	from, ours := s.position(cursor)
	if err := s.lock(ctx); err != nil {
		return store.Feed{}, err
	}
	defer s.mu.Unlock()
	f := &s.feed
	if !ours || from > f.end || from < f.end-len(f.ring) {
		return store.Feed{Cursor: s.cursor(f.end), Lost: true}, nil
	}
	to := min(from+feedPage, f.end)
	changes := make([]store.Change, to-from)
	for i := range changes {
		changes[i] = f.ring[(from+i)%feedSize]
	}
	return store.Feed{Changes: changes, Cursor: s.cursor(to), More: to < f.end}, nil
}
