package silences

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/store"
)

// Kind is the kind of a silence's record. Writes to one are announced.
const Kind = "silence"

// Changed is a record that is put with every change to what mutes alerts. A
// replica that reads a new version of it must catch up before it decides.
var Changed = store.Key{Kind: "meta", ID: "muting"}

// Book is a replica's copy of the silences. Wherever two copies of one differ,
// the later update wins: that one rule puts silences back into a Redis that lost
// them, and saves those that were set while it was away.
type Book struct {
	main store.Store
	// spare keeps the copy across a restart. It is nil if main is local.
	spare store.Store

	mu  sync.Mutex
	all map[string]*Silence
	// unsaved has the ids that main is not known to hold in their latest form.
	unsaved map[string]bool
	// index covers what has not expired. It is built when it is first needed.
	index   atomic.Pointer[labels.Index[*Silence]]
	changes atomic.Uint64
}

// NewBook returns a book with the copies that spare holds.
func NewBook(ctx context.Context, main, spare store.Store) (*Book, error) {
	b := &Book{main: main, spare: spare, all: map[string]*Silence{}, unsaved: map[string]bool{}}
	if spare == nil {
		return b, nil
	}
	for page, err := range store.Pages(ctx, spare, Kind) {
		if err != nil {
			return nil, err
		}
		b.learn(decodeAll(page))
	}
	return b, nil
}

// now is to the millisecond, like the engine's.
func (b *Book) now() time.Time { return b.main.Now().Truncate(time.Millisecond).UTC() }

// Changes counts the changes to the copy.
func (b *Book) Changes() uint64 { return b.changes.Load() }

// Muting returns the active silences that match, the one that ends last first.
func (b *Book) Muting(matchable labels.Set, now time.Time) []*Silence {
	index := b.index.Load()
	if index == nil {
		index = b.buildIndex(now)
	}
	found := slices.DeleteFunc(index.Matching(matchable, nil), func(s *Silence) bool { return s.State(now) != Active })
	slices.SortFunc(found, func(a, b *Silence) int { return cmp.Or(b.EndsAt.Compare(a.EndsAt), cmp.Compare(a.ID, b.ID)) })
	return found
}

func (b *Book) buildIndex(now time.Time) *labels.Index[*Silence] {
	b.mu.Lock()
	defer b.mu.Unlock()
	index := labels.NewIndex[*Silence]()
	for _, s := range b.all {
		if s.State(now) != Expired {
			index.Add(s.compiled, s)
		}
	}
	b.index.Store(index)
	return index
}

// Get returns a silence, which must not be modified, or ErrNotFound.
func (b *Book) Get(id string) (*Silence, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if s := b.all[id]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("%w: %.100q", ErrNotFound, id)
}

// List returns the active silences, then the pending and the expired ones, each by nearest end.
func (b *Book) List() []*Silence {
	b.mu.Lock()
	list := slices.Collect(maps.Values(b.all))
	b.mu.Unlock()
	now := b.main.Now()
	rank := map[State]int{Active: 0, Pending: 1, Expired: 2}
	slices.SortFunc(list, func(x, y *Silence) int {
		return cmp.Or(rank[x.State(now)]-rank[y.State(now)], cmp.Compare(x.EndsAt.Sub(now).Abs(), y.EndsAt.Sub(now).Abs()), cmp.Compare(x.ID, y.ID))
	})
	return list
}

// Set saves a new silence, or changes the one with s.ID. If that has expired or
// has other matchers, it is ended and a new one takes its place.
func (b *Book) Set(ctx context.Context, s Silence) (*Silence, error) {
	now := b.now()
	if err := s.validate(now); err != nil {
		return nil, err
	}
	s.UpdatedAt, s.KeepUntil, s.ExpiredBy = now, s.EndsAt.Add(retention), ""
	if s.StartsAt.Before(now) {
		s.StartsAt = now
	}
	changed := []*Silence{&s}
	if s.ID != "" {
		old, err := b.Get(s.ID)
		if err != nil {
			return nil, err
		}
		if old.State(now) != Expired && slices.Equal(old.Matchers, s.Matchers) {
			if s.succeed(old); old.State(now) == Active && s.State(now) == Active {
				s.StartsAt = old.StartsAt
			}
			return &s, b.change(ctx, changed)
		}
		changed = append(changed, old.expired(s.CreatedBy, now))
	}
	if b.live(now) >= maxLive {
		return nil, fmt.Errorf("%w: %d silences are in force or pending, which is the limit", ErrInvalid, maxLive)
	}
	s.ID = uuid.NewString()
	return &s, b.change(ctx, changed)
}

// Expire ends a silence now.
func (b *Book) Expire(ctx context.Context, id, by string) error {
	s, err := b.Get(id)
	if err != nil {
		return err
	}
	return b.change(ctx, []*Silence{s.expired(by, b.now())})
}

func (s *Silence) expired(by string, now time.Time) *Silence {
	if s.State(now) == Expired {
		return s
	}
	ended := *s
	ended.EndsAt, ended.UpdatedAt, ended.ExpiredBy = now, now, by
	if ended.succeed(s); s.State(now) == Pending {
		ended.StartsAt = now
	}
	return &ended
}

// succeed makes s win over an older form of itself, even if the clock has gone back.
func (s *Silence) succeed(old *Silence) {
	if !s.UpdatedAt.After(old.UpdatedAt) {
		s.UpdatedAt = old.UpdatedAt.Add(time.Microsecond)
	}
	if old.KeepUntil.After(s.KeepUntil) {
		s.KeepUntil = old.KeepUntil
	}
}

func (b *Book) live(now time.Time) (count int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.all {
		if s.State(now) != Expired {
			count++
		}
	}
	return count
}

// change keeps silences in main or, failing that, in the spare until main is back.
func (b *Book) change(ctx context.Context, changed []*Silence) error {
	err := b.saveToMain(ctx, changed)
	if err != nil && (b.spare == nil || b.saveCopies(ctx, changed, false) != nil) {
		return err
	}
	b.learn(changed)
	if err == nil {
		_ = b.saveCopies(ctx, changed, true) // main has them, and memory has the copy
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range changed {
		b.unsaved[s.ID] = true
	}
	return nil
}

// learn takes in the silences that are later than the copy's, and returns those.
func (b *Book) learn(list []*Silence) (news []*Silence) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range list {
		if known := b.all[s.ID]; known == nil || s.UpdatedAt.After(known.UpdatedAt) {
			b.all[s.ID], news = s, append(news, s)
		}
	}
	if len(news) > 0 {
		b.index.Store(nil)
		b.changes.Add(1)
	}
	return news
}

func decodeAll(records []store.Record) (list []*Silence) {
	for _, record := range records {
		// One that cannot be read mutes nothing, which is the safe side.
		if s := new(Silence); json.Unmarshal(record.Value, s) == nil && s.compile() == nil {
			list = append(list, s)
		}
	}
	return list
}
