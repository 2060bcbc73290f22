package delivery

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

// fallBack gives a failing lane's entries to the notifier's fallback as well.
func (c *Courier) fallBack(w *work, l *lane, atOnce bool) {
	notifier := c.d.notifier(l.notifier)
	if l.failures == 0 || notifier == nil || notifier.Fallback == "" {
		return
	}
	if atOnce || l.priority() == plugins.P0 || w.now.Sub(l.failingSince) >= fallbackAfter {
		for i := range l.entries {
			c.copyTo(w, l, i, notifier.Fallback)
		}
	}
}

// finishFallback tells a fallback of the end of what it heard, although the notifier works again.
func (c *Courier) finishFallback(w *work, l *lane, done *entry) {
	if l.fellBackTo != "" && done.endsAny() {
		if i := slices.IndexFunc(l.entries, func(e entry) bool { return e.id == done.id }); i >= 0 {
			c.copyTo(w, l, i, l.fellBackTo)
		}
	}
}

// copyTo gives a fallback one entry, unless it has that or a later one already.
func (c *Courier) copyTo(w *work, l *lane, index int, fallback string) {
	e := &l.entries[index]
	has := func(e entry) bool { return slices.Contains(e.also, fallback) }
	if slices.ContainsFunc(l.entries[index:], has) || e.reason == plugins.ReasonAcknowledged || toldDirectly(w.tx, l, e, fallback) {
		return
	}
	if e.reason == plugins.ReasonCorrection && !e.grouped && !e.endsAny() && l.fellBackTo == fallback {
		return // it was the notifier that heard wrong, and the fallback knows that it fires
	}
	// If this were lost, the notifier might take the repeat, and the fallback never hear the end.
	w.durable = w.durable || l.fellBackTo != fallback
	duplicate := *e
	duplicate.id, duplicate.queuedAt = e.id^xxhash.Sum64String(fallback), w.now // the same key, whoever copies it
	duplicate.fallbackFor, duplicate.also = l.notifier, append(slices.Clip(e.also), l.notifier)
	e.also = append(slices.Clip(e.also), fallback)
	if !c.joinBurst(w, l, e, fallback) {
		c.push(w, address{fallback, l.subject}, duplicate)
	}
	c.note(w, e, alerts.Event{Kind: alerts.EventFellBack, Who: fallback, Text: l.notifier})
	if l.fellBackTo = fallback; e.status() == plugins.Resolved {
		l.fellBackTo, l.fellBackInBurst = "", false
	}
}

// joinBurst gives an entry to the fallback's burst group if that is its place, and reports whether it is.
func (c *Courier) joinBurst(w *work, l *lane, e *entry, fallback string) bool {
	notifier := c.d.notifier(fallback)
	if e.grouped || notifier == nil || len(e.members) == 0 {
		return false
	}
	m := e.members[0]
	if m.priority == plugins.P0 && !m.ended() {
		l.fellBackInBurst = false
	} else if l.fellBackTo == "" && notifier.Burst > 0 && !m.ended() {
		l.fellBackInBurst = Bursting(w.tx, w.now, notifier, m.body.Name())
	}
	if !l.fellBackInBurst {
		return false
	}
	if !m.ended() {
		m.phase = alerts.Lapsed // told as firing and then let go, since no lapse would reach this group
	}
	burst := alerts.BurstNotice(fallback, m.body.Labels, 0)
	c.join(w, addressOf(m.id, burst.To), change{member: m, reason: e.reason, at: w.now, grouping: burst.Grouping})
	return true
}

// toldDirectly reports whether a notifier hears of the alert's latest occurrence anyway, as after an escalation.
// A group's members share their route, so the first speaks for all.
func toldDirectly(tx *store.Tx, l *lane, e *entry, notifier string) bool {
	// A group that the fallback has begun to hear of this way must be told to its end.
	if len(e.members) == 0 || e.grouped && l.fellBackTo == notifier {
		return false
	}
	id, to := e.members[0].id, alerts.Destination{Notifier: notifier}
	if e.grouped {
		to.Group = l.subject
	}
	var alert alerts.Alert
	alertstore.Decode(&alert, id, tx.Get(alertstore.StateKey(id)).Value, nil)
	if !e.grouped && isNewP0(e.reason, e.priority()) && alert.Phase == alerts.Firing && !alert.ToldAt.After(e.queuedAt) {
		return false // this is the latest word, and knowing that it fires is not enough
	}
	// Burst groups share their id among notifiers, but not their members.
	return slices.Contains(alert.Told, to) && (!e.grouped || alerts.BurstNotice(notifier, e.groupLabels, 0).To != to)
}

// isNewP0 reports whether a message tells of a P0 that comes after the alert was first told.
func isNewP0(reason plugins.Reason, priority plugins.Priority) bool {
	return priority == plugins.P0 && (reason == plugins.ReasonRaisedAgain || reason == plugins.ReasonPriorityRose)
}
