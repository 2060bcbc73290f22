package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

// promptly is how soon after it was queued an alert's own end is too fresh to have been overtaken.
const promptly = time.Second

// correctStaleEnds finds the sends that told of an end although the alert fires
// again, and has been told so through another lane. It runs before those sends
// are recorded, so a crash only repeats it.
func (c *Courier) correctStaleEnds(ctx context.Context, batch []*lease) error {
	doubtful := slices.DeleteFunc(slices.Clone(batch), func(held *lease) bool { return !held.mayBeStaleEnd() })
	var keys []store.Key
	for _, held := range doubtful {
		keys = append(keys, held.key(kindLane))
		for _, m := range held.entry.members {
			if m.ended() {
				keys = append(keys, alertstore.StateKey(m.id))
			}
		}
	}
	if len(keys) == 0 {
		return nil
	}
	records, err := c.store.Read(ctx, keys)
	if err != nil {
		c.away.Store(true)
		return err
	}
	var said []alerts.Input
	for _, held := range doubtful {
		follows := decodeLane(records[0]).listedBesides(held.entry.id)
		for records = records[1:]; len(records) > 0 && records[0].Kind == alertstore.KindState; records = records[1:] {
			var alert alerts.Alert
			alertstore.Decode(&alert, alerts.ID(records[0].ID), records[0].Value, nil)
			if to, overtaken := held.overtakenBy(&alert); overtaken && !follows[alert.ID] {
				said = append(said, alerts.Input{Kind: alerts.Said, ID: alert.ID, To: to, Told: plugins.Resolved})
				held.attempt.corrected = true
			}
		}
	}
	c.say(ctx, said)
	return nil
}

func (l *lease) mayBeStaleEnd() bool {
	e := &l.entry
	return l.attempt.verdict == sent && !l.attempt.corrected && e.endsAny() &&
		(e.grouped || e.fallbackFor != "" || l.courier.store.Now().Sub(e.queuedAt) > promptly)
}

// overtakenBy returns the way by which this lane's notifier hears that an alert
// fires, unless that is this very group, whose next message will say so.
func (l *lease) overtakenBy(alert *alerts.Alert) (alerts.Destination, bool) {
	i := slices.IndexFunc(alert.Told, func(to alerts.Destination) bool { return to.Notifier == l.notifier })
	if i < 0 || alert.Phase != alerts.Firing {
		return alerts.Destination{}, false
	}
	return alert.Told[i], alert.Told[i].Group != l.subject
}
