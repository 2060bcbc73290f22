package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/plugins/wire"
)

// farewell is how long the end of a session waits for instances to close.
const farewell = 2 * time.Second

// session runs the calls of one stream, each on a goroutine of its own.
type session struct {
	catalog Catalog
	log     *slog.Logger
	outbox  *wire.Outbox
	running sync.WaitGroup

	mu        sync.Mutex
	cancels   map[uint64]context.CancelFunc
	instances map[uint64]*instance
}

// instance is a Notifier or a Check, with the calls that it has yet to finish.
type instance struct {
	built any
	calls sync.WaitGroup
}

func newSession(catalog Catalog, log *slog.Logger) *session {
	return &session{
		catalog: catalog, log: log, outbox: wire.NewOutbox(),
		cancels: map[uint64]context.CancelFunc{}, instances: map[uint64]*instance{},
	}
}

func (s *session) serve(stream wire.Plugin_SessionServer) {
	closed := make(chan struct{})
	go func() { _ = s.outbox.Run(closed, stream.Send) }() // a broken stream fails Recv too
	_ = wire.Receive(stream.Recv, s.dispatch)             // and however it ends, Belfry is done here

	s.mu.Lock()
	for _, cancel := range s.cancels {
		cancel()
	}
	for _, target := range s.instances {
		s.running.Go(func() { s.close(target) })
	}
	s.mu.Unlock()
	go func() {
		s.running.Wait()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(farewell):
	}
}

func (s *session) dispatch(call *wire.Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.Method == wire.Method_CANCEL {
		if cancel := s.cancels[call.Id]; cancel != nil {
			cancel()
		}
		return
	}
	ctx, cancel := callContext(call)
	s.cancels[call.Id] = cancel
	target := s.instances[call.Instance]
	if call.Method == wire.Method_CLOSE {
		delete(s.instances, call.Instance)
	} else if target != nil {
		target.calls.Add(1)
	}
	s.running.Go(func() {
		reply := s.answer(ctx, call, target)
		s.mu.Lock()
		delete(s.cancels, call.Id)
		s.mu.Unlock()
		cancel()
		reply.Id = call.Id
		if err := s.outbox.Put(reply); err != nil {
			_ = s.outbox.Put(&wire.Reply{Id: call.Id, Errors: encodeError(err)})
		}
	})
}

func callContext(call *wire.Call) (context.Context, context.CancelFunc) {
	if call.Deadline == nil {
		return context.WithCancel(context.Background())
	}
	return context.WithDeadline(context.Background(), call.Deadline.AsTime())
}

func (s *session) answer(ctx context.Context, call *wire.Call, target *instance) (reply *wire.Reply) {
	reply = new(wire.Reply)
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("recovered from a panic", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			reply.Errors = encodeError(fmt.Errorf("the plugin panicked: %v", cause))
		}
	}()
	var built any
	if target != nil && call.Method != wire.Method_CLOSE {
		defer target.calls.Done()
		built = target.built
	}
	notifier, isNotifier := built.(Notifier)
	check, isCheck := built.(Check)

	var err error
	switch method := call.Method; {
	case method == wire.Method_PING:
	case method == wire.Method_DESCRIBE:
		reply.Json, err = json.Marshal(s.describe())
	case method == wire.Method_OPEN_NOTIFIER, method == wire.Method_OPEN_CHECK:
		reply.Errors = encodeRefusals(s.open(ctx, call))
	case method == wire.Method_CLOSE && target != nil:
		s.close(target)
	case method == wire.Method_NOTIFY && isNotifier:
		var receipt Receipt
		receipt, err = notifier.Notify(ctx, decodeNotification(call.Notification))
		reply.State = receipt.State
	case method == wire.Method_CHECK && isCheck:
		reply.Json, err = runCheck(ctx, check, call.Json)
	default:
		err = fmt.Errorf("the plugin cannot answer %v for instance %d", method, call.Instance)
	}
	if err != nil {
		reply.Errors = encodeError(err)
	}
	return reply
}

func (s *session) describe() wire.Description[Info] {
	description := wire.Description[Info]{PID: os.Getpid()}
	for _, t := range s.catalog.Notifiers {
		description.Notifiers = append(description.Notifiers, t.Info)
	}
	for _, t := range s.catalog.Checks {
		description.Checks = append(description.Checks, t.Info)
	}
	return description
}

func (s *session) open(ctx context.Context, call *wire.Call) error {
	var config Config
	if err := json.Unmarshal(call.Json, &config); err != nil {
		return err
	}
	config.Log = s.log.With("type", call.Type, "name", config.Name)
	config.Environ = os.Environ()
	built, err := s.build(call, config)
	if err != nil {
		return err
	}
	opened := &instance{built: built}
	if ctx.Err() != nil { // Belfry has given up on it, and would never close it
		s.close(opened)
		return fmt.Errorf("the plugin's constructor took too long: %w", ctx.Err())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.instances[call.Id] = opened
	return nil
}

func (s *session) build(call *wire.Call, config Config) (any, error) {
	for _, t := range s.catalog.Notifiers {
		if call.Method == wire.Method_OPEN_NOTIFIER && t.Name == call.Type {
			return t.New(config)
		}
	}
	for _, t := range s.catalog.Checks {
		if call.Method == wire.Method_OPEN_CHECK && t.Name == call.Type {
			return t.New(config)
		}
	}
	return nil, fmt.Errorf("the plugin no longer serves the type %q", call.Type)
}

func (s *session) close(target *instance) {
	target.calls.Wait()
	if closer, ok := target.built.(io.Closer); ok {
		if err := closer.Close(); err != nil {
			s.log.Warn("closing failed", "error", err)
		}
	}
}

func runCheck(ctx context.Context, check Check, encoded []byte) ([]byte, error) {
	var run Run
	if err := json.Unmarshal(encoded, &run); err != nil {
		return nil, err
	}
	result, err := check.Check(ctx, run)
	// JSON cannot hold these, and they must not cost the findings.
	result.Measurements = slices.DeleteFunc(slices.Clone(result.Measurements), func(m Measurement) bool {
		return math.IsNaN(m.Value) || math.IsInf(m.Value, 0)
	})
	encoded, encodeErr := json.Marshal(result)
	return encoded, errors.Join(err, encodeErr)
}
