package bench

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"go.yaml.in/yaml/v4"
)

const (
	trialLimit = 10 * time.Minute
	// patience is how long anything may take to start, to answer or to make progress.
	patience = time.Minute
)

// system is Belfry or a peer.
type system struct {
	name string
	// versionArg is empty for a program that cannot print its version.
	versionArg string
	// start returns once the replicas are ready for the trial's work.
	start func(*trial)
	// holdback is how much later each further replica may repeat a notification.
	holdback time.Duration
}

// trial is one system doing one row's work once. Its first error ends ctx, after
// which every step returns at once, so that the work reads as a plain script.
type trial struct {
	row
	session  *session
	system   *system
	ctx      context.Context
	fail     context.CancelCauseFunc
	dir      string
	client   *fasthttp.Client
	receiver *receiver
	figures  figures

	// processes are all that were started, and nodes are those that are replicas.
	processes, nodes []*process
	// background ends with ctx.
	background sync.WaitGroup
}

func (s *session) try(ctx context.Context, r row, sys *system) (figures, error) {
	dir, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeoutCause(ctx, trialLimit, fmt.Errorf("it took more than %s", trialLimit))
	defer cancel()

	t := &trial{row: r, session: s, system: sys, dir: dir, client: newClient(), figures: figures{}}
	t.size = int(math.Ceil(float64(r.size) * s.Scale))
	t.ctx, t.fail = context.WithCancelCause(ctx)
	t.receiver = newReceiver(t.address(), t.size, t.receiverDelay)
	defer t.close()
	t.check(t.receiver.listen())
	if t.tasks == commandJobs {
		t.hearCommands()
	}
	if sys.start(t); t.running() {
		t.drive(t)
	}
	return t.figures, t.outcome()
}

// outcome prefers a server's death to the broken request that may have shown it first.
func (t *trial) outcome() error {
	if t.running() {
		return nil
	}
	time.Sleep(200 * time.Millisecond) // a dying server closes its sockets before it is reaped
	for _, p := range t.processes {
		if death := p.death.Load(); death != nil {
			return *death
		}
	}
	return context.Cause(t.ctx)
}

func (t *trial) close() {
	t.fail(nil)
	for _, p := range slices.Backward(t.processes) {
		p.kill()
	}
	t.receiver.close()
	t.client.CloseIdleConnections()
	t.background.Wait()
}

// check ends the trial if there is an error, and reports whether there is none.
func (t *trial) check(err error) bool {
	if err != nil {
		t.fail(err)
	}
	return err == nil
}

func (t *trial) running() bool { return t.ctx.Err() == nil }

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
	}
}

// await calls try until it succeeds.
func (t *trial) await(what string, try func() error) {
	for start := time.Now(); t.running(); t.sleep(2 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Since(start) > patience {
			t.fail(fmt.Errorf("waiting for %s: %w", what, err))
		}
	}
}

func (t *trial) path(name string) string { return filepath.Join(t.dir, name) }

// object is a piece of configuration, or of a request's body.
type object = map[string]any

const configFile = "config.yaml"

// configure writes the system's configuration, and returns its path.
func (t *trial) configure(config object) string {
	text, err := yaml.Marshal(config)
	t.check(err)
	t.check(os.WriteFile(t.path(configFile), text, 0o600))
	return t.path(configFile)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// recordDelays notes how late things were, given in milliseconds.
func (t *trial) recordDelays(delays []float64) {
	if len(delays) > 0 {
		t.figures[delayP50], t.figures[delayP99], t.figures[delayWorst] = quantile(delays, 0.5), quantile(delays, 0.99), quantile(delays, 1)
	}
}

func (t *trial) program() string { return t.session.paths[t.system] }

func (t *trial) dataDir(replica int) string { return t.path(fmt.Sprint("data", replica)) }
