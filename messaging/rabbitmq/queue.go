package rabbitmq

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/belfry-alerts/belfry/messaging"
)

var errNoCounts = errors.New("the broker gives no counts: the queue is new, or its node is down")

// queue is the management API's view of a queue. What is a pointer can be missing.
type queue struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Exclusive bool   `json:"exclusive"`
	Messages  *int64 `json:"messages"`
	Unacked   int64  `json:"messages_unacknowledged"`
	Consumers *int64 `json:"consumers"`
	// Head is a number of seconds, or null or "" where there is none.
	Head   any `json:"head_message_timestamp"`
	Active any `json:"single_active_consumer_tag"`
	// Details come only with a queue that is read by name.
	Details []struct {
		Tag    string `json:"consumer_tag"`
		Status string `json:"activity_status"`
	} `json:"consumer_details"`
	Arguments map[string]any `json:"arguments"`
	// Policy is an object, or an empty list on some versions.
	Policy any `json:"effective_policy_definition"`
	Stats  struct {
		Published  int64 `json:"publish"`
		Acked      int64 `json:"ack"`
		AutoAcked  int64 `json:"deliver_no_ack"`
		GotNoAck   int64 `json:"get_no_ack"`
		Redelivery int64 `json:"redeliver"`
	} `json:"message_stats"`
}

func (q queue) describe(look *messaging.Look) messaging.Group {
	group := messaging.Group{Partitions: make([]messaging.Partition, 1), Lifetime: q.lifetime()}
	if q.Messages == nil {
		look.Problem(q.Name, errNoCounts)
		return group
	}
	handled := q.handled()
	group.Partitions[0] = messaging.Partition{Backlog: messaging.Counted(*q.Messages), Position: strconv.FormatInt(handled, 10), Oldest: q.oldest()}
	group.Arrived = messaging.Counted(handled + *q.Messages)
	if q.Consumers != nil {
		group.Members = messaging.Counted(*q.Consumers)
	}
	if tag := q.activeConsumer(); tag != "" && group.Members.N > 0 {
		group.Notes = append(group.Notes, fmt.Sprintf("Only the consumer %q is active; standbys (%d) take over when it disconnects.", tag, group.Members.N-1))
	}
	if q.Unacked > 0 {
		group.Notes = append(group.Notes, fmt.Sprintf("Unacknowledged: %d. Redeliveries so far: %d.", q.Unacked, q.Stats.Redelivery))
	}
	// With a dead-letter exchange, what leaves the queue unhandled is kept elsewhere.
	if len(q.setting("dead-letter-exchange")) == 0 {
		group.Lost = lost(look, q.Name, counts{At: look.Now.Unix(), Published: q.Stats.Published, Handled: handled, Messages: *q.Messages})
	}
	return group
}

func (q queue) handled() int64 { return q.Stats.Acked + q.Stats.AutoAcked + q.Stats.GotNoAck }

// delays reports whether the queue looks like one that holds messages for a time and then
// passes them on. A consumer is remembered, since a restart of the broker clears the counters.
func (q queue) delays(look *messaging.Look) bool {
	if q.lifetime() == 0 || len(q.setting("dead-letter-exchange")) == 0 {
		return false
	}
	key, consumed := "consumed "+q.Name, false
	look.Recall(key, &consumed)
	consumed = consumed || q.handled() > 0 || q.Consumers != nil && *q.Consumers > 0
	look.Note(key, consumed)
	return !consumed
}

// activeConsumer names the single active consumer. A quorum queue tells only in the details.
func (q queue) activeConsumer() string {
	for _, consumer := range q.Details {
		if consumer.Status == "single_active" {
			return consumer.Tag
		}
	}
	tag, _ := q.Active.(string)
	return tag
}

// setting returns the values that the queue's arguments and its policy give.
func (q queue) setting(name string) (values []any) {
	policy, _ := q.Policy.(map[string]any)
	for _, value := range []any{q.Arguments["x-"+name], policy[name]} {
		if value != nil {
			values = append(values, value)
		}
	}
	return values
}

func (q queue) lifetime() (shortest time.Duration) {
	for _, value := range q.setting("message-ttl") {
		millis, _ := value.(float64)
		if ttl := time.Duration(millis) * time.Millisecond; shortest == 0 || ttl < shortest {
			shortest = ttl
		}
	}
	return shortest
}

func (q queue) oldest() time.Time {
	switch stamp, _ := q.Head.(float64); {
	case stamp > 1e12: // Some clients put milliseconds where AMQP means seconds.
		return time.UnixMilli(int64(stamp))
	case stamp > 1e9:
		return time.Unix(int64(stamp), 0)
	default:
		return time.Time{}
	}
}

type counts struct{ At, Published, Handled, Messages int64 }

// statsDelay is twice the interval at which the broker refreshes its statistics, in seconds.
const statsDelay = 10

// lost counts messages that were in the queue or came to it, and were neither
// handled nor left in it. Each number is up to statsDelay stale by itself, so
// each is taken from the look at which staleness can only lower the result.
func lost(look *messaging.Look, name string, now counts) int64 {
	var history []counts
	look.Recall("counts "+name, &history)
	var gone int64
	switch n := len(history); {
	case n > 0 && (now.Handled < history[n-1].Handled || now.Published < history[n-1].Published):
		history = []counts{now} // The counters were reset.
	case n == 0 || now.At-history[n-1].At >= statsDelay:
		if history = append(history, now); n >= 5 {
			h := history[n-5:]
			gone = h[1].Messages + h[3].Published - h[2].Published - h[4].Messages - (h[5].Handled - h[0].Handled)
			history = h[1:]
		}
	}
	look.Note("counts "+name, history)
	return max(gone, 0)
}
