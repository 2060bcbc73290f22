package mongoconsumer

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/wake"
)

// A recipient's two indexes. Each holds only what waits for it.
const (
	byArrival = "waiting"
	byKey     = "waiting_by_key"
)

// codeBadValue is the server's answer to a hint that names no index.
const codeBadValue = 2

func (in *inbox) indexName(index string) string { return index + "_" + in.recipient }

// keepIndexes makes the indexes whenever they are missing, as they are after a drop.
func (c *Consumer) keepIndexes(ctx context.Context) {
	warned := false
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		pause = c.options.pause()
		if c.inbox.indexed.Load() {
			continue
		}
		err := c.inbox.makeIndexes(ctx)
		if _, refused := errors.AsType[mongo.ServerError](err); refused && !mongo.IsNetworkError(err) && ctx.Err() == nil {
			pause = 6 * c.options.PollInterval
			if !warned {
				warned = true
				c.log.Warn("working without indexes, so each read scans the collection", "cause", err)
			}
		}
	}
}

// makeIndexes leaves a missing collection alone: its owner may mean to create it with options.
func (in *inbox) makeIndexes(ctx context.Context) error {
	present, err := in.collection.Indexes().ListSpecifications(ctx)
	if err != nil || len(present) == 0 {
		return err
	}
	for _, index := range [][2]string{{byArrival, in.markField}, {byKey, "key"}} {
		name, field := in.indexName(index[0]), index[1]
		// The hint tells whether it is there and built, with no need for the right to create it.
		err := in.collection.FindOne(ctx, in.waiting(bson.M{field: nil}), options.FindOne().SetHint(name).SetProjection(bson.M{"_id": 1})).Err()
		if hasCode(err, codeBadValue) {
			_, err = in.collection.Indexes().CreateOne(ctx, mongo.IndexModel{
				Keys: bson.D{{Key: field, Value: 1}},
				Options: options.Index().SetName(name).
					SetPartialFilterExpression(bson.D{{Key: in.markField, Value: nil}, {Key: "recipient", Value: in.toMeOrAll()}}),
			})
		}
		if err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
			return err
		}
	}
	in.indexed.Store(true)
	return nil
}

func hasCode(err error, code int) bool {
	server, ok := errors.AsType[mongo.ServerError](err)
	return ok && server.HasErrorCode(code)
}
