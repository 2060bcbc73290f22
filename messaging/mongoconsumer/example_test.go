package mongoconsumer_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

func Example() {
	client, err := mongo.Connect(options.Client().ApplyURI(os.Getenv("MONGO_URI")))
	if err != nil {
		log.Fatal(err)
	}
	var billing *mongoconsumer.Consumer
	billing, err = mongoconsumer.New(client.Database("shop").Collection("messages"), mongoconsumer.Options{
		Recipient: "billing",
		Handle: func(ctx context.Context, m *mongoconsumer.Message) error {
			var order struct{ Cents int }
			if err := m.Decode(&order); err != nil {
				m.Reject(err)
				return nil
			}
			_, err := billing.Reply(ctx, m, map[string]int{"charged": order.Cents})
			return err
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := billing.Run(ctx); err != nil {
		log.Print(err)
	}
}
