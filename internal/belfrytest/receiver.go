package belfrytest

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

// Message is one request to a Receiver.
type Message struct {
	Payload
	// Key is the Idempotency-Key.
	Key, Path string
	Header    http.Header
	Body      []byte
	// At is when it came. Answer is the status that it got, or 0 if it hangs or its sender left.
	At     time.Time
	Answer int
}

// Payload is what the webhook notifier posts.
type Payload struct {
	Receiver, Status, Priority, Reason, FallbackFor, GroupKey string
	Folded                                                    int
	CommonLabels, CommonAnnotations, GroupLabels              map[string]string
	Alerts                                                    []struct {
		Status, Fingerprint, Priority, AckedBy string
		Labels, Annotations                    map[string]string
		StartsAt, EndsAt                       time.Time
		Unreported                             bool
	}
}

// Name is the name that the message's alerts share.
func (m Message) Name() string { return m.CommonLabels["alertname"] }

// Receiver is a webhook's far end, with ways to make it fail.
type Receiver struct {
	// URL takes any path after it.
	URL string

	t    testing.TB
	addr string

	mu         sync.Mutex
	server     *http.Server
	attempts   []Message
	status     int
	retryAfter time.Duration
	hanging    chan struct{}
	onAccept   func(Message)
}

// NewReceiver starts a receiver that accepts everything.
func NewReceiver(t testing.TB) *Receiver {
	t.Helper()
	addr := fmt.Sprintf("127.0.0.1:%d", testkit.FreePort(t))
	r := &Receiver{URL: "http://" + addr, t: t, addr: addr}
	r.Mend()
	t.Cleanup(r.Down)
	return r
}

// Notifier returns an entry for `notifiers` that posts to /NAME here. Extra fields are
// YAML, such as "fallback: pager".
func (r *Receiver) Notifier(name string, extra ...string) string {
	entry := fmt.Sprintf(`{name: %s, type: webhook, with: {url: "%s/%s"}`, name, r.URL, name)
	for _, field := range extra {
		entry += ", " + field
	}
	return entry + "}"
}

// OnAccept shows each message that is accepted from now on to see, one at a time and in order.
func (r *Receiver) OnAccept(see func(Message)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onAccept = see
}

// Fail answers with this status from now on, and with Retry-After unless that is 0.
func (r *Receiver) Fail(status int, retryAfter time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status, r.retryAfter = status, retryAfter
}

// Hang holds each request until Mend, or until its sender leaves.
func (r *Receiver) Hang() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.hanging == nil {
		r.hanging = make(chan struct{})
	}
}

// Down closes the port and all connections.
func (r *Receiver) Down() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.server != nil {
		_ = r.server.Close()
		r.server = nil
	}
}

// Mend undoes Fail, Hang and Down. The requests that hang are accepted.
func (r *Receiver) Mend() {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status, r.retryAfter = http.StatusOK, 0
	if r.hanging != nil {
		close(r.hanging)
		r.hanging = nil
	}
	if r.server != nil {
		return
	}
	var listener net.Listener
	// A child that is being started holds a closed port for a moment.
	Await(r.t, "the receiver's port", func() bool {
		var err error
		listener, err = net.Listen("tcp4", r.addr)
		return err == nil
	})
	r.server = &http.Server{Handler: http.HandlerFunc(r.serve)}
	go r.server.Serve(listener) //nolint:errcheck // it ends with Down
}

func (r *Receiver) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	message := Message{Key: request.Header.Get("Idempotency-Key"), Path: request.URL.Path, Header: request.Header, Body: body}
	_ = json.Unmarshal(body, &message.Payload) // a template may give any body

	r.mu.Lock()
	defer r.mu.Unlock()
	at := len(r.attempts)
	message.At = time.Now()
	r.attempts = append(r.attempts, message)
	if hanging := r.hanging; hanging != nil {
		r.mu.Unlock()
		select {
		case <-hanging:
		case <-request.Context().Done():
		}
		if r.mu.Lock(); request.Context().Err() != nil {
			return
		}
	}
	if r.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(r.retryAfter.Seconds())))
	}
	if r.attempts[at].Answer = r.status; r.status == http.StatusOK && r.onAccept != nil {
		r.onAccept(r.attempts[at])
	}
	w.WriteHeader(r.status)
}

// Attempts returns all requests as they came, whatever their answer. With names, only those about such alerts.
func (r *Receiver) Attempts(names ...string) (found []Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.attempts {
		if len(names) == 0 || slices.Contains(names, m.Name()) {
			found = append(found, m)
		}
	}
	return found
}

// Messages is Attempts for the requests that were accepted.
func (r *Receiver) Messages(names ...string) []Message {
	return slices.DeleteFunc(r.Attempts(names...), func(m Message) bool { return m.Answer != http.StatusOK })
}

// Await waits until Messages has at least count, and returns them all.
func (r *Receiver) Await(count int, names ...string) []Message {
	r.t.Helper()
	return r.await("messages", r.Messages, count, names)
}

// AwaitAttempts waits until Attempts has at least count, and returns them all.
func (r *Receiver) AwaitAttempts(count int, names ...string) []Message {
	r.t.Helper()
	return r.await("attempts", r.Attempts, count, names)
}

func (r *Receiver) await(what string, list func(...string) []Message, count int, names []string) (found []Message) {
	r.t.Helper()
	defer func() {
		if len(found) < count {
			r.t.Logf("the receiver has %d of them, and %d attempts in all", len(found), len(r.Attempts()))
		}
	}()
	Await(r.t, fmt.Sprintf("%d %s %v", count, what, names), func() bool {
		found = list(names...)
		return len(found) >= count
	})
	return found
}
