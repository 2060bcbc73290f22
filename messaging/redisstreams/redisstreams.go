// Package redisstreams watches the consumer groups of Redis streams.
package redisstreams

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/messaging"
	"github.com/belfry-alerts/belfry/plugins"
)

// sizeLimit is the default of proto-max-bulk-len.
const sizeLimit = 512 << 20

// Settings are the keys of the redis-streams check.
type Settings struct {
	URL      string            `json:"url" required:"true" secret:"true" doc:"redis:// or rediss://, with the database number as its path."`
	Username string            `json:"username" doc:"The ACL user, if the URL has none."`
	Password string            `json:"password" secret:"true" doc:"The password, if the URL has none."`
	TLS      tlsconf.Settings  `json:"tls"`
	Stream   messaging.Pattern `json:"stream" required:"true" doc:"The stream's key. * matches any text."`
	Group    messaging.Pattern `json:"group" doc:"The consumer group. * matches any text."`
	messaging.Settings
}

// Type returns the redis-streams check.
func Type() plugins.CheckType {
	info := plugins.Info{Name: "redis-streams", Doc: "Watches the consumer groups of Redis streams."}
	return plugins.NewCheckType(info, Settings{Group: "*", Settings: messaging.Defaults()},
		func(s Settings, _ plugins.Config) (plugins.Check, error) {
			options, err := s.options()
			return messaging.NewCheck(s.Settings, func(context.Context) (messaging.Broker, error) {
				return &broker{Client: redis.NewClient(options), stream: s.Stream, group: s.Group}, nil
			}, err)
		})
}

func (s Settings) options() (*redis.Options, error) {
	options, err := redis.ParseURL(strings.TrimSpace(s.URL))
	if err != nil {
		return nil, plugins.BadSetting("url", "must look like redis://user:password@host:6379/0")
	}
	options.Username, options.Password = cmp.Or(options.Username, s.Username), cmp.Or(options.Password, s.Password)
	options.ContextTimeoutEnabled, options.Protocol, options.PoolSize, options.DialerRetries = true, 2, 2, 1
	if options.TLSConfig == nil && s.TLS.IsZero() {
		return options, nil
	}
	if options.TLSConfig, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(options.Addr)
	options.TLSConfig.ServerName = cmp.Or(options.TLSConfig.ServerName, host)
	return options, nil
}

type broker struct {
	*redis.Client
	stream, group messaging.Pattern
}

func (b *broker) Look(ctx context.Context, look *messaging.Look) error {
	names, err := b.streams(ctx, look)
	if err != nil {
		return err
	}
	var groups int
	for _, name := range names {
		stream, err := b.describe(ctx, name)
		if err != nil {
			return fmt.Errorf("reading stream %s: %w", name, err)
		}
		queue := messaging.Queue{Name: name, SizeLimit: sizeLimit}
		if queue.Groups, err = stream.groups(ctx, look, b.group); err != nil {
			return fmt.Errorf("reading the groups of %s: %w", name, err)
		}
		look.SideRead(&queue, len(names), func(limit int) (*messaging.Sample, error) {
			return stream.sample(ctx, look, limit, messaging.SampleBytes/int64(len(names)))
		})
		groups += len(queue.Groups)
		look.Add(queue)
	}
	if groups == 0 {
		return fmt.Errorf("no group of %q matches %q", b.stream, b.group)
	}
	look.CountDeadLetters(func(name string) (int64, error) {
		stream, err := b.describe(ctx, name)
		if redis.HasErrorPrefix(err, "no such key") {
			return 0, nil // The first dead letter makes the stream.
		}
		return max(stream.EntriesAdded, stream.Length), err
	})
	return nil
}

// streams finds the watched keys. SCAN walks the whole database, so its answer serves for a minute.
func (b *broker) streams(ctx context.Context, look *messaging.Look) ([]string, error) {
	if !b.stream.IsWild() {
		return []string{string(b.stream)}, nil
	}
	var found struct {
		At    time.Time
		Names []string
	}
	stale := !look.Recall("streams "+string(b.stream), &found) || look.Now.Sub(found.At) >= time.Minute
	if stale || b.Exists(ctx, found.Names...).Val() != int64(len(found.Names)) {
		match := strings.NewReplacer(`\`, `\\`, "?", `\?`, "[", `\[`).Replace(string(b.stream))
		keys := b.ScanType(ctx, 0, match, 10_000, "stream").Iterator()
		names := slices.Collect(keys.Vals(ctx))
		if err := keys.Err(); err != nil {
			return nil, fmt.Errorf("listing the streams: %w", err)
		}
		names, err := look.Queues("stream", b.stream, names)
		if err != nil {
			return nil, err
		}
		found.At, found.Names = look.Now, names
	}
	look.Note("streams "+string(b.stream), found)
	return found.Names, nil
}

func (b *broker) describe(ctx context.Context, name string) (stream, error) {
	info, err := b.XInfoStream(ctx, name).Result()
	if err != nil {
		return stream{}, err
	}
	return stream{client: b.Client, name: name, XInfoStream: *info}, nil
}

// Probe adds an entry to a stream of its own, reads it back and deletes it.
func (b *broker) Probe(ctx context.Context, name string) error {
	id, err := b.XAdd(ctx, &redis.XAddArgs{Stream: name, Values: []string{"belfry_probe", rand.Text()}}).Result()
	if err != nil {
		return err
	}
	entries, err := b.XRange(ctx, name, id, id).Result()
	if err == nil && len(entries) == 0 {
		err = errors.New("the entry was not there")
	}
	return errors.Join(err, b.XDel(ctx, name, id).Err())
}
