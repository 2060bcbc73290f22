package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

const reportSize = 20_000_000

// runFragileService is billing as it should not be written. Its stream and its poll
// are watched, and the one goroutine between the stream and the work is not.
func runFragileService(ctx context.Context, orders *mongo.Collection, poll time.Duration) error {
	stream, err := orders.Watch(ctx, bson.A{bson.M{"$match": bson.M{"operationType": "insert"}}})
	if err != nil {
		return err
	}
	defer stream.Close(context.WithoutCancel(ctx))
	handle := func(filter bson.M) error {
		_, err := orders.UpdateMany(ctx, filter, bson.M{"$currentDate": bson.M{"handled_at": true}})
		return err
	}

	watched, ctx := errgroup.WithContext(ctx)
	pushed := make(chan bson.Raw, 1000)
	defer close(pushed)
	go func() {
		for order := range pushed {
			if body, _ := order.Lookup("body").StringValueOK(); body == "report" {
				if _, err := orders.InsertOne(ctx, bson.M{"recipient": "shop", "body": make([]byte, reportSize)}); err != nil {
					return // This is the fault: nothing logs it, and nothing takes its place.
				}
			}
			if handle(bson.M{"_id": order.Lookup("_id")}) != nil {
				return
			}
		}
	}()

	watched.Go(func() error {
		for stream.Next(ctx) {
			select {
			case pushed <- slices.Clone(stream.Current.Lookup("fullDocument").Document()):
			default:
			}
		}
		return stream.Err()
	})
	watched.Go(func() error {
		for wake.Sleep(ctx, poll) {
			if err := handle(bson.M{"handled_at": nil}); err != nil {
				return err
			}
		}
		return nil
	})
	return watched.Wait()
}

// runSoundService is billing on mongoconsumer, and is asked for the same report.
func runSoundService(ctx context.Context, orders *mongo.Collection, shop *mongoconsumer.Sender) (err error) {
	if ctx.Err() != nil {
		return nil
	}
	log.Print("billing is deployed anew, on mongoconsumer")
	var billing *mongoconsumer.Consumer
	billing, err = mongoconsumer.New(orders, mongoconsumer.Options{
		Recipient: "billing",
		Handle: func(ctx context.Context, m *mongoconsumer.Message) error {
			var body string
			if err := m.Decode(&body); err != nil || body != "report" {
				return err
			}
			_, err := billing.Reply(ctx, m, make([]byte, reportSize))
			if _, tooLarge := errors.AsType[*mongoconsumer.TooLargeError](err); tooLarge {
				log.Printf("billing cannot send the report, and goes on: %v", err)
				return nil
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	if err := askForReport(ctx, shop, 0); err != nil {
		return err
	}
	return billing.Run(ctx)
}
