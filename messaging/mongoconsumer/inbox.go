package mongoconsumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

const (
	// window is how many messages of a lane one turn takes on.
	window = 512
	// catchUp is how far back a new recipient takes the messages to all that others have handled.
	catchUp = time.Hour
	// maxCause bounds the cause that a dead letter keeps, in characters.
	maxCause = 400
)

// The outcomes that a mark records.
const (
	outcomeHandled = "handled"
	outcomeStale   = "stale"
	outcomeDead    = "dead"
	outcomeSent    = "sent"
	outcomeEarlier = "before_first_start"
)

// epoch is later than the zero time, which is how many programs write "not yet".
var epoch = time.Unix(0, 0)

// inbox is the messages of a collection as one recipient sees them.
type inbox struct {
	collection   *mongo.Collection
	recipient    string
	markField    string
	orderKeyless bool
	indexed      atomic.Bool
	marks        *writer
	fetches      batcher[fetch]
}

func newInbox(collection *mongo.Collection, recipient string, orderKeyless bool) *inbox {
	in := &inbox{
		collection: onPrimary(collection, writeconcern.Majority()), recipient: recipient,
		markField: "handled_by." + fieldName(recipient), orderKeyless: orderKeyless,
	}
	in.marks, in.fetches.flush = newWriter(in.collection), in.fetchAll
	return in
}

// onPrimary overrides the client's preferences, since a stale read would repeat a message.
func onPrimary(collection *mongo.Collection, concern *writeconcern.WriteConcern) *mongo.Collection {
	return collection.Clone(options.Collection().
		SetReadPreference(readpref.Primary()).SetReadConcern(&readconcern.ReadConcern{}).SetWriteConcern(concern))
}

func fieldName(recipient string) string {
	return strings.NewReplacer("%", "%25", ".", "%2E", "$", "%24").Replace(recipient)
}

func (in *inbox) toMeOrAll() bson.M { return bson.M{"$in": bson.A{in.recipient, nil, ""}} }

// addressed matches the messages for this recipient, with the document's fields under a prefix.
func (in *inbox) addressed(prefix string) bson.M {
	return bson.M{prefix + "recipient": in.toMeOrAll(), prefix + "sender": bson.M{"$ne": in.recipient}}
}

// waiting matches what this recipient has yet to handle. A handled_at that no consumer wrote counts for all.
func (in *inbox) waiting(and bson.M) bson.M {
	filter := in.addressed("")
	filter[in.markField] = nil
	filter["$or"] = bson.A{bson.M{"handled_at": bson.M{"$not": bson.M{"$gt": epoch}}}, bson.M{"handled_by": bson.M{"$type": "object"}}}
	maps.Copy(filter, and)
	return filter
}

// find reads heads in the order inserted. That is the order of the collection itself, and
// of an index's equal entries; the hint keeps the server from choosing any other.
func (in *inbox) find(ctx context.Context, index string, and bson.M, opts *options.FindOptionsBuilder) (*mongo.Cursor, error) {
	opts.SetProjection(headFields("$$ROOT")).SetBatchSize(2 * window)
	if in.indexed.Load() {
		cursor, err := in.collection.Find(ctx, in.waiting(and), opts.SetHint(in.indexName(index)))
		if !hasCode(err, codeBadValue) {
			return cursor, err
		}
		in.indexed.Store(false)
	}
	return in.collection.Find(ctx, in.waiting(and), opts.SetHint(bson.M{"$natural": 1}))
}

// heads returns the first of a lane's waiting messages in the order for handling them,
// and whether there are more.
func (in *inbox) heads(ctx context.Context, l lane, except []bson.RawValue) (heads []head, more bool, err error) {
	if l.single != nil {
		if len(except) > 0 {
			return nil, false, nil
		}
		return []head{*l.single}, false, nil
	}
	index, filter := byKey, bson.M{"key": bson.M{"$eq": l.key, "$not": bson.M{"$type": "array"}}}
	if l.key.IsZero() {
		index, filter = byArrival, bson.M{"key": bson.M{"$in": bson.A{nil, ""}, "$not": bson.M{"$type": "array"}}}
	}
	if len(except) > 0 {
		filter["_id"] = bson.M{"$nin": except}
	}
	if heads, err = in.list(ctx, index, filter, options.Find()); err != nil {
		return nil, false, err
	}
	more = len(heads) == window
	versioned := byVersion(heads)
	if more && len(versioned) > 0 {
		// A lower version may have been inserted beyond the window.
		filter["version"] = bson.M{"$gte": 0, "$lt": *versioned[len(versioned)-1].version}
		filter["_id"] = bson.M{"$nin": append(ids(heads), except...)}
		lower, err := in.list(ctx, index, filter, options.Find().SetSort(bson.M{"version": 1}))
		if err != nil {
			return nil, false, err
		}
		versioned = byVersion(append(versioned, lower...))
	}
	// The versioned messages trade places among themselves; the others keep theirs.
	for i := range heads {
		if heads[i].version != nil {
			heads[i], versioned = versioned[0], versioned[1:]
		}
	}
	return heads, more, nil
}

