package mongoread

import (
	"context"
	"hash/crc32"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/messaging"
)

// mark is the newest document that a side read has seen.
type mark struct {
	ID     string
	Record int64
}

// Topics divides a collection into series whose keys have nothing to do with each other.
type Topics struct {
	// Of is an aggregation expression for a document's topic.
	Of      any
	Watched func(topic string) bool
}

// Sample reads the sizes, keys, versions and senders of the newest documents.
// It goes by the order of insertion, which the ids of two senders do not give.
// topics may be nil.
func (c Collection) Sample(ctx context.Context, look *messaging.Look, limit int, topics *Topics) (*messaging.Sample, error) {
	var last mark
	key := "sample " + c.Name()
	look.Recall(key, &last)
	look.Note(key, last)
	fields := bson.M{"size": bson.M{"$bsonSize": "$$ROOT"}, "at": "$" + c.timeField}
	names := map[string]string{look.Key: "key", look.Version: "version", look.Sender: "sender"}
	for place, name := range names {
		if place != "" {
			fields[name] = "$" + place
		}
	}
	if topics != nil {
		fields["topic"] = topics.Of
	}
	cursor, err := c.Find(ctx, bson.M{}, options.Find().SetSort(bson.M{"$natural": -1}).SetLimit(int64(limit)+1).SetProjection(fields).SetShowRecordID(true))
	if err != nil {
		return nil, err
	}
	defer cursor.Close(ctx)
	// Unless the mark turns up, there is no telling which documents were seen before.
	sample, marks := &messaging.Sample{Restarted: true}, []mark{}
	for cursor.Next(ctx) {
		document := cursor.Current
		here := mark{ID: text(document.Lookup("_id"))}
		here.Record, _ = document.Lookup("$recordId").AsInt64OK()
		if here.ID == last.ID {
			sample.Restarted, last = false, here
			break
		}
		message, topic := messaging.Message{ID: here.ID, At: timeAt(document, "at")}, text(document.Lookup("topic"))
		message.Size, _ = document.Lookup("size").AsInt64OK()
		message.Partition, message.Incidental = int(crc32.ChecksumIEEE([]byte(topic))), topics != nil && !topics.Watched(topic)
		if !message.Incidental {
			look.Identify(&message, func(place string) []byte { return []byte(text(document.Lookup(names[place]))) })
		}
		sample.Messages, marks = append(sample.Messages, message), append(marks, here)
	}
	if err := cursor.Err(); err != nil {
		return nil, err
	}
	slices.Reverse(sample.Messages)
	slices.Reverse(marks)
	for i, here := range marks {
		// A hole in the record numbers may be a message that was handled and deleted.
		sample.Messages[i].AfterUnseen, last = here.Record != last.Record+1, here
	}
	look.Note(key, last)
	return sample, nil
}
