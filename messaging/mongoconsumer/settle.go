package mongoconsumer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/wake"
)

// settle records what a handler has done. The version goes first: after a crash between
// the two writes, the message is then dropped as a duplicate rather than handled again.
func (t *turn) settle(messages []*Message) error {
	t.clearFailures()
	var handled []bson.RawValue
	var dead []*Message
	versioned := false
	for _, m := range messages {
		if m.Version != nil {
			versioned = true
			t.pass(*m.Version)
		}
		if m.rejected == nil {
			if handled = append(handled, m.ID); !t.hasHandled(m.Version) {
				t.Version = cmp.Or(m.Version, t.Version)
			}
			continue
		}
		dead = append(dead, m)
		if t.halted = t.options.AfterDeadLetter == Halt && t.lane.single == nil; t.halted {
			break
		}
	}
	if versioned || t.halted {
		if err := t.insist(func() error { return t.leases.save(t.calls, t.lane, t.owner, t.progress, t.halted) }); err != nil {
			return err
		}
	}
	t.health.handled.Add(uint64(len(handled)))
	err := t.mark(handled, outcomeHandled, nil)
	for _, m := range dead {
		t.health.lastDeadLetter.Store(new(time.Now()))
		t.health.deadLetters.Add(1)
		t.log.Error("a message is a dead letter", "id", m.ID, "key", m.Key, "halts_key", t.halted, "cause", m.rejected)
		err = errors.Join(err, t.mark([]bson.RawValue{m.ID}, outcomeDead, m.rejected))
	}
	return err
}

// mark records an outcome in the messages, or in the lease for one that has no room for it.
func (t *turn) mark(ids []bson.RawValue, outcome string, cause error) error {
	if len(ids) == 0 {
		return nil
	}
	err := t.insist(func() error { return t.inbox.mark(t.calls, ids, outcome, cause) })
	if _, full := errors.AsType[*TooLargeError](err); !full {
		return err
	}
	if half := len(ids) / 2; half > 0 {
		return errors.Join(t.mark(ids[:half], outcome, cause), t.mark(ids[half:], outcome, cause))
	}
	t.log.Error("a message has no room for its mark, and stays as it is", "id", ids[0], "outcome", outcome, "cause", err)
	t.Unmarked = append(t.Unmarked, ids[0])
	return nil
}

// insist repeats a write for as long as the lease holds, since giving up means handling a message twice.
func (t *turn) insist(write func() error) error {
	for {
		err := write()
		if _, full := errors.AsType[*TooLargeError](err); err == nil || full {
			return err
		}
		err = fmt.Errorf("recording a message as handled: %w", err)
		t.health.note(t.lane.name, Unreachable, err)
		if !wake.Sleep(t.held, t.options.pause()) {
			return err
		}
	}
}
