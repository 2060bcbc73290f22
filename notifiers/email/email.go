// Package email sends mail by SMTP, as text and HTML, with one thread for each incident.
package email

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"strings"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/notifiers/internal/fault"
	"github.com/belfry-alerts/belfry/notifiers/internal/message"
	"github.com/belfry-alerts/belfry/plugins"
)

const (
	securityStartTLS = "starttls"
	securityTLS      = "tls"
	securityNone     = "none"
	implicitTLSPort  = 465
)

type settings struct {
	Host     string           `json:"host" required:"true" doc:"The SMTP server."`
	Port     int              `json:"port" doc:"The default is 587, or 465 with security tls, or 25 with none."`
	Security string           `json:"security" enum:"starttls,tls,none" doc:"The default is starttls, or tls on port 465."`
	Username string           `json:"username" doc:"Who to log in as."`
	Password string           `json:"password" secret:"true" doc:"The user's password."`
	From     string           `json:"from" required:"true" doc:"The sender's address, with a name or without."`
	To       []string         `json:"to" required:"true" doc:"The recipients."`
	TLS      tlsconf.Settings `json:"tls"`
}

// Type describes the email notifier.
func Type() plugins.NotifierType {
	info := plugins.Info{Name: "email", Doc: "Sends mail by SMTP.", Chat: true, Templates: true}
	return plugins.NewNotifierType(info, settings{}, build)
}

// fillIn lets the port and the security each imply the other.
func (s *settings) fillIn() {
	if s.Security == "" && s.Port == implicitTLSPort {
		s.Security = securityTLS
	}
	s.Security = cmp.Or(strings.ToLower(s.Security), securityStartTLS)
	s.Port = cmp.Or(s.Port, map[string]int{securityStartTLS: 587, securityTLS: implicitTLSPort, securityNone: 25}[s.Security])
}

func (s *settings) check() error {
	loopback := s.Host == "localhost" || net.ParseIP(s.Host).IsLoopback()
	switch {
	case s.Host == "" || strings.ContainsAny(s.Host, ":/ ") && net.ParseIP(s.Host) == nil:
		return plugins.BadSetting("host", "must be a bare name or address; the port goes in port")
	case s.Port < 1 || s.Port > 65535:
		return plugins.BadSetting("port", "must be from 1 to 65535")
	case s.Username == "" && s.Password != "":
		return plugins.BadSetting("password", "needs a username")
	case s.Username != "" && s.Security == securityNone && !loopback:
		return plugins.BadSetting("security", "none would send the password over the network unencrypted")
	}
	return nil
}

type notifier struct {
	settings   settings
	from       *mail.Address
	to         []*mail.Address
	tls        *tls.Config
	text, html *message.Composer
	secrets    fault.Secrets
}

func build(s settings, config plugins.Config) (plugins.Notifier, error) {
	s.fillIn()
	e := &notifier{settings: s, secrets: fault.NewSecrets(s.Password)}
	zone, err := message.Zone(config)
	if err != nil {
		return nil, err
	}
	e.html = message.DefaultComposer(zone, htmlLayout)
	var fromErr, toErr, tlsErr, templateErr error
	if e.from, err = mail.ParseAddress(s.From); err != nil {
		fromErr = plugins.BadSetting("from", "%q is not an address", s.From)
	}
	e.to, toErr = recipients(s.To)
	e.tls, tlsErr = s.TLS.Config()
	e.text, templateErr = message.NewComposer(config, textLayout)
	if err := errors.Join(s.check(), fromErr, toErr, tlsErr, templateErr); err != nil {
		return nil, err
	}
	e.tls.ServerName = cmp.Or(e.tls.ServerName, s.Host)
	return e, nil
}

func recipients(entries []string) (all []*mail.Address, err error) {
	if len(entries) == 0 {
		return nil, plugins.BadSetting("to", "names nobody")
	}
	for i, entry := range entries {
		addresses, parseErr := mail.ParseAddressList(entry)
		if parseErr != nil || len(addresses) == 0 {
			err = errors.Join(err, plugins.BadSetting(fmt.Sprint("to.", i), "%q is not an address", entry))
		}
		all = append(all, addresses...)
	}
	return all, err
}

func (e *notifier) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	letter, thread := e.letter(&n)
	if err := e.send(ctx, letter); err != nil {
		return plugins.Receipt{}, err
	}
	return plugins.Receipt{State: []byte(thread)}, nil
}
