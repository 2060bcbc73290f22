// Package kafka watches Kafka consumer groups without joining them.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/plugins"
)

// Settings are the keys of the kafka check.
type Settings struct {
	Brokers  []string          `json:"brokers" required:"true" doc:"Seed brokers, as host:port."`
	UseTLS   bool              `json:"use_tls" doc:"Connect with TLS. Any key under tls implies it."`
	TLS      tlsconf.Settings  `json:"tls"`
	SASL     string            `json:"sasl" enum:"plain,scram-sha-256,scram-sha-512,oauthbearer" doc:"How to sign in."`
	Username string            `json:"username" doc:"The SASL user."`
	Password string            `json:"password" secret:"true" doc:"The SASL password, or the token for oauthbearer."`
	Group    messaging.Pattern `json:"group" required:"true" doc:"The consumer group. * matches any text."`
	Topic    messaging.Pattern `json:"topic" doc:"Which of the group's topics to watch. One name is watched even before the group has read it."`
	messaging.Settings
}

// Type returns the kafka check.
func Type() plugins.CheckType {
	info := plugins.Info{Name: "kafka", Doc: "Watches Kafka consumer groups."}
	return plugins.NewCheckType(info, Settings{Topic: "*", Settings: messaging.Defaults()},
		func(s Settings, _ plugins.Config) (plugins.Check, error) {
			options, err := s.options()
			return messaging.NewCheck(s.Settings, func(context.Context) (messaging.Broker, error) {
				client, err := kgo.NewClient(options...)
				if err != nil {
					return nil, err
				}
				return &broker{client: client, admin: kadm.NewClient(client), group: s.Group, topic: s.Topic}, nil
			}, err, s.ValidatePlaces("key", "header", "body"), s.Unsupported("Kafka consumers always poll", "delivery"))
		})
}

func (s Settings) options() ([]kgo.Opt, error) {
	seeds, seedsErr := s.seeds()
	options := []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.ClientID("belfry"), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(500 * time.Millisecond), kgo.RequestRetries(3),
		// Without this, a probe that was sent cannot be given up at its deadline.
		kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0),
	}
	mechanism, saslErr := s.mechanism()
	if mechanism != nil {
		options = append(options, kgo.SASL(mechanism))
	}
	config, tlsErr := s.TLS.Config()
	if s.UseTLS || !s.TLS.IsZero() {
		options = append(options, kgo.DialTLSConfig(config))
	}
	return options, errors.Join(seedsErr, saslErr, tlsErr)
}

// seeds also takes the list with commas that bootstrap.servers holds.
func (s Settings) seeds() ([]string, error) {
	seeds := strings.Fields(strings.ReplaceAll(strings.Join(s.Brokers, ","), ",", " "))
	if len(seeds) == 0 {
		return nil, plugins.BadSetting("brokers", "must name a broker")
	}
	for i, seed := range seeds {
		_, port, err := net.SplitHostPort(seed)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || strings.ContainsAny(seed, "/@") {
			return nil, plugins.BadSetting("brokers", "number %d must look like host:9092", i+1)
		}
	}
	return seeds, nil
}

func (s Settings) mechanism() (sasl.Mechanism, error) {
	switch {
	case s.SASL == "" && s.Username+s.Password == "":
		return nil, nil
	case s.SASL == "":
		return nil, plugins.BadSetting("sasl", "must say how to sign in: plain, scram-sha-256, scram-sha-512 or oauthbearer")
	case s.Password == "":
		return nil, plugins.BadSetting("sasl", "needs a password beside it")
	case s.SASL == "oauthbearer":
		return oauth.Auth{Token: s.Password}.AsMechanism(), nil
	case s.Username == "":
		return nil, plugins.BadSetting("sasl", "needs a username beside it")
	case s.SASL == "scram-sha-256":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism(), nil
	case s.SASL == "scram-sha-512":
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism(), nil
	default:
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism(), nil
	}
}

type broker struct {
	client       *kgo.Client
	admin        *kadm.Client
	group, topic messaging.Pattern
}

func (b *broker) Close() error {
	b.client.Close()
	return nil
}

// Probe writes a record to a topic of its own, which must exist, and fetches it.
func (b *broker) Probe(ctx context.Context, name string) error {
	record, err := b.client.ProduceSync(ctx, &kgo.Record{Topic: name, Value: []byte("belfry probe")}).First()
	if err != nil {
		return fmt.Errorf("writing to topic %s: %w", name, err)
	}
	details, err := b.admin.ListTopics(ctx, name)
	if err != nil {
		return err
	}
	want := &span{topic: &topic{TopicDetail: details[name]}, partition: record.Partition, from: record.Offset, end: record.Offset + 1}
	if err = b.fetch(ctx, []*span{want}, smallFetch); err == nil && len(want.records) == 0 {
		err = errors.New("the record was not there")
	}
	return err
}
