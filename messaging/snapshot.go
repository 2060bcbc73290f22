// Package messaging finds consumers that are half alive and messages that are
// out of order. A broker's package takes a Snapshot, Diagnose reads it, and
// Check joins the two as a plugins.Check.
package messaging

import "time"

// Count is a number that a broker may not know. The zero value is unknown.
type Count struct {
	N     int64
	Known bool
}

// Counted returns a known count.
func Counted[T ~int | ~int64 | ~uint64](n T) Count { return Count{N: int64(n), Known: true} }

// Snapshot is what a broker showed at one moment.
type Snapshot struct {
	At     time.Time
	Queues []Queue
	// DeadLetters maps each dead-letter queue to a count that rises as it fills.
	DeadLetters map[string]int64
	// ProbeErr says why the probe's message did not come back.
	ProbeErr error
	// Problems are the parts that could not be read.
	Problems []error
	// Marks are the broker's notes for its next look.
	Marks map[string]string
}

// Queue is what messages are sent to: a queue, topic, stream or collection.
type Queue struct {
	Name   string
	Groups []Group
	// Arrivals holds, by partition number, how many messages each has ever
	// taken. It is empty where the broker has no partitions.
	Arrivals []Count
	// Unkeyed says that the newest messages have no key, so the sender chose their partition freely.
	Unkeyed bool
	// SizeLimit is the largest message that the broker takes, 0 if unknown.
	SizeLimit int64
	// Sample is the side read, nil if there was none or it failed.
	Sample *Sample
}

// Group is the consumers that share the work of a queue.
type Group struct {
	// Name is empty where a queue has only one set of consumers.
	Name    string
	Members Count
	// Partitions has one element where the broker has no partitions.
	Partitions []Partition
	// Arrived rises by one for each message that comes for the group.
	Arrived Count
	// Lost counts messages that are gone unhandled, or went since the last look.
	Lost int64
	// Lifetime is how long a message may wait before it expires, 0 for ever.
	Lifetime time.Duration
	// ExpiryMoves says that a position moves past expired messages by itself.
	ExpiryMoves bool
	// Paused says that messages wait on purpose.
	Paused bool
	// Pickup is nil where the broker does not show, to the second, whether
	// messages are picked up as they come.
	Pickup *Pickup
	// Notes are further evidence, as whole sentences.
	Notes []string
}

// Pickup is what tells a consumer that is pushed to from one that polls.
type Pickup struct {
	// Newest changes whenever a message arrives.
	Newest string
	// Busy says that a consumer holds a message which it has not finished.
	Busy bool
	// Blind says that a message may be with a handler although Busy is false.
	Blind bool
}

// Partition is a group's progress through one ordered part of a queue.
type Partition struct {
	Number int
	// Backlog counts the messages that wait or are being handled.
	Backlog Count
	// Capped says that counting stopped early, so there are more.
	Capped bool
	// NoCommit says that the backlog is unknown because the group has never
	// recorded a position here. That does not spoil the group's total.
	NoCommit bool
	// Position changes when the oldest waiting message is handled.
	Position string
	// Oldest is when the oldest waiting message was sent, zero if unknown.
	Oldest time.Time
}

// Sample holds the messages that came since the last look, or the newest of
// them, in the order in which consumers get them.
type Sample struct {
	Messages []Message
	// Restarted says that earlier samples may have held some of these messages.
	Restarted bool
}

// Message is what a side read keeps of a message.
type Message struct {
	// ID lets a person find the message.
	ID        string
	At        time.Time
	Partition int
	Size      int64
	Key       string
	Sender    string
	Version   Count
	// Incidental marks a message that is not among the watched. Only its size counts.
	Incidental bool
	// AfterUnseen says that messages before this one may have gone unseen.
	AfterUnseen bool
}

// load is the backlog of some partitions taken together.
type load struct {
	messages int64
	// counted and missing say that some partition's backlog is known, or unknown.
	counted, missing bool
	capped           bool
	// waiting says that some partition has more than the allowed lag.
	waiting bool
	oldest  time.Time
}

func loadOf(partitions []Partition, allowed int64) load {
	var l load
	for _, p := range partitions {
		if !p.Backlog.Known {
			l.missing = l.missing || !p.NoCommit
			continue
		}
		l.counted, l.capped = true, l.capped || p.Capped
		l.messages += p.Backlog.N
		if !p.waits(allowed) {
			continue
		}
		l.waiting = true
		if !p.Oldest.IsZero() && (l.oldest.IsZero() || p.Oldest.Before(l.oldest)) {
			l.oldest = p.Oldest
		}
	}
	return l
}

func (p Partition) waits(allowed int64) bool { return p.Backlog.Known && p.Backlog.N > allowed }

func (l load) complete() bool { return l.counted && !l.missing }

// age is how long the oldest message has waited. A sender's clock may be ahead.
func (l load) age(now time.Time) (age time.Duration, known bool) {
	if l.oldest.IsZero() {
		return 0, l.complete() && !l.waiting
	}
	return max(now.Sub(l.oldest), 0), true
}
