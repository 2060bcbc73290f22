package http

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
)

const (
	// idleConnections is enough for jobs that are due together to find theirs again.
	idleConnections = 4096
	// refreshEvery bounds how long kept connections can hide an expired certificate,
	// a changed address or a listener that accepts no more.
	refreshEvery = 5 * time.Minute
	// A job's request is not sent again, so it must not meet a connection that the far
	// end is just closing, as many do after a minute. Only busy jobs gain by keeping one.
	jobsIdle   = 10 * time.Second
	checksIdle = 90 * time.Second
)

// pools shares connections among the checks with the same TLS settings, and across reloads.
type pools struct {
	mu         sync.Mutex
	bySettings map[tlsconf.Settings]*pool
}

type pool struct {
	checks, jobs *http.Transport
	config       *tls.Config
	users        int
	refreshed    atomic.Int64
}

func (p *pools) acquire(settings tlsconf.Settings, config *tls.Config) (acquired *pool, release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	acquired = p.bySettings[settings]
	if acquired == nil || !sameCertificates(acquired.config, config) {
		acquired = newPool(config)
		p.bySettings[settings] = acquired
	}
	acquired.users++
	return acquired, sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if acquired.users--; acquired.users == 0 {
			acquired.closeIdle()
		}
	})
}

// sameCertificates tells whether the files behind equal settings are unchanged.
func sameCertificates(a, b *tls.Config) bool {
	return a.RootCAs.Equal(b.RootCAs) && slices.EqualFunc(a.Certificates, b.Certificates, func(a, b tls.Certificate) bool {
		return slices.EqualFunc(a.Certificate, b.Certificate, bytes.Equal)
	})
}

func newPool(config *tls.Config) *pool {
	return &pool{
		config: config,
		checks: newTransport(config, checksIdle, http.ProxyFromEnvironment),
		jobs:   newTransport(config, jobsIdle, proxyUnlessSent),
	}
}

func (p *pool) closeIdle() {
	p.checks.CloseIdleConnections()
	p.jobs.CloseIdleConnections()
}

func newTransport(config *tls.Config, idle time.Duration, proxy func(*http.Request) (*url.URL, error)) *http.Transport {
	// A dial goes on after its request has given up, so it has limits of its own.
	const connectTimeout = 30 * time.Second
	return &http.Transport{
		Proxy:                  proxy,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        config.Clone(),
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConns:           idleConnections,
		MaxIdleConnsPerHost:    idleConnections,
		IdleConnTimeout:        idle,
		MaxResponseHeaderBytes: 1 << 20,
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
}

func (p *pool) refresh(now time.Time) {
	last := p.refreshed.Load()
	if time.Duration(now.UnixNano()-last).Abs() > refreshEvery && p.refreshed.CompareAndSwap(last, now.UnixNano()) {
		p.closeIdle()
	}
}
