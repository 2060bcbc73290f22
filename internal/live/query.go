package live

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

// ErrBadCursor reports a cursor that no page gave.
var ErrBadCursor = errors.New("the cursor is not one that a page gave")

// Query selects alerts. They come by priority, and within one the newest first.
type Query struct {
	Match labels.Matchers
	// Search holds words that must each be in the labels, the summary or the id, in any letter case.
	Search string
	// Ended selects the alerts that recently stopped firing, rather than those that fire.
	Ended bool
	// Keep, if set, must agree too. It is called without the index's lock.
	Keep func(*Entry) bool
	// Limit is 0 for all.
	Limit  int
	Cursor string
}

// Page is one page of a query's result.
type Page struct {
	Entries []Entry
	// Counts is for the whole result.
	Counts map[plugins.Priority]int
	// Next is the cursor of the next page, empty on the last.
	Next string
}

// place is an entry's position in the order, as it stood when it was selected.
type place struct {
	priority byte
	startsAt int64
	entry    *Entry
}

func (p place) compare(other place) int {
	if p.priority != other.priority || p.startsAt != other.startsAt {
		return cmp.Or(cmp.Compare(p.priority, other.priority), cmp.Compare(other.startsAt, p.startsAt))
	}
	return cmp.Compare(p.entry.ID, other.entry.ID)
}

// Select returns a page of alerts.
func (x *Index) Select(q Query) (Page, error) {
	after := place{entry: new(Entry)}
	if q.Cursor != "" {
		if _, err := fmt.Sscanf(q.Cursor, "P%c_%d_%s", &after.priority, &after.startsAt, &after.entry.ID); err != nil {
			return Page{}, ErrBadCursor
		}
	}
	words := strings.Fields(q.Search)
	var counts [5]int
	var best []place
	var cutoff *place
	for p, e := range x.walk(x.places(q.Ended)) {
		if !q.Match.Matches(e.Labels) || !e.mentions(words) || q.Keep != nil && !q.Keep(e) {
			continue
		}
		counts[p.priority-'0']++
		if p.compare(after) <= 0 || cutoff != nil && p.compare(*cutoff) > 0 {
			continue
		}
		if best = append(best, p); q.Limit > 0 && len(best) > 4*q.Limit {
			slices.SortFunc(best, place.compare)
			best, cutoff = best[:q.Limit+1], new(best[q.Limit])
		}
	}
	slices.SortFunc(best, place.compare)

	page := Page{Counts: map[plugins.Priority]int{}}
	for level, count := range counts {
		page.Counts[plugins.Priority(fmt.Sprint("P", level))] = count
	}
	if q.Limit > 0 && len(best) > q.Limit {
		best = best[:q.Limit]
		last := best[q.Limit-1]
		page.Next = fmt.Sprintf("P%c_%d_%s", last.priority, last.startsAt, last.entry.ID)
	}
	for _, p := range best {
		page.Entries = append(page.Entries, x.copyOf(p.entry))
	}
	return page, nil
}

func (x *Index) places(ended bool) []place {
	x.mu.RLock()
	defer x.mu.RUnlock()
	places := make([]place, 0, len(x.entries))
	for _, e := range x.entries {
		if (e.Phase != alerts.Firing) == ended {
			places = append(places, place{e.Priority[1], e.startsAt, e})
		}
	}
	return places
}

// walk yields a copy of each entry, good until the next. Entries and their labels lie
// all over memory, and reading a batch in a tight loop lets the waits for it overlap.
func (x *Index) walk(places []place) iter.Seq2[place, *Entry] {
	return func(yield func(place, *Entry) bool) {
		copies := make([]Entry, 128)
		var firstBytes byte
		for batch := range slices.Chunk(places, len(copies)) {
			x.mu.RLock()
			for i, p := range batch {
				copies[i] = *p.entry
			}
			x.mu.RUnlock()
			for i := range batch {
				if packed := copies[i].Labels.Packed(); packed != "" {
					firstBytes += packed[0] + packed[len(packed)-1]
				}
			}
			runtime.KeepAlive(firstBytes)
			for i, p := range batch {
				if !yield(p, &copies[i]) {
					return
				}
			}
		}
	}
}

func (x *Index) copyOf(e *Entry) Entry {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return *e
}

func (e *Entry) mentions(words []string) bool {
	for _, word := range words {
		if !containsFold(e.Labels.Packed(), word) && !containsFold(e.Summary, word) && !strings.HasPrefix(string(e.ID), word) {
			return false
		}
	}
	return true
}

// containsFold does not lower the text first, which for 100,000 alerts would take too long.
func containsFold(text, word string) bool {
	first, _ := utf8.DecodeRuneInString(word)
	for r := unicode.SimpleFold(first); ; r = unicode.SimpleFold(r) {
		for rest := text; ; rest = rest[1:] {
			at := strings.IndexRune(rest, r)
			if at < 0 || len(rest)-at < len(word) {
				break
			}
			if rest = rest[at:]; strings.EqualFold(rest[:len(word)], word) {
				return true
			}
		}
		if r == first {
			return false
		}
	}
}
