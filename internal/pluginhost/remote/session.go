package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/wire"
)

// lastWord is how long a call waits for its reply once its context has ended. A
// check may yet report the timeout as a finding, and a send may just have made it.
const lastWord = 250 * time.Millisecond

var errStillSending = errors.New("the plugin is still busy with an earlier try")

// session matches the calls of one stream with their replies.
type session struct {
	outbox *wire.Outbox
	// ended is done, with the cause, when no further reply can come.
	ended context.Context

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *wire.Reply
	// abandoned holds the calls that the plugin still runs and nobody waits for.
	abandoned map[uint64]abandonedCall
}

type abandonedCall struct {
	since time.Time
	lane  lane
}

// lane is what a notifier is never asked about twice at once. Other calls have none.
type lane struct{ notifier, subject string }

func laneOf(call *wire.Call) lane {
	return lane{call.Notification.GetNotifier(), call.Notification.GetSubject()}
}

func newSession(ended context.Context) *session {
	return &session{
		outbox: wire.NewOutbox(), ended: ended,
		waiting: map[uint64]chan *wire.Reply{}, abandoned: map[uint64]abandonedCall{},
	}
}

// call returns the plugin's reply, which is nil if none came, and the error in it.
func (s *session) call(ctx context.Context, call *wire.Call) (*wire.Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	deadline, _ := ctx.Deadline()
	call.Deadline = encodeTime(deadline)
	replies, err := s.send(call)
	if err != nil {
		return nil, err
	}
	select {
	case reply := <-replies:
		return reply, decodeErrors(reply.Errors)
	case <-s.ended.Done():
	case <-ctx.Done():
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) { // the plugin sees to deadlines itself
			_ = s.outbox.Put(&wire.Call{Id: call.Id, Method: wire.Method_CANCEL})
		}
	}
	return s.awaitLastWord(ctx, call, replies)
}

func (s *session) awaitLastWord(ctx context.Context, call *wire.Call, replies <-chan *wire.Reply) (*wire.Reply, error) {
	select {
	case reply := <-replies:
		return reply, decodeErrors(reply.Errors)
	case <-s.ended.Done():
	case <-time.After(lastWord):
	}
	switch {
	case !s.abandon(call):
		reply := <-replies
		return reply, decodeErrors(reply.Errors)
	case s.ended.Err() != nil:
		return nil, context.Cause(s.ended)
	default:
		return nil, fmt.Errorf("no answer from the plugin: %w", context.Cause(ctx))
	}
}

// tell sends a call whose reply is of no interest, except that it comes.
func (s *session) tell(call *wire.Call) {
	if _, err := s.send(call); err == nil {
		s.abandon(call)
	}
}

func (s *session) send(call *wire.Call) (<-chan *wire.Reply, error) {
	if s.ended.Err() != nil {
		return nil, context.Cause(s.ended)
	}
	replies := make(chan *wire.Reply, 1)
	s.mu.Lock()
	if call.Method == wire.Method_NOTIFY && s.busyWith(laneOf(call)) {
		s.mu.Unlock()
		return nil, errStillSending
	}
	s.lastID++
	call.Id = s.lastID
	s.waiting[call.Id] = replies
	s.mu.Unlock()

	if err := s.outbox.Put(call); err != nil {
		s.deliver(&wire.Reply{Id: call.Id})
		return nil, plugins.Permanent(err)
	}
	return replies, nil
}

func (s *session) busyWith(wanted lane) bool {
	for _, earlier := range s.abandoned {
		if earlier.lane == wanted {
			return true
		}
	}
	return false
}

func (s *session) deliver(reply *wire.Reply) {
	s.mu.Lock()
	replies, awaited := s.waiting[reply.Id]
	delete(s.waiting, reply.Id)
	delete(s.abandoned, reply.Id)
	s.mu.Unlock()
	if awaited {
		replies <- reply
	}
}

// abandon stops waiting for a call. It reports false if the reply has come after all.
func (s *session) abandon(call *wire.Call) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, awaited := s.waiting[call.Id]
	if awaited {
		delete(s.waiting, call.Id)
		s.abandoned[call.Id] = abandonedCall{since: time.Now(), lane: laneOf(call)}
	}
	return awaited
}

// stuckFor returns the age of the oldest abandoned call.
func (s *session) stuckFor() (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, call := range s.abandoned {
		longest = max(longest, time.Since(call.since))
	}
	return longest
}
