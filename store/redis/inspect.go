package redis

import (
	"context"
	"strings"

	"github.com/belfry-alerts/belfry/store"
)

// Inspect implements store.Store. It asks INFO, since hosted services disable CONFIG.
func (s *Store) Inspect(ctx context.Context) (store.Info, error) {
	reply, err := s.run(ctx, inspectScript, s.baseKeys)
	if err != nil {
		return store.Info{}, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(reply[1].(string)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	info := store.Info{
		Name:     product(fields) + " at " + s.place,
		Identity: reply[0].(string),
		Volatile: fields["aof_enabled"] == "0",
	}
	// With no memory limit, no policy ever evicts.
	if policy := fields["maxmemory_policy"]; policy != "noeviction" && fields["maxmemory"] != "0" {
		info.Evicts = policy
	}
	return info, nil
}

func product(fields map[string]string) string {
	// Valkey reports a redis_version too, for the sake of old clients.
	for _, name := range []string{"valkey", "redis"} {
		if version := fields[name+"_version"]; version != "" {
			return name + " " + version
		}
	}
	return "redis"
}
