// Half-alive plays a service whose push path dies without a word, while its
// fallback poll keeps draining the backlog in waves.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

// story is how long each part of the demo takes.
type story struct {
	healthy, halfAlive, poll time.Duration
}

func main() {
	var s story
	uri := flag.String("mongo", os.Getenv("MONGO_URI"), "the connection string of a MongoDB replica set (default $MONGO_URI)")
	flag.Lookup("mongo").DefValue = "" // It may hold a password.
	flag.DurationVar(&s.healthy, "healthy", 15*time.Second, "how long the service works before its push path dies")
	flag.DurationVar(&s.halfAlive, "half-alive", 2*time.Minute, "how long it stays so before mongoconsumer replaces it")
	flag.DurationVar(&s.poll, "poll", 10*time.Second, "the time between its fallback polls")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := s.play(ctx, *uri)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (s story) play(ctx context.Context, uri string) error {
	if uri == "" {
		return errors.New("give --mongo URI, or set MONGO_URI")
	}
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetServerSelectionTimeout(5 * time.Second))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(context.WithoutCancel(ctx)) }()
	orders := client.Database("half_alive").Collection("orders")
	shop, err := mongoconsumer.NewSender(orders, "shop")
	if err != nil {
		return err
	}

	cast, playing := errgroup.WithContext(ctx)
	cast.Go(func() error { return placeOrders(playing, shop) })
	cast.Go(func() error { return askForReport(playing, shop, s.healthy) })
	cast.Go(func() error { return showBacklog(playing, orders) })
	cast.Go(func() error {
		log.Print("billing is healthy: a change stream pushes each order to it")
		fragile, stop := context.WithCancel(playing)
		defer stop()
		defer time.AfterFunc(s.healthy+s.halfAlive, stop).Stop()
		if err := runFragileService(fragile, orders, s.poll); fragile.Err() == nil {
			return err
		}
		return runSoundService(playing, orders, shop)
	})
	if err := cast.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func placeOrders(ctx context.Context, shop *mongoconsumer.Sender) error {
	for wake.Sleep(ctx, 250*time.Millisecond) {
		if _, err := shop.Send(ctx, mongoconsumer.Outgoing{Recipient: "billing", Body: "order"}); err != nil {
			return err
		}
	}
	return nil
}

func askForReport(ctx context.Context, shop *mongoconsumer.Sender, after time.Duration) error {
	if !wake.Sleep(ctx, after) {
		return nil
	}
	log.Print("the shop asks billing for a report, which comes to 20 MB")
	_, err := shop.Send(ctx, mongoconsumer.Outgoing{Recipient: "billing", Body: "report"})
	return err
}

func showBacklog(ctx context.Context, orders *mongo.Collection) error {
	for wake.Sleep(ctx, 2*time.Second) {
		waiting, err := orders.CountDocuments(ctx, bson.M{"handled_at": nil})
		if err != nil {
			return err
		}
		log.Printf("%3d waiting %s", waiting, strings.Repeat("#", int(min(waiting, 60))))
	}
	return nil
}
