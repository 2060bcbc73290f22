// Package cli is the belfry command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/catalog"
	"github.com/belfry-alerts/belfry/internal/redact"
)

// app is what every command has: the secrets that it knows of, and outputs that hide them.
type app struct {
	secrets   *redact.Redactor
	out, errs printer
}

// exitCode ends a command that has said all that it has to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit code ", int(c)) }

// Main runs the command line and returns the exit code.
func Main(args []string) int {
	logging.Disable() // go-redis would write past the log and its redaction
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	secrets := new(redact.Redactor)
	a := &app{secrets, printer{os.Stdout, secrets}, printer{os.Stderr, secrets}}
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	a.errs.block("", err.Error())
	return 1
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "belfry", Short: "Run jobs once per window, and tell people once when something is wrong",
		SilenceUsage: true, SilenceErrors: true, Version: version(),
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Replicas:", runCommand(a.secrets), a.statusCommand(), a.reloadCommand(), a.healthCommand(), a.migrateCommand())
	group("Alerts:", a.alertsCommand(), a.whyCommand(), a.ackCommand(), a.silenceCommand(), a.fireCommand(), a.resolveCommand(), a.deadLettersCommand())
	group("Jobs, checks and heartbeats:", a.jobsCommand(), a.checksCommand(), a.heartbeatsCommand(), a.wrapCommand())
	group("Rules, with no replica:", a.validateCommand(), testCommand(), a.routeCommand(), a.scheduleCommand(),
		a.checkCommand(), a.notifyTestCommand(), a.schemaCommand(), a.pluginCommand())
	root.AddCommand(a.versionCommand(), &cobra.Command{
		Use: catalog.ChildCommand, Hidden: true, Run: func(*cobra.Command, []string) { catalog.ServeChild() },
	})
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print this program's version", Example: "  belfry version", Args: arguments(0, 0),
		Run: func(*cobra.Command, []string) {
			a.out.line("belfry %s (%s, %s/%s)", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
