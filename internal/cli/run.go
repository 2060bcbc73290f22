package cli

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry-alerts/belfry/internal/daemon"
	"github.com/belfry-alerts/belfry/internal/gcpace"
	"github.com/belfry-alerts/belfry/internal/redact"
)

func runCommand(secrets *redact.Redactor) *cobra.Command {
	config := daemon.Config{Version: version(), Secrets: secrets, Drain: 25 * time.Second}
	var logLevel, logFormat string
	cmd := &cobra.Command{
		Use: "run --rules PATH", Short: "Run a replica", Args: arguments(0, 1),
		Example: "  belfry run --rules rules.yaml\n  belfry run --rules rules/ --redis redis://127.0.0.1:6379",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if config.Rules, err = rulesPath(cmd, args); err != nil {
				return err
			}
			if config.Log, err = newLogger(logLevel, logFormat, secrets); err != nil {
				return err
			}
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			// A closed pipe under the log or the console must not end the replica.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			config.Hangups = hangups
			gcpace.Start()
			return daemon.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	flags.String("rules", "", rulesUsage)
	flags.StringVar(&config.Listen, "listen", defaultListen, "the address to serve on")
	flags.StringVar(&config.DataDir, "data-dir", defaultDataDir, "this replica's data folder")
	flags.StringVar(&config.Redis, "redis", "", "the URL of the Redis that the replicas share")
	flags.StringVar(&config.Namespace, "namespace", defaultNamespace, "keeps this Belfry apart from others on the same Redis")
	flags.StringVar(&config.Token, "token", "", "a token that may do everything")
	flags.BoolVar(&config.NoAuth, "no-auth", false, "listen off loopback with no token")
	flags.StringVar(&config.TLSCert, "tls-cert", "", "serve HTTPS with this certificate file")
	flags.StringVar(&config.TLSKey, "tls-key", "", "the certificate's key file")
	flags.Var(duration{value: &config.Drain, allowsZero: true}, "drain", "how long runs and sends may go on after SIGTERM")
	flags.BoolVar(&config.Pprof, "pprof", false, "serve Go's profiles under /debug/pprof/")
	flags.StringVar(&logLevel, "log-level", "info", "debug, info, warn or error")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	flags.VisitAll(func(flag *pflag.Flag) { allowEnvironment(flags, flag.Name) })
	return cmd
}

func newLogger(level, format string, secrets *redact.Redactor) (*slog.Logger, error) {
	var threshold slog.Level
	if threshold.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", level)
	}
	opts := &slog.HandlerOptions{Level: threshold, ReplaceAttr: secrets.Attr}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, opts)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, opts)), nil
	default:
		return nil, fmt.Errorf("--log-format: %q is neither text nor json", format)
	}
}
