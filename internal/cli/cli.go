// Package cli is the belfry command.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belfry-alerts/belfry/internal/catalog"
	"github.com/belfry-alerts/belfry/internal/redact"
)

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	secrets := new(redact.Redactor)
	root := &cobra.Command{
		Use: "belfry", Short: "Run jobs once per window, and tell people once when something is wrong",
		SilenceUsage: true, SilenceErrors: true, Version: version(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	root.AddCommand(runCommand(secrets), &cobra.Command{
		Use: catalog.ChildCommand, Hidden: true, Run: func(*cobra.Command, []string) { catalog.ServeChild() },
	})
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, secrets.Text(err.Error()))
		return 1
	}
	return 0
}

// flagsFromEnvironment gives each flag that was not set the value of BELFRY_<FLAG>.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "BELFRY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && err == nil && flags.Set(flag.Name, value) != nil {
			err = fmt.Errorf("%s is not a valid %s for --%s", name, flag.Value.Type(), flag.Name)
		}
	})
	return err
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
