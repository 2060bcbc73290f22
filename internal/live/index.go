// Package live is one replica's memory of the alerts that fire, on all replicas.
// It serves lists and inhibition, and is what the replica knows when Redis is
// away. While Redis answers, it never holds an alert back.
package live

import (
	"strings"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/alertstore"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const (
	// endedKept is how many alerts that have ended can still be found by name.
	endedKept   = 10_000
	summaryKept = 300
)

// Entry is what the index keeps of an alert.
type Entry struct {
	ID alerts.ID
	// Labels are as matchers see them.
	Labels   labels.Set
	Summary  string
	Priority plugins.Priority
	Phase    alerts.Phase
	Origin   alerts.Origin

	held       bool
	generation uint32
	// The times are in Unix milliseconds, 0 for none.
	startsAt, ackUntil, newsDue int64
	digest                      uint64
	version                     store.Version
	state                       []byte
}

// State returns the alert's state as this replica last saw it.
func (e *Entry) State() alerts.State {
	var alert alerts.Alert
	alertstore.Decode(&alert, e.ID, e.state, nil)
	return alert.State
}

// Alert returns the alert as far as it is remembered: its state, its labels and the start of its summary.
func (e *Entry) Alert() alerts.Alert {
	return alerts.Alert{ID: e.ID, State: e.State(), Body: alerts.Body{Labels: alerts.Unmatchable(e.Labels), Summary: e.Summary}}
}

// Acknowledged reports whether an acknowledgement is in force.
func (e *Entry) Acknowledged(now time.Time) bool { return now.UnixMilli() < e.ackUntil }

// Index is safe for concurrent use. Its writers must put states in the order in
// which the store held them.
type Index struct {
	mu      sync.RWMutex
	entries map[alerts.ID]*Entry
	// firing counts by name. held and own pick out the few entries that loops look at.
	firing    map[string]*int
	total     int
	held, own map[alerts.ID]*Entry
	// ended is a ring of the entries that no longer fire.
	ended         []*Entry
	endedNext     int
	causes        *causes
	generation    uint32
	learningUntil time.Time
	// muting counts the changes after which a held alert may be free.
	muting uint64
}

// New returns an empty index.
func New() *Index {
	return &Index{
		entries: map[alerts.ID]*Entry{}, firing: map[string]*int{},
		held: map[alerts.ID]*Entry{}, own: map[alerts.ID]*Entry{}, causes: newCauses(nil),
	}
}

// SetInhibit changes the inhibit rules.
func (x *Index) SetInhibit(inhibit []rules.Inhibit) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.causes = newCauses(inhibit)
	for _, e := range x.entries {
		if e.Phase == alerts.Firing {
			x.causes.add(e.ID, e.Labels)
		}
	}
	x.muting++
}

// Put remembers an alert, whose state is stored as the given bytes and version.
func (x *Index) Put(alert *alerts.Alert, state []byte, version store.Version) {
	x.mu.Lock()
	defer x.mu.Unlock()
	e := x.entries[alert.ID]
	if e != nil && e.version == version {
		e.generation = x.generation
		return
	}
	if e == nil || e.Phase != alert.Phase || e.digest != alert.Digest || e.Priority != alert.Priority || e.Origin != alert.Origin {
		x.remove(e)
		if alert.FirstHeard.IsZero() {
			return // it is unknown, or a resolve of something that never fired
		}
		e = x.add(alert)
	}
	e.generation, e.version, e.state = x.generation, version, state
	e.startsAt, e.ackUntil, e.newsDue = millis(alert.StartsAt), millis(alert.Ack.Until), millis(alert.NewsDue())
	switch held := alert.Held.Kind != alerts.NotMuted; {
	case held && !e.held:
		e.held, x.held[e.ID] = true, e
		x.muting++
	case !held && e.held:
		e.held = false
		delete(x.held, e.ID)
	}
}

