package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/catalog"
	"github.com/belfry-alerts/belfry/internal/ruletest"
	"github.com/belfry-alerts/belfry/rules"
)

func testCommand() *cobra.Command {
	return &cobra.Command{
		Use: "test FILE...", Short: "Test rules against scripted events, on fake time", Args: cobra.MinimumNArgs(1),
		Long:    "Runs the real engine on fake time and compares its notifications with those expected. It sends nothing and needs no secrets.",
		Example: "  belfry test examples/quickstart/rules_test.yaml",
		RunE: func(cmd *cobra.Command, paths []string) error {
			types, err := catalog.New(slog.New(slog.DiscardHandler), prometheus.NewRegistry())
			if err != nil {
				return err
			}
			defer types.Close()
			failed := 0
			for _, path := range paths {
				failures, err := testFile(cmd.Context(), cmd.OutOrStdout(), types, path)
				if err != nil {
					return err
				}
				failed += failures
			}
			if failed > 0 {
				return fmt.Errorf("%d failed", failed)
			}
			return nil
		},
	}
}

func testFile(ctx context.Context, out io.Writer, types *catalog.Catalog, path string) (failed int, err error) {
	file, err := ruletest.Read(path)
	if err != nil {
		return 0, err
	}
	loaded, err := types.Load(file.Rules, rules.Options{NoSecrets: true})
	if err != nil {
		return 0, err
	}
	// Only the rules themselves are needed, and none of what they hold open.
	if err := loaded.Close(); err != nil {
		return 0, err
	}
	for _, test := range file.Tests {
		switch difference, err := test.Run(ctx, loaded.Rules); {
		case err != nil:
			return failed, err
		case difference == "":
			fmt.Fprintln(out, "ok  ", test.Name)
		default:
			failed++
			fmt.Fprintf(out, "FAIL %s\n     %s\n", test.Name, strings.ReplaceAll(strings.TrimSpace(difference), "\n", "\n     "))
		}
	}
	return failed, nil
}
