package mongoread

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/messaging"
)

// countLimit keeps the count of a large backlog from loading the server.
const countLimit = 100_000

// Collections lists the names of the database's collections.
func (d Database) Collections(ctx context.Context) ([]string, error) {
	names, err := d.ListCollectionNames(ctx, bson.M{"type": "collection"}, options.ListCollections().SetAuthorizedCollections(true))
	if err != nil {
		return nil, fmt.Errorf("listing the collections: %w", err)
	}
	return names, nil
}

// CountDeadLetters counts the documents of the dead-letter collection.
func (d Database) CountDeadLetters(ctx context.Context, look *messaging.Look) {
	look.CountDeadLetters(func(name string) (int64, error) { return d.Collection(name).EstimatedDocumentCount(ctx) })
}

// Collection is a collection of messages.
type Collection struct {
	*mongo.Collection
	timeField string
	// expiries maps each field with a TTL index to how long after it a document goes.
	expiries map[string]time.Duration
}

// Open reads how a collection's documents expire. timeField says when each was sent.
func (d Database) Open(ctx context.Context, name, timeField string) (Collection, error) {
	c := Collection{Collection: d.Collection(name), timeField: timeField, expiries: map[string]time.Duration{}}
	var indexes []struct {
		Key     bson.D   `bson:"key"`
		Seconds *float64 `bson:"expireAfterSeconds"`
		Partial bson.Raw `bson:"partialFilterExpression"`
	}
	cursor, err := c.Indexes().List(ctx)
	if err == nil {
		err = cursor.All(ctx, &indexes)
	}
	if err != nil {
		return c, fmt.Errorf("reading the indexes of %s: %w", name, err)
	}
	for _, index := range indexes {
		// A partial TTL index is the usual way to expire only what is handled.
		if index.Seconds != nil && index.Partial == nil {
			c.expiries[index.Key[0].Key] = time.Duration(*index.Seconds * float64(time.Second))
		}
	}
	return c, nil
}

// Group describes the documents that match all and waiting. It also returns the _id of the oldest.
func (c Collection) Group(ctx context.Context, look *messaging.Look, all, waiting any) (group messaging.Group, head bson.RawValue, err error) {
	filter := bson.M{"$and": bson.A{all, waiting}}
	group = messaging.Group{ExpiryMoves: true, Pickup: &messaging.Pickup{Blind: true}, Partitions: []messaging.Partition{{Backlog: messaging.Counted(0)}}}
	newest, err := c.first(ctx, all, bson.D{{Key: "$natural", Value: -1}})
	if err != nil {
		return group, head, err
	}
	group.Pickup.Newest = newest.Lookup("_id").String()
	oldest, err := c.oldest(ctx, filter)
	if oldest == nil {
		return group, head, err
	}
	limit := max(countLimit, look.AllowedLag+1)
	count, err := c.CountDocuments(ctx, filter, options.Count().SetLimit(limit))
	if err != nil {
		return group, head, err
	}
	head = oldest.Lookup("_id")
	sent := timeAt(oldest, c.timeField)
	// A job that recurs keeps its document and gets a new time.
	group.Partitions[0] = messaging.Partition{Backlog: messaging.Counted(count), Capped: count == limit, Position: fmt.Sprint(head, sent.UnixMilli()), Oldest: sent}
	group.Notes = []string{fmt.Sprintf("The oldest has the _id %.80s.", text(head))}
	for field, delay := range c.expiries {
		if date, ok := lookup(oldest, field).TimeOK(); ok && !sent.IsZero() {
			group.Lifetime = max(date.Add(delay).Sub(sent), 0)
		}
		// The server sweeps once a minute, so expired documents stay in sight a while.
		overdue := bson.M{"$and": bson.A{filter, bson.M{field: bson.M{"$lte": look.Now.Add(-delay)}}}}
		if count, err = c.CountDocuments(ctx, overdue, options.Count().SetLimit(countLimit)); err != nil {
			return group, head, err
		}
		group.Lost = max(group.Lost, count)
	}
	return group, head, nil
}

// oldest goes by the order of insertion where the time field holds no time. The lowest
// of random ids would change as messages arrive, which looks like progress.
func (c Collection) oldest(ctx context.Context, filter any) (bson.Raw, error) {
	order := bson.D{{Key: c.timeField, Value: 1}}
	if c.timeField != "_id" {
		order = append(order, bson.E{Key: "_id", Value: 1})
	}
	document, err := c.first(ctx, filter, order)
	if document == nil || !timeAt(document, c.timeField).IsZero() {
		return document, err
	}
	// A sequence number is no time, but gives the order.
	if lookup(document, c.timeField).IsNumber() {
		return document, nil
	}
	return c.first(ctx, filter, bson.D{{Key: "$natural", Value: 1}})
}

// first returns the times of the first document, or nil. It never fetches a payload.
func (c Collection) first(ctx context.Context, filter any, order bson.D) (bson.Raw, error) {
	fields := bson.M{c.timeField: 1}
	for field := range c.expiries {
		fields[field] = 1
	}
	document, err := c.FindOne(ctx, filter, options.FindOne().SetSort(order).SetProjection(fields)).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, nil
	}
	return document, err
}

func lookup(document bson.Raw, path string) bson.RawValue {
	return document.Lookup(strings.Split(path, ".")...)
}

// timeAt reads a date, an ObjectId, or seconds or milliseconds since 1970.
func timeAt(document bson.Raw, path string) time.Time {
	value := lookup(document, path)
	if date, ok := value.TimeOK(); ok {
		return date
	}
	if id, ok := value.ObjectIDOK(); ok {
		return id.Timestamp()
	}
	switch n, _ := value.AsInt64OK(); {
	case n > 1e12 && n < 1e13:
		return time.UnixMilli(n)
	case n > 1e9 && n < 1e10:
		return time.Unix(n, 0)
	default:
		return time.Time{}
	}
}

func text(value bson.RawValue) string {
	if s, ok := value.StringValueOK(); ok {
		return s
	}
	if id, ok := value.ObjectIDOK(); ok {
		return id.Hex()
	}
	if n, ok := value.AsInt64OK(); ok {
		return fmt.Sprint(n)
	}
	if value.Type == bson.TypeNull {
		return ""
	}
	return value.String()
}
