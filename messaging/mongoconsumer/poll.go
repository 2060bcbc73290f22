package mongoconsumer

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// poll goes through all that waits: at each interval, and whenever the stream may have missed something.
func (c *Consumer) poll(ctx context.Context) {
	for pause := time.Duration(0); c.pollNow.Sleep(ctx, pause); {
		err := c.pollOnce(ctx)
		if pause = c.options.PollInterval; err != nil {
			pause, err = c.options.pause(), fmt.Errorf("polling: %w", err)
		}
		c.health.note("poll", Unreachable, err)
	}
}

// pollOnce goes at the dispatcher's pace, so a backlog of any size stays on the server.
func (c *Consumer) pollOnce(ctx context.Context) error {
	round := c.watchdog.beginPoll()
	findCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cursor, err := c.inbox.find(findCtx, byArrival, nil, options.Find())
	if err != nil {
		return err
	}
	defer cursor.Close(findCtx)
	c.health.note("poll", Unreachable, nil) // A long backlog is not to prolong old trouble.
	for next(ctx, cursor) {
		h := readHead(cursor.Current, c.options.OrderKeyless)
		c.watchdog.found(round, h.id)
		select {
		case c.hints <- h.lane:
		case <-ctx.Done():
			return nil
		}
	}
	if cursor.Err() == nil {
		c.watchdog.endPoll(round)
	}
	return cursor.Err()
}

func next(ctx context.Context, cursor *mongo.Cursor) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return cursor.Next(ctx)
}
