package mongoconsumer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"
)

// Options say who consumes, and how. Recipient and one of the two handlers are required.
type Options struct {
	// Recipient is the name that a service's replicas share.
	Recipient string

	// Handle takes one message. An error or a panic has it tried again. It must return
	// once its context ends, since another replica may then take the key.
	Handle func(context.Context, *Message) error
	// HandleBatch takes several messages of one key, in order. They succeed or fail together,
	// but a failure makes a dead letter only of a message that was tried alone.
	HandleBatch func(context.Context, []*Message) error
	// OrderKeyless has the messages without a key wait for each other, in the order
	// inserted. Their versions are not compared.
	OrderKeyless bool

	// MaxAttempts failures make a message a dead letter. With 0 it is tried for ever.
	MaxAttempts int
	// AfterDeadLetter says what becomes of the key's later messages.
	AfterDeadLetter DeadLetterPolicy
	// Backoff (1s) is the first wait after a failure. It doubles up to 32 times that.
	Backoff time.Duration

	// KeepStale hands duplicate and stale versions to the handler, for one that judges versions itself.
	KeepStale bool
	// Gaps says what happens when a key's next version is missing.
	Gaps GapPolicy
	// GapWait (30s) is how long Resequence waits.
	GapWait time.Duration
	// OnGap hears of each gap that Resequence gives up on. It may be nil.
	OnGap func(Gap)
	// Reload goes with the policy of that name. It fetches the key's whole state from
	// its owner, and returns the version of that state, which is at least Gap.To.
	Reload func(context.Context, Gap) (version int64, err error)

	// Workers (64) is how many keys this replica handles side by side.
	Workers int
	// Timeout (5m) ends the context of a handler's call.
	Timeout time.Duration
	// Lease (15s) is how long a dead replica holds up its keys.
	Lease time.Duration
	// PollInterval (10s) is the time between fallback polls.
	PollInterval time.Duration

	// OnTrouble is called when trouble begins, changes its kind, or ends (with nil). It may be nil.
	OnTrouble func(*Trouble)
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// DeadLetterPolicy says what a dead letter means for its key.
type DeadLetterPolicy int

// The dead-letter policies.
const (
	// Halt leaves the key's later messages waiting until Replay or Resume.
	Halt DeadLetterPolicy = iota
	// Continue handles them.
	Continue
)

// GapPolicy says what a missing version means for its key.
type GapPolicy int

// The gap policies.
const (
	// Resequence waits for the missing versions for GapWait, then reports them and goes on.
	Resequence GapPolicy = iota
	// Reload calls Options.Reload, and drops the versions that the loaded state covers.
	Reload
	// Newest goes on at once. It suits messages that each carry the whole state.
	Newest
)

// Gap is the versions From to To of a key, both included, which have not arrived.
type Gap struct {
	Key      string
	From, To int64
}

func (o *Options) validate() error {
	switch {
	case (o.Handle == nil) == (o.HandleBatch == nil):
		return errors.New("mongoconsumer: set either Handle or HandleBatch")
	case (o.Gaps == Reload) != (o.Reload != nil):
		return errors.New("mongoconsumer: the gap policy Reload and the function Reload go together")
	case min(o.MaxAttempts, o.Workers) < 0 || min(o.Backoff, o.GapWait, o.Timeout, o.Lease, o.PollInterval) < 0:
		return errors.New("mongoconsumer: no count or duration may be negative")
	}
	return nil
}

func (o *Options) fillDefaults() {
	o.Backoff = cmp.Or(o.Backoff, time.Second)
	o.GapWait = cmp.Or(o.GapWait, 30*time.Second)
	o.Workers = cmp.Or(o.Workers, 64)
	o.Timeout = cmp.Or(o.Timeout, 5*time.Minute)
	o.Lease = cmp.Or(o.Lease, 15*time.Second)
	o.PollInterval = cmp.Or(o.PollInterval, 10*time.Second)
	o.Log = cmp.Or(o.Log, slog.Default())
}

// pause is the wait before a failed call to MongoDB is repeated, and the pace of the loops' own checks.
func (o *Options) pause() time.Duration { return min(time.Second, o.PollInterval) }
