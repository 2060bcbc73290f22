package delivery

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/store"
)

// NotifierStatus is how a notifier's work stands. The counts are for all replicas,
// the rest is what this one has seen.
type NotifierStatus struct {
	Name string `json:"name"`
	// Type is empty for a notifier that has work but is not in this replica's rules.
	Type string `json:"type"`
	// Waiting counts the lanes with something to send, the first due since OldestDue.
	Waiting      int       `json:"waiting"`
	OldestDue    time.Time `json:"oldest_due,omitzero"`
	DeadLetters  int       `json:"dead_letters"`
	LastSuccess  time.Time `json:"last_success,omitzero"`
	FailingSince time.Time `json:"failing_since,omitzero"`
	LastError    string    `json:"last_error,omitempty"`
}

// Status describes every notifier as of the last poll, by name.
func (d *Dispatcher) Status() []NotifierStatus {
	all := map[string]*NotifierStatus{}
	of := func(name string) *NotifierStatus {
		if all[name] == nil {
			all[name] = &NotifierStatus{Name: name}
		}
		return all[name]
	}
	for _, notifier := range d.rules.Load().Notifiers {
		of(notifier.Name).Type = notifier.Type.Name
	}
	for _, c := range d.couriers {
		if queues := c.queues.Load(); queues != nil {
			for _, queue := range *queues {
				count(queue, of)
			}
		}
	}
	var list []NotifierStatus
	for _, name := range slices.Sorted(maps.Keys(all)) {
		o, status := d.outlet(name), all[name]
		o.mu.Lock()
		if status.LastSuccess = o.health.lastSuccess; o.health.failingFor() > 0 && status.Waiting > 0 {
			status.FailingSince, status.LastError = o.health.failingSince, o.health.lastError
		}
		o.mu.Unlock()
		list = append(list, *status)
	}
	return list
}

func count(queue store.Queue, of func(string) *NotifierStatus) {
	if notifier, ok := strings.CutPrefix(queue.Name, deadQueues); ok && notifier != "" {
		of(notifier).DeadLetters += queue.Len
		return
	}
	_, notifier, isLanes := parseLaneQueue(queue.Name)
	if isLanes {
		of(notifier).Waiting += queue.Len
	} else if notifier, isLanes = strings.CutPrefix(queue.Name, groupQueues); !isLanes {
		return
	}
	if status := of(notifier); status.OldestDue.IsZero() || queue.Earliest.Before(status.OldestDue) {
		status.OldestDue = queue.Earliest
	}
}

// Backlog is what waits to be sent to one notifier about one alert.
type Backlog struct {
	Notifier string `json:"notifier"`
	Entries  int    `json:"entries"`
	// LastError and NextTry are set if the last try failed.
	LastError string    `json:"last_error,omitempty"`
	NextTry   time.Time `json:"next_try,omitzero"`
}

// Backlogs returns what still waits for those who are to hear of an alert.
func (d *Dispatcher) Backlogs(ctx context.Context, alert *alerts.Alert) ([]Backlog, error) {
	var keys []store.Key
	for _, to := range alert.Told {
		keys = append(keys, addressOf(alert.ID, to).key(kindLane))
	}
	records, err := d.mainCourier().store.Read(ctx, keys)
	var backlogs []Backlog
	for _, record := range records {
		if l := decodeLane(record); len(l.entries) > 0 {
			backlogs = append(backlogs, Backlog{l.notifier, len(l.entries), l.lastError, l.nextTry})
		}
	}
	return backlogs, err
}

// Members returns the firing members of the group with this id, or nothing if there is no such group.
func (d *Dispatcher) Members(ctx context.Context, subject alerts.ID) ([]alerts.ID, error) {
	var keys []store.Key
	for _, notifier := range d.rules.Load().Notifiers {
		keys = append(keys, address{notifier.Name, subject}.key(kindGroup))
	}
	records, err := d.mainCourier().store.Read(ctx, keys)
	var ids []alerts.ID
	for _, record := range records {
		for _, s := range decodeGroup(record).seats {
			if s.announced && !s.ended() {
				ids = append(ids, s.id)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}
