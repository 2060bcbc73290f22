package bench

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"
)

// Each alert has its number in the label `item`. A job or a check has it in its URL.
const (
	itemLabel = `"item":"`
	hookPath  = "/hook"
	runPath   = "/run/"
)

// receiver is the webhook, and the target of jobs and checks. It notes when each item arrives.
type receiver struct {
	address  string
	delay    time.Duration
	refusing atomic.Bool
	server   *fasthttp.Server
	listener net.Listener
	// reached gets a signal when `wanted` items have arrived.
	reached chan struct{}

	mu       sync.Mutex
	arrivals []arrival
	// lastIn is the number of the request that last held each item, or 0.
	lastIn                     []int
	requests, distinct, wanted int
}

// arrival holds no pointer, which spares the garbage collector.
type arrival struct {
	item int
	at   instant
}

// instant is the time since the Unix epoch, from which schedules count too.
type instant = time.Duration

func now() instant { return instant(time.Now().UnixNano()) }

func newReceiver(address string, items int, delay time.Duration) *receiver {
	return &receiver{address: address, delay: delay, lastIn: make([]int, items), reached: make(chan struct{}, 1)}
}

func (r *receiver) url(path string) string { return "http://" + r.address + path }

func (r *receiver) listen() error {
	listener, err := net.Listen("tcp4", r.address)
	if err != nil {
		return err
	}
	server := &fasthttp.Server{Handler: r.handle, MaxRequestBodySize: 1 << 30, Logger: log.New(io.Discard, "", 0)}
	r.server, r.listener = server, listener
	go func() { _ = server.Serve(listener) }()
	return nil
}

func (r *receiver) close() {
	if r.server != nil {
		_ = r.server.Shutdown()
		_ = r.listener.Close() // Serve may not have begun
	}
}

func (r *receiver) handle(c *fasthttp.RequestCtx) {
	if r.delay > 0 {
		// As a real service does, it abandons the work of a sender that has died.
		if time.Sleep(r.delay); hungUp(c.Conn()) {
			return
		}
	}
	switch {
	case r.refusing.Load():
		c.SetStatusCode(http.StatusServiceUnavailable)
	case len(c.PostBody()) > 0:
		r.note(c.PostBody(), itemLabel)
	default:
		r.note(c.RequestURI(), runPath)
	}
}

func hungUp(conn net.Conn) (gone bool) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	return err != nil || raw.Control(func(fd uintptr) {
		n, _, err := syscall.Recvfrom(int(fd), make([]byte, 1), syscall.MSG_PEEK|syscall.MSG_DONTWAIT)
		gone = n == 0 || errors.Is(err, syscall.ECONNRESET)
	}) != nil || gone
}

// note records the number after each marker in one request. A payload repeats its
// labels, so an item counts once per request.
func (r *receiver) note(text []byte, marker string) {
	at := now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests++
	for {
		_, rest, found := bytes.Cut(text, []byte(marker))
		if !found {
			break
		}
		item := 0
		for text = rest; len(text) > 0 && '0' <= text[0] && text[0] <= '9'; text = text[1:] {
			item = item*10 + int(text[0]-'0')
		}
		if item >= len(r.lastIn) || r.lastIn[item] == r.requests {
			continue
		}
		if r.lastIn[item] == 0 {
			r.distinct++
		}
		r.lastIn[item] = r.requests
		r.arrivals = append(r.arrivals, arrival{item, at})
	}
	if r.distinct >= r.wanted {
		select {
		case r.reached <- struct{}{}:
		default:
		}
	}
}

// want asks for a signal at so many items, and returns how many have arrived.
func (r *receiver) want(items int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = items
	return r.distinct
}

// count is the number of arrivals, repeats included.
func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.arrivals)
}

// timeline returns the times at which each item arrived, in order.
func (r *receiver) timeline() [][]instant {
	r.mu.Lock()
	defer r.mu.Unlock()
	times := make([][]instant, len(r.lastIn))
	for _, a := range r.arrivals {
		times[a.item] = append(times[a.item], a.at)
	}
	for _, each := range times {
		slices.Sort(each)
	}
	return times
}

// awaitItems waits for so many items, and gives up when no new one comes.
func (t *trial) awaitItems(items int) (arrived bool) {
	for had := t.receiver.want(items); had < items && t.running(); {
		stalled := false
		select {
		case <-t.receiver.reached:
		case <-t.ctx.Done():
		case <-time.After(patience):
			stalled = true
		}
		has := t.receiver.want(items)
		if stalled && has == had {
			return false
		}
		had = has
	}
	return t.running()
}
