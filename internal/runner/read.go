package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/store"
)

// ErrUnavailable reports that an answer needs the store, which is away.
var ErrUnavailable = errors.New("the store cannot be reached")

// The number of names on a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Query picks a page of names, in alphabetical order.
type Query struct {
	// Search is a part of the name, in any letter case.
	Search string `json:"search,omitempty"`
	// After is the Next of the page before.
	After string `json:"after,omitempty"`
	Limit int    `json:"limit,omitempty"`
}

// Page is some of what fits a query.
type Page[T any] struct {
	Items []T `json:"items"`
	// Total counts all that fit, on every page.
	Total int `json:"total"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}

// Find returns the names that a query asks for.
func (c *Core[S]) Find(q Query) (page Page[string]) {
	search, limit := strings.ToLower(strings.TrimSpace(q.Search)), min(cmp.Or(max(q.Limit, 0), DefaultLimit), MaxLimit)
	for _, name := range c.Names() {
		if !strings.Contains(strings.ToLower(name), search) {
			continue
		}
		switch page.Total++; {
		case name <= q.After:
		case len(page.Items) < limit:
			page.Items = append(page.Items, name)
		default:
			page.Next = page.Items[limit-1]
		}
	}
	return page
}

// States reads the stored state of each name.
func (c *Core[S]) States(ctx context.Context, names ...string) ([]S, error) {
	keys, states := make([]store.Key, len(names)), make([]S, len(names))
	for i, name := range names {
		keys[i] = c.key(name)
	}
	records, err := c.Store.Read(ctx, keys)
	if err != nil {
		return nil, Unavailable(err)
	}
	for i, stored := range records {
		states[i] = c.decode(names[i], stored.Value).state
	}
	return states, nil
}

// ReadLog decodes the newest n entries of a log, oldest first. It leaves out any that is damaged.
func ReadLog[T any, P interface {
	*T
	codec.Record
}](ctx context.Context, s store.Store, key store.Key, n int) ([]T, error) {
	values, err := s.ReadLog(ctx, key, -n, -1)
	if err != nil {
		return nil, Unavailable(err)
	}
	entries := make([]T, 0, len(values))
	for _, value := range values {
		if entry := new(T); codec.Decode(value, P(entry)) == nil {
			entries = append(entries, *entry)
		}
	}
	return entries, nil
}

// Unavailable marks an error of the store as ErrUnavailable.
func Unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }
