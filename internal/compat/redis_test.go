package compat

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/store"
	"github.com/belfry-alerts/belfry/store/redis"
)

// dump writes the commands that make all keys again, one a line with each word
// quoted. Unlike an RDB file, any Redis or Valkey takes them.
func dump(t *testing.T, server *testkit.RedisServer, path string) {
	var lines []string
	add := func(command, key string, args ...any) {
		line := fmt.Sprintf("%q %q", command, key)
		for _, arg := range args {
			line += " " + strconv.QuoteToASCII(fmt.Sprint(arg))
		}
		lines = append(lines, line+"\n")
	}
	list := func(args ...any) []any { return server.Do(args...).([]any) }
	var keys []string
	for _, key := range list("KEYS", "*") {
		keys = append(keys, key.(string))
	}
	slices.Sort(keys)
	for _, key := range keys {
		left := server.Do("PTTL", key).(int64)
		if left != -1 && left < time.Minute.Milliseconds() {
			continue // it may be gone before it is read
		}
		switch kind := server.Do("TYPE", key); kind {
		case "string":
			add("SET", key, server.Do("GET", key))
		case "hash":
			for pair := range slices.Chunk(list("HGETALL", key), 2) {
				add("HSET", key, pair...)
			}
		case "list":
			add("RPUSH", key, list("LRANGE", key, 0, -1)...)
		case "set":
			add("SADD", key, list("SMEMBERS", key)...)
		case "zset":
			for pair := range slices.Chunk(list("ZRANGE", key, 0, -1, "WITHSCORES"), 2) {
				add("ZADD", key, pair[1], pair[0])
			}
		case "stream":
			for _, entry := range list("XRANGE", key, "-", "+") {
				id, fields := entry.([]any)[0], entry.([]any)[1].([]any)
				add("XADD", key, append([]any{id}, fields...)...)
			}
		default:
			t.Fatalf("%s is a %s, which dump does not know", key, kind)
		}
		if left > 0 {
			add("PEXPIRE", key, left)
		}
	}
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "")), 0o644))
}

func restore(t *testing.T, server *testkit.RedisServer, path string) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var command []any
		for line = strings.TrimSpace(line); line != ""; {
			quoted, err := strconv.QuotedPrefix(line)
			require.NoError(t, err)
			word, err := strconv.Unquote(quoted)
			require.NoError(t, err)
			command, line = append(command, word), strings.TrimSpace(line[len(quoted):])
		}
		server.Do(command...)
	}
}

// outside lets code on fake time use a real Redis. A goroutine outside the bubble
// makes each call, and the fake clock stands still meanwhile.
type outside struct {
	store.Store
	calls chan func()
	done  chan struct{}
}

func openRedis(t *testing.T, server *testkit.RedisServer) store.Store {
	s, err := redis.Open(server.URL, "default", redis.Options{})
	require.NoError(t, err)
	o := outside{s, make(chan func()), make(chan struct{})}
	go func() {
		for call := range o.calls {
			call()
			o.done <- struct{}{}
		}
	}()
	t.Cleanup(func() {
		close(o.calls)
		assert.NoError(t, s.Close())
	})
	return o
}

func ask[T any](o outside, call func(context.Context) (T, error)) (result T, err error) {
	o.calls <- func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		result, err = call(ctx)
	}
	<-o.done
	return result, err
}

func (o outside) Now() time.Time { return time.Now() }

func (o outside) Read(_ context.Context, keys []store.Key) ([]store.Record, error) {
	return ask(o, func(ctx context.Context) ([]store.Record, error) { return o.Store.Read(ctx, keys) })
}

func (o outside) ReadLog(_ context.Context, key store.Key, first, last int) ([][]byte, error) {
	return ask(o, func(ctx context.Context) ([][]byte, error) { return o.Store.ReadLog(ctx, key, first, last) })
}

func (o outside) Commit(_ context.Context, txns []store.Txn) ([]store.Result, error) {
	return ask(o, func(ctx context.Context) ([]store.Result, error) { return o.Store.Commit(ctx, txns) })
}

// Take goes by the fake clock, whereas to Redis all of a fixture is long overdue.
// It takes one id at a time for as long as a queue's earliest is due.
func (o outside) Take(ctx context.Context, wants []store.Want, hold time.Duration) ([]store.Taken, error) {
	all := make([]store.Taken, len(wants))
	for i, want := range wants {
		for limit := 0; ; {
			taken, err := ask(o, func(ctx context.Context) ([]store.Taken, error) {
				return o.Store.Take(ctx, []store.Want{{Queue: want.Queue, Limit: limit}}, hold)
			})
			if err != nil {
				return nil, err
			}
			if limit == 1 && len(taken[0].IDs) == 1 {
				txn := store.NewTxn()
				txn.Writes = []store.Write{store.Schedule(want.Queue, taken[0].IDs[0], time.Now().Add(hold))}
				if _, err := o.Commit(ctx, []store.Txn{txn}); err != nil {
					return nil, err
				}
				all[i].IDs, limit = append(all[i].IDs, taken[0].IDs[0]), 0
				continue
			}
			all[i].Next, limit = taken[0].Next, 1
			if next := all[i].Next; next.IsZero() || next.After(time.Now()) || len(all[i].IDs) == want.Limit {
				break
			}
		}
	}
	return all, nil
}

func (o outside) Queues(context.Context) ([]store.Queue, error) { return ask(o, o.Store.Queues) }

func (o outside) Scan(_ context.Context, kind, cursor string, limit int) (page []store.Record, next string, err error) {
	page, err = ask(o, func(ctx context.Context) (page []store.Record, err error) {
		page, next, err = o.Store.Scan(ctx, kind, cursor, limit)
		return page, err
	})
	return page, next, err
}

func (o outside) Changes(_ context.Context, cursor string) (store.Feed, error) {
	return ask(o, func(ctx context.Context) (store.Feed, error) { return o.Store.Changes(ctx, cursor) })
}

func (o outside) Inspect(context.Context) (store.Info, error) { return ask(o, o.Store.Inspect) }
