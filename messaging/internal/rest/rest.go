// Package rest calls the admin API of a broker.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	maxReply     = 128 << 20
	maxRedirects = 5
)

// ErrNotFound is in the error for a 404.
var ErrNotFound = errors.New("404 Not Found")

// Settings say where an API is and how to sign in to it.
type Settings struct {
	URL      string           `json:"url" required:"true" secret:"true" doc:"The address of the admin API, http:// or https://."`
	Username string           `json:"username" doc:"The user, if the URL has none."`
	Password string           `json:"password" secret:"true" doc:"The user's password."`
	Token    string           `json:"token" secret:"true" doc:"A bearer token, in place of a user."`
	TLS      tlsconf.Settings `json:"tls"`
}

// Client calls one API. Its errors hold no credentials.
type Client struct {
	http     *http.Client
	base     string
	settings Settings
}

// New checks the settings and contacts nothing. example is a URL to show in errors.
func New(s Settings, example string) (*Client, error) {
	base, err := url.Parse(strings.TrimSpace(s.URL))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" || base.RawQuery+base.Fragment != "" {
		return nil, plugins.BadSetting("url", "must be the address of the admin API, such as %s", example)
	}
	if base.Scheme == "http" && !s.TLS.IsZero() {
		return nil, plugins.BadSetting("tls", "needs a url that begins with https://")
	}
	config, err := s.TLS.Config()
	if err != nil {
		return nil, err
	}
	password, _ := base.User.Password()
	s.Username, s.Password, base.User = cmp.Or(base.User.Username(), s.Username), cmp.Or(password, s.Password), nil
	c := &Client{base: strings.TrimRight(base.String(), "/"), settings: s}
	c.http = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: 5 * time.Minute},
		CheckRedirect: c.redirect,
	}
	return c, nil
}

// redirect signs in again where a Pulsar broker hands a request to the topic's
// owner, which it does with a 307 for the same path. It follows nothing else.
func (c *Client) redirect(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	if next.Response.StatusCode != http.StatusTemporaryRedirect || len(via) > maxRedirects ||
		next.URL.Scheme != first.Scheme || !strings.HasSuffix(first.Path, next.URL.Path) {
		return http.ErrUseLastResponse
	}
	c.authorize(next)
	return nil
}

func (c *Client) authorize(request *http.Request) {
	if token := strings.TrimSpace(c.settings.Token); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	} else if c.settings.Username != "" {
		request.SetBasicAuth(c.settings.Username, c.settings.Password)
	}
}

// Get decodes the reply for a path, which is escaped already.
func (c *Client) Get(ctx context.Context, path string, reply any) error {
	return c.Do(ctx, http.MethodGet, path, nil, reply)
}

// Do sends body and decodes the reply. Either may be nil.
func (c *Client) Do(ctx context.Context, method, path string, body, reply any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, &content)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	c.authorize(request)
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReply))
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = ErrNotFound
	case response.StatusCode >= http.StatusMultipleChoices:
		err = fmt.Errorf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case err == nil && reply != nil:
		err = json.Unmarshal(data, reply)
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", method, request.URL.Path, err)
	}
	return nil
}

// Close ends the idle connections.
func (c *Client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}
