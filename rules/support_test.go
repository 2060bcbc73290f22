package rules_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/labels"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// settings has one of each kind of setting.
type settings struct {
	URL     string            `json:"url" required:"true" doc:"Where to go."`
	Token   string            `json:"token" secret:"true"`
	PIN     int               `json:"pin" secret:"true"`
	Channel string            `json:"channel"`
	Method  string            `json:"method" enum:"GET,POST"`
	Port    int               `json:"port"`
	Ratio   float64           `json:"ratio"`
	Follow  bool              `json:"follow"`
	Stall   time.Duration     `json:"stall"`
	To      []string          `json:"to"`
	Headers map[string]string `json:"headers"`
	Body    any               `json:"body"`
	TLS     struct {
		CAFile plugins.Path `json:"ca_file"`
	} `json:"tls"`
}

// made is a notifier and a check that remembers how it was made.
type made struct {
	settings settings
	config   plugins.Config
	closed   int
}

func (*made) Notify(context.Context, plugins.Notification) (plugins.Receipt, error) {
	return plugins.Receipt{}, nil
}

func (*made) Check(context.Context, plugins.Run) (plugins.Result, error) {
	return plugins.Result{}, nil
}

func (m *made) Close() error {
	m.closed++
	return nil
}

// build is as careless with secrets as a stranger's plugin might be.
func build(s settings, config plugins.Config) (*made, error) {
	var errs []error
	if u, err := url.Parse(s.URL); err != nil {
		errs = append(errs, plugins.BadSetting("url", "%v", err))
	} else if u.Scheme == "" {
		errs = append(errs, plugins.BadSetting("url", "%.20q must start with https://", s.URL))
	}
	for i, to := range s.To {
		if !strings.Contains(to, "@") {
			errs = append(errs, plugins.BadSetting(fmt.Sprint("to.", i), "is not an address"))
		}
	}
	if strings.Count(config.Template, "{{") != strings.Count(config.Template, "}}") {
		errs = append(errs, plugins.BadSetting("template", "unclosed action"))
	}
	if strings.HasPrefix(s.Token, "bad") {
		errs = append(errs, fmt.Errorf("the token %s is refused", s.Token))
	}
	if s.Channel == "panic" {
		panic("out of cheese")
	}
	return &made{settings: s, config: config}, errors.Join(errs...)
}

func notifierType(info plugins.Info) plugins.NotifierType {
	return plugins.NewNotifierType(info, settings{Method: "GET"}, func(s settings, c plugins.Config) (plugins.Notifier, error) { return build(s, c) })
}

func options(environ ...string) rules.Options {
	console := plugins.NewNotifierType(plugins.Info{Name: "console"}, struct{}{}, func(struct{}, plugins.Config) (plugins.Notifier, error) { return &made{}, nil })
	http := plugins.NewCheckType(plugins.Info{Name: "http"}, settings{}, func(s settings, c plugins.Config) (plugins.Check, error) { return build(s, c) })
	return rules.Options{Environ: environ, Types: plugins.Catalog{
		Notifiers: []plugins.NotifierType{console, notifierType(plugins.Info{Name: "slack", Chat: true, Templates: true}), notifierType(plugins.Info{Name: "webhook"})},
		Checks:    []plugins.CheckType{http},
	}}
}

func parse(t testing.TB, text string, environ ...string) *rules.Rules {
	t.Helper()
	r, err := rules.Parse("r.yaml", []byte(text), options(environ...))
	require.NoError(t, err)
	return r
}

// folder writes files, given as name and text in turn, to a new folder.
func folder(t *testing.T, namesAndTexts ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(namesAndTexts); i += 2 {
		write(t, filepath.Join(dir, namesAndTexts[i]), namesAndTexts[i+1])
	}
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func set(namesAndValues ...string) (s labels.Set) {
	for i := 0; i < len(namesAndValues); i += 2 {
		s = s.With(namesAndValues[i], namesAndValues[i+1])
	}
	return s
}
