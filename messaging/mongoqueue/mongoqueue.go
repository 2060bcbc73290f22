// Package mongoqueue watches any MongoDB collection that serves as a queue.
package mongoqueue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/mongoread"
	"github.com/belfry-alerts/belfry/plugins"
)

type server = mongoread.Settings

// Settings are the keys of the mongodb-queue check.
type Settings struct {
	server
	Collection messaging.Pattern `json:"collection" required:"true" doc:"The collection. * matches any text."`
	Waiting    any               `json:"waiting" required:"true" doc:"A query, in Extended JSON, for the documents that wait to be handled."`
	TimeField  string            `json:"time_field" doc:"The field that says since when a document waits: a date, an ObjectId, or seconds or milliseconds since 1970."`
	messaging.Settings
}

// Type returns the mongodb-queue check.
func Type() plugins.CheckType {
	info := plugins.Info{Name: "mongodb-queue", Doc: "Watches a MongoDB collection that serves as a queue."}
	return plugins.NewCheckType(info, Settings{TimeField: "_id", Settings: messaging.Defaults()},
		func(s Settings, _ plugins.Config) (plugins.Check, error) {
			waiting, err := s.filter()
			return messaging.NewCheck(s.Settings, func(context.Context) (messaging.Broker, error) {
				database, err := s.Connect()
				return &broker{Database: database, collection: s.Collection, waiting: waiting, timeField: s.TimeField}, err
			}, err, s.server.Validate())
		})
}

// filter takes the query as a map, or as the text of one.
func (s Settings) filter() (filter bson.D, err error) {
	text, isText := s.Waiting.(string)
	data := []byte(text)
	if !isText {
		data, err = json.Marshal(s.Waiting)
	}
	if err == nil {
		err = bson.UnmarshalExtJSON(data, false, &filter)
	}
	if err != nil || s.Waiting == nil {
		return nil, plugins.BadSetting("waiting", "must be a query, such as {handled_at: null}, or {} if every document waits")
	}
	return append(bson.D{}, filter...), nil
}

type broker struct {
	mongoread.Database
	collection messaging.Pattern
	waiting    bson.D
	timeField  string
}

func (b *broker) Look(ctx context.Context, look *messaging.Look) error {
	all, err := b.Collections(ctx)
	if err != nil {
		return err
	}
	names, err := messaging.Choose("collection", b.collection, all, func(name string) bool {
		// mongoconsumer keeps its leases beside the messages.
		messages, isLeases := strings.CutSuffix(name, "_leases")
		isLeases = isLeases && b.collection.IsWild() && slices.Contains(all, messages)
		return look.Watches(b.collection, name) && !isLeases && !strings.HasPrefix(name, "system.")
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		collection, err := b.Open(ctx, name, b.timeField)
		if err != nil {
			return err
		}
		group, _, err := collection.Group(ctx, look, bson.M{}, b.waiting)
		if err != nil {
			return fmt.Errorf("reading %s: %w", name, err)
		}
		queue := messaging.Queue{Name: name, SizeLimit: mongoread.SizeLimit, Groups: []messaging.Group{group}}
		look.SideRead(&queue, len(names), func(limit int) (*messaging.Sample, error) { return collection.Sample(ctx, look, limit, nil) })
		look.Add(queue)
	}
	b.CountDeadLetters(ctx, look)
	return nil
}

// Probe inserts a document into a collection of its own, and waits for it on a change stream.
func (b *broker) Probe(ctx context.Context, name string) error {
	collection, id := b.Collection(name), bson.NewObjectID()
	stream, err := collection.Watch(ctx, mongo.Pipeline{{{Key: "$match", Value: bson.M{"documentKey._id": id}}}})
	if err != nil {
		return fmt.Errorf("opening a change stream: %w", err)
	}
	defer stream.Close(ctx)
	if _, err = collection.InsertOne(ctx, bson.M{"_id": id, "belfry_probe": true}); err != nil {
		return err
	}
	if !stream.Next(ctx) {
		return errors.Join(errors.New("the change stream did not deliver it"), stream.Err())
	}
	// This also clears away what failed probes left.
	_, err = collection.DeleteMany(ctx, bson.M{"belfry_probe": true})
	return err
}
