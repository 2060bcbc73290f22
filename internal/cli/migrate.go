package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/store/embedded"
	"github.com/belfry-alerts/belfry/store/redis"
)

func (a *app) migrateCommand() *cobra.Command {
	var dir, redisURL, namespace string
	cmd := &cobra.Command{
		Use: "migrate --data-dir DIR --redis URL", Short: "Move a stopped replica's state from its data folder to Redis", Args: arguments(0, 0),
		Long: `Move a stopped replica's state from its data folder to Redis, before any replica runs on that namespace.
After a failure, run it again. After success, the data file is kept under another name.`,
		Example: "  belfry migrate --data-dir belfry-data --redis redis://127.0.0.1:6379",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if redisURL == "" {
				return errors.New("give --redis, the URL of the Redis to move to")
			}
			return a.migrate(cmd.Context(), dir, redisURL, namespace)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "data-dir", defaultDataDir, "the data folder of a replica that ran without Redis")
	flags.StringVar(&redisURL, "redis", "", "the URL of the Redis to move to")
	flags.StringVar(&namespace, "namespace", defaultNamespace, "the namespace that the replicas will use")
	allowEnvironment(flags, "data-dir", "redis", "namespace")
	return cmd
}

func (a *app) migrate(ctx context.Context, dir, redisURL, namespace string) error {
	a.secrets.Add(redis.Secrets(redisURL)...)
	// Opening a folder that has no data would make some.
	file := filepath.Join(dir, embedded.FileName)
	if _, err := os.Stat(file); err != nil {
		return fmt.Errorf("there is nothing to move, so check --data-dir: %w", err)
	}
	to, err := redis.Open(redisURL, namespace, redis.Options{Logger: a.warnings()})
	if err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	defer to.Close()
	if _, err := to.Inspect(ctx); err != nil {
		return fmt.Errorf("--redis: %w", err)
	}
	from, err := embedded.Open(dir, embedded.Options{Logger: a.warnings()})
	if err != nil {
		return err
	}
	defer from.Close()
	if err := from.CopyTo(ctx, to); errors.Is(err, embedded.ErrOccupied) {
		return fmt.Errorf("nothing was moved: %w; give a --namespace that no replica has used", err)
	} else if err != nil {
		return fmt.Errorf("the move is not complete, so run it again before starting a replica: %w", err)
	}
	// A second move would bring back the messages that have been sent since.
	if err := os.Rename(file, file+".migrated"); err != nil {
		return fmt.Errorf("the state is in Redis, but its file could not be set aside: %w", err)
	}
	a.out.line("The state is in Redis, in the namespace %s. Start the replicas with --redis.", namespace)
	a.out.line("%s.migrated is the old copy.", file)
	return nil
}
