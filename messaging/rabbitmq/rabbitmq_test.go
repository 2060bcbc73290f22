package rabbitmq_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/messaging/rabbitmq"
)

// stage is a queue and a check on it.
type stage struct {
	*checktest.Watch
	*testing.T
	channel *amqp.Channel
	queue   string
}

func (s *stage) declare(name string, arguments amqp.Table) {
	_, err := s.channel.QueueDeclare(name, true, false, false, false, arguments)
	require.NoError(s, err)
}

func (s *stage) publish(count int, sent time.Time) {
	for range count {
		require.NoError(s, s.channel.Publish("", s.queue, false, false, amqp.Publishing{Timestamp: sent}))
	}
}

func (s *stage) consume(tag string) <-chan amqp.Delivery {
	deliveries, err := s.channel.Consume(s.queue, tag, false, false, false, false, nil)
	require.NoError(s, err)
	return deliveries
}

func (s *stage) ack(deliveries <-chan amqp.Delivery, count int) {
	for range count {
		require.NoError(s, (<-deliveries).Ack(false))
	}
}

// shows waits for the broker's statistics. The check's clock all but stands meanwhile.
func (s *stage) shows(messages float64) {
	every := s.Every
	s.Every = time.Millisecond
	s.Until("the statistics", func() bool {
		lag, known := s.Lag()["lag_messages"]
		return known && lag == messages && !strings.Contains(strings.Join(s.Firing(), " "), messaging.CheckIncomplete)
	})
	s.Every = every
}

// lateAcks switches off the count of losses, which the fast clock of these tests
// would outrun: it allows the statistics 10 s by that clock.
var lateAcks = amqp.Table{"x-dead-letter-exchange": ""}

func TestRabbitMQ(t *testing.T) {
	server := testkit.RabbitMQ(t)
	conn, err := amqp.Dial(server.AMQP)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	run := func(name string, arguments amqp.Table, with checktest.With, test func(s *stage)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			channel, err := conn.Channel()
			require.NoError(t, err)
			require.NoError(t, channel.Qos(1, 0, false))
			with = checktest.Merge(checktest.With{"url": server.Management, "queue": name}, with)
			s := &stage{checktest.Start(t, rabbitmq.Type(), with), t, channel, name}
			s.declare(name, arguments)
			test(s)
		})
	}

	run("idle/queue", nil, nil, func(s *stage) {
		s.shows(0)
		s.Every = time.Minute
		s.Holds(10 * time.Minute)
		assert.Equal(s, map[string]float64{"lag_messages": 0, "lag_seconds": 0}, s.Lag())
	})
	run("nobody", lateAcks, nil, func(s *stage) {
		s.publish(3, time.Time{})
		s.shows(3)
		assert.Contains(s, s.Fires(messaging.NoConsumers).Description, "3 messages of unknown age")
		assert.NotContains(s, s.Lag(), "lag_seconds")
		s.ack(s.consume("worker"), 3)
		s.Resolves()
	})
	for _, kind := range []string{"classic", "quorum"} {
		run("single active "+kind, checktest.Merge(lateAcks, amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true}), checktest.With{"max_lag": 10_000 * time.Hour}, func(s *stage) {
			s.consume("hung")
			standby := s.consume("standby")
			s.publish(3, time.Time{})
			s.shows(3)
			s.Until("the consumers to show", func() bool {
				return strings.Contains(s.Fires(messaging.ConsumerStalled).Description, `Only the consumer "hung" is active; standbys (1)`)
			})
			require.NoError(s, s.channel.Cancel("hung", false))
			require.NoError(s, s.channel.Nack(1, false, true))
			s.ack(standby, 1) // One ack is progress, though two messages still wait.
			s.Resolves()
		})
	}
	run("old", lateAcks, checktest.With{"stall": 1000 * time.Hour}, func(s *stage) {
		s.publish(2, s.Now().Add(-time.Hour))
		s.shows(2)
		assert.Contains(s, s.Fires(messaging.ConsumerLagging).Description, "waited at least 1h")
		assert.Greater(s, s.Lag()["lag_seconds"], 3600.0)
		s.ack(s.consume("worker"), 2)
		s.Resolves()
	})
	run("full", amqp.Table{"x-max-length": 2}, checktest.With{"allowed_lag": 2}, func(s *stage) {
		s.publish(2, time.Time{})
		s.shows(2)
		s.Tick, s.Traffic = 15*time.Second, func() { s.publish(1, time.Time{}) }
		s.Fires(messaging.MessagesLost)
		s.Traffic = nil
		s.Resolves()
	})
	run("rejected", checktest.Merge(lateAcks, amqp.Table{"x-dead-letter-routing-key": "rejected.dead"}),
		checktest.With{"queue": "rejected*", "dead_letters": "rejected.dead"}, func(s *stage) {
			s.declare("rejected.dead", nil)
			s.shows(0)
			s.publish(1, time.Time{})
			require.NoError(s, (<-s.consume("worker")).Reject(false))
			assert.Equal(s, map[string]string{"queue": "rejected.dead"}, s.Fires(messaging.DeadLettersGrowing).Labels)
			s.Resolves()
			assert.NotContains(s, s.Last.Output, "rejected.dead")
		})
	run("retry", checktest.Merge(lateAcks, amqp.Table{"x-message-ttl": 3_600_000}), checktest.With{"queue": "retry*"}, func(s *stage) {
		s.publish(2, time.Time{})
		s.shows(2)
		s.Every = time.Minute
		s.Holds(10 * time.Minute)
		assert.Contains(s, s.Last.Output, "delay queue")
		s.ack(s.consume("worker"), 1)
		s.Fires(messaging.ConsumerStalled)
	})
	run("probed", nil, checktest.With{"probe": true, "probe_timeout": time.Minute}, func(s *stage) {
		s.shows(0)
		s.Holds(time.Minute)
		_, err := s.channel.QueueDelete("belfry-probe", false, false, false)
		require.NoError(s, err)
		s.declare("belfry-probe", nil)
		s.Fires(messaging.ProbeFailed)
		purged, err := s.channel.QueueDelete("belfry-probe", false, false, false)
		require.NoError(s, err)
		assert.Zero(s, purged, "the probe writes to no queue but its own")
		s.Resolves()
	})
	run("typo", nil, checktest.With{"queue": "tpyo"}, func(s *stage) { assert.ErrorContains(s, s.Try(), "tpyo: 404 Not Found") })
	run("refused", nil, checktest.With{"url": strings.Replace(server.Management, "guest@", "wr0ng@", 1)}, func(s *stage) {
		assert.EqualError(s, s.Try(), "GET /api/overview: 401 Unauthorized")
	})
}
