package redis

import (
	"fmt"
	"net/url"
	"regexp"

	"github.com/belfry-alerts/belfry/store"
)

// target is a Redis key, in parts and without its namespace.
type target struct{ space, kind, id string }

var (
	metaKey   = target{space: "meta"}
	feedKey   = target{space: "feed"}
	queuesKey = target{space: "queues"}
	// fenceKey never exists, and every script declares it. While a cluster moves
	// our slot, Redis therefore refuses the script whole, and not at the first
	// key that has moved.
	fenceKey = target{space: "fence"}
)

func recordsKey(kind string) target { return target{space: "records:", id: kind} }
func queueKey(name string) target   { return target{space: "queue:", id: name} }
func claimKey(key string) target    { return target{space: "claim:", id: key} }
func receiptKey(id string) target   { return target{space: "receipt:", id: id} }

func logKey(key store.Key) target {
	return target{space: "log:", kind: url.QueryEscape(key.Kind), id: key.ID}
}

// names spells out keys. It is their common prefix, whose braces make the
// namespace one hash tag, and so one slot of a cluster.
type names string

func namesOf(namespace string) (names, error) {
	if valid, _ := regexp.MatchString(`^[A-Za-z0-9._-]{1,64}$`, namespace); !valid {
		return "", fmt.Errorf("the namespace %q must be 1 to 64 letters, digits, dots, dashes or underscores", namespace)
	}
	return names("belfry:{" + namespace + "}:"), nil
}

func (n names) key(t target) string {
	if t.kind == "" {
		return string(n) + t.space + t.id
	}
	return string(n) + t.space + t.kind + ":" + t.id
}
