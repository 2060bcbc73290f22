package pluginhost

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/belfry-alerts/belfry/internal/pluginhost/remote"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// Load owns the plugins and instances of one load of the rules. Begin one for each
// load, give its Start to the loader, and release it when the load has failed or
// its rules are no longer in use.
type Load struct {
	host *Host

	mu        sync.Mutex
	held      []*supervisor
	instances []*instance
}

// Begin returns a load that holds nothing yet.
func (h *Host) Begin() *Load { return &Load{host: h} }

// Start returns the types that a plugin serves. It shares the process of an
// earlier load if that is up and has the same file and entry.
func (l *Load) Start(entry rules.Plugin) (plugins.Catalog, error) {
	s, err := l.host.holdPlugin(entry)
	if err != nil {
		return plugins.Catalog{}, err
	}
	process, err := s.current(context.Background())
	if err != nil {
		releaseAndWait(s)
		return plugins.Catalog{}, errors.Unwrap(err) // no restart is coming
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = append(l.held, s)
	return process.Catalog(func(recipe remote.Recipe) (remote.Either, error) { return l.build(s, recipe) }), nil
}

func (l *Load) build(s *supervisor, recipe remote.Recipe) (remote.Either, error) {
	if !s.hold() {
		return nil, errClosed
	}
	built := newInstance(s, recipe)
	if _, err := built.open(context.Background()); err != nil {
		_ = built.Close()
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.instances = append(l.instances, built)
	return built, nil
}

// Release closes the load's instances and stops the plugins that no other load
// shares. A plugin with calls in flight stops once they have returned; the others
// are gone when Release returns.
func (l *Load) Release() {
	l.mu.Lock()
	held, instances := l.held, l.instances
	l.held, l.instances = nil, nil
	l.mu.Unlock()

	for _, built := range instances {
		_ = built.Close()
	}
	var stopping sync.WaitGroup
	for _, s := range held {
		stopping.Go(func() { releaseAndWait(s) })
	}
	stopping.Wait()
}

func releaseAndWait(s *supervisor) {
	if s.release() {
		<-s.done
	}
}

func (h *Host) holdPlugin(entry rules.Plugin) (*supervisor, error) {
	checksum, err := verify(entry.Path, entry.SHA256)
	if err != nil {
		return nil, err
	}
	for _, s := range slices.Backward(h.list()) {
		if s.runs(entry, checksum) && s.hold() {
			return s, nil
		}
	}
	s := h.newSupervisor(remote.Spec{Argv: []string{entry.Path}, Env: entry.Env})
	s.pinned = entry.SHA256
	return s, nil
}

func (s *supervisor) runs(entry rules.Plugin, checksum string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process != nil && s.checksum == checksum &&
		s.spec.Argv[0] == entry.Path && s.pinned == entry.SHA256 && maps.Equal(s.spec.Env, entry.Env)
}
