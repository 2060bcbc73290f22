package mongoconsumer

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/wake"
)

// stream keeps a change stream open. It needs no resume token: each new stream begins
// at the present and a poll covers the past, whatever it was that ended the last one.
func (c *Consumer) stream(ctx context.Context) {
	for {
		streamCtx, restart := context.WithCancel(ctx)
		err := c.follow(streamCtx, restart)
		c.watchdog.closed()
		restarted := streamCtx.Err() != nil
		restart()
		if err != nil && !restarted {
			c.health.note("stream", PollingOnly, fmt.Errorf("the change stream failed: %w", err))
			wake.Sleep(ctx, c.options.pause())
		}
		if ctx.Err() != nil {
			return
		}
	}
}

// follow reads one stream to its end, which is no error if the collection was dropped or renamed.
func (c *Consumer) follow(ctx context.Context, restart func()) error {
	stream, err := c.inbox.watch(ctx)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.pause())
		defer cancel()
		_ = stream.Close(ctx) // The server clears away an abandoned cursor by itself.
	}()
	c.watchdog.opened(restart)
	c.pollNow.Wake()
	for reads := 1; ; reads++ {
		if stream.TryNext(ctx) {
			if document, ok := stream.Current.Lookup("head").DocumentOK(); ok && stream.Current.Lookup("operationType").StringValue() == "insert" {
				h := readHead(document, c.options.OrderKeyless)
				c.watchdog.delivered(h.id)
				c.hint(h.lane)
			}
		} else if err := stream.Err(); err != nil {
			if ctx.Err() == nil {
				c.log.Warn("reopening the change stream", "cause", err)
			}
			return err
		} else if stream.ID() == 0 {
			c.log.Warn("reopening the change stream", "cause", "the collection was dropped or renamed")
			c.inbox.indexed.Store(false)
			return nil
		}
		// The first read is answered from what the opening returned, and proves nothing.
		if reads == 2 {
			c.health.note("stream", PollingOnly, nil)
		}
	}
}

// watch has the server filter the inserts and cut them down to heads, so no event is large.
func (in *inbox) watch(ctx context.Context) (*mongo.ChangeStream, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	inserts := in.addressed("fullDocument.")
	inserts["operationType"] = "insert"
	return in.collection.Watch(ctx, bson.A{
		bson.M{"$match": bson.M{"$or": bson.A{inserts, bson.M{"operationType": "invalidate"}}}},
		bson.M{"$project": bson.M{"operationType": 1, "head": headFields("$fullDocument")}},
	}, options.ChangeStream().SetBatchSize(2*window).SetComment("mongoconsumer "+in.recipient))
}

// hint tells the dispatcher of a lane with work, and never waits. What does not fit is left to a poll.
func (c *Consumer) hint(l lane) {
	select {
	case c.hints <- l:
	default:
		c.pollNow.Wake()
	}
}
