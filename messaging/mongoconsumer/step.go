package mongoconsumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// maxBatchBytes bounds a batch of more than one message.
const maxBatchBytes = 4 << 20

// errSplit keeps one message from making dead letters of its whole batch.
var errSplit = errors.New("the batch is to be tried one message at a time")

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
	if err := t.deliver(messages); !errors.Is(err, errSplit) {
		return len(batch), err
	}
	t.singly = true
	return 0, nil
}

func (t *turn) isStale(h head) bool {
	return !t.options.KeepStale && t.hasHandled(h.version)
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
	last, alone := int64(-1), t.options.HandleBatch == nil || t.singly || heads[0].malformed != nil
	for i, h := range heads {
		breaks := h.version != nil && (t.isStale(h) || *h.version == last || *h.version-1 > max(last, t.Passed))
		if i > 0 && (alone || breaks || size+h.size > maxBatchBytes || h.malformed != nil) {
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
		return cmp.Or(context.Cause(t.held), errLeaseLost)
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
		if len(messages) > 1 {
			return errSplit
		}
		first.Reject(err)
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
