package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/belfry-alerts/belfry/internal/process"
	"github.com/belfry-alerts/belfry/plugins/wire"
)

// shortestSecret keeps values such as "1" and "true" from garbling a message.
const shortestSecret = 6

// program is the runner.Runner through which go-plugin starts a plugin. Unlike
// go-plugin's own, it hands over neither Belfry's stdin nor its process group,
// and a line that is printed before the handshake does no harm.
type program struct {
	spec      Spec
	env       []string
	socketDir string
	// ended is done, with the first cause, when the process exits or must die.
	ended   context.Context
	kill    context.CancelCauseFunc
	running sync.WaitGroup

	exitExpected atomic.Bool
	greeted      atomic.Bool
	// go-plugin is given the handshake and no other output.
	handshakeIn  *io.PipeReader
	handshakeOut *io.PipeWriter
	output       string
}

func newProgram(spec Spec) *program {
	p := &program{spec: spec}
	p.ended, p.kill = context.WithCancelCause(context.Background())
	p.handshakeIn, p.handshakeOut = io.Pipe()
	return p
}

func (p *program) asRunner(_ hclog.Logger, cmd *exec.Cmd, socketDir string) (runner.Runner, error) {
	p.env, p.socketDir = append(environment(p.spec), cmd.Env...), socketDir
	return p, nil
}

func (p *program) Start(context.Context) error {
	p.running.Go(func() {
		defer p.handshakeOut.Close()
		stdout := &lineWriter{emit: p.readStdout}
		stderr := &lineWriter{emit: func(line string) { relog(p.spec.Log, "stderr", line) }}
		result := process.Run(p.ended, process.Command{
			Argv: p.spec.Argv, Env: p.env, Stdout: stdout, Stderr: stderr, Grace: 100 * time.Millisecond,
		})
		stdout.flush()
		stderr.flush()
		p.output = result.Output
		p.kill(p.explainExit(result))
	})
	return nil
}

func (p *program) readStdout(line string) {
	version, isHandshake := handshakeVersion(line)
	switch {
	case !isHandshake || p.greeted.Swap(true):
		relog(p.spec.Log, "stdout", line)
	case version > wire.Version:
		p.kill(fmt.Errorf("the plugin speaks protocol %d and this Belfry speaks %d: upgrade Belfry", version, wire.Version))
	case version < wire.Version:
		p.kill(fmt.Errorf("the plugin speaks protocol %d and this Belfry speaks %d: rebuild the plugin with a newer SDK", version, wire.Version))
	default:
		_, _ = io.WriteString(p.handshakeOut, line+"\n")
	}
}

// handshakeLine is go-plugin's greeting: its own version, ours, and where to connect.
var handshakeLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d+\|(\d{1,9})\|(unix|tcp)\|`) })

func handshakeVersion(line string) (version int, ok bool) {
	match := handshakeLine().FindStringSubmatch(line)
	if match == nil {
		return 0, false
	}
	version, _ = strconv.Atoi(match[1])
	return version, true
}

var errExited = errors.New("the plugin exited")

func (p *program) explainExit(result process.Result) error {
	switch {
	case p.exitExpected.Load():
		return ErrStopped
	case result.ExitCode == process.NotStarted:
		return result.Err
	case result.ExitCode == wire.ExitOutOfMemory && p.spec.MaxMemory > 0:
		return fmt.Errorf("%w: it passed its bound of %d MB of memory", errExited, p.spec.MaxMemory>>20)
	case result.Err == nil:
		return errExited
	default:
		return fmt.Errorf("%w (%w)", errExited, result.Err)
	}
}

// explainFailedStart adds what a plugin that exited had to say, since the
// validation of rules has no log to point at.
func (p *program) explainFailedStart(cause error) error {
	if !errors.Is(cause, errExited) {
		return cause
	}
	said := strings.TrimSpace(p.output)
	if said == "" {
		return fmt.Errorf("%w before its handshake: does its main call plugins.Serve?", cause)
	}
	// Once quoted and cut, a secret would no longer be recognised.
	for name, value := range p.spec.Env {
		if len(value) >= shortestSecret {
			said = strings.ReplaceAll(said, value, "$"+name)
		}
	}
	return fmt.Errorf("%w before its handshake, saying %.300q", cause, said)
}

func (p *program) expectExit() { p.exitExpected.Store(true) }

// killUnlessItExits prefers an exit status to cause, which is often just its echo.
func (p *program) killUnlessItExits(cause error) {
	select {
	case <-p.ended.Done():
	case <-time.After(p.spec.Patience / 10):
		p.kill(cause)
	}
}

func (p *program) Wait(context.Context) error {
	p.running.Wait()
	return nil
}

// Kill leaves it to Process, which knows the cause and kills on every path.
func (p *program) Kill(context.Context) error { return nil }

func (p *program) Stdout() io.ReadCloser           { return p.handshakeIn }
func (p *program) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (p *program) Name() string                    { return p.spec.Argv[0] }
func (p *program) ID() string                      { return p.Name() }
func (p *program) Diagnose(context.Context) string { return "" }

func (p *program) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", errors.New("it must listen on a Unix socket, since anyone on the machine can reach a port")
	}
	return network, address, nil
}

func (p *program) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
