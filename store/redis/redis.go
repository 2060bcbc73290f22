// Package redis keeps Belfry's state in Redis or Valkey: one server, a Sentinel
// group or a Cluster. Each call is one Lua script, so it sees and changes the
// data as of one instant.
package redis

import (
	"context"
	"embed"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/belfry-alerts/belfry/store"
)

// Options holds what a URL does not say.
type Options struct {
	// Logger, if set, gets go-redis's own messages at debug level. go-redis has
	// one logger for the whole process, which otherwise writes to standard error.
	Logger *slog.Logger
}

// Store is a store.Store in one namespace of a Redis.
type Store struct {
	client   goredis.UniversalClient
	place    string // where Redis is, with no secret
	names    names
	baseKeys []string
	clock    clock
	receipts receipts
}

var _ store.Store = (*Store)(nil)

// Open checks the URL and the namespace, and contacts nothing: Redis may be down.
//
//	redis://user:password@host:6379/0
//	rediss://host?ca_file=ca.pem&cert_file=client.pem&key_file=client.key
//	unix:///run/redis.sock?db=1
//	redis://sentinel1:26379?master_name=main&addr=sentinel2:26379
//	redis://node1:6379?cluster=true&addr=node2:6379
func Open(url, namespace string, opts Options) (*Store, error) {
	names, err := namesOf(namespace)
	if err != nil {
		return nil, err
	}
	server, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("the Redis URL: %w", err)
	}
	if opts.Logger != nil {
		goredis.SetLogger(debugLogger{opts.Logger})
	}
	return &Store{
		client:   server.newClient(),
		place:    server.String(),
		names:    names,
		baseKeys: []string{names.key(metaKey), names.key(feedKey), names.key(fenceKey)},
		clock:    clock{start: time.Now()},
	}, nil
}

// Close closes the connections.
func (s *Store) Close() error { return s.client.Close() }

//go:embed lua
var luaFiles embed.FS

type script func() *goredis.Script

var (
	readScript    = loadScript("read")
	commitScript  = loadScript("commit")
	takeScript    = loadScript("take")
	queuesScript  = loadScript("queues")
	changesScript = loadScript("changes")
	inspectScript = loadScript("inspect")
)

func loadScript(name string) script {
	return sync.OnceValue(func() *goredis.Script {
		source := fmt.Appendf(nil, "local FORMAT = %d\n", store.Format)
		for _, file := range []string{"prelude", name} {
			text, err := luaFiles.ReadFile("lua/" + file + ".lua")
			if err != nil {
				panic(err) // the files are part of the binary
			}
			source = append(source, text...)
		}
		return goredis.NewScript(string(source))
	})
}

// run calls a script and returns the list that it passed to reply().
func (s *Store) run(ctx context.Context, script script, keys []string, args ...any) ([]any, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	sent := time.Now()
	reply, err := script().Run(ctx, s.client, keys, append([]any{randomID()}, args...)...).Slice()
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	s.clock.learn(time.UnixMicro(reply[0].(int64)), sent, time.Now())
	return reply[1].([]any), nil
}

func (s *Store) explain(ctx context.Context, err error) error {
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		// After a timeout go-redis would stay with a hanging master for a minute.
		cluster.ReloadState(ctx)
	}
	if format, newer := strings.CutPrefix(err.Error(), "NEWERFORMAT "); newer {
		err = fmt.Errorf("%w: format %q, where this release has %d", store.ErrNewerFormat, format, store.Format)
	}
	return fmt.Errorf("redis at %s: %w", s.place, err)
}

// randomID has a fixed length, so no id is the start of another.
func randomID() string { return strconv.FormatUint(rand.Uint64()|1<<63, 36) }

type debugLogger struct{ log *slog.Logger }

func (d debugLogger) Printf(ctx context.Context, format string, args ...any) {
	if d.log.Enabled(ctx, slog.LevelDebug) {
		d.log.DebugContext(ctx, "go-redis", "says", fmt.Sprintf(format, args...))
	}
}
