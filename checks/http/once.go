package http

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
)

var errBroke = errors.New("the connection broke before the answer")

// sending follows a job's request that net/http takes to be safe to repeat. When its
// connection breaks, net/http sends it on every other idle one in turn.
type sending struct {
	// hop tells a second try from a redirect.
	hop  *url.URL
	sent atomic.Bool
}

type sendingKey struct{}

// sendOnce returns the context for a request that is not to be repeated.
func sendOnce(ctx context.Context, method string) context.Context {
	if method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions {
		return ctx
	}
	s := new(sending)
	return httptrace.WithClientTrace(context.WithValue(ctx, sendingKey{}, s), &httptrace.ClientTrace{WroteHeaders: func() { s.sent.Store(true) }})
}

// proxyUnlessSent is a transport's Proxy, the one hook that can refuse each try.
func proxyUnlessSent(request *http.Request) (*url.URL, error) {
	if s, followed := request.Context().Value(sendingKey{}).(*sending); followed {
		if s.sent.Swap(false) && s.hop == request.URL {
			return nil, errBroke
		}
		s.hop = request.URL
	}
	return http.ProxyFromEnvironment(request)
}
