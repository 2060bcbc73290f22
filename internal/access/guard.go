// Package access decides who may make which request.
package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/belfry-alerts/belfry/internal/alerts"
	"github.com/belfry-alerts/belfry/rules"
)

// The needs that are not an ability of the rules.
const (
	// Open is for a route that anyone may call, or that checks a proof of its own.
	Open rules.Ability = ""
	// AnyToken is met by every valid token.
	AnyToken rules.Ability = "any"
)

// maxName is how many bytes are kept of the name that a caller gives. It leaves room for the token's.
const maxName = 100

// The reasons for which a request is refused.
var (
	ErrNoToken   = errors.New("this needs a valid token, as `Authorization: Bearer TOKEN` or as the password of basic auth")
	ErrForbidden = errors.New("forbidden")
)

// Route is an endpoint, and the ability that it needs.
type Route struct {
	// Pattern is as for http.ServeMux.
	Pattern string
	Needs   rules.Ability
	Handler http.HandlerFunc
	// Refuse answers a request that may not pass. The default is a JSON error.
	Refuse func(http.ResponseWriter, *http.Request, error)
}

// Options are the flags that bear on access.
type Options struct {
	// Listener is the address that Belfry listens on, and ListenHost the host as the flag gave it.
	Listener   net.Addr
	ListenHost string
	// Token may do everything.
	Token  string
	NoAuth bool
}

// Guard is safe for concurrent use.
type Guard struct {
	Options
	policy atomic.Pointer[policy]
}

type policy struct {
	// tokens is by hash, so that a lookup's timing says nothing about a secret.
	tokens       map[[sha256.Size]byte]*rules.Token
	externalHost string
	https        bool
	origins      *http.CrossOriginProtection
}

// New returns a Guard, which needs SetRules before its first request.
func New(opts Options) *Guard { return &Guard{Options: opts} }

// OnLoopback reports whether only this machine can connect.
func (g *Guard) OnLoopback() bool {
	tcp, ok := g.Listener.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// SetRules takes the tokens. It refuses rules that would leave Belfry open to the network by accident.
func (g *Guard) SetRules(r *rules.Rules) error {
	p := &policy{tokens: map[[sha256.Size]byte]*rules.Token{}, origins: http.NewCrossOriginProtection()}
	for i := range r.Tokens {
		p.tokens[sha256.Sum256([]byte(r.Tokens[i].Secret))] = &r.Tokens[i]
	}
	if secret := strings.TrimSpace(g.Token); secret != "" {
		p.tokens[sha256.Sum256([]byte(secret))] = &rules.Token{Name: "admin", Secret: secret, Can: everything}
	}
	if len(p.tokens) == 0 && !g.OnLoopback() && !g.NoAuth {
		return fmt.Errorf("anyone who reaches %s could raise and silence alerts: give --token or put `tokens` in the rules, listen on loopback, or say --no-auth", g.Listener)
	}
	if external, err := url.Parse(r.ExternalURL); err == nil && external.Host != "" {
		p.externalHost, p.https = external.Hostname(), external.Scheme == "https"
		if err := p.origins.AddTrustedOrigin(external.Scheme + "://" + strings.ToLower(external.Host)); err != nil {
			return fmt.Errorf("external_url: %w", err)
		}
	}
	g.policy.Store(p)
	return nil
}

var everything = []rules.Ability{rules.CanRaise, rules.CanRead, rules.CanOperate}

// NeedsToken reports whether any token exists.
func (g *Guard) NeedsToken() bool { return len(g.policy.Load().tokens) > 0 }

// Admit returns the request with its Caller, or ErrNoToken or an ErrForbidden.
func (g *Guard) Admit(r *http.Request, needs rules.Ability) (*http.Request, error) {
	p := g.policy.Load()
	// Any web page can make a browser call loopback, under a name that its author controls.
	if len(p.tokens) == 0 && !g.NoAuth && !g.isOwnHost(p, r.Host) {
		return nil, fmt.Errorf("%w: the Host header names neither this listener nor external_url", ErrForbidden)
	}
	if err := g.RefuseCrossSite(r, r.Method); err != nil {
		return nil, err
	}
	caller := Caller{Can: everything}
	if len(p.tokens) > 0 {
		if token := p.identify(r); token != nil {
			caller = Caller{token.Name, token.Can}
		} else if caller = (Caller{}); needs != Open {
			return nil, ErrNoToken
		}
	}
	if needs != Open && needs != AnyToken && !caller.May(needs) {
		return nil, fmt.Errorf("%w: the token %q lacks `can: [%s]`", ErrForbidden, caller.Token, needs)
	}
	return r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)), nil
}

// RefuseCrossSite returns an ErrForbidden if another site's page made the request, and a
// request with this method changes state.
func (g *Guard) RefuseCrossSite(r *http.Request, method string) error {
	if g.policy.Load().origins.Check(&http.Request{Method: method, Header: r.Header, Host: r.Host, URL: r.URL}) != nil {
		return fmt.Errorf("%w: a page of another site may not change anything here", ErrForbidden)
	}
	return nil
}

func (g *Guard) isOwnHost(p *policy, header string) bool {
	host := hostOf(header)
	return net.ParseIP(host).IsLoopback() || host != "" && slices.ContainsFunc(
		[]string{"localhost", g.ListenHost, p.externalHost}, func(own string) bool { return strings.EqualFold(own, host) })
}

func hostOf(header string) string {
	return strings.TrimSuffix((&url.URL{Host: header}).Hostname(), ".")
}

func (p *policy) identify(r *http.Request) *rules.Token {
	if user, password, ok := r.BasicAuth(); ok && password == "" {
		return p.token(user)
	} else if ok {
		return p.token(password)
	}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return p.token(secret)
	}
	return p.signedIn(r)
}

func (p *policy) token(secret string) *rules.Token {
	return p.tokens[sha256.Sum256([]byte(strings.TrimSpace(secret)))]
}

// Caller is who made a request.
type Caller struct {
	// Token is the token's name, empty if there is none.
	Token string
	Can   []rules.Ability
}

type callerKey struct{}

// CallerOf returns the caller of a request that was admitted.
func CallerOf(r *http.Request) Caller {
	caller, _ := r.Context().Value(callerKey{}).(Caller)
	return caller
}

// May reports whether the caller has an ability.
func (c Caller) May(ability rules.Ability) bool { return slices.Contains(c.Can, ability) }

// Who is what the records say of a caller who gave this name, which may be empty.
// Anyone can give any name, so the token's stands beside it.
func (c Caller) Who(name string) string {
	// A client that changes a silence sends back the name that it was given.
	name = strings.TrimSuffix(strings.Join(strings.Fields(name), " "), " ("+c.Token+")")
	switch name = alerts.Cut(name, maxName); {
	case name == "" && c.Token == "":
		return "anonymous"
	case c.Token == "" || name == c.Token:
		return name
	case name == "":
		return c.Token
	default:
		return name + " (" + c.Token + ")"
	}
}
