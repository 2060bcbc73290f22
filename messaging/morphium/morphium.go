// Package morphium watches the messaging of Morphium, a Java library, in MongoDB.
// It never writes to a lock or to processed_by.
package morphium

import (
	"cmp"
	"context"
	"strings"
	"unicode"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/mongoread"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	defaultQueue = "msg"
	statusTopic  = "morphium.status_info"
)

type server = mongoread.Settings

// Settings are the keys of the morphium check.
type Settings struct {
	server
	Implementation string            `json:"implementation" enum:"SingleCollection,MultiCollection" doc:"How the messages are stored."`
	Queue          string            `json:"queue" doc:"Morphium's queue name."`
	Collection     string            `json:"collection" doc:"The collection of messages, where it is not the one that the other settings give."`
	Topic          messaging.Pattern `json:"topic" doc:"The topic. * matches any text."`
	Instances      []string          `json:"instances" doc:"The fixed ids of instances that each must handle every broadcast."`
	messaging.Settings
}

// Type returns the morphium check.
func Type() plugins.CheckType {
	defaults := Settings{Implementation: "SingleCollection", Queue: defaultQueue, Topic: "*", Settings: messaging.Defaults()}
	defaults.Delivery, defaults.ProbeName = messaging.DeliveryPush, "belfryprobe"
	info := plugins.Info{Name: "morphium", Doc: "Watches Morphium messaging in MongoDB."}
	return plugins.NewCheckType(info, defaults, func(s Settings, _ plugins.Config) (plugins.Check, error) {
		return messaging.NewCheck(s.Settings, func(context.Context) (messaging.Broker, error) {
			database, err := s.Connect()
			layout := layout{multi: s.Implementation == "MultiCollection", queue: s.Queue, override: s.Collection}
			return &broker{Database: database, layout: layout, topic: s.Topic, instances: s.Instances}, err
		}, s.server.Validate(), s.validateNames())
	})
}

func (s Settings) validateNames() error {
	if strings.Trim(s.ProbeName, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return plugins.BadSetting("probe_name", "is the probe's sender id here, and must be lower-case letters and digits")
	}
	if s.Implementation == "MultiCollection" && s.Collection != "" && s.Topic.IsWild() {
		return plugins.BadSetting("collection", "needs one topic beside it, since MultiCollection has a collection for each")
	}
	return nil
}

// layout knows how Morphium names its collections.
type layout struct {
	multi           bool
	queue, override string
}

func (l layout) base() string {
	if l.queue == defaultQueue {
		return defaultQueue
	}
	return "mmsg_" + l.queue
}

func (l layout) participants() string { return l.base() + "_participants" }

// messages is the collection of a topic.
func (l layout) messages(topic string) string {
	if !l.multi {
		return cmp.Or(l.override, l.base())
	}
	return flatten(l.queue + "_" + topic)
}

func (l layout) locks(topic string) string {
	if !l.multi {
		return l.messages(topic) + "_lck"
	}
	return flatten(l.queue + "_lck_" + topic)
}

// inbox is the collection of what is addressed to one instance.
func (l layout) inbox(instance string) string {
	if !l.multi {
		return l.messages("")
	}
	words := strings.Split(strings.ToLower(instance), "_")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return "dm_" + strings.Join(words, "")
}

// flatten does to a name what MultiCollection does.
func flatten(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r), r == '-', r == '/':
			return -1
		case r == '.':
			return '_'
		default:
			return r
		}
	}, name)
}
