package mongoconsumer_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/belfry-alerts/belfry/messaging/mongoconsumer"
)

func TestAddressing(t *testing.T) {
	onOneServer(t, true, map[string]func(*rig){
		"the server sends only what is for this recipient": func(r *rig) {
			r.insert(doc("old, for another", "recipient", "shipping"), doc("old, its own", "sender", "billing"), doc("done", "handled_at", time.Now()))
			r.start(settings{})
			r.awaitStream()
			r.insert(doc("for another", "recipient", "shipping"), doc("its own", "sender", "billing"),
				doc("for it", "recipient", "billing"), doc("for all", "sender", "shop"),
				doc("zero values", "recipient", "", "key", "", "handled_at", time.Time{}, "handled_by", nil))
			r.awaitMarks("for it", "for all", "zero values")
			assert.ElementsMatch(r, []string{"for it", "for all", "zero values"}, r.noted())
			r.until("three events and no more", func() bool { return r.delivered() == 3 })
			assert.WithinDuration(r, time.Now(), r.stored("zero values").Lookup("handled_at").Time(), time.Hour)
		},
		"a message to all is handled once by each recipient but its sender": func(r *rig) {
			shop := r.start(settings{Recipient: "shop"})
			billing := []replica{r.start(settings{}), r.start(settings{})}
			id, err := shop.Send(r.Context(), mongoconsumer.Outgoing{Body: "prices changed"})
			require.NoError(r, err)
			r.awaitMarks(id)

			r.insert(doc("history", "recipient", nil, "handled_at", time.Now().Add(-2*time.Hour), "handled_by", bson.M{"shop": bson.M{}, "billing": bson.M{}}))
			newcomer := r.start(settings{Recipient: "eu.$shipping"})
			r.until("the newcomer", func() bool { return r.count(bson.M{"handled_by.eu%2E%24shipping": bson.M{"$ne": nil}}) == 2 })
			assert.EqualValues(r, 1, newcomer.Stats().Handled)
			assert.EqualValues(r, 1, billing[0].Stats().Handled+billing[1].Stats().Handled)
			assert.Zero(r, shop.Stats().Handled)
		},
		"a reply finds the sender": func(r *rig) {
			replies := make(chan *message, 1)
			shop := r.start(settings{Recipient: "shop", Handle: func(_ context.Context, m *message) error { replies <- m; return nil }})
			billing, err := mongoconsumer.NewSender(r.collection, "billing")
			require.NoError(r, err)
			r.start(settings{Handle: func(ctx context.Context, m *message) error {
				var order struct{ Amount int }
				assert.NoError(r, m.Decode(&order))
				assert.Equal(r, "order-7", m.Key)
				_, err := billing.Reply(ctx, m, 2*order.Amount)
				return err
			}})
			id, err := shop.Send(r.Context(), mongoconsumer.Outgoing{Recipient: "billing", Key: "order-7", Version: 1, Body: bson.M{"amount": 21}})
			require.NoError(r, err)
			reply, amount := <-replies, 0
			require.NoError(r, reply.Decode(&amount))
			assert.Equal(r, 42, amount)
			assert.Equal(r, id, reply.InReplyTo.ObjectID())
		},
		"a 20 MB reply is a typed error, and the consumer goes on": func(r *rig) {
			billing, err := mongoconsumer.NewSender(r.collection, "billing")
			require.NoError(r, err)
			r.insert(doc("report", "sender", "shop"))
			c := r.start(settings{Handle: func(ctx context.Context, m *message) error {
				if name(m) != "report" {
					return nil
				}
				_, err := billing.Reply(ctx, m, bson.M{"rows": make([]byte, 20_000_000)})
				assert.ErrorAs(r, err, new(*mongoconsumer.TooLargeError))
				return err
			}})
			r.awaitDrained()
			assert.Contains(r, r.stored("report").Lookup("dead_cause").StringValue(), "too large")
			r.insert(doc("next"))
			r.awaitMarks("next")
			assert.EqualValues(r, 1, c.Stats().Handled)
		},
		"the largest message is sent, handled and marked": func(r *rig) {
			shop, err := mongoconsumer.NewSender(r.collection, "shop")
			require.NoError(r, err)
			_, err = shop.Send(r.Context(), mongoconsumer.Outgoing{Body: make([]byte, mongoconsumer.MaxSize-1)})
			require.ErrorAs(r, err, new(*mongoconsumer.TooLargeError), "the envelope counts")
			id, err := shop.Send(r.Context(), mongoconsumer.Outgoing{Body: struct {
				Data    []byte
				Skipped []byte `bson:"-"`
			}{make([]byte, mongoconsumer.MaxSize-200), make([]byte, 1<<20)}})
			require.NoError(r, err)
			r.start(settings{})
			r.awaitMarks(id)
		},
	})
}

func TestTooLargeIsKnownBeforeEncoding(t *testing.T) {
	sender, err := mongoconsumer.NewSender(nil, "shop")
	require.NoError(t, err)
	page := strings.Repeat("x", 1<<20)
	type report struct{ Pages []*string }
	var pages report
	for range 2000 {
		pages.Pages = append(pages.Pages, &page)
	}
	for _, body := range []any{pages, bson.M{"a": bson.D{{Key: "b", Value: &pages}}}, make([]float64, 20<<20)} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := sender.Send(t.Context(), mongoconsumer.Outgoing{Body: body})
		runtime.ReadMemStats(&after)
		require.ErrorAs(t, err, new(*mongoconsumer.TooLargeError))
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
	}
}

func TestMistakesAreRefused(t *testing.T) {
	handle := func(context.Context, *message) error { return nil }
	for cause, s := range map[string]settings{
		"needs a name":         {Handle: handle},
		"either Handle":        {Recipient: "a"},
		"go together":          {Recipient: "a", Handle: handle, Gaps: mongoconsumer.Reload},
		"duration may be nega": {Recipient: "a", Handle: handle, Lease: -1},
	} {
		_, err := mongoconsumer.New(nil, s)
		assert.ErrorContains(t, err, cause)
	}

	sender, err := mongoconsumer.NewSender(nil, "shop")
	require.NoError(t, err)
	loop := bson.M{}
	loop["self"] = loop
	for cause, out := range map[string]mongoconsumer.Outgoing{
		"its own messages": {Recipient: "shop"},
		"needs a key":      {Version: 1},
		"a key may have":   {Key: strings.Repeat("k", 1025)},
		"contains itself":  {Body: loop},
	} {
		_, err := sender.Send(t.Context(), out)
		assert.ErrorContains(t, err, cause)
	}
	_, err = sender.Reply(t.Context(), &message{}, nil)
	assert.ErrorContains(t, err, "no sender")
}
