package e2e

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAClaimWhoseReplyIsLostDoesNotLoseToItself(t *testing.T) {
	r := withRedis(t)
	direct := r.start(lowCreditRule)
	link := newLossyLink(t, r.redis.Addr, "claim:alert/")
	a := r.startWith(options{Rules: lowCreditRule, Redis: "redis://" + link.addr})
	r.settle(a)

	link.armed.Store(true)
	r.post(a, lowCredit("acme"), "notified")
	require.False(t, link.armed.Load(), "a reply was lost")

	r.hook.Await(1, "LowCredit")
	r.awaitListed(direct, "LowCredit", 1)
	r.post(direct, lowCredit("acme"), "duplicate")
	r.settle(a, direct)
	r.heard("LowCredit", firing)
}

// lossyLink forwards to Redis. Once armed, it hangs up in place of the reply to the next
// request that holds its mark, whatever else is on other connections at the time.
type lossyLink struct {
	addr  string
	mark  []byte
	armed atomic.Bool
}

func newLossyLink(t *testing.T, redisAddr, mark string) *lossyLink {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	link := &lossyLink{addr: listener.Addr().String(), mark: []byte(mark)}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go link.serve(client, redisAddr)
		}
	}()
	return link
}

func (l *lossyLink) serve(client net.Conn, redisAddr string) {
	defer client.Close()
	server, err := net.Dial("tcp4", redisAddr)
	if err != nil {
		return
	}
	defer server.Close()
	var doomed atomic.Bool
	go func() {
		defer server.Close()
		_, _ = io.Copy(writerFunc(func(request []byte) (int, error) {
			if bytes.Contains(request, l.mark) && l.armed.CompareAndSwap(true, false) {
				doomed.Store(true)
			}
			return server.Write(request)
		}), client)
	}()
	_, _ = io.Copy(writerFunc(func(reply []byte) (int, error) {
		if doomed.Load() {
			return 0, net.ErrClosed
		}
		return client.Write(reply)
	}), server)
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }
