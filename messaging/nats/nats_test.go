package nats_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/messaging/internal/checktest"
	"github.com/belfry-alerts/belfry/messaging/nats"
)

// stage is a stream with the consumer billing, and a check on it.
type stage struct {
	*checktest.Watch
	*testing.T
	js       jetstream.JetStream
	name     string
	stream   jetstream.Stream
	consumer jetstream.Consumer
}

func (s *stage) publish(subject string, data []byte, header natsgo.Header) {
	_, err := s.js.PublishMsg(s.Context(), &natsgo.Msg{Subject: s.name + "." + subject, Data: data, Header: header})
	require.NoError(s, err)
}

func (s *stage) add() { s.publish("orders.new", nil, nil) }

func (s *stage) fetch(count int) (messages []jetstream.Msg) {
	batch, err := s.consumer.Fetch(count, jetstream.FetchMaxWait(time.Minute))
	require.NoError(s, err)
	for message := range batch.Messages() {
		messages = append(messages, message)
	}
	require.Len(s, messages, count)
	return messages
}

func (s *stage) ack(messages []jetstream.Msg) {
	for _, message := range messages {
		require.NoError(s, message.DoubleAck(s.Context()))
	}
}

// drain waits for the consumer to learn of the newest message, which it does after the publisher.
func (s *stage) drain() {
	s.add()
	last, err := s.stream.Info(s.Context())
	require.NoError(s, err)
	for sequence := uint64(0); sequence < last.State.LastSeq; {
		messages := s.fetch(1)
		metadata, err := messages[0].Metadata()
		require.NoError(s, err)
		sequence = metadata.Sequence.Stream
		s.ack(messages)
	}
}

func (s *stage) reconfigure(change func(*jetstream.StreamConfig)) {
	config := s.stream.CachedInfo().Config
	change(&config)
	_, err := s.js.UpdateStream(s.Context(), config)
	require.NoError(s, err)
}

func TestNATS(t *testing.T) {
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), NoSigs: true, AuthTimeout: 60, Username: "app", Password: "s3cret"})
	require.NoError(t, err)
	broker.Start()
	t.Cleanup(broker.Shutdown)
	require.True(t, broker.ReadyForConnections(time.Minute))
	conn, err := natsgo.Connect(broker.ClientURL(), natsgo.UserInfo("app", "s3cret"), natsgo.Timeout(time.Minute))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(time.Minute))
	require.NoError(t, err)
	create := func(t *testing.T, name string) jetstream.Stream {
		stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}, Storage: jetstream.MemoryStorage})
		require.NoError(t, err)
		return stream
	}
	run := func(name string, with checktest.With, test func(s *stage)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stream := create(t, name)
			consumer, err := stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Durable: "billing", FilterSubject: name + ".orders.>", MaxDeliver: 2, AckWait: time.Hour})
			require.NoError(t, err)
			with = checktest.Merge(checktest.With{"url": broker.ClientURL(), "username": "app", "password": "s3cret", "stream": name}, with)
			test(&stage{checktest.Start(t, nats.Type(), with), t, js, name, stream, consumer})
		})
	}

	run("filtered", nil, func(s *stage) {
		s.drain()
		s.publish("other", nil, nil)
		s.Holds(20 * time.Minute)
		assert.Equal(s, map[string]float64{"lag_messages": 0, "lag_seconds": 0}, s.Lag())
	})
	run("nobody", nil, func(s *stage) {
		s.add()
		assert.Equal(s, map[string]string{"queue": "nobody", "group": "billing"}, s.Fires(messaging.NoConsumers).Labels)
		assert.Positive(s, s.Lag()["lag_seconds"])
		_, err := s.stream.PauseConsumer(s.Context(), "billing", time.Now().Add(time.Hour))
		require.NoError(s, err)
		s.Resolves()
	})
	run("hung", nil, func(s *stage) {
		s.add()
		held := s.fetch(1)
		s.Tick, s.Traffic = 20*time.Second, s.drain
		assert.Contains(s, s.Fires(messaging.ConsumerStalled).Description, "Unacknowledged: 1")
		s.ack(held)
		s.Resolves()
	})
	run("slow", nil, func(s *stage) {
		s.Tick, s.Traffic = 15*time.Second, func() {
			s.add()
			s.add()
			s.ack(s.fetch(1))
		}
		s.Fires(messaging.ConsumerLagging)
		s.Traffic = s.drain
		s.Resolves()
	})
	// Without a sample there are no timestamps, which would be far behind the check's clock.
	run("waves", checktest.With{"sample": 0}, func(s *stage) { s.Waves(s.add, s.drain) })
	run("trimmed", nil, func(s *stage) {
		s.reconfigure(func(config *jetstream.StreamConfig) { config.MaxMsgs = 3 })
		s.Tick, s.Traffic = 10*time.Second, s.add
		s.Fires(messaging.MessagesLost)
		s.Traffic = s.drain
		s.Resolves()
	})
	run("exhausted", nil, func(s *stage) {
		s.add()
		s.Watch.Run()
		for range 2 {
			// Nak does not wait for the server, which drops the message only at a pull that follows it.
			_, err := conn.RequestWithContext(s.Context(), s.fetch(1)[0].Reply(), []byte("-NAK"))
			require.NoError(s, err)
		}
		s.drain()
		assert.Contains(s, s.Fires(messaging.MessagesLost).Description, "At least 1 message ")
		s.Resolves()
	})
	run("order", checktest.With{"key": "body.id", "version": "header.Version", "sender": "header.App"}, func(s *stage) {
		s.Order(func(key string, version int, sender string) {
			s.publish("audit", fmt.Appendf(nil, `{"id": %q}`, key), natsgo.Header{"Version": {strconv.Itoa(version)}, "App": {sender}})
		})
	})
	run("large", checktest.With{"dead_letters": "dead"}, func(s *stage) {
		create(s.T, "dead")
		s.Holds(time.Minute)
		s.publish("audit", make([]byte, 900<<10), nil)
		_, err := js.Publish(s.Context(), "dead.letter", nil)
		require.NoError(s, err)
		s.Holds(time.Minute, messaging.MessageTooLarge, messaging.DeadLettersGrowing)
		s.Resolves()
	})
	run("probe", checktest.With{"probe": true, "probe_timeout": time.Minute}, func(s *stage) {
		s.Holds(time.Minute)
		_, err := js.UpdateStream(s.Context(), jetstream.StreamConfig{Name: "belfry-probe", MaxMsgSize: 1})
		require.NoError(s, err)
		s.Fires(messaging.ProbeFailed)
		require.NoError(s, js.DeleteStream(s.Context(), "belfry-probe"))
		s.Resolves()
	})
	run("shop-a", checktest.With{"stream": "shop-*"}, func(s *stage) {
		stream := create(s.T, "shop-b")
		_, err := stream.CreatePushConsumer(s.Context(), jetstream.ConsumerConfig{Durable: "mail", DeliverSubject: "mail"})
		require.NoError(s, err)
		_, err = stream.CreateConsumer(s.Context(), jetstream.ConsumerConfig{InactiveThreshold: time.Hour})
		require.NoError(s, err)
		s.Watch.Run()
		assert.Equal(s, "billing on shop-a: The lag is 0 messages and 0s.\nmail on shop-b: The lag is 0 messages and 0s.\n", s.Last.Output)
	})
	run("refused", checktest.With{"password": "wr0ng"}, func(s *stage) {
		err := s.Try()
		require.ErrorContains(s, err, "Authorization Violation")
		assert.NotContains(s, err.Error(), "wr0ng")
	})
}
