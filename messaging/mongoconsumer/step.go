package mongoconsumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/internal/wake"
)

// maxBatchBytes bounds a batch of more than one message.
const maxBatchBytes = 4 << 20

// step deals with the first of a lane's messages, and returns how many are done with.
// It may also do none, and only settle a gap or set a time to wait.
func (t *turn) step(heads []head) (done int, err error) {
	first := heads[0]
	switch {
	case t.isStale(first):
		for done < len(heads) && t.isStale(heads[done]) {
			done++
		}
		t.health.dropped.Add(uint64(done))
		return done, t.mark(ids(heads[:done]), outcomeStale, nil)
	case first.version != nil && *first.version-1 > t.Passed:
		t.meetGap(first)
		return 0, nil
	}
	batch, size := t.nextBatch(heads)
	if t.memory.Acquire(t.held, size) != nil {
		return 0, nil
	}
	defer t.memory.Release(size)
	messages, err := t.load(batch)
	if err != nil {
		return 0, err
	}
	return len(batch), t.deliver(messages)
}

func (t *turn) isStale(h head) bool {
	return h.version != nil && t.Version != nil && *h.version <= *t.Version
}

// meetGap applies the gap policy to the versions that are missing before a message.
func (t *turn) meetGap(next head) {
	gap := Gap{Key: t.lane.label, From: t.Passed + 1, To: *next.version - 1}
	switch t.options.Gaps {
	case Resequence:
		if t.GapSince.IsZero() {
			t.GapSince = t.serverNow()
		}
		if t.gapWait = max(0, t.GapSince.Add(t.options.GapWait).Sub(t.serverNow())); t.gapWait > 0 {
			return
		}
		t.log.Warn("gave up waiting for versions", "key", gap.Key, "from", gap.From, "to", gap.To)
		if t.options.OnGap != nil {
			_ = t.call(func(context.Context) error { t.options.OnGap(gap); return nil }) // A panic is logged.
		}
	case Reload:
		version := new(int64)
		err := t.call(func(ctx context.Context) (err error) { *version, err = t.options.Reload(ctx, gap); return err })
		if err == nil && *version < gap.To {
			err = fmt.Errorf("it gave version %d, which leaves a gap up to %d", *version, gap.To)
		}
		if err != nil {
			t.fail(next.id, fmt.Errorf("reloading: %w", err))
			return
		}
		t.Version, gap.To = version, *version
	}
	t.health.gaps.Add(1)
	t.pass(gap.To)
}

// pass moves the lane's place on to a version.
func (t *turn) pass(version int64) {
	if version > t.Passed {
		t.Passed, t.GapSince = version, time.Time{}
	}
}

// nextBatch takes the first message, and for HandleBatch those that follow with no gap or duplicate.
func (t *turn) nextBatch(heads []head) (batch []head, size int64) {
	last := int64(-1)
	for i, h := range heads {
		breaks := h.version != nil && (t.isStale(h) || *h.version == last || *h.version-1 > max(last, t.Passed))
		if i > 0 && (t.options.HandleBatch == nil || breaks || size+h.size > maxBatchBytes || h.malformed != nil || heads[0].malformed != nil) {
			return heads[:i], size
		}
		if size += h.size; h.version != nil {
			last = *h.version
		}
	}
	return heads, size
}

// load reads messages in their present state, and leaves out those that no longer wait.
func (t *turn) load(heads []head) ([]*Message, error) {
	job := fetch{heads: heads}
	if err := t.inbox.fetches.do(t.calls, &job); err != nil {
		return nil, fmt.Errorf("reading messages: %w", err)
	}
	messages := make([]*Message, 0, len(heads))
	for i, document := range job.documents {
		if document == nil {
			continue
		}
		h := heads[i]
		m := &Message{
			ID: h.id, Key: t.lane.label, Version: h.version, InReplyTo: document.Lookup("in_reply_to"),
			Attempt: t.failuresOf(h.id) + 1, Document: document, rejected: h.malformed,
		}
		m.Sender, _ = document.Lookup("sender").StringValueOK()
		messages = append(messages, m)
	}
	return messages, nil
}

func (t *turn) deliver(messages []*Message) error {
	if len(messages) == 0 {
		t.clearFailures()
		return nil
	}
	if !t.holds() {
		return context.Cause(t.held)
	}
	first := messages[0]
	if first.rejected != nil {
		return t.settle(messages)
	}
	err := t.call(func(ctx context.Context) error {
		if t.options.HandleBatch != nil {
			return t.options.HandleBatch(ctx, slices.Clone(messages))
		}
		return t.options.Handle(ctx, first)
	})
	_, hopeless := errors.AsType[*TooLargeError](err)
	switch {
	case err == nil:
		return t.settle(messages)
	case !t.holds():
		// It was interrupted, which is not the message's fault.
		t.backoff = t.options.pause()
	case hopeless || t.options.MaxAttempts > 0 && first.Attempt >= t.options.MaxAttempts:
		t.health.failures.Add(1)
		for _, m := range messages {
			m.Reject(err)
		}
		return t.settle(messages)
	default:
		t.fail(first.ID, err)
	}
	return nil
}

func (t *turn) failuresOf(id bson.RawValue) int {
	if t.Failing.Equal(id) {
		return t.Failures
	}
	return 0
}

func (t *turn) clearFailures() { t.Failing, t.Failures = bson.RawValue{}, 0 }

func (t *turn) fail(id bson.RawValue, err error) {
	t.Failing, t.Failures = id, t.failuresOf(id)+1
	t.backoff = t.options.Backoff << min(t.Failures-1, 5)
	t.health.failures.Add(1)
	t.log.Warn("a message failed and will be tried again", "id", id, "key", t.lane.label, "attempt", t.Failures, "in", t.backoff, "cause", err)
}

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
			handled, t.Version = append(handled, m.ID), cmp.Or(m.Version, t.Version)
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
