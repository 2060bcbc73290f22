// Package redis is the check that a Redis server answers and can do its work.
package redis

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belfry-alerts/belfry/checks/internal/probe"
	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

type settings struct {
	URL  string           `json:"url" required:"true" secret:"true" doc:"The server, as redis://, rediss:// or unix://."`
	Role string           `json:"role" enum:"any,master,replica" doc:"The role that the server must have."`
	TLS  tlsconf.Settings `json:"tls"`
}

// Type returns the check type.
func Type() plugins.CheckType {
	return plugins.NewCheckType(
		plugins.Info{Name: "redis", Doc: "Pings a Redis server and reads its role, memory and replication."},
		settings{Role: "any"},
		newCheck,
	)
}

type check struct {
	options redis.Options
	role    string
}

func newCheck(s settings, _ plugins.Config) (plugins.Check, error) {
	config, tlsErr := s.TLS.Config()
	options, err := redis.ParseURL(strings.TrimSpace(s.URL))
	switch {
	case err != nil: // its text may repeat the password
		return nil, errors.Join(plugins.BadSetting("url", "must look like redis://USER:PASSWORD@HOST:PORT/DB, with special characters percent-encoded"), tlsErr)
	case tlsErr != nil:
		return nil, tlsErr
	case s.TLS.IsZero():
	case options.TLSConfig == nil:
		return nil, plugins.BadSetting("tls", "needs a url that starts with rediss://")
	default:
		options.TLSConfig = config
	}
	// One try, for as long as the check's own timeout allows.
	options.MaxRetries, options.DialerRetries = -1, 1
	options.ContextTimeoutEnabled, options.ReadTimeout, options.WriteTimeout = true, -1, -1
	options.Protocol, options.DisableIdentity = 2, true
	return &check{options: *options, role: strings.ToLower(s.Role)}, nil
}

// Check connects anew each time, since a server may serve old clients and refuse new ones.
func (c *check) Check(ctx context.Context, _ plugins.Run) (plugins.Result, error) {
	client := redis.NewClient(new(c.options))
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })() // nothing else interrupts a read
	target := "redis at " + c.options.Addr
	began := time.Now()
	if err := client.Ping(ctx).Err(); err != nil {
		return probe.Unreachable(ctx, target, err)
	}
	latency := probe.Latency(time.Since(began))
	info := client.InfoMap(ctx)
	if _, refused := errors.AsType[redis.Error](info.Err()); refused {
		return plugins.Result{}, fmt.Errorf("%s answers, but the check needs the INFO command: %w", target, info.Err())
	} else if info.Err() != nil {
		return probe.Unreachable(ctx, target, info.Err())
	}
	result := plugins.Result{Output: fmt.Sprintf("%s: %s, version %s", target, roleOf(info), info.Item("Server", "redis_version"))}
	if problems := c.problems(info); len(problems) > 0 {
		result = probe.Failed("%s: %s", target, strings.Join(problems, "; "))
	}
	result.Measurements = []plugins.Measurement{latency}
	if used, ok := memory(info, "used_memory"); ok {
		result.Measurements = append(result.Measurements, plugins.Measurement{Name: "memory_bytes", Value: used})
	}
	return result, nil
}

func (c *check) problems(info *redis.InfoCmd) (problems []string) {
	if role := roleOf(info); c.role != "any" && role != c.role {
		problems = append(problems, fmt.Sprintf("it is a %s, expected a %s", role, c.role))
	}
	if info.Item("Replication", "master_link_status") == "down" {
		problems = append(problems, "the link to its master is down")
	}
	// A full server still answers PING. It refuses the write that would pass the limit,
	// so what it uses can rest just under it.
	used, _ := memory(info, "used_memory")
	if limit, _ := memory(info, "maxmemory"); limit > 0 && used >= 0.98*limit && info.Item("Memory", "maxmemory_policy") == "noeviction" {
		problems = append(problems, fmt.Sprintf("it uses %.0f%% of maxmemory, and refuses writes when full", 100*used/limit))
	}
	return problems
}

func roleOf(info *redis.InfoCmd) string {
	return strings.Replace(info.Item("Replication", "role"), "slave", "replica", 1)
}

func memory(info *redis.InfoCmd, field string) (bytes float64, known bool) {
	bytes, err := strconv.ParseFloat(info.Item("Memory", field), 64)
	return bytes, err == nil
}
