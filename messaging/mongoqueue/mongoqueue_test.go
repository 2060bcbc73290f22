package mongoqueue_test

import (
	"context"
	"fmt"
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
	"github.com/belfry-alerts/belfry/messaging/mongoqueue"
)

// stage is the collection jobs in a database of its own, and a check on it.
type stage struct {
	*checktest.Watch
	*testing.T
	jobs *mongo.Collection
}

var waiting, handled = bson.M{"handled_at": nil}, bson.M{"$currentDate": bson.M{"handled_at": true}}

func (s *stage) insert(fields bson.M) {
	fields["_id"] = bson.NewObjectIDFromTimestamp(s.Now())
	s.ok(s.jobs.InsertOne(s.Context(), fields))
}

func (s *stage) add()                { s.insert(bson.M{}) }
func (s *stage) drain()              { s.ok(s.jobs.UpdateMany(s.Context(), waiting, handled)) }
func (s *stage) ok(_ any, err error) { require.NoError(s, err) }

func TestMongoDBQueue(t *testing.T) {
	uri := testkit.Mongo(t)
	client, err := mongo.Connect(options.Client().ApplyURI(uri + "&w=1"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Disconnect(context.Background())) })
	run := func(name string, with checktest.With, test func(s *stage)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.NoError(t, client.Database(name).CreateCollection(t.Context(), "jobs"))
			with = checktest.Merge(checktest.With{"uri": uri, "database": name, "collection": "jobs", "waiting": waiting}, with)
			test(&stage{checktest.Start(t, mongoqueue.Type(), with), t, client.Database(name).Collection("jobs")})
		})
	}

	run("idle", nil, func(s *stage) {
		s.add()
		s.drain()
		s.Holds(10 * time.Minute)
		assert.Equal(s, map[string]float64{"lag_messages": 0, "lag_seconds": 0}, s.Lag())
	})
	run("hung", checktest.With{"time_field": "meta.sent", "waiting": `{"handled_at": {"$exists": false}}`}, func(s *stage) {
		s.insert(bson.M{"meta": bson.M{"sent": s.Now().UnixMilli()}})
		finding := s.Fires(messaging.ConsumerStalled)
		assert.Equal(s, map[string]string{"queue": "jobs"}, finding.Labels)
		assert.Contains(s, finding.Description, "The lag is 1 message and 2m45s.")
		s.drain()
		s.Resolves()
	})
	run("timeless", nil, func(s *stage) {
		id := 1 << 20
		s.Tick, s.Traffic = 15*time.Second, func() {
			id--
			s.ok(s.jobs.InsertOne(s.Context(), bson.M{"_id": fmt.Sprintf("%08x", id)}))
		}
		assert.Contains(s, s.Fires(messaging.ConsumerStalled).Description, "of unknown age. The oldest has the _id 000fffff.")
		assert.NotContains(s, s.Lag(), "lag_seconds")
	})
	run("slow", nil, func(s *stage) {
		s.Tick, s.Traffic = 15*time.Second, func() {
			s.add()
			s.add()
			s.ok(s.jobs.UpdateOne(s.Context(), waiting, handled))
		}
		s.Fires(messaging.ConsumerLagging)
		s.Traffic = s.drain
		s.Resolves()
	})
	for _, every := range []time.Duration{15 * time.Second, time.Minute} {
		run("waves"+every.String(), nil, func(s *stage) {
			s.Every = every
			s.Waves(s.add, s.drain)
		})
	}
	run("expiring", nil, func(s *stage) {
		s.ok(s.jobs.Indexes().CreateOne(s.Context(), mongo.IndexModel{Keys: bson.M{"created": 1}, Options: options.Index().SetExpireAfterSeconds(100)}))
		s.Sleep(s.Context(), time.Hour) // out of reach of the server's own sweep
		s.insert(bson.M{"created": s.Now()})
		s.Fires(messaging.ConsumerStalled)
		assert.Less(s, s.Lag()["lag_seconds"], 100.0)
		assert.Contains(s, s.Fires(messaging.MessagesLost).Description, "At least 1 message ")
		s.ok(s.jobs.DeleteMany(s.Context(), waiting))
		s.Resolves()
	})
	run("order", checktest.With{"key": "order.id", "version": "version", "sender": "sender"}, func(s *stage) {
		s.Order(func(key string, version int, sender string) {
			s.insert(bson.M{"order": bson.M{"id": key}, "version": version, "sender": sender, "handled_at": s.Now()})
		})
	})
	run("deleting", checktest.With{"key": "key", "version": "version"}, func(s *stage) {
		var version int
		s.Tick, s.Traffic = 5*time.Second, func() {
			version++
			s.insert(bson.M{"key": "a", "version": version, "handled_at": s.Now()})
			s.ok(s.jobs.DeleteMany(s.Context(), bson.M{"version": bson.M{"$mod": bson.A{4, 0}, "$lt": version}}))
		}
		s.Holds(5 * time.Minute)
	})
	run("large", checktest.With{"collection": "*", "dead_letters": "dead"}, func(s *stage) {
		s.Holds(time.Minute)
		s.insert(bson.M{"reply": make([]byte, 14<<20), "handled_at": s.Now()})
		s.ok(s.jobs.Database().Collection("dead").InsertOne(s.Context(), bson.M{}))
		s.Holds(time.Minute, messaging.MessageTooLarge, messaging.DeadLettersGrowing)
		s.Resolves()
	})
	run("leases", checktest.With{"collection": "jobs*"}, func(s *stage) {
		s.ok(s.jobs.Database().Collection("jobs_leases").InsertOne(s.Context(), bson.M{}))
		s.Watch.Run()
		assert.Equal(s, "jobs: The lag is 0 messages and 0s.\n", s.Last.Output)
	})
	run("probe", checktest.With{"probe": true, "probe_timeout": time.Minute}, func(s *stage) {
		s.Holds(time.Minute)
		database := s.jobs.Database()
		require.NoError(s, database.RunCommand(s.Context(), bson.D{{Key: "collMod", Value: "belfry-probe"}, {Key: "validator", Value: bson.M{"never": 1}}}).Err())
		s.Fires(messaging.ProbeFailed)
		require.NoError(s, database.Collection("belfry-probe").Drop(s.Context()))
		s.Resolves()
	})
	run("typo", checktest.With{"collection": "josb"}, func(s *stage) { assert.EqualError(s, s.Try(), `no collection matches "josb"`) })
	run("refused", checktest.With{"uri": "mongodb://app:wr0ng@" + uri[len("mongodb://"):]}, func(s *stage) {
		err := s.Try()
		require.ErrorContains(s, err, "Authentication failed")
		assert.NotContains(s, err.Error(), "wr0ng")
	})
}
