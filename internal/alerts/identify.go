package alerts

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// MaxPerName is how many alerts of one name may fire before further ones become one.
const MaxPerName = 100_000

// LabelOverflow marks the alert that stands for all those past MaxPerName.
const LabelOverflow = "belfry_overflow"

// Identify cuts an input's texts to size, and settles its id.
// This is the one place that says what makes two inputs the same alert.
func Identify(in *Input, r *rules.Rules) {
	if in.ID != "" {
		return
	}
	for name, value := range in.Key.All() {
		in.Labels = in.Labels.With(name, value)
	}
	key := in.Labels
	in.cut()
	// Stored times go to the millisecond, and late input is told by comparing with them.
	in.StartsAt, in.EndsAt = in.StartsAt.Truncate(time.Millisecond), in.EndsAt.Truncate(time.Millisecond)
	if in.Priority == "" {
		in.Priority = priorityLabel(in.Labels)
	}
	switch {
	case !in.Key.IsEmpty():
		key = in.Key
	case in.Origin != FromPrometheus:
		key = senderKey(key, ruleFor(in.Labels, in.Priority, r))
	}
	in.ID = hash(key.Packed())
}

// ruleFor finds an alert's rule. The rule may be what gives the priority, so its
// matchers see the one that the alert has without it.
func ruleFor(set labels.Set, priority plugins.Priority, r *rules.Rules) *rules.Alert {
	if len(r.Alerts) == 0 {
		return r.AlertFor(set)
	}
	if priority == "" {
		priority = bySeverity(set)
	}
	return r.AlertFor(Matchable(set, priority))
}

// PriorityOf returns the priority of an identified input: the sender's, else the
// rule's, else that of its severity.
func PriorityOf(in *Input, r *rules.Rules) plugins.Priority {
	if in.Priority != "" {
		return in.Priority
	}
	return cmp.Or(ruleFor(in.Labels, "", r).Priority, bySeverity(in.Labels))
}

func priorityLabel(set labels.Set) plugins.Priority {
	text := set.Get(labels.Priority)
	if text == "" {
		return ""
	}
	// A label such as priority="high" is the sender's own business.
	priority, _ := plugins.ParsePriority(text)
	return priority
}

func bySeverity(set labels.Set) plugins.Priority {
	switch strings.ToLower(set.Get(labels.Severity)) {
	case "critical":
		return plugins.P1
	case "warning":
		return plugins.P3
	case "info":
		return plugins.P4
	default:
		return plugins.P2
	}
}

func senderKey(set labels.Set, rule *rules.Alert) labels.Set {
	if set.Get(labels.Priority) != "" {
		set = set.With(labels.Priority, "")
	}
	if rule.Key == nil {
		return set
	}
	for _, name := range rule.Key {
		if name != labels.Priority && set.Get(name) == "" {
			return set // never merge what may differ
		}
	}
	return set.Only(rule.Key...).With(labels.AlertName, set.Get(labels.AlertName))
}

// KeyOf returns the labels that make the alert with this id what it is, less any priority.
func KeyOf(id ID, set labels.Set, r *rules.Rules) labels.Set {
	if key := senderKey(set, ruleFor(set, priorityLabel(set), r)); hash(key.Packed()) == id {
		return key
	}
	return set.With(labels.Priority, "")
}

// UnkeyedID is the id that a sender's alert has under a rule with no key.
func UnkeyedID(set labels.Set) ID { return hash(senderKey(set, new(rules.Alert)).Packed()) }

// FoldIntoOverflow turns an input into one about its name's overflow alert. The
// labels stay, so that the routes still find the people who care.
func FoldIntoOverflow(in *Input) {
	in.ID = hash("overflow\x00" + in.Name())
	in.Labels = in.Labels.With(LabelOverflow, "true")
	in.Overflow, in.Versioned = true, false
}

func hash(text string) ID {
	sum := sha256.Sum256([]byte(text))
	return ID(hex.EncodeToString(sum[:8]))
}

// IsID reports whether a text has the form of an id.
func IsID(text string) bool {
	return len(text) == 16 && strings.Trim(text, "0123456789abcdef") == ""
}
