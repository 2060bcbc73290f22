package morphium

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/messaging"
)

const probeLifetime = 30 * time.Second

// Probe asks Morphium's status listener for an answer, from every named instance or else from any.
func (b *broker) Probe(ctx context.Context, sender string) error {
	id, now := bson.NewObjectID(), time.Now()
	ping := bson.M{
		// Any level but PING makes instances send more, up to their configuration with its password.
		"_id": id, "topic": statusTopic, "name": statusTopic, "value": "PING",
		"sender": sender, "exclusive": false, "processed_by": bson.A{}, "priority": int32(1000),
		"timestamp": now.UnixMilli(), "ttl": probeLifetime.Milliseconds(), "timing_out": true, "delete_at": now.Add(probeLifetime),
	}
	// An application can switch snake case off, and passes over the fields that it does not know.
	ping["processedBy"], ping["timingOut"], ping["deleteAt"] = ping["processed_by"], ping["timing_out"], ping["delete_at"]
	pings, answers := b.Collection(b.messages(statusTopic)), b.Collection(b.inbox(sender))
	if _, err := pings.InsertOne(ctx, ping); err != nil {
		return err
	}
	silent := b.instances
	for ; ctx.Err() == nil; messaging.Pause(ctx) {
		var answered []string
		if err := answers.Distinct(ctx, "sender", bson.M{"$or": inAnswerTo(id)}).Decode(&answered); err != nil && ctx.Err() == nil {
			return err
		}
		silent = slices.DeleteFunc(slices.Clone(silent), func(instance string) bool { return slices.Contains(answered, instance) })
		if len(answered) > 0 && len(silent) == 0 {
			// No instance owns this inbox, so it may have no TTL index to clear away older answers.
			older := bson.M{"$lt": bson.NewObjectIDFromTimestamp(now.Add(-probeLifetime))}
			_, err := answers.DeleteMany(ctx, bson.M{"recipients": bson.A{sender}, "$or": inAnswerTo(older)})
			return err
		}
	}
	if len(silent) > 0 {
		return fmt.Errorf("no answer to the status ping from %q", silent)
	}
	return fmt.Errorf("no instance answered the status ping in %s", pings.Name())
}

func inAnswerTo(id any) bson.A { return bson.A{bson.M{"in_answer_to": id}, bson.M{"inAnswerTo": id}} }
