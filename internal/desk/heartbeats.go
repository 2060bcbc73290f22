package desk

import (
	"context"
	"slices"
	"strings"

	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/runner"
)

// ListHeartbeats returns a page of heartbeats, as jobs and checks give theirs.
func (d *Desk) ListHeartbeats(ctx context.Context, q runner.Query) (Page[heartbeats.Summary], error) {
	all, err := d.Heartbeats.List(ctx)
	if err != nil {
		return Page[heartbeats.Summary]{}, err
	}
	search := strings.ToLower(q.Search)
	all = slices.DeleteFunc(all, func(h heartbeats.Summary) bool { return !strings.Contains(strings.ToLower(h.Name), search) })
	slices.SortFunc(all, func(a, b heartbeats.Summary) int { return strings.Compare(a.Name, b.Name) })
	return pageOf(all, Paging{q.After, q.Limit}, func(h heartbeats.Summary) string { return h.Name })
}
