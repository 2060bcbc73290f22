package delivery

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

const (
	kindLane = "lane"
	// laneQueues is followed by a priority and a notifier. With a queue for each,
	// a dead notifier or a backlog of P4s stands in nobody's way.
	laneQueues = "lane/"
	// idleQueue holds empty lanes that remember something about an open incident.
	idleQueue = "idle-lanes"
	idleLife  = 30 * 24 * time.Hour

	entriesPerAlert = 10
	// A group's entries each list all its members, so it keeps fewer.
	entriesPerGroup = 3
)

// address names a lane or a group: a notifier, and an alert's or a group's id.
type address struct {
	notifier string
	subject  alerts.ID
}

func addressOf(id alerts.ID, to alerts.Destination) address {
	return address{to.Notifier, cmp.Or(to.Group, id)}
}

func parseAddress(id string) address {
	subject, notifier, _ := strings.Cut(id, "/")
	return address{notifier, alerts.ID(subject)}
}

func (a address) key(kind string) store.Key {
	return store.Key{Kind: kind, ID: string(a.subject) + "/" + a.notifier}
}

// lane is the queue of one notifier for one alert or group. One replica at a
// time holds it and sends its entries in order.
type lane struct {
	address
	key store.Key
	// storedIn is the queue that held the lane when it was read.
	storedIn string

	entries []entry
	// holder is the token of the lease, which lasts until leaseUntil.
	holder     store.Version
	leaseUntil time.Time

	failures              int
	failingSince, nextTry time.Time
	lastError             string

	// receipt is what the notifier remembers of this incident.
	receipt []byte
	// fellBackTo names a fallback that heard of this incident, and so is owed its end.
	fellBackTo      string
	fellBackInBurst bool
}

func (l *lane) Fields(c *codec.Codec) {
	codec.List(c, &l.entries, (*entry).Fields)
	codec.Int(c, &l.holder)
	codec.Time(c, &l.leaseUntil)
	codec.Int(c, &l.failures)
	codec.Time(c, &l.failingSince)
	codec.Time(c, &l.nextTry)
	codec.Text(c, &l.lastError)
	receipt := string(l.receipt)
	if codec.Text(c, &receipt); receipt != "" {
		l.receipt = []byte(receipt)
	}
	codec.Text(c, &l.fellBackTo)
	codec.Bool(c, &l.fellBackInBurst)
}

func decodeLane(record store.Record) *lane {
	l := &lane{address: parseAddress(record.ID), key: record.Key}
	if codec.Decode(record.Value, l) != nil {
		*l = lane{address: l.address, key: l.key} // so that what comes next is sent
	}
	l.storedIn = l.queue()
	return l
}

func getLane(tx *store.Tx, at address) *lane { return decodeLane(tx.Get(at.key(kindLane))) }

// save writes the lane with its due time, or deletes it, and returns what it wrote.
func (l *lane) save(tx *store.Tx, now time.Time) store.Record {
	queue := l.queue()
	if l.storedIn != "" && l.storedIn != queue {
		tx.Write(store.Unschedule(l.storedIn, l.key.ID))
	}
	if l.storedIn = queue; queue == "" {
		tx.Write(store.Delete(l.key))
		return store.Record{Key: l.key}
	}
	value := codec.Encode(l)
	tx.Write(store.Put(l.key, value), store.Schedule(queue, l.key.ID, l.due(now)))
	return store.Record{Key: l.key, Value: value, Version: tx.ID()}
}

func (l *lane) queue() string {
	switch {
	case len(l.entries) > 0:
		return laneQueues + string(l.priority()) + "/" + l.notifier
	case l.receipt != nil || l.fellBackTo != "":
		return idleQueue
	default:
		return ""
	}
}

// parseLaneQueue is the inverse of queue for a lane with entries.
func parseLaneQueue(queue string) (priority plugins.Priority, notifier string, ok bool) {
	rest, ok := strings.CutPrefix(queue, laneQueues)
	level, notifier, _ := strings.Cut(rest, "/")
	return plugins.Priority(level), notifier, ok
}

func (l *lane) priority() plugins.Priority {
	highest := plugins.P4
	for i := range l.entries {
		if priority := l.entries[i].priority(); priority.Above(highest) {
			highest = priority
		}
	}
	return highest
}

func (l *lane) leased(now time.Time) bool { return l.holder != 0 && now.Before(l.leaseUntil) }

func (l *lane) due(now time.Time) time.Time {
	switch fallbackAt := l.failingSince.Add(fallbackAfter); {
	case len(l.entries) == 0:
		return now.Add(idleLife)
	case l.leased(now):
		return l.leaseUntil
	case l.nextTry.IsZero():
		return l.entries[0].queuedAt
	case fallbackAt.After(now) && fallbackAt.Before(l.nextTry):
		return fallbackAt
	default:
		return l.nextTry
	}
}

// push adds an entry, and folds the middle of a lane that has grown too long.
func (l *lane) push(e entry) {
	l.entries = append(l.entries, e)
	if e.priority() == plugins.P0 {
		l.nextTry = time.Time{}
	}
	limit := entriesPerAlert
	if e.grouped {
		limit = entriesPerGroup
	}
	if len(l.entries) <= limit {
		return
	}
	// The first entry may be on its way.
	victim := len(l.entries) / 2
	for i := 1; i < len(l.entries)-1; i++ {
		if l.foldCost(i) < l.foldCost(victim) {
			victim = i
		}
	}
	l.entries[victim+1].absorb(&l.entries[victim])
	l.entries = slices.Delete(l.entries, victim, victim+1)
}

// foldCost ranks the harm of folding an entry into the next. Bad news inside an
// end is the worst, since a notifier may have opted out of ends. Then comes a P0.
func (l *lane) foldCost(i int) int {
	switch e := &l.entries[i]; {
	case e.status() == plugins.Firing && l.entries[i+1].status() == plugins.Resolved:
		return 2
	case e.priority() == plugins.P0:
		return 1
	default:
		return 0
	}
}

func (l *lane) holds(entryID uint64) bool {
	return slices.ContainsFunc(l.entries, func(e entry) bool { return e.id == entryID })
}

// listedBesides returns the alerts that the lane's other entries tell of.
func (l *lane) listedBesides(entryID uint64) map[alerts.ID]bool {
	listed := map[alerts.ID]bool{}
	for _, e := range l.entries {
		for i := 0; i < len(e.members) && e.id != entryID; i++ {
			listed[e.members[i].id] = true
		}
	}
	return listed
}

// pop removes an entry that is done with, and forgets an incident that it ends.
func (l *lane) pop(done *entry) {
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return e.id == done.id })
	if done.status() == plugins.Resolved {
		l.receipt = nil
	}
}

func (l *lane) clearFailures() {
	l.failures, l.failingSince, l.nextTry, l.lastError = 0, time.Time{}, time.Time{}, ""
}

func (l *lane) release() { l.holder, l.leaseUntil = 0, time.Time{} }
