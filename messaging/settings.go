package messaging

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
)

// Bounds on one check. They keep its state under the 1 MB that Belfry stores.
const (
	MaxGroups     = 500
	MaxPartitions = 20_000
	maxSample     = 10_000
)

// The values of Settings.Delivery.
const (
	DeliveryAuto  = "auto"
	DeliveryPush  = "push"
	DeliveryBatch = "batch"
)

// Settings are the keys that all brokers share.
type Settings struct {
	Stall       time.Duration `json:"stall" doc:"How long work may wait with no progress. Default: 2m, or half the messages' lifetime if that is less."`
	MaxLag      time.Duration `json:"max_lag" doc:"How old a waiting message may get. Default: 5m, or three quarters of the messages' lifetime if that is less."`
	AllowedLag  int64         `json:"allowed_lag" doc:"How many waiting messages count as caught up, per partition."`
	Delivery    string        `json:"delivery" enum:"auto,push,batch" doc:"Whether draining in waves is a fault: always (push), never (batch), or once the queue has been seen to drain at once (auto)."`
	DeadLetters string        `json:"dead_letters" doc:"The dead-letter queue to watch."`

	Probe        bool          `json:"probe" doc:"Send a message of Belfry's own on a round trip in each run."`
	ProbeName    string        `json:"probe_name" doc:"The queue that the probe writes to."`
	ProbeTimeout time.Duration `json:"probe_timeout" doc:"How long the round trip may take."`

	Sample  int    `json:"sample" doc:"How many new messages a run may read. 0 reads none."`
	Key     string `json:"key" doc:"Where a message keeps its key."`
	Version string `json:"version" doc:"Where a message keeps its version, a whole number that rises by one per key."`
	Sender  string `json:"sender" doc:"Where a message keeps its sender."`
	MaxSize int64  `json:"max_size" doc:"The size limit of a message in bytes. Default: the broker's."`
}

// Defaults returns the settings that rules start from.
func Defaults() Settings {
	return Settings{Delivery: DeliveryAuto, ProbeName: "belfry-probe", ProbeTimeout: 5 * time.Second, Sample: 500}
}

// Validate reports each setting that is wrong whatever the broker.
func (s Settings) Validate() error {
	var errs []error
	refuse := func(bad bool, name, format string, args ...any) {
		if bad {
			errs = append(errs, plugins.BadSetting(name, format, args...))
		}
	}
	refuse(s.Stall < 0, "stall", "must not be negative")
	refuse(s.MaxLag < 0, "max_lag", "must not be negative")
	refuse(s.AllowedLag < 0, "allowed_lag", "must not be negative")
	refuse(s.MaxSize < 0, "max_size", "must not be negative")
	refuse(s.Sample < 0 || s.Sample > maxSample, "sample", "must be from 0 to %d", maxSample)
	refuse(s.ProbeTimeout <= 0, "probe_timeout", "must be above 0")
	refuse(s.ProbeName == "" || Pattern(s.ProbeName).IsWild(), "probe_name", "must be one name")
	refuse(Pattern(s.DeadLetters).IsWild(), "dead_letters", "must be one name, not a pattern")
	refuse(s.Key != "" && s.Sample == 0, "key", "needs a sample above 0")
	refuse(s.Version != "" && s.Key == "", "version", "needs a key beside it")
	refuse(s.Sender != "" && s.Version == "", "sender", "needs a key and a version beside it")
	return errors.Join(errs...)
}

// Unsupported refuses each of the named settings that the rules use, for a
// broker that cannot honour them.
func (s Settings) Unsupported(reason string, names ...string) error {
	used := map[string]bool{
		"delivery": s.Delivery == DeliveryPush, "probe": s.Probe, "key": s.Key != "", "max_size": s.MaxSize != 0,
	}
	var errs []error
	for _, name := range names {
		if used[name] {
			errs = append(errs, plugins.BadSetting(name, "is not available here: %s", reason))
		}
	}
	return errors.Join(errs...)
}

// ValidatePlaces checks that key, version and sender each begin with one of the
// parts that the broker's messages have.
func (s Settings) ValidatePlaces(parts ...string) error {
	var errs []error
	for _, setting := range [][2]string{{"key", s.Key}, {"version", s.Version}, {"sender", s.Sender}} {
		name, place := setting[0], setting[1]
		part, rest, _ := strings.Cut(place, ".")
		if place != "" && (!slices.Contains(parts, part) || part == "header" && rest == "") {
			errs = append(errs, plugins.BadSetting(name, "must begin with one of %s, as in header.NAME or body.order.id", strings.Join(parts, ", ")))
		}
	}
	return errors.Join(errs...)
}

// Watches reports whether a pattern takes in a queue. A wildcard leaves out the
// dead letters and the probe's queue, which nobody is meant to consume.
func (s Settings) Watches(pattern Pattern, name string) bool {
	return pattern.Match(name) && (!pattern.IsWild() || name != s.DeadLetters && name != s.ProbeName)
}

func (s Settings) stall(lifetime time.Duration) time.Duration {
	return cmp.Or(s.Stall, within(2*time.Minute, lifetime/2))
}

func (s Settings) maxLag(lifetime time.Duration) time.Duration {
	return cmp.Or(s.MaxLag, within(5*time.Minute, lifetime/4*3))
}

func within(usual, limit time.Duration) time.Duration {
	if limit > 0 {
		return min(usual, limit)
	}
	return usual
}

// Pattern is a name in which * stands for any text.
type Pattern string

// IsWild reports whether the pattern can match more than one name.
func (p Pattern) IsWild() bool { return strings.Contains(string(p), "*") }

// Match reports whether the whole name fits.
func (p Pattern) Match(name string) bool {
	head, tail, wild := strings.Cut(string(p), "*")
	rest, ok := strings.CutPrefix(name, head)
	if !ok || !wild {
		return ok && rest == ""
	}
	pieces := strings.Split(tail, "*")
	for _, piece := range pieces[:len(pieces)-1] {
		if _, rest, ok = strings.Cut(rest, piece); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, pieces[len(pieces)-1])
}

// Regexp returns the pattern for a server that filters by regular expression.
func (p Pattern) Regexp() string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(string(p)), `\*`, ".*") + "$"
}
