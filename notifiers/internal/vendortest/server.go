// Package vendortest holds what the tests of the notifiers share: a local server
// to stand in for a service, and the cases that every notifier must pass.
package vendortest

import (
	"encoding/pem"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// Request is a request with its body read.
type Request struct {
	*http.Request
	Body []byte
}

// Reply is a service's answer. Its zero value is an empty 200.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Server answers as a service would, one request at a time.
type Server struct {
	URL string

	mu       sync.Mutex
	requests []Request
	queued   []Reply
}

// Serve starts a server that ends with the test.
func Serve(t testing.TB, service func(Request) Reply) *Server {
	s := &Server{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		reply := s.answer(Request{r, body}, service)
		w.Header().Set("Content-Type", "application/json")
		maps.Copy(w.Header(), reply.Header)
		w.WriteHeader(max(reply.Status, http.StatusOK))
		_, _ = io.WriteString(w, reply.Body)
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Accept is a service that takes anything.
func Accept(Request) Reply { return Reply{} }

func (s *Server) answer(request Request, service func(Request) Reply) (reply Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queued) > 0 {
		reply, s.queued = s.queued[0], s.queued[1:]
		return reply
	}
	s.requests = append(s.requests, request)
	return service(request)
}

// Queue answers the next requests in the service's place.
func (s *Server) Queue(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued = append(s.queued, replies...)
}

// Requests returns those that reached the service.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest request that reached the service.
func (s *Server) Last() Request {
	requests := s.Requests()
	return requests[len(requests)-1]
}

// Trusting returns the `tls` setting that trusts a server's certificate.
func Trusting(t testing.TB, server *httptest.Server) With {
	path := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(path, certificate, 0o600))
	return With{"ca_file": path}
}
