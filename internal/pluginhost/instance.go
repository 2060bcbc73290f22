package pluginhost

import (
	"context"
	"errors"
	"sync"

	"github.com/belfry-alerts/belfry/internal/pluginhost/remote"
	"github.com/belfry-alerts/belfry/plugins"
)

var errClosed = errors.New("the rules that this belongs to have been replaced")

// instance is a notifier or a check that outlives its plugin's restarts. It has a
// hold on the supervisor, which it keeps until it is closed and its calls are done.
type instance struct {
	supervisor *supervisor
	recipe     remote.Recipe
	// opening is a lock for which a call can stop waiting.
	opening chan struct{}

	mu      sync.Mutex
	calls   int
	closed  bool
	process *remote.Process
	opened  *remote.Instance
}

func newInstance(held *supervisor, recipe remote.Recipe) *instance {
	return &instance{supervisor: held, recipe: recipe, opening: make(chan struct{}, 1)}
}

func (i *instance) Notify(ctx context.Context, n plugins.Notification) (receipt plugins.Receipt, err error) {
	err = i.use(ctx, func(opened *remote.Instance) (err error) {
		receipt, err = opened.Notify(ctx, n)
		return err
	})
	return receipt, err
}

func (i *instance) Check(ctx context.Context, run plugins.Run) (result plugins.Result, err error) {
	err = i.use(ctx, func(opened *remote.Instance) (err error) {
		result, err = opened.Check(ctx, run)
		return err
	})
	return result, err
}

// Close lets the calls in flight finish, without waiting for them.
func (i *instance) Close() error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.closed {
		i.closed = true
		i.finishIfIdle()
	}
	return nil
}

func (i *instance) use(ctx context.Context, call func(*remote.Instance) error) error {
	i.mu.Lock()
	if i.closed {
		i.mu.Unlock()
		return errClosed
	}
	i.calls++
	i.mu.Unlock()
	defer func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.calls--
		i.finishIfIdle()
	}()

	opened, err := i.open(ctx)
	if err != nil {
		// Whatever a constructor says now, the next try may meet another process.
		return &plugins.SendError{Err: err}
	}
	return call(opened)
}

func (i *instance) finishIfIdle() {
	if !i.closed || i.calls > 0 {
		return
	}
	if i.opened != nil {
		_ = i.opened.Close()
	}
	i.supervisor.release()
}

// open returns the instance in the present process, building it there if need be.
func (i *instance) open(ctx context.Context) (*remote.Instance, error) {
	process, err := i.supervisor.current(ctx)
	if err != nil {
		return nil, err
	}
	if opened := i.openedIn(process); opened != nil {
		return opened, nil
	}
	select {
	case i.opening <- struct{}{}:
		defer func() { <-i.opening }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if opened := i.openedIn(process); opened != nil {
		return opened, nil
	}
	opened, err := process.Open(ctx, i.recipe)
	if err != nil {
		return nil, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.process, i.opened = process, opened
	return opened, nil
}

func (i *instance) openedIn(process *remote.Process) *remote.Instance {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.process != process {
		return nil
	}
	return i.opened
}
