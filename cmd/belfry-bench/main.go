// Command belfry-bench measures Belfry and its peers from outside, as real programs on loopback.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var options bench.Options
	var only string
	cmd := &cobra.Command{
		Use:   "belfry-bench",
		Short: "Measure Belfry beside Alertmanager, Dkron and Gatus",
		Long: "Starts real programs on loopback, with their data under $TMPDIR, and prints a Markdown table.\n" +
			"It runs on Linux, inside Belfry's checkout, with redis-server on PATH. It exits 1 if a row could not run.\n\n" +
			"Rows:\n  " + strings.Join(bench.Rows(), "\n  "),
		Example:      "  go run ./cmd/belfry-bench --rows storm1,latency --alertmanager /usr/bin/prometheus-alertmanager",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if only != "" && !strings.EqualFold(only, "belfry") {
				return fmt.Errorf("--only takes belfry, not %q", only)
			}
			options.SkipPeers = only != ""
			return bench.Run(cmd.Context(), options, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Belfry, "belfry", "", "`path` of Belfry (default: build ./cmd/belfry)")
	flags.StringVar(&options.Alertmanager, "alertmanager", "", "`path` of Alertmanager")
	flags.StringVar(&options.Dkron, "dkron", "", "`path` of Dkron")
	flags.StringVar(&options.Gatus, "gatus", "", "`path` of Gatus")
	flags.StringSliceVar(&options.Rows, "rows", nil, "the rows to run (default: all)")
	flags.Float64Var(&options.Scale, "scale", 1, "multiplies each row's number of alerts, jobs or checks")
	flags.IntVar(&options.Repeat, "repeat", 1, "how often to run each row")
	flags.StringVar(&only, "only", "", "with the value belfry, runs no peer")
	flags.StringVar(&options.JSON, "json", "", "also write every sample to this `file`")
	flags.StringVar(&options.Plot, "plot", "", "draw the ratios to the peers in this SVG `file`")
	flags.StringVar(&options.Profile, "profile", "", "save CPU and heap profiles of the first Belfry replica in this `folder`")
	return cmd
}
