package heartbeats

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/times"
	"github.com/belfry-alerts/belfry/store"
)

const (
	checkInEvery = 5 * time.Second
	// longestPause is the time between two rounds past which a replica takes it that
	// it was suspended, and heard nothing.
	longestPause = time.Minute
	maxGaps      = 16
)

var listenersKey = store.Key{Kind: "heartbeat-listeners", ID: "all"}

// listeners is the one record in which replicas show that pings are being heard.
type listeners struct {
	// Until is the last check-in of any replica.
	Until time.Time `json:"until"`
	// Gaps are the times for which no replica has vouched, oldest first.
	Gaps []Span `json:"gaps,omitempty"`
}

// vouch adds that a replica has listened from since until now. A replica that starts
// opens a gap, and one that was running all along closes it again.
func (l *listeners) vouch(since, now time.Time) (opened bool) {
	for i, gap := range l.Gaps {
		if gap.To.After(since) {
			l.Gaps[i].To = since
		}
	}
	l.Gaps = slices.DeleteFunc(l.Gaps, func(gap Span) bool { return !gap.To.After(gap.From) })
	if opened = !l.Until.IsZero() && l.Until.Before(since); opened {
		l.Gaps = last(append(l.Gaps, Span{From: l.Until, To: since}), maxGaps)
	}
	l.Until = times.Later(l.Until, now)
	return opened
}

func (m *Monitor) checkIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now := m.store.Now()
	var all listeners
	var unsettled bool
	err := store.UpdateOne(ctx, m.store, []store.Key{listenersKey}, func(tx *store.Tx) {
		all = decode[listeners](tx.Get(listenersKey).Value)
		dataLost := all.Until.Before(m.watch.checkedIn)
		unsettled = all.vouch(m.watch.listening, now) || dataLost
		tx.Write(store.Put(listenersKey, encode(all)))
		tx.Lazy()
	})
	if err != nil {
		return err
	}
	if unsettled {
		m.settle()
	}
	if !slices.EqualFunc(all.Gaps, *m.gaps.Load(), func(a, b Span) bool { return a.To.Equal(b.To) }) {
		m.watch.reviewed = nil // the due times depend on the gaps
	}
	m.gaps.Store(&all.Gaps)
	m.watch.checkedIn = now
	return nil
}
