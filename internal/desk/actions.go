package desk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/delivery"
	"github.com/belfry-alerts/belfry/internal/silences"
	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	maxNote = 2000
	maxName = 200
	// maxButtonSilences is how many alerts of a group one press of a button silences.
	maxButtonSilences = 100
)

// Acknowledge stops reminders and escalation for an alert, or for each member of
// a group. A length of 0 is the default.
func (d *Desk) Acknowledge(ctx context.Context, subject alerts.ID, by, note string, length time.Duration) error {
	ack := alerts.Ack{By: alerts.Cut(by, maxName), Note: alerts.Cut(note, maxNote)}
	if length > 0 {
		ack.Until = d.Engine.Now().Add(length)
	}
	return d.actOn(ctx, subject, alerts.Input{Kind: alerts.Acknowledge, Ack: ack})
}

// Unacknowledge takes an acknowledgement back.
func (d *Desk) Unacknowledge(ctx context.Context, subject alerts.ID, by string) error {
	return d.actOn(ctx, subject, alerts.Input{Kind: alerts.Unacknowledge, Ack: alerts.Ack{By: alerts.Cut(by, maxName)}})
}

func (d *Desk) actOn(ctx context.Context, subject alerts.ID, action alerts.Input) error {
	firing, err := d.firing(ctx, subject)
	if err != nil {
		return err
	}
	inputs := make([]alerts.Input, len(firing))
	for i := range firing {
		inputs[i], inputs[i].ID = action, firing[i].ID
	}
	_, err = d.Engine.Apply(ctx, inputs)
	return err
}

// firing returns the alert with this id, or the members of the group with it. It is never empty.
func (d *Desk) firing(ctx context.Context, subject alerts.ID) ([]alerts.Alert, error) {
	found := d.Engine.Load(ctx, []alerts.ID{subject})
	if found[0].Phase == alerts.Unknown {
		members, err := d.Engine.Delivery.Members(ctx, subject)
		if err != nil {
			return nil, err
		}
		if len(members) == 0 {
			return nil, fmt.Errorf("%w: %.40q", ErrNoAlert, subject)
		}
		found = d.Engine.Load(ctx, members)
	}
	if found = slices.DeleteFunc(found, func(a alerts.Alert) bool { return a.Phase != alerts.Firing }); len(found) == 0 {
		return nil, ErrNotFiring
	}
	return found, nil
}

// Silence is a silence as people see it.
type Silence struct {
	ID        string         `json:"id"`
	Match     string         `json:"match"`
	State     silences.State `json:"state"`
	StartsAt  time.Time      `json:"starts_at"`
	EndsAt    time.Time      `json:"ends_at"`
	CreatedBy string         `json:"created_by"`
	Comment   string         `json:"comment,omitempty"`
	ExpiredBy string         `json:"expired_by,omitempty"`
}

// NewSilence asks for a silence. A zero StartsAt is now.
type NewSilence struct {
	Match            string
	StartsAt, EndsAt time.Time
	By, Comment      string
}

func showSilence(s *silences.Silence, now time.Time) Silence {
	return Silence{s.ID, s.Match().String(), s.State(now), s.StartsAt, s.EndsAt, s.CreatedBy, s.Comment, s.ExpiredBy}
}

// Silences lists the silences that are active or pending, and the expired ones too if asked.
func (d *Desk) Silences(ctx context.Context, withExpired bool, paging Paging) (Page[Silence], error) {
	d.Engine.CatchUp(ctx)
	var all []Silence
	now := d.Now()
	for _, s := range d.Engine.Silences.List() {
		if withExpired || s.State(now) != silences.Expired {
			all = append(all, showSilence(s, now))
		}
	}
	return pageOf(all, paging, func(s Silence) string { return s.ID })
}

// AddSilence saves a silence.
func (d *Desk) AddSilence(ctx context.Context, asked NewSilence) (Silence, error) {
	match, err := parseMatch(asked.Match)
	if err != nil {
		return Silence{}, err
	}
	saved, err := d.Engine.Silences.Set(ctx, silences.Silence{
		Matchers: silences.MatchersOf(match), StartsAt: asked.StartsAt.UTC(), EndsAt: asked.EndsAt.UTC(),
		CreatedBy: alerts.Cut(asked.By, maxName), Comment: asked.Comment,
	})
	if err != nil {
		return Silence{}, err
	}
	return showSilence(saved, d.Now()), nil
}

