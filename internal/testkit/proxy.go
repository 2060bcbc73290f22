package testkit

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TCPProxy stands between a client and one of the test's servers, as a bad
// network does. Requests always arrive whole; the replies suffer.
type TCPProxy struct {
	// Addr is the host:port to connect to.
	Addr string

	target  string
	delay   atomic.Int64
	swallow atomic.Bool
	lose    atomic.Bool
	workers sync.WaitGroup

	mu   sync.Mutex
	link context.Context // done while the link is cut
	cut  context.CancelFunc
}

// Proxy listens on loopback and forwards to the host:port of a test's server.
func Proxy(t testing.TB, target string) *TCPProxy {
	t.Helper()
	p := &TCPProxy{Addr: loopback(FreePort(t)), target: target}
	listener, err := net.Listen("tcp4", p.Addr)
	require.NoError(t, err)
	p.Mend()
	p.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.workers.Wait()
	})
	return p
}

// Delay holds back each piece of a reply for d.
func (p *TCPProxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// Swallow drops all replies and leaves the connections open.
func (p *TCPProxy) Swallow() { p.swallow.Store(true) }

// LoseReply drops the next reply and closes its connection.
func (p *TCPProxy) LoseReply() { p.lose.Store(true) }

// Cut closes all connections, and each new one.
func (p *TCPProxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

// Mend undoes Delay, Swallow and Cut.
func (p *TCPProxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Delay(0)
	p.swallow.Store(false)
	if p.link == nil || p.link.Err() != nil {
		p.link, p.cut = context.WithCancel(context.Background())
	}
}

func (p *TCPProxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, hangUp := context.WithCancel(p.link)
	p.mu.Unlock()
	defer hangUp()

	server, err := new(net.Dialer).DialContext(ctx, "tcp4", p.target)
	if err != nil {
		return
	}
	p.workers.Go(func() {
		defer hangUp()
		_, _ = io.Copy(server, client)
	})
	p.workers.Go(func() {
		defer hangUp()
		p.forwardReplies(ctx, client, server)
	})
	<-ctx.Done()
	_ = server.Close()
}

func (p *TCPProxy) forwardReplies(ctx context.Context, client, server net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil || p.lose.CompareAndSwap(true, false) {
			return
		}
		if p.swallow.Load() {
			// What follows a gap must not pass for the missing reply.
			_, _ = io.Copy(io.Discard, server)
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(p.delay.Load())):
		}
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}
