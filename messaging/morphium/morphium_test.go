package morphium_test

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/messaging/morphium"
)

// layout names the collections that an application uses for the topic order.created.
type layout struct {
	implementation, queue                          string
	messages, locks, status, answers, participants string
	// inbox takes what is addressed to Billing_eu.
	inbox     string
	camelCase bool
}

// spell gives a field's name, or a path that begins with one, as the application stores it.
func (l layout) spell(name string) string {
	if !l.camelCase {
		return name
	}
	return regexp.MustCompile(`\B_.`).ReplaceAllStringFunc(name, func(s string) string { return strings.ToUpper(s[1:]) })
}

func (l layout) fields(fields bson.M) bson.M {
	spelled := bson.M{}
	for name, value := range fields {
		spelled[l.spell(name)] = value
	}
	return spelled
}

func (l layout) unprocessed() bson.M {
	return l.fields(bson.M{"processed_by.0": bson.M{"$exists": false}})
}

func (l layout) processBy(instance string) bson.M {
	return bson.M{"$addToSet": l.fields(bson.M{"processed_by": instance})}
}

// stage writes the documents that Morphium would, and has a check on them.
type stage struct {
	*checktest.Watch
	*testing.T
	layout
	db *mongo.Database
}

func (s *stage) ok(_ any, err error) { require.NoError(s, err) }

func (s *stage) send(ttl time.Duration, fields bson.M) bson.ObjectID {
	id := bson.NewObjectID()
	message := bson.M{
		"_id": id, "topic": "order.created", "name": "order.created", "sender": "shop", "exclusive": true, "processed_by": bson.A{},
		"priority": 1000, "timestamp": s.Now().UnixMilli(), "ttl": ttl.Milliseconds(), "timing_out": true, "delete_at": s.Now().Add(ttl),
	}
	maps.Copy(message, fields)
	s.ok(s.db.Collection(s.messages).InsertOne(s.Context(), s.fields(message)))
	return id
}

func (s *stage) drain() {
	s.ok(s.db.Collection(s.messages).UpdateMany(s.Context(), s.unprocessed(), s.processBy("billing1")))
}

func (s *stage) announce() {
	s.ok(s.db.Collection(s.participants).UpdateByID(s.Context(), "billing1",
		bson.M{"$set": s.fields(bson.M{"last_seen": s.Now().UnixMilli()})}, options.UpdateOne().SetUpsert(true)))
}

// answerPings plays the status listener of one instance until ctx ends.
func (s *stage) answerPings(ctx context.Context) {
	for ; ctx.Err() == nil; messaging.Pause(ctx) {
		var ping struct {
			ID     bson.ObjectID `bson:"_id"`
			Sender string
		}
		filter := checktest.Merge(s.unprocessed(), bson.M{"topic": "morphium.status_info", "value": "PING"})
		if s.db.Collection(s.status).FindOneAndUpdate(ctx, filter, s.processBy("billing1")).Decode(&ping) == nil {
			_, _ = s.db.Collection(s.answers).InsertOne(ctx, s.fields(bson.M{"in_answer_to": ping.ID, "sender": "billing1", "recipients": bson.A{ping.Sender}}))
		}
	}
}

type runner func(name string, with checktest.With, test func(s *stage))

func TestMorphium(t *testing.T) {
	uri := testkit.Mongo(t)
	client, err := mongo.Connect(options.Client().ApplyURI(uri + "&w=1"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Disconnect(context.Background())) })
	for _, l := range []layout{
		{"SingleCollection", "msg", "msg", "msg_lck", "msg", "msg", "msg_participants", "msg", false},
		{"SingleCollection", "shop", "mmsg_shop", "mmsg_shop_lck", "mmsg_shop", "mmsg_shop", "mmsg_shop_participants", "mmsg_shop", true},
		{"MultiCollection", "msg", "msg_order_created", "msg_lck_order_created", "msg_morphium_status_info", "dm_belfryprobe", "msg_participants", "dm_billingEu", false},
		{"MultiCollection", "eu-shop", "eushop_order_created", "eushop_lck_order_created", "eushop_morphium_status_info", "dm_belfryprobe", "mmsg_eu-shop_participants", "dm_billingEu", true},
	} {
		stageFaults(func(name string, with checktest.With, test func(s *stage)) {
			// The other names and spellings need only the cases that read each of them.
			if l.camelCase && !slices.Contains([]string{"idle", "hung", "expiring", "broadcast", "direct", "probe"}, name) {
				return
			}
			t.Run(l.implementation+"/"+l.queue+"/"+name, func(t *testing.T) {
				t.Parallel()
				db := client.Database(l.implementation + l.queue + name)
				with = checktest.Merge(checktest.With{"uri": uri, "database": db.Name(), "implementation": l.implementation, "queue": l.queue}, with)
				s := &stage{checktest.Start(t, morphium.Type(), with), t, l, db}
				s.ok(db.Collection(l.messages).Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: l.fields(bson.M{"delete_at": 1}), Options: options.Index().SetExpireAfterSeconds(0)}))
				s.Sleep(t.Context(), time.Hour) // out of reach of the server's own sweep
				test(s)
			})
		})
	}
}

