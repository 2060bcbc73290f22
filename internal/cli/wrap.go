package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/belfry-alerts/belfry/internal/client"
	"github.com/belfry-alerts/belfry/internal/heartbeats"
	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/internal/wake"
)

// notFound is a shell's exit code for a command that it cannot start.
const notFound = 127

func (a *app) wrapCommand() *cobra.Command {
	var (
		c      connection
		secret string
	)
	cmd := &cobra.Command{
		Use: "wrap NAME -- COMMAND [ARGUMENT...]", Short: "Run a command, and report it to a heartbeat",
		Long: `Run a command, and ping a heartbeat with its start, its exit code and the end of its output.
Output, signals and the exit code are passed on, whether or not Belfry answers.`,
		Example: "  belfry wrap backup -- ./backup.sh --full\n  BELFRY_SECRET=... belfry wrap backup --url https://belfry.example.com -- sh -c 'dump | upload'",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return usageError(cmd)
			}
			return nil
		},
		// No mistake about how to reach Belfry may keep the command from running.
		PersistentPreRun: func(cmd *cobra.Command, _ []string) { a.warnOfWrap(flagsFromEnvironment(cmd.Flags())) },
		RunE: func(cmd *cobra.Command, args []string) error {
			a.secrets.Add(secret)
			p := pinger{name: args[0], secret: strings.TrimSpace(secret), runID: rand.Text(), timeout: c.Timeout}
			p.client, p.err = a.connect(c)
			return a.wrap(context.WithoutCancel(cmd.Context()), p, args[1:])
		},
	}
	c.addFlags(cmd.Flags(), 5*time.Second)
	cmd.Flags().StringVar(&secret, "secret", "", "the heartbeat's secret, in place of a token")
	allowEnvironment(cmd.Flags(), "secret")
	return cmd
}

func (a *app) warnOfWrap(err error) {
	if err != nil {
		a.errs.line("belfry wrap: %v", err)
	}
}

func (a *app) wrap(ctx context.Context, p pinger, argv []string) error {
	// The command does not wait for the first ping, but the last ping does.
	started := make(chan error, 1)
	go func() { started <- p.ping(ctx, string(heartbeats.Start), "") }()

	result := runAttached(ctx, argv)
	if result.ExitCode == process.NotStarted {
		a.warnOfWrap(result.Err)
		result.ExitCode, result.Output = notFound, result.Err.Error()
	}
	startErr := <-started
	tail := process.Last(heartbeats.MaxBody, []byte(a.secrets.Text(result.Output)))
	if err := p.ping(ctx, strconv.Itoa(result.ExitCode), tail); err != nil {
		a.warnOfWrap(fmt.Errorf("the result was not reported: %w", err))
	} else if startErr != nil {
		a.warnOfWrap(fmt.Errorf("the start was not reported: %w", startErr))
	}
	return exitCode(result.ExitCode)
}

// runAttached runs a program with this process's streams and signals, and without Belfry's secrets.
func runAttached(ctx context.Context, argv []string) process.Result {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	// A closed pipe is to end the command, and not the one who reports on it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// The command's group does not own the terminal. With these ignored, reading that fails and does not hang.
	signal.Ignore(syscall.SIGTTIN, syscall.SIGTTOU)
	return process.Run(ctx, process.Command{
		Argv: argv, Stdin: os.Stdin, Stdout: relay{os.Stdout, signals}, Stderr: relay{os.Stderr, signals}, Signals: signals,
		Env: slices.DeleteFunc(os.Environ(), func(variable string) bool {
			return strings.HasPrefix(variable, "BELFRY_TOKEN=") || strings.HasPrefix(variable, "BELFRY_SECRET=")
		}),
	})
}

// relay copies a command's output, and signals the command once its reader has gone.
type relay struct {
	to      io.Writer
	signals chan<- os.Signal
}

func (r relay) Write(chunk []byte) (int, error) {
	n, err := r.to.Write(chunk)
	if errors.Is(err, syscall.EPIPE) {
		select {
		case r.signals <- syscall.SIGPIPE:
		default:
		}
	}
	return n, err
}

// pinger reports one run to a heartbeat.
type pinger struct {
	// client is nil if err says why there is none.
	client              *client.Client
	err                 error
	name, secret, runID string
	timeout             time.Duration
}

// ping tries up to three times within the timeout, unless Belfry refuses.
func (p pinger) ping(ctx context.Context, suffix, body string) error {
	if p.err != nil {
		return p.err
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	path := "/ping/" + joined("/", url.PathEscape(p.secret), url.PathEscape(p.name), suffix) + "?rid=" + p.runID
	for try := 1; ; try++ {
		_, err := p.client.Send(ctx, http.MethodPost, path, "text/plain; charset=utf-8", []byte(body))
		switch status := client.StatusOf(err); {
		case p.secret != "" && (status == http.StatusUnauthorized || status == http.StatusNotFound):
			return fmt.Errorf("no heartbeat %q has this secret", p.name)
		case err == nil, status > 0 && status < http.StatusInternalServerError, try == 3, !wake.Sleep(ctx, time.Duration(try)*p.timeout/10):
			return err
		}
	}
}
