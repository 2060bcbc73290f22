// Package mongoconsumer handles the messages in a MongoDB collection, in order per
// key and at least once, on any number of replicas, and says so when it cannot.
//
// The collection is the only truth. The change stream and the fallback poll merely
// say where to look; a replica then leases the key and reads what waits there.
package mongoconsumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/belfry-alerts/belfry/internal/wake"
)

const (
	// callTimeout bounds each call to MongoDB.
	callTimeout = 10 * time.Second
	// stopGrace is how long handlers and their marks get once Run is told to stop.
	stopGrace = 3 * time.Second
	// maxHeldBytes bounds the documents that are with handlers.
	maxHeldBytes = 64 << 20
)

// Consumer is one replica of one recipient.
type Consumer struct {
	*Sender
	options Options
	log     *slog.Logger
	inbox   *inbox
	leases  *leases
	memory  *semaphore.Weighted

	laneLimit int
	hints     chan lane
	pollNow   wake.Signal
	watchdog  watchdog
	health    health
}

// New returns a Consumer of a collection. It contacts nothing. Leases and versions
// are kept beside the messages, in a collection whose name ends in _leases.
func New(collection *mongo.Collection, options Options) (*Consumer, error) {
	sender, err := NewSender(collection, options.Recipient)
	if err := errors.Join(err, options.validate()); err != nil {
		return nil, err
	}
	options.fillDefaults()
	return &Consumer{
		Sender:    sender,
		options:   options,
		log:       options.Log.With("collection", collection.Name(), "recipient", options.Recipient),
		inbox:     newInbox(collection, options.Recipient, options.OrderKeyless),
		leases:    newLeases(collection, options.Recipient, options.Lease),
		memory:    semaphore.NewWeighted(maxHeldBytes),
		laneLimit: maxLanes,
		hints:     make(chan lane, 2*window),
		pollNow:   wake.New(),
	}, nil
}

// Run consumes until the context ends, and then returns nil. It outlasts any failure
// of MongoDB or of a handler. An error means that one of its own loops died; Run may
// then be called again.
func (c *Consumer) Run(ctx context.Context) error {
	c.health.beat()
	defer c.health.rest()
	loops, ctx := errgroup.WithContext(ctx)
	start := func(all ...func(context.Context)) {
		for _, loop := range all {
			loops.Go(func() error {
				return <-c.guard(func() error { loop(ctx); return nil })
			})
		}
	}
	start(c.dispatch, c.keepIndexes, c.monitor)
	if c.join(ctx) {
		start(c.stream, c.poll)
	}
	return loops.Wait()
}

// join settles which of the earlier messages to all are this recipient's, before any is handled.
func (c *Consumer) join(ctx context.Context) bool {
	for pause := time.Duration(0); wake.Sleep(ctx, pause); pause = c.options.pause() {
		callCtx, cancel := context.WithTimeout(ctx, callTimeout)
		first, err := c.leases.firstStart(callCtx)
		if err == nil {
			err = c.inbox.passOverHistory(callCtx, first)
		}
		cancel()
		if c.health.note("start", Unreachable, err); err == nil {
			return true
		}
	}
	return false
}

// guard runs work on a goroutine of its own, so that a panic or a Goexit is only an error.
func (c *Consumer) guard(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		err := errors.New("it ended its goroutine without returning")
		defer func() {
			if value := recover(); value != nil {
				err = fmt.Errorf("panic: %v", value)
				c.health.panics.Add(1)
				c.log.Error("recovered from a panic", "panic", value, "stack", string(debug.Stack()))
			}
			result <- err
		}()
		err = work()
	}()
	return result
}

// outlive returns a context that ends a while after its parent, and a function that ends it at once.
func outlive(parent context.Context, by time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	var waiter sync.WaitGroup
	waiter.Go(func() {
		select {
		case <-parent.Done():
			wake.Sleep(ctx, by)
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() { cancel(); waiter.Wait() }
}

// Replay has a dead letter wait again, in its old place, and lifts the halt on its key.
// If a later version has been handled meanwhile, it is dropped as stale.
func (c *Consumer) Replay(ctx context.Context, id any) error {
	head, err := c.inbox.revive(ctx, id)
	if err != nil {
		return err
	}
	c.watchdog.expect(head.id)
	return c.resume(ctx, head.lane)
}

// Resume lifts the halt on a key, and leaves its dead letter where it is. The key is
// given as it is stored; "" stands for the keyless messages under OrderKeyless.
func (c *Consumer) Resume(ctx context.Context, key any) error {
	value, err := rawValue(key)
	if err != nil {
		return err
	}
	l, err := keyLane(value)
	if err != nil {
		return err
	}
	return c.resume(ctx, l)
}

func (c *Consumer) resume(ctx context.Context, l lane) error {
	if err := c.leases.lift(ctx, l); err != nil {
		return err
	}
	c.hint(l)
	return nil
}