func (x *Index) add(alert *alerts.Alert) *Entry {
	// One copy of the texts lets go of the request that they came in, and gives the collector less to follow.
	packed := alerts.Matchable(alert.Labels, alert.Priority).Packed()
	texts := string(alert.ID) + packed + alerts.Cut(alert.Summary, summaryKept)
	id, rest := texts[:len(alert.ID)], texts[len(alert.ID):]
	e := &Entry{
		ID: alerts.ID(id), Labels: labels.Unpack(rest[:len(packed)]), Summary: rest[len(packed):],
		Phase: alert.Phase, Origin: alert.Origin, digest: alert.Digest,
	}
	e.Priority = plugins.Priority(e.Labels.Get(labels.Priority))
	x.entries[e.ID] = e
	if e.Phase != alerts.Firing {
		x.keepEnded(e)
		return e
	}
	name := e.Labels.Get(labels.AlertName)
	if x.firing[name] == nil {
		x.firing[strings.Clone(name)] = new(int)
	}
	*x.firing[name]++
	x.total++
	if e.Origin == alerts.FromWatch || e.Origin == alerts.FromBelfry {
		x.own[e.ID] = e
	}
	x.causes.add(e.ID, e.Labels)
	return e
}

func (x *Index) keepEnded(e *Entry) {
	if len(x.ended) < endedKept {
		x.ended = append(x.ended, e)
		return
	}
	if oldest := x.ended[x.endedNext]; x.entries[oldest.ID] == oldest {
		delete(x.entries, oldest.ID)
	}
	x.ended[x.endedNext], x.endedNext = e, (x.endedNext+1)%endedKept
}

func (x *Index) remove(e *Entry) {
	if e == nil {
		return
	}
	delete(x.entries, e.ID)
	delete(x.held, e.ID)
	delete(x.own, e.ID)
	if e.Phase != alerts.Firing {
		return
	}
	name := e.Labels.Get(labels.AlertName)
	x.total--
	if *x.firing[name]--; *x.firing[name] == 0 {
		delete(x.firing, name)
	}
	if x.causes.remove(e.ID, e.Labels) {
		x.muting++
	}
}

// BeginReload starts a reading of all alerts. Until it ends, or until the given
// time, an alert that could be inhibited waits for its cause to be read.
func (x *Index) BeginReload(patience time.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.generation++
	x.learningUntil = patience
}

// EndReload returns the firing alerts that were not put since BeginReload, and forgets the other such.
func (x *Index) EndReload() (missing []alerts.ID) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, e := range x.entries {
		if e.generation != x.generation && e.Phase == alerts.Firing {
			missing = append(missing, e.ID)
		} else if e.generation != x.generation {
			x.remove(e)
		}
	}
	x.learningUntil = time.Time{}
	x.muting++
	return missing
}

// Get returns a copy of an alert's entry.
func (x *Index) Get(id alerts.ID) (Entry, bool) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if e := x.entries[id]; e != nil {
		return *e, true
	}
	return Entry{}, false
}

// Has reports whether the index holds this version of an alert.
func (x *Index) Has(id alerts.ID, version store.Version) bool {
	e, ok := x.Get(id)
	return ok && e.version == version
}

// Count returns how many alerts of a name fire.
func (x *Index) Count(name string) int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if count := x.firing[name]; count != nil {
		return *count
	}
	return 0
}

// Total returns how many alerts fire.
func (x *Index) Total() int {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.total
}

// Muting changes whenever a held alert may have become free by a change of causes, or a new one is held.
func (x *Index) Muting() uint64 {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.muting
}

// Learning reports whether a reading of all alerts is under way, so that causes may be unknown.
func (x *Index) Learning(now time.Time) bool {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return now.Before(x.learningUntil)
}

// Held returns the firing alerts that owe a notification which is muted.
func (x *Index) Held() []Entry { return x.copies(x.held, func(*Entry) bool { return true }) }

// Own returns Belfry's own firing alerts.
func (x *Index) Own() []Entry { return x.copies(x.own, func(*Entry) bool { return true }) }

// NewsDue returns the alerts for which time may call for a message by now.
func (x *Index) NewsDue(now time.Time) []Entry {
	return x.copies(x.entries, func(e *Entry) bool { return e.newsDue != 0 && e.newsDue <= now.UnixMilli() })
}

func (x *Index) copies(from map[alerts.ID]*Entry, keep func(*Entry) bool) (list []Entry) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	for _, e := range from {
		if keep(e) {
			list = append(list, *e)
		}
	}
	return list
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}
