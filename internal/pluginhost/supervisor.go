package pluginhost

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/internal/pluginhost/remote"
	"github.com/belfry-alerts/belfry/internal/wake"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	firstBackoff = 100 * time.Millisecond
	// longestBackoff is also the uptime after which earlier crashes are forgiven.
	longestBackoff = 10 * time.Second
)

// supervisor keeps one program running for as long as anyone holds it.
type supervisor struct {
	spec remote.Spec
	// pinned is the checksum that the rules demand, if any.
	pinned string
	// builtIn marks a child of Isolate, which has no entry in the rules and no checksum.
	builtIn bool
	log     *slog.Logger

	ctx    context.Context
	cancel context.CancelFunc
	launch func()
	// tried is closed when the first start has succeeded or failed.
	tried chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	holds   int
	process *remote.Process
	// checksum is that of the file from which process was started.
	checksum string
	lastErr  error
	status   Status
}

// newSupervisor returns a supervisor that is held once and starts at its first use.
func (h *Host) newSupervisor(spec remote.Spec) *supervisor {
	s := &supervisor{spec: spec, holds: 1, tried: make(chan struct{}), done: make(chan struct{})}
	s.status.Path = strings.Join(spec.Argv, " ")
	s.log = h.options.Log.With("plugin", s.status.Path)
	s.spec.Log, s.spec.Patience = s.log, h.options.Patience
	s.ctx, s.cancel = context.WithCancel(h.ctx)
	s.launch = sync.OnceFunc(func() { h.launch(s) })
	return s
}

// hold reports false if it is too late, because the plugin is being stopped.
func (s *supervisor) hold() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds == 0 {
		return false
	}
	s.holds++
	return true
}

// release reports whether that was the last hold.
func (s *supervisor) release() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds--; s.holds == 0 {
		s.cancel()
	}
	return s.holds == 0
}

// current waits for the first start alone. While the plugin is down it fails at once.
func (s *supervisor) current(ctx context.Context) (*remote.Process, error) {
	s.launch()
	select {
	case <-s.tried:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return nil, &downError{s.lastErr}
	}
	return s.process, nil
}

type downError struct{ cause error }

func (e *downError) Error() string { return "waiting for a restart: " + e.cause.Error() }
func (e *downError) Unwrap() error { return e.cause }

func (s *supervisor) run() {
	tried := sync.OnceFunc(func() { close(s.tried) })
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		process, err := s.start()
		if err == nil {
			tried()
			began := time.Now()
			if err = s.await(process); time.Since(began) > longestBackoff {
				backoff = firstBackoff
			}
		}
		s.markDown(err)
		tried()
		// A plugin that has never run fails its load, which reports the error.
		if s.ctx.Err() != nil || !s.builtIn && s.checksum == "" {
			return
		}
		s.log.Error("plugin is down", "error", err, "retry_in", backoff)
		if !wake.Sleep(s.ctx, backoff) {
			return
		}
	}
}

func (s *supervisor) start() (*remote.Process, error) {
	var checksum string
	if !s.builtIn {
		var err error
		if checksum, err = verify(s.spec.Argv[0], s.pinned); err != nil {
			return nil, err
		}
	}
	process, err := remote.Start(s.ctx, s.spec)
	if err != nil {
		return nil, err
	}
	s.log.Info("plugin started", "pid", process.PID())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastErr != nil {
		s.status.Restarts++
		s.status.LastRestart = time.Now()
	}
	s.process, s.checksum = process, checksum
	s.status.PID, s.status.DownSince = process.PID(), time.Time{}
	s.status.Types = typeNames(process.Catalog(nil))
	return process, nil
}

func (s *supervisor) await(process *remote.Process) error {
	select {
	case <-process.Ended():
	case <-s.ctx.Done():
		process.Stop()
	}
	return process.Wait()
}

func (s *supervisor) markDown(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process, s.lastErr = nil, cause
	s.status.PID, s.status.LastError = 0, cause.Error()
	if s.status.DownSince.IsZero() {
		s.status.DownSince = time.Now()
	}
}

// verify returns the file's SHA-256, which must be pinned unless that is empty.
func verify(path, pinned string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	checksum := hex.EncodeToString(hash.Sum(nil))
	if pinned != "" && !strings.EqualFold(pinned, checksum) {
		return "", fmt.Errorf("the plugin's sha256 is %s, but the rules demand %s", checksum, pinned)
	}
	return checksum, nil
}

func typeNames(catalog plugins.Catalog) (names []string) {
	for _, t := range catalog.Notifiers {
		names = append(names, t.Name)
	}
	for _, t := range catalog.Checks {
		names = append(names, t.Name)
	}
	return names
}
