// Package remote is Belfry's end of one plugin process: it starts it, calls it,
// and kills it when it hangs. Restarting is left to the caller.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/wire"
)

const (
	defaultPatience = 10 * time.Second
	// stopGrace is how long a plugin gets to close its instances and exit.
	stopGrace = 3 * time.Second
)

// ErrStopped is the cause of an end that was asked for.
var ErrStopped = errors.New("the plugin was stopped")

// Spec says what to start.
type Spec struct {
	Argv []string
	// Env is added to the few harmless variables that a plugin inherits.
	Env map[string]string
	// MaxMemory is in bytes, 0 for any.
	MaxMemory int64
	// Patience is how long a plugin may take over its start, a constructor, a ping,
	// or a call whose context has ended. It defaults to 10 s.
	Patience time.Duration
	Log      *slog.Logger
}

// Process is a running plugin.
type Process struct {
	patience    time.Duration
	program     *program
	client      *plugin.Client
	session     *session
	description wire.Description[plugins.Info]

	stopping chan struct{}
	stop     func()
	workers  sync.WaitGroup
}

// Start starts a plugin and asks what it serves. Cancelling ctx gives up on the
// start, and means nothing after it.
func Start(ctx context.Context, spec Spec) (*Process, error) {
	spec.Patience = cmp.Or(spec.Patience, defaultPatience)
	p := &Process{patience: spec.Patience, program: newProgram(spec), stopping: make(chan struct{})}
	p.stop = sync.OnceFunc(func() { close(p.stopping) })
	p.session = newSession(p.program.ended)
	p.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake(),
		Plugins:          wire.PluginSet(nil),
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		RunnerFunc:       p.program.asRunner,
		SkipHostEnv:      true,
		StartTimeout:     2 * p.patience, // the timeout below comes first, and says more
		Logger:           hclog.NewNullLogger(),
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxBatch)),
			grpc.WithStaticStreamWindowSize(wire.Window), grpc.WithStaticConnWindowSize(wire.Window),
		},
	})

	ctx, cancel := context.WithTimeoutCause(ctx, p.patience,
		fmt.Errorf("the plugin did not finish its handshake within %v: does its main call plugins.Serve?", p.patience))
	defer cancel()
	defer context.AfterFunc(ctx, func() { p.program.kill(context.Cause(ctx)) })()
	if err := p.connect(); err != nil {
		p.program.killUnlessItExits(fmt.Errorf("connecting to the plugin: %w", err))
		return nil, p.program.explainFailedStart(p.Wait())
	}
	p.workers.Go(p.watch)
	return p, nil
}

func (p *Process) connect() error {
	// Once connected the socket needs no name, and without one nobody else can reach it.
	defer func() { _ = os.RemoveAll(p.program.socketDir) }()
	protocol, err := p.client.Client()
	if err != nil {
		return err
	}
	service, err := protocol.Dispense(wire.ServiceName)
	if err != nil {
		return err
	}
	stream, err := service.(wire.PluginClient).Session(p.program.ended)
	if err != nil {
		return err
	}
	p.workers.Go(func() {
		_ = p.session.outbox.Run(p.stopping, stream.Send) // a broken stream fails Recv too
		_ = stream.CloseSend()
	})
	p.workers.Go(func() {
		err := wire.Receive(stream.Recv, p.session.deliver)
		p.program.killUnlessItExits(fmt.Errorf("the connection to the plugin broke: %w", err))
	})
	reply, err := p.session.call(context.Background(), &wire.Call{Method: wire.Method_DESCRIBE})
	if err != nil {
		return err
	}
	return json.Unmarshal(reply.Json, &p.description)
}

// watch kills a plugin that is frozen, or that holds on to calls which it should have given up.
func (p *Process) watch() {
	for {
		select {
		case <-p.program.ended.Done():
			return
		case <-p.stopping:
			return
		case <-time.After(p.patience / 4):
		}
		if !p.answers() {
			p.program.kill(fmt.Errorf("the plugin was killed: it answered nothing for %v", p.patience))
		} else if p.session.stuckFor() > p.patience {
			p.program.kill(fmt.Errorf("the plugin was killed: a call had not returned %v after its context ended", p.patience))
		}
	}
}

// answers tries twice, so that a pause of Belfry's own is not held against the plugin.
func (p *Process) answers() bool {
	for range 2 {
		ctx, cancel := context.WithTimeout(context.Background(), p.patience/2)
		reply, _ := p.session.call(ctx, &wire.Call{Method: wire.Method_PING})
		cancel()
		if reply != nil {
			return true
		}
	}
	return false
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.description.PID }

// Ended is closed when the process has exited or is being killed.
func (p *Process) Ended() <-chan struct{} { return p.program.ended.Done() }

// Wait returns why the process ended, once nothing of it is left.
func (p *Process) Wait() error {
	<-p.Ended()
	p.stop()
	p.client.Kill() // it can block on a live process, but this one is being killed
	p.program.running.Wait()
	p.workers.Wait()
	return context.Cause(p.program.ended)
}

// Stop cancels the calls in flight, lets the plugin close its instances, and
// returns when nothing of it is left.
func (p *Process) Stop() {
	p.program.expectExit()
	p.stop()
	defer time.AfterFunc(stopGrace, func() { p.program.kill(ErrStopped) }).Stop()
	_ = p.Wait()
}
