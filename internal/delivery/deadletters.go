package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/codec"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/store"
)

const (
	kindDead = "dead"
	// deadQueues is followed by a notifier, or by nothing for alerts about Belfry,
	// whose dead letters raise no alert.
	deadQueues = "dead/"
	deadLife   = 30 * 24 * time.Hour
)

// ErrNoDeadLetter reports an id that names no dead letter.
var ErrNoDeadLetter = errors.New("there is no such dead letter")

// DeadLetter stands for the notifications about one alert or group that a notifier never took.
type DeadLetter struct {
	// ID is the subject's id and the notifier's name, joined by a slash.
	ID       string `json:"id"`
	Notifier string `json:"notifier"`
	// Subject is the id of the alert or the group, and Name is what people call it.
	Subject alerts.ID `json:"subject"`
	Name    string    `json:"name"`
	Grouped bool      `json:"grouped"`
	// Status, Error and At describe the last of Count notifications.
	Status plugins.Status `json:"status"`
	Error  string         `json:"error"`
	At     time.Time      `json:"at"`
	Count  int            `json:"count"`

	members []alerts.ID
	own     bool
}

// Fields lists the stored form.
func (d *DeadLetter) Fields(c *codec.Codec) {
	codec.Text(c, &d.Name)
	codec.Bool(c, &d.Grouped)
	codec.Text(c, &d.Status)
	codec.Text(c, &d.Error)
	codec.Time(c, &d.At)
	codec.Int(c, &d.Count)
	codec.Texts(c, &d.members)
	codec.Bool(c, &d.own)
}

func (d *DeadLetter) queue() string {
	if d.own {
		return deadQueues
	}
	return deadQueues + d.Notifier
}

func (d *DeadLetter) remove(tx *store.Tx) {
	tx.Write(store.Delete(store.Key{Kind: kindDead, ID: d.ID}), store.Unschedule(d.queue(), d.ID))
}

func decodeDeadLetter(record store.Record) DeadLetter {
	at := parseAddress(record.ID)
	letter := DeadLetter{ID: record.ID, Notifier: at.notifier, Subject: at.subject}
	if err := codec.Decode(record.Value, &letter); err != nil {
		letter.Error = err.Error()
	}
	return letter
}

func deadLetterOf(l *lane, e *entry, now time.Time) DeadLetter {
	letter := DeadLetter{
		ID: l.key.ID, Notifier: l.notifier, Subject: l.subject, Name: e.groupLabels.String(), Grouped: e.grouped,
		Status: e.status(), Error: l.lastError, At: now, Count: 1 + e.folded, own: e.isOwn(),
	}
	for i := range e.members {
		if letter.members = append(letter.members, e.members[i].id); !e.grouped {
			letter.Name = e.members[i].body.Name()
		}
	}
	letter.Name = alerts.Cut(letter.Name, maxCause)
	return letter
}

// bury adds to the lane's dead letter.
func bury(w *work, letter DeadLetter) {
	key := store.Key{Kind: kindDead, ID: letter.ID}
	if record := w.tx.Get(key); record.Exists() {
		earlier := decodeDeadLetter(record)
		earlier.remove(w.tx)
		letter.Count += earlier.Count
		letter.members = slices.Compact(slices.Sorted(slices.Values(slices.Concat(letter.members, earlier.members))))
	}
	w.tx.Write(store.Put(key, codec.Encode(&letter)), store.Schedule(letter.queue(), letter.ID, w.now.Add(deadLife)))
}

// DeadLetters returns the dead letters of one notifier, or of all, newest first.
func (d *Dispatcher) DeadLetters(ctx context.Context, notifier string) ([]DeadLetter, error) {
	return d.couriers[0].deadLetters(ctx, notifier)
}

func (c *Courier) deadLetters(ctx context.Context, notifier string) ([]DeadLetter, error) {
	var letters []DeadLetter
	for page, err := range store.Pages(ctx, c.store, kindDead) {
		if err != nil {
			return nil, err
		}
		for _, record := range page {
			if notifier == "" || parseAddress(record.ID).notifier == notifier {
				letters = append(letters, decodeDeadLetter(record))
			}
		}
	}
	slices.SortFunc(letters, func(a, b DeadLetter) int { return cmp.Or(b.At.Compare(a.At), cmp.Compare(a.ID, b.ID)) })
	return slices.CompactFunc(letters, func(a, b DeadLetter) bool { return a.ID == b.ID }), nil
}

// Replay queues the present state of each dead letter's alerts, never the old, and removes the letter.
func (d *Dispatcher) Replay(ctx context.Context, ids []string) error {
	return d.clearDeadLetters(ctx, ids, func(letter *DeadLetter) (inputs []alerts.Input) {
		to := alerts.Destination{Notifier: letter.Notifier}
		if letter.Grouped {
			to.Group = letter.Subject
		}
		for _, id := range letter.members {
			inputs = append(inputs, alerts.Input{Kind: alerts.Replay, ID: id, To: to})
		}
		return inputs
	})
}

// Discard removes dead letters unsent.
func (d *Dispatcher) Discard(ctx context.Context, ids []string) error {
	return d.clearDeadLetters(ctx, ids, func(*DeadLetter) []alerts.Input { return nil })
}

func (d *Dispatcher) clearDeadLetters(ctx context.Context, ids []string, first func(*DeadLetter) []alerts.Input) error {
	c := d.mainCourier()
	for page := range slices.Chunk(ids, recordBatch) {
		keys := make([]store.Key, len(page))
		for i, id := range page {
			keys[i] = store.Key{Kind: kindDead, ID: id}
		}
		records, err := c.store.Read(ctx, keys)
		if err != nil {
			return err
		}
		var inputs []alerts.Input
		for _, record := range records {
			if !record.Exists() {
				return fmt.Errorf("%w: %.100q", ErrNoDeadLetter, record.ID)
			}
			inputs = append(inputs, first(new(decodeDeadLetter(record)))...)
		}
		if _, err := d.Engine.Apply(ctx, inputs); err != nil {
			return err
		}
		// A letter that has changed meanwhile is a new failure, and stays.
		if err := c.update(ctx, len(records), records, func(i int, w *work) {
			if w.tx.Get(keys[i]).Version == records[i].Version {
				new(decodeDeadLetter(records[i])).remove(w.tx)
			}
		}, nil); err != nil {
			return err
		}
	}
	c.pollNow.Wake()
	return nil
}

// moveDeadLetters takes a spare store's dead letters to the main one, where people see them.
func (c *Courier) moveDeadLetters(ctx context.Context) {
	main := c.d.mainCourier()
	if main.away.Load() {
		return
	}
	letters, _ := c.deadLetters(ctx, "") // whatever fails here is tried again at the next poll
	for page := range slices.Chunk(letters, recordBatch) {
		if main.update(ctx, len(page), nil, func(i int, w *work) { bury(w, page[i]) }, nil) != nil {
			return
		}
		_ = c.update(ctx, len(page), nil, func(i int, w *work) { page[i].remove(w.tx) }, nil)
	}
}
