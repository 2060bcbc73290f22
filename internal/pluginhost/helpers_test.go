package pluginhost_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
	"github.com/belfry-alerts/belfry/rules"
)

const (
	patient = time.Minute
	// impatient is for the tests that wait for a hang to be noticed.
	impatient = 4 * time.Second
)

// rig is a host with a folder for the puppet's marks.
type rig struct {
	*pluginhost.Host
	t   testing.TB
	dir string

	mu  sync.Mutex
	log bytes.Buffer
}

func newRig(t testing.TB, options pluginhost.Options) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	options.Log = slog.New(slog.NewTextHandler(r, nil))
	if options.Patience == 0 {
		options.Patience = patient
	}
	r.Host = pluginhost.New(options)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) awaitLog(text string) {
	r.t.Helper()
	eventually(r.t, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return strings.Contains(r.log.String(), text)
	})
}

// script installs a plugin that runs a shell's prelude and then becomes the puppet.
func (r *rig) script(name, prelude string) rules.Plugin {
	path := filepath.Join(r.dir, name)
	content := fmt.Sprintf("#!/bin/sh\ncd %q\n%s\nexec %q plugin\n", r.dir, prelude, self(r.t))
	// A child forked while the file is open for writing would make it busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(r.t, os.WriteFile(path+".new", []byte(content), 0o700))
	require.NoError(r.t, os.Rename(path+".new", path))
	return rules.Plugin{Path: path}
}

// load tries until the plugin starts, which a busy machine may not manage within a short patience.
func (r *rig) load(entry rules.Plugin) (*pluginhost.Load, plugins.Catalog) {
	r.t.Helper()
	load := r.Begin()
	catalog, err := load.Start(entry)
	for tries := 0; err != nil && strings.Contains(err.Error(), "handshake within") && tries < 10; tries++ {
		catalog, err = load.Start(entry)
	}
	require.NoError(r.t, err)
	return load, catalog
}

func (r *rig) notifier(entry rules.Plugin) (*pluginhost.Load, plugins.Notifier) {
	r.t.Helper()
	load, catalog := r.load(entry)
	return load, plugintest.NewNotifier(r.t, catalog.Notifiers[0], map[string]any{"dir": r.dir, "word": "goodbye"})
}

func (r *rig) mark(name string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), nil, 0o600))
}

func (r *rig) awaitMark(name string) {
	r.t.Helper()
	eventually(r.t, func() bool { return exists(filepath.Join(r.dir, name)) })
}

// awaitStatus waits for the first plugin to be as wanted.
func (r *rig) awaitStatus(wanted func(pluginhost.Status) bool) (status pluginhost.Status) {
	r.t.Helper()
	eventually(r.t, func() bool {
		status = r.Status()[0]
		return wanted(status)
	})
	return status
}

func restarted(status pluginhost.Status) bool { return status.Restarts > 0 && status.PID != 0 }

func order(ctx context.Context, notifier plugins.Notifier, command string) (string, error) {
	n := plugins.Sample()
	n.Subject = command
	receipt, err := notifier.Notify(ctx, n)
	return string(receipt.State), err
}

func ask(t testing.TB, notifier plugins.Notifier, command string) string {
	t.Helper()
	answer, err := order(t.Context(), notifier, command)
	require.NoError(t, err)
	return answer
}

// inBackground returns a func that waits for the order's error.
func inBackground(ctx context.Context, notifier plugins.Notifier, command string) func() error {
	done := make(chan error, 1)
	go func() {
		_, err := order(ctx, notifier, command)
		done <- err
	}()
	return func() error { return <-done }
}

func requireTemporary(t testing.TB, err error, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.False(t, plugins.Classify(err).Permanent)
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patient, 5*time.Millisecond)
}

// gone counts a zombie as gone: a container may have nobody to reap orphans.
func gone(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) != nil || bytes.Contains(stat, []byte(") Z "))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func self(t testing.TB) string {
	path, err := os.Executable()
	require.NoError(t, err)
	return path
}
