package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/belfry-alerts/belfry/claims"
	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/internal/engine"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
	"github.com/belfry-alerts/belfry/store"
)

const (
	drainFor = 25 * time.Second
	// lazyFor is how long a Lazy commit may stay off the disk.
	lazyFor = time.Second
)

// replica is a host: a disk, and one process after another.
type replica struct {
	index int
	disk  *medium
	// process is nil while none takes requests.
	process atomic.Pointer[process]
}

// process is a replica from its start to its end, wired as the daemon wires it.
// Goroutines cannot be frozen or killed, so a pause stops each at its next contact
// with a store, a receiver or a job, and after a kill all such contacts fail.
type process struct {
	w       *world
	replica *replica
	engine  *engine.Engine
	jobs    *jobs.Runner
	guard   *claims.Guard
	dead    atomic.Bool

	stopEngine, stopJobs func()
	inFlight             atomic.Int32
}

func (w *world) boot(r *replica) {
	p := &process{w: w, replica: r}
	log := slog.New(slog.DiscardHandler)
	opts := engine.Options{
		Local: w.sabotage.disk(&link{p: p, medium: r.disk}), Console: receiver{p, alerts.Console}, Log: log, Metrics: prometheus.NewRegistry(),
		Redact:   func(text string) string { return text },
		Replayed: func(in alerts.Input) { p.jobs.Adopt(in) },
	}
	main := opts.Local
	if w.replicas > 1 {
		p.guard = claims.NewGuard(w.sabotage.shared(r.index, &link{p: p, medium: w.shared, shared: true, skew: w.skew}), claims.GuardOptions{})
		opts.Shared, main = p.guard, store.Store(p.guard)
	}
	p.engine = must(engine.New(context.Background(), opts))
	p.jobs = jobs.New(jobs.Options{Store: main, Alerts: p.engine, Replica: fmt.Sprint("r", r.index), Log: log, Metrics: opts.Metrics})
	p.load(int(w.edition.Load()))
	p.stopEngine = p.start(p.engine.Loops())
	p.stopJobs = p.start(map[string]func(context.Context, func()) error{"jobs": p.jobs.Run})
	r.process.Store(p)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *process) load(edition int) {
	notifier := func(config plugins.Config) (plugins.Notifier, error) { return receiver{p, config.Name}, nil }
	r := must(rules.Parse("rules.yaml", []byte(editions[edition]), rules.Options{Types: plugins.Catalog{
		Notifiers: []plugins.NotifierType{
			{Info: plugins.Info{Name: "simulated"}, New: notifier},
			{Info: plugins.Info{Name: "simulated-chat", Chat: true, Acknowledgements: true}, New: notifier},
		},
		Checks: []plugins.CheckType{
			{Info: plugins.Info{Name: "simulated"}, New: func(plugins.Config) (plugins.Check, error) { return work{p}, nil }},
		},
	}}))
	p.engine.SetRules(r)
	p.jobs.SetRules(r)
}

// start has no supervisor: a loop that panics or fails is a failure of the test.
func (p *process) start(loops map[string]func(context.Context, func()) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for name, loop := range loops {
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panic(fmt.Sprintf("seed %d: the loop %q failed: %v", p.w.seed, name, cause))
				}
			}()
			if err := loop(ctx, func() {}); err != nil && ctx.Err() == nil {
				panic(err)
			}
		})
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// drain takes the process down in the daemon's order.
func (p *process) drain(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p.jobs.Drain(ctx)
	p.stopJobs()
	for p.inFlight.Load() > 0 {
		time.Sleep(10 * time.Millisecond)
	}
	p.engine.Delivery.Drain(ctx)
	p.stopEngine()
	p.dead.Store(true)
	if p.guard != nil {
		_ = p.guard.Close() // a link's Close cannot fail
	}
}

func (p *process) kill() {
	p.dead.Store(true)
	p.replica.disk.loseLast(func(txn appliedTxn) bool { return txn.Lazy && time.Since(txn.at) < lazyFor })
	p.w.background.Go(func() { p.drain(0) })
}

func (p *process) suffers(kind faultKind) bool {
	_, found := p.w.faultNow(kind, p.replica.index, "")
	return found
}

// runs waits out any pause, and reports whether the process lives.
func (p *process) runs() bool {
	for !p.dead.Load() {
		f, paused := p.w.faultNow(pause, p.replica.index, "")
		if !paused {
			return true
		}
		time.Sleep(f.to - p.w.now())
	}
	return false
}

// serve is a request, which succeeds if its reply gets out.
func (p *process) serve(request func(*process) error) bool {
	p.inFlight.Add(1)
	defer p.inFlight.Add(-1)
	return request(p) == nil && p.runs()
}

// receiver is a notifier together with the service behind it.
type receiver struct {
	p    *process
	name string
}

func (r receiver) suffers(kind faultKind) bool {
	_, found := r.p.w.faultNow(kind, everyReplica, r.name)
	return found
}

func (r receiver) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	w := r.p.w
	if err := ctx.Err(); err != nil {
		return plugins.Receipt{}, err
	}
	// A request that is under way gets out after a pause, whatever its deadline says.
	time.Sleep(w.between(0, 20*time.Millisecond))
	if !r.p.runs() {
		return plugins.Receipt{}, errDead
	}
	m := &message{Notification: n, at: w.now(), replica: r.p.replica.index}
	answerIn := w.between(0, 200*time.Millisecond)
	switch {
	case r.suffers(failing):
		return plugins.Receipt{}, errors.New("answered 503")
	case r.suffers(throttling):
		return plugins.Receipt{}, plugins.RetryAfter(7*time.Second, errors.New("answered 429"))
	case r.suffers(refusing):
		m.refused = true
		w.note(func() { w.messages = append(w.messages, m) })
		return plugins.Receipt{}, plugins.Permanent(errors.New("answered 400"))
	case r.suffers(hanging) && w.oneIn(2):
		<-ctx.Done()
		return plugins.Receipt{}, ctx.Err()
	case r.suffers(hanging):
		answerIn = 2 * sendTimeout
	case r.suffers(slow):
		answerIn = 4500 * time.Millisecond // past a lease, and within the timeout
	}
	w.note(func() { w.messages = append(w.messages, m) })
	select {
	case <-ctx.Done():
	case <-time.After(answerIn):
	}
	if !r.p.runs() || ctx.Err() != nil {
		return plugins.Receipt{}, errors.Join(errLink, ctx.Err())
	}
	w.note(func() { m.answeredAt = w.now() })
	return plugins.Receipt{State: []byte("thread")}, nil
}

// work is a job that takes a while, and sometimes fails or runs into its next window.
type work struct{ p *process }

func (j work) Check(ctx context.Context, run plugins.Run) (plugins.Result, error) {
	w := j.p.w
	if !j.p.runs() {
		return plugins.Result{}, errDead
	}
	w.note(func() {
		w.runs = append(w.runs, jobRun{job: run.Name, window: run.Window.Sub(w.began), at: w.now(), replica: j.p.replica.index})
	})
	length := w.between(0, 3*time.Second)
	if w.oneIn(10) {
		length += 10 * time.Second
	}
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	if !j.p.runs() || w.oneIn(10) {
		return plugins.Result{}, errors.New("it went wrong")
	}
	return plugins.Result{}, ctx.Err()
}