// ExpireSilence ends a silence now.
func (d *Desk) ExpireSilence(ctx context.Context, id, by string) error {
	d.Engine.CatchUp(ctx)
	return d.Engine.Silences.Expire(ctx, id, alerts.Cut(by, maxName))
}

// matchFor returns the matchers that select an alert, however its priority and
// the labels outside its key may change.
func (d *Desk) matchFor(a *alerts.Alert) string {
	var match labels.Matchers
	for name, value := range alerts.KeyOf(a.ID, a.Labels, d.Engine.Rules()).All() {
		match = append(match, labels.Matcher{Name: name, Op: labels.Equal, Value: value})
	}
	return match.String()
}

// DeadLetters lists the dead letters of one notifier, or of all, newest first.
func (d *Desk) DeadLetters(ctx context.Context, notifier string, paging Paging) (Page[delivery.DeadLetter], error) {
	all, err := d.Engine.Delivery.DeadLetters(ctx, notifier)
	if err != nil {
		return Page[delivery.DeadLetter]{}, err
	}
	return pageOf(all, paging, func(letter delivery.DeadLetter) string { return letter.ID })
}

// DeadLetterChoice picks dead letters: those with the ids, or else all, of one notifier if it is named.
type DeadLetterChoice struct {
	IDs      []string `json:"ids,omitempty"`
	All      bool     `json:"all,omitempty"`
	Notifier string   `json:"notifier,omitempty"`
	// By is who chose them, for the log.
	By string `json:"-"`
}

// ReplayDeadLetters sends the present state of the chosen letters' alerts, and returns how many letters that was.
func (d *Desk) ReplayDeadLetters(ctx context.Context, choice DeadLetterChoice) (int, error) {
	return d.clearDeadLetters(ctx, choice, "replayed", d.Engine.Delivery.Replay)
}

// DiscardDeadLetters removes the chosen letters unsent, and returns how many that was.
func (d *Desk) DiscardDeadLetters(ctx context.Context, choice DeadLetterChoice) (int, error) {
	return d.clearDeadLetters(ctx, choice, "discarded", d.Engine.Delivery.Discard)
}

func (d *Desk) clearDeadLetters(ctx context.Context, choice DeadLetterChoice, done string, act func(context.Context, []string) error) (int, error) {
	ids := slices.Compact(slices.Sorted(slices.Values(choice.IDs)))
	if (len(ids) > 0) == (choice.All || choice.Notifier != "") {
		return 0, BadRequest("give either ids, or a notifier, or all")
	}
	if len(ids) == 0 {
		letters, err := d.Engine.Delivery.DeadLetters(ctx, choice.Notifier)
		if err != nil {
			return 0, err
		}
		for _, letter := range letters {
			ids = append(ids, letter.ID)
		}
	}
	err := act(ctx, ids)
	if err == nil {
		d.Engine.Delivery.Log.Info("dead letters "+done, "count", len(ids), "by", alerts.Cut(choice.By, maxName))
	}
	return len(ids), err
}

// Buttons returns what the buttons of a chat message do.
func (d *Desk) Buttons() plugins.Actions { return buttons{d} }

type buttons struct{ *Desk }

func (b buttons) Acknowledge(ctx context.Context, subject, by string) error {
	return b.Desk.Acknowledge(ctx, alerts.ID(subject), by, "", 0)
}

// Silence silences just the alerts that the message is about, never others that might join its group.
func (b buttons) Silence(ctx context.Context, subject, by string, length time.Duration) error {
	firing, err := b.firing(ctx, alerts.ID(subject))
	if err == nil && len(firing) > maxButtonSilences {
		err = BadRequest("this is a group of %d alerts; silence them with a matcher, on Belfry's page or with `belfry silence`", len(firing))
	}
	for i := 0; err == nil && i < len(firing); i++ {
		_, err = b.AddSilence(ctx, NewSilence{
			Match: b.matchFor(&firing[i]), EndsAt: b.Now().Add(length), By: by, Comment: "from a chat message",
		})
	}
	return err
}
