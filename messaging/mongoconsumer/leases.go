package mongoconsumer

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// progress is what one holder of a lane leaves for the next.
type progress struct {
	// Version is the highest that was handled. Passed also counts dead letters and gaps left behind.
	Version *int64 `bson:"version,omitempty"`
	Passed  int64  `bson:"passed,omitempty"`
	// Failures counts the failed attempts at the message whose _id is Failing.
	Failing  bson.RawValue `bson:"failing,omitempty"`
	Failures int           `bson:"failures,omitempty"`
	GapSince time.Time     `bson:"gap_since,omitempty"`
	// Unmarked lists the messages that are done with but had no room for their mark.
	Unmarked []bson.RawValue `bson:"unmarked,omitempty"`
}

// hasHandled reports whether a version is at or below the highest that was handled.
func (p *progress) hasHandled(version *int64) bool {
	return version != nil && p.Version != nil && *version <= *p.Version
}

func (p *progress) isEmpty() bool {
	return p.Version == nil && p.Passed == 0 && p.Failures == 0 && p.GapSince.IsZero() && len(p.Unmarked) == 0
}

// lease is a lane's record. Its times are the server's.
type lease struct {
	ID    string        `bson:"_id"`
	Owner bson.ObjectID `bson:"owner"`
	// Until is when the owner's hold ends, or with no owner, the backoff.
	Until    time.Time `bson:"until"`
	Halted   bool      `bson:"halted"`
	Progress progress  `bson:"progress"`
	// Now is when the record was read.
	Now time.Time `bson:"now"`
}

// leases is the records of one recipient's lanes.
type leases struct {
	collection *mongo.Collection
	prefix     string
	term       time.Duration
	claims     batcher[claim]
	// updates waits for no majority: a mark that follows does, and a lost release only lapses.
	updates *writer
}

type claim struct {
	id     string
	model  mongo.WriteModel
	result lease
}

func newLeases(messages *mongo.Collection, recipient string, term time.Duration) *leases {
	collection := messages.Database().Collection(messages.Name() + "_leases")
	ls := &leases{
		collection: onPrimary(collection, writeconcern.Majority()), prefix: recipient + "/", term: term,
		updates: newWriter(onPrimary(collection, writeconcern.W1())),
	}
	ls.claims.flush = ls.claimAll
	return ls
}

func fromNow(d time.Duration) bson.M { return bson.M{"$add": bson.A{"$$NOW", d.Milliseconds()}} }

func (ls *leases) held(l lane, owner bson.ObjectID) bson.M {
	return bson.M{"_id": ls.prefix + l.name, "owner": owner}
}

// take leases a lane if it is free, and returns its record, whoever holds it.
func (ls *leases) take(ctx context.Context, l lane, owner bson.ObjectID) (lease, error) {
	free := bson.M{"$and": bson.A{bson.M{"$lte": bson.A{"$until", "$$NOW"}}, bson.M{"$ne": bson.A{"$halted", true}}}}
	taken := bson.M{"$mergeObjects": bson.A{"$$ROOT", bson.M{"owner": owner, "until": fromNow(ls.term)}}}
	return ls.claim(ctx, l, mongo.NewUpdateOneModel().SetUpsert(true).SetFilter(bson.M{"_id": ls.prefix + l.name}).
		SetUpdate(bson.A{bson.M{"$replaceWith": bson.M{"$cond": bson.A{free, taken, "$$ROOT"}}}}))
}

func (ls *leases) renew(ctx context.Context, l lane, owner bson.ObjectID) (lease, error) {
	return ls.claim(ctx, l, mongo.NewUpdateOneModel().SetFilter(ls.held(l, owner)).
		SetUpdate(bson.A{bson.M{"$set": bson.M{"until": fromNow(ls.term)}}}))
}

func (ls *leases) claim(ctx context.Context, l lane, model mongo.WriteModel) (lease, error) {
	job := claim{id: ls.prefix + l.name, model: model}
	err := ls.claims.do(ctx, &job)
	return job.result, sizeError(0, err)
}

func (ls *leases) claimAll(ctx context.Context, claims []*claim) error {
	models, ids := make([]mongo.WriteModel, len(claims)), make([]string, len(claims))
	for i, c := range claims {
		models[i], ids[i] = c.model, c.id
	}
	// Of two replicas that create a record together, one is refused. The read tells it so.
	if _, err := ls.collection.BulkWrite(ctx, models, options.BulkWrite().SetOrdered(false)); err != nil && !mongo.IsDuplicateKeyError(err) {
		return err
	}
	cursor, err := ls.collection.Aggregate(ctx,
		bson.A{bson.M{"$match": bson.M{"_id": bson.M{"$in": ids}}}, bson.M{"$set": bson.M{"now": "$$NOW"}}},
		options.Aggregate().SetBatchSize(int32(len(ids)+1)))
	if err != nil {
		return err
	}
	var records []lease
	if err := cursor.All(ctx, &records); err != nil {
		return err
	}
	byID := make(map[string]lease, len(records))
	for _, record := range records {
		byID[record.ID] = record
	}
	for _, c := range claims {
		c.result = byID[c.id]
	}
	return nil
}

// save records a holder's progress. It changes nothing once the lease is another's.
func (ls *leases) save(ctx context.Context, l lane, owner bson.ObjectID, p progress, halted bool) error {
	return ls.updates.write(ctx, mongo.NewUpdateOneModel().SetFilter(ls.held(l, owner)).
		SetUpdate(bson.M{"$set": bson.M{"progress": p, "halted": halted}}))
}

// release frees a lane after a backoff. A record that would say nothing is removed.
func (ls *leases) release(ctx context.Context, l lane, owner bson.ObjectID, p progress, halted bool, backoff time.Duration) error {
	if p.isEmpty() && !halted {
		return ls.updates.write(ctx, mongo.NewDeleteOneModel().SetFilter(ls.held(l, owner)))
	}
	return ls.updates.write(ctx, mongo.NewUpdateOneModel().SetFilter(ls.held(l, owner)).SetUpdate(bson.A{
		bson.M{"$unset": bson.A{"owner", "progress"}},
		bson.M{"$set": bson.M{"progress": bson.M{"$literal": p}, "until": fromNow(backoff)}},
	}))
}

func (ls *leases) lift(ctx context.Context, l lane) error {
	_, err := ls.collection.UpdateByID(ctx, ls.prefix+l.name, bson.M{"$unset": bson.M{"halted": ""}})
	return err
}

// firstStart returns when any replica of the recipient first ran.
func (ls *leases) firstStart(ctx context.Context) (time.Time, error) {
	var record struct {
		At time.Time `bson:"at"`
	}
	err := ls.collection.FindOneAndUpdate(ctx, bson.M{"_id": ls.prefix + "first_start"},
		bson.A{bson.M{"$set": bson.M{"at": bson.M{"$ifNull": bson.A{"$at", "$$NOW"}}}}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&record)
	return record.At, err
}

var errLeaseLost = errors.New("the lease ran out")