func stageFaults(run runner) {
	run("idle", nil, func(s *stage) {
		s.send(30*time.Second, bson.M{"processed_by": bson.A{"billing1"}})
		s.send(30*time.Second, bson.M{"in_answer_to": bson.NewObjectID()})
		s.Holds(5 * time.Minute)
		assert.Equal(s, map[string]float64{"lag_messages": 0, "lag_seconds": 0}, s.Lag())
	})
	run("waves", nil, func(s *stage) { s.Waves(func() { s.send(30*time.Second, nil) }, s.drain) })
	run("wavesfromthestart", nil, func(s *stage) {
		s.Traffic = func() {
			if s.send(30*time.Second, nil); s.Now().Unix()%10 == 0 {
				s.drain()
			}
		}
		s.Fires(messaging.PollingOnly)
	})
	run("slowlistener", nil, func(s *stage) {
		s.Traffic = func() {
			switch s.Now().Unix() % 11 {
			case 0:
				s.send(30*time.Second, bson.M{"exclusive": false})
			case 6:
				s.drain()
			}
		}
		s.Holds(6 * time.Minute)
	})
	run("direct", checktest.With{"instances": []string{"Billing_eu"}}, func(s *stage) {
		s.messages = s.inbox
		s.send(time.Hour, bson.M{"recipients": bson.A{"Billing_eu"}})
		assert.Equal(s, s.inbox, s.Fires(messaging.ConsumerStalled).Labels["queue"])
		assert.Len(s, s.Firing(), 1)
		s.drain()
		s.Resolves()
	})
	run("hung", checktest.With{"topic": "order.created"}, func(s *stage) {
		s.Tick, s.Traffic = 30*time.Second, s.announce
		s.ok(s.db.Collection(s.locks).InsertOne(s.Context(), s.fields(bson.M{"_id": s.send(time.Hour, nil), "lock_id": "billing1"})))
		assert.Contains(s, s.Fires(messaging.ConsumerStalled).Description, `Instance "billing1" holds its lock.`)
		s.Traffic = nil
		s.Fires(messaging.NoConsumers)
		s.drain()
		s.Resolves()
	})
	run("expiring", nil, func(s *stage) {
		s.Tick, s.Traffic = 4*time.Second, func() {
			s.send(30*time.Second, nil)
			s.ok(s.db.Collection(s.messages).DeleteMany(s.Context(), s.fields(bson.M{"delete_at": bson.M{"$lt": s.Now().Add(4 * time.Second)}})))
		}
		s.Fires(messaging.ConsumerStalled)
		s.Holds(2*time.Minute, messaging.ConsumerStalled, messaging.MessagesLost)
		s.Traffic = s.drain
		s.Resolves()
	})
	run("slow", nil, func(s *stage) {
		s.Tick, s.Traffic = 15*time.Second, func() {
			s.send(time.Hour, nil)
			s.send(time.Hour, nil)
			s.ok(s.db.Collection(s.messages).UpdateOne(s.Context(), s.unprocessed(), s.processBy("billing1")))
		}
		s.Fires(messaging.ConsumerLagging)
		s.Traffic = s.drain
		s.Resolves()
	})
	run("broadcast", checktest.With{"instances": []string{"billing1", "billing2", "shop"}}, func(s *stage) {
		id := s.send(time.Hour, bson.M{"exclusive": false})
		s.drain()
		assert.Contains(s, s.Fires(messaging.ConsumerStalled).Labels["group"], "billing2")
		assert.Len(s, s.Firing(), 1)
		s.ok(s.db.Collection(s.messages).UpdateByID(s.Context(), id, s.processBy("billing2")))
		s.Resolves()
	})
	run("order", checktest.With{"key": "map_value.order", "version": "map_value.version", "sender": "sender"}, func(s *stage) {
		s.Order(func(key string, version int, sender string) {
			s.send(time.Hour, bson.M{"map_value": bson.M{"order": key, "version": version}, "sender": sender, "processed_by": bson.A{"billing1"}})
		})
	})
	run("echo", checktest.With{"key": "map_value.order", "version": "map_value.version"}, func(s *stage) {
		for version, fields := range []bson.M{{}, {"topic": "order.paid"}, {"in_answer_to": bson.NewObjectID()}} {
			s.send(time.Hour, checktest.Merge(fields, bson.M{"map_value": bson.M{"order": "a", "version": 9 - version}, "processed_by": bson.A{"billing1"}}))
		}
		s.Holds(time.Minute) // Another topic and an answer have versions of their own.
	})
	run("large", checktest.With{"max_size": 1 << 20, "dead_letters": "dead"}, func(s *stage) {
		s.Holds(time.Minute)
		s.send(time.Minute, bson.M{"in_answer_to": bson.NewObjectID(), "value": make([]byte, 900<<10)})
		s.ok(s.db.Collection("dead").InsertOne(s.Context(), bson.M{}))
		s.Holds(time.Minute, messaging.MessageTooLarge, messaging.DeadLettersGrowing)
		s.Resolves()
	})
	run("probe", checktest.With{"probe": true, "probe_timeout": time.Second}, func(s *stage) {
		s.Fires(messaging.ProbeFailed)
		ctx, stop := context.WithCancel(s.Context())
		done := make(chan struct{})
		go func() {
			defer close(done)
			s.answerPings(ctx)
		}()
		s.Resolves()
		stop()
		<-done
		assert.NotContains(s, s.Last.Output, "status_info")
	})
}
