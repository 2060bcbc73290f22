package messaging

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SampleBytes is how much one run's side read may fetch before it stops.
const SampleBytes = 16 << 20

// Look is one visit to a broker: what to read, and what was noted last time.
// It is for one goroutine.
type Look struct {
	Settings
	Now time.Time
	// Glance asks for the groups only. It follows a full look in the same run,
	// and its marks are not kept.
	Glance bool

	last     map[string]string
	snapshot Snapshot
}

// Add records a queue.
func (l *Look) Add(queue Queue) { l.snapshot.Queues = append(l.snapshot.Queues, queue) }

// Problem records a part that could not be read, if err is not nil.
func (l *Look) Problem(what string, err error) {
	if err != nil {
		l.snapshot.Problems = append(l.snapshot.Problems, fmt.Errorf("reading %s: %w", what, err))
	}
}

// CountDeadLetters records the count of the dead-letter queue, if one is watched.
func (l *Look) CountDeadLetters(count func(name string) (int64, error)) {
	if l.DeadLetters == "" || l.Glance {
		return
	}
	n, err := count(l.DeadLetters)
	if l.Problem("the dead letters in "+l.DeadLetters, err); err == nil {
		l.AddDeadLetters(l.DeadLetters, n)
	}
}

// AddDeadLetters records the count of a dead-letter queue.
func (l *Look) AddDeadLetters(name string, n int64) { l.snapshot.DeadLetters[name] = n }

// SideRead runs read with a queue's share of the sample, unless nothing is to be read.
func (l *Look) SideRead(queue *Queue, queues int, read func(limit int) (*Sample, error)) {
	if l.Sample == 0 || l.Glance {
		return
	}
	sample, err := read(max(l.Sample/queues, 1))
	if l.Problem("the messages of "+queue.Name, err); err == nil {
		queue.Sample = sample
	}
}

// Recall reads what the last run noted under key, and reports whether it did.
func (l *Look) Recall(key string, into any) bool {
	return json.Unmarshal([]byte(l.last[key]), into) == nil
}

// Note keeps a small value that JSON can hold for the next run only.
func (l *Look) Note(key string, value any) {
	data, err := json.Marshal(value)
	l.Problem(key, err)
	l.snapshot.Marks[key] = string(data)
}

// Choose returns, sorted, the names that keep accepts. None, or more than a
// check can hold, is an error.
func Choose(what string, pattern Pattern, names []string, keep func(string) bool) ([]string, error) {
	chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
	slices.Sort(chosen)
	switch chosen = slices.Compact(chosen); {
	case len(chosen) == 0:
		return nil, fmt.Errorf("no %s matches %q", what, pattern)
	case len(chosen) > MaxGroups:
		return nil, fmt.Errorf("%q matches more than the %d that one check can watch: narrow the %s pattern", pattern, MaxGroups, what)
	}
	return chosen, nil
}

// Queues is Choose for queues.
func (l *Look) Queues(what string, pattern Pattern, names []string) ([]string, error) {
	return Choose(what, pattern, names, func(name string) bool { return l.Watches(pattern, name) })
}

// Identify fills in a message's key, version and sender. part returns the named
// part of the message, or nil; a place may go on into JSON that a part holds.
func (s Settings) Identify(message *Message, part func(name string) []byte) {
	message.Key, message.Sender = valueAt(s.Key, part), valueAt(s.Sender, part)
	if version, err := strconv.ParseInt(strings.TrimSpace(valueAt(s.Version, part)), 10, 64); err == nil {
		message.Version = Counted(version)
	}
}

func valueAt(place string, part func(string) []byte) string {
	if place == "" {
		return ""
	}
	if value := part(place); value != nil {
		return string(value)
	}
	path := strings.Split(place, ".")
	value := json.RawMessage(part(path[0]))
	for _, name := range path[1:] {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			return ""
		}
		value = object[name]
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	return string(value)
}