func (in *inbox) list(ctx context.Context, index string, filter bson.M, opts *options.FindOptionsBuilder) (heads []head, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cursor, err := in.find(ctx, index, filter, opts.SetLimit(window))
	if err != nil {
		return nil, err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		heads = append(heads, readHead(cursor.Current, in.orderKeyless))
	}
	return heads, cursor.Err()
}

func byVersion(heads []head) []head {
	versioned := slices.DeleteFunc(slices.Clone(heads), func(h head) bool { return h.version == nil })
	slices.SortStableFunc(versioned, func(a, b head) int { return cmp.Compare(*a.version, *b.version) })
	return versioned
}

func ids(heads []head) []bson.RawValue {
	list := make([]bson.RawValue, len(heads))
	for i, h := range heads {
		list[i] = h.id
	}
	return list
}

// fetch asks for the present state of messages. One that no longer waits stays nil.
type fetch struct {
	heads     []head
	documents []bson.Raw
}

func (in *inbox) fetchAll(ctx context.Context, fetches []*fetch) error {
	var wanted []bson.RawValue
	places := map[string][]*bson.Raw{}
	for _, f := range fetches {
		f.documents = make([]bson.Raw, len(f.heads))
		for i, h := range f.heads {
			wanted, places[idText(h.id)] = append(wanted, h.id), append(places[idText(h.id)], &f.documents[i])
		}
	}
	cursor, err := in.collection.Find(ctx, in.waiting(bson.M{"_id": bson.M{"$in": wanted}}),
		options.Find().SetHint(bson.M{"_id": 1}).SetBatchSize(int32(len(wanted)+1)))
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		for _, place := range places[idText(cursor.Current.Lookup("_id"))] {
			*place = slices.Clone(cursor.Current)
		}
	}
	return cursor.Err()
}

// mark records an outcome. Only a dead letter has a cause, and only it gets no handled_at.
func (in *inbox) mark(ctx context.Context, ids []bson.RawValue, outcome string, cause error) error {
	filter := bson.M{"_id": bson.M{"$in": ids}, in.markField: nil}
	return in.marks.write(ctx, mongo.NewUpdateManyModel().SetFilter(filter).SetUpdate(in.marking(outcome, cause)).SetHint(bson.M{"_id": 1}))
}

func (in *inbox) marking(outcome string, cause error) bson.A {
	fields := bson.M{in.markField: bson.M{"outcome": outcome, "at": "$$NOW"}}
	if cause != nil {
		fields["dead_at"], fields["dead_cause"] = "$$NOW", bson.M{"$literal": strings.ToValidUTF8(fmt.Sprintf("%.*s", maxCause, cause), "?")}
	} else {
		fields["handled_at"] = bson.M{"$cond": bson.A{bson.M{"$gt": bson.A{"$handled_at", epoch}}, "$handled_at", "$$NOW"}}
	}
	return bson.A{bson.M{"$set": fields}}
}

// passOverHistory keeps a new recipient from handling all that was ever sent to all.
func (in *inbox) passOverHistory(ctx context.Context, now time.Time) error {
	old := bson.M{"handled_at": bson.M{"$gt": epoch, "$lt": now.Add(-catchUp)}}
	_, err := in.collection.UpdateMany(ctx, in.waiting(old), in.marking(outcomeEarlier, nil))
	return sizeError(0, err)
}

func (in *inbox) revive(ctx context.Context, id any) (head, error) {
	document, err := in.collection.FindOneAndUpdate(ctx,
		bson.M{"_id": bson.M{"$eq": id}, in.markField + ".outcome": outcomeDead},
		bson.M{"$unset": bson.M{in.markField: "", "dead_at": "", "dead_cause": ""}},
		options.FindOneAndUpdate().SetProjection(headFields("$$ROOT"))).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return head{}, fmt.Errorf("%v is not a dead letter of %s", id, in.recipient)
	} else if err != nil {
		return head{}, err
	}
	return readHead(document, in.orderKeyless), nil
}
