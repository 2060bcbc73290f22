package delivery

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

// member is an alert as it stood when a notification was queued.
type member struct {
	id               alerts.ID
	phase            alerts.Phase
	priority         plugins.Priority
	startsAt, endsAt time.Time
	ackedBy, ackNote string
	// news says that the notification is about this member, and does not just list it.
	news bool
	// own marks an alert about Belfry: failing to deliver it raises no other.
	own bool
	// body is empty in a group, which reads it when it sends.
	body alerts.Body
}

func memberOf(a *alerts.Alert) member {
	m := member{
		id: a.ID, phase: a.Phase, priority: a.Priority, startsAt: a.StartsAt,
		ackedBy: a.Ack.By, ackNote: a.Ack.Note, news: true, own: a.Origin == alerts.FromBelfry, body: a.Body,
	}
	if m.ended() {
		m.endsAt = a.EndsAt
	}
	return m
}

func (m *member) ended() bool { return m.phase.Status() == plugins.Resolved }

// rank puts bad news before good, and both before the members that are only listed.
func (m *member) rank() int {
	switch {
	case !m.news:
		return 2
	case m.ended():
		return 1
	default:
		return 0
	}
}

func (m *member) Fields(c *codec.Codec) {
	codec.Text(c, &m.id)
	codec.Int(c, &m.phase)
	alerts.PriorityField(c, &m.priority)
	codec.Time(c, &m.startsAt)
	codec.Time(c, &m.endsAt)
	codec.Text(c, &m.ackedBy)
	codec.Text(c, &m.ackNote)
	codec.Bool(c, &m.news)
	codec.Bool(c, &m.own)
	m.body.Fields(c)
}

// entry is one notification that waits in a lane.
type entry struct {
	// id is the idempotency key.
	id          uint64
	reason      plugins.Reason
	queuedAt    time.Time
	members     []member
	grouped     bool
	groupLabels labels.Set
	// folded counts the entries that were dropped just before this one.
	folded      int
	fallbackFor string
	// also names the other notifiers that have this entry, so that no fallback gets it twice.
	also []string
}

func newEntry(reason plugins.Reason, now time.Time, members ...member) entry {
	return entry{id: rand.Uint64(), reason: reason, queuedAt: now, members: members}
}

func (e *entry) Fields(c *codec.Codec) {
	codec.Int(c, &e.id)
	codec.Text(c, &e.reason)
	codec.Time(c, &e.queuedAt)
	codec.List(c, &e.members, (*member).Fields)
	c.Require(len(e.members) > 0)
	codec.Bool(c, &e.grouped)
	alerts.LabelsField(c, &e.groupLabels)
	codec.Int(c, &e.folded)
	codec.Text(c, &e.fallbackFor)
	codec.Texts(c, &e.also)
}

func (e *entry) priority() plugins.Priority {
	highest := plugins.P4
	for i := range e.members {
		if e.members[i].priority.Above(highest) {
			highest = e.members[i].priority
		}
	}
	return highest
}

func (e *entry) status() plugins.Status {
	for i := range e.members {
		if !e.members[i].ended() {
			return plugins.Firing
		}
	}
	return plugins.Resolved
}

func (e *entry) endsAny() bool {
	return slices.ContainsFunc(e.members, func(m member) bool { return m.ended() })
}

func (e *entry) isOwn() bool {
	return !slices.ContainsFunc(e.members, func(m member) bool { return !m.own })
}

// absorb makes e stand for an earlier entry too, keeping whatever news that had
// about members of a group.
func (e *entry) absorb(earlier *entry) {
	e.folded += earlier.folded + 1
	at := make(map[alerts.ID]int, len(e.members))
	for i := range e.members {
		at[e.members[i].id] = i
	}
	e.members = slices.Clone(e.members)
	for _, m := range earlier.members {
		if i, listed := at[m.id]; listed {
			e.members[i].news = e.members[i].news || m.news
		} else if m.news {
			e.members = append(e.members, m)
		}
	}
}
