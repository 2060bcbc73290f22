package email

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	netmail "net/mail"
	"net/textproto"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/wneessen/go-mail"
	"github.com/wneessen/go-mail/smtp"

	"github.com/belfry-alerts/belfry/plugins"
)

// send speaks through go-mail's smtp package, since its Client ignores the context
// once it has dialled, and tells nobody if one recipient is refused.
func (e *notifier) send(ctx context.Context, letter *mail.Msg) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(e.settings.Host, strconv.Itoa(e.settings.Port)))
	if err != nil {
		return e.failure(ctx, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	client, err := e.greet(conn)
	if err != nil {
		return e.failure(ctx, err)
	}
	err = e.deliver(ctx, client, letter)
	// The outcome is settled, so a server that is slow to say goodbye changes nothing.
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_ = client.Quit()
	return err
}

func (e *notifier) greet(conn net.Conn) (*smtp.Client, error) {
	s := &e.settings
	if s.Security == securityTLS {
		conn = tls.Client(conn, e.tls)
	}
	client, err := smtp.NewClient(conn, s.Host)
	if err != nil {
		return nil, err
	}
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if err := client.Hello(name); err != nil {
		return nil, err
	}
	if s.Security == securityStartTLS {
		if offered, _ := client.Extension("STARTTLS"); !offered {
			return nil, errors.New("the server does not offer STARTTLS")
		}
		if err := client.StartTLS(e.tls); err != nil {
			return nil, err
		}
	}
	if s.Username != "" {
		err = client.Auth(&login{settings: s})
	}
	return client, err
}

// login uses PLAIN unless the server offers only LOGIN or CRAM-MD5.
type login struct {
	smtp.Auth
	settings *settings
}

func (l *login) Start(server *smtp.ServerInfo) (string, []byte, error) {
	s := l.settings
	const unencrypted = true // the settings allow it on loopback alone
	switch {
	case slices.Contains(server.Auth, "PLAIN"):
		l.Auth = smtp.PlainAuth("", s.Username, s.Password, s.Host, unencrypted)
	case slices.Contains(server.Auth, "LOGIN"):
		l.Auth = smtp.LoginAuth(s.Username, s.Password, s.Host, unencrypted)
	case slices.Contains(server.Auth, "CRAM-MD5"):
		l.Auth = smtp.CRAMMD5Auth(s.Username, s.Password)
	default:
		return "", nil, errors.New("the server offers no login by PLAIN, LOGIN or CRAM-MD5")
	}
	return l.Auth.Start(server)
}

// deliver sends to every recipient that the server accepts, and fails if that is not all.
func (e *notifier) deliver(ctx context.Context, client *smtp.Client, letter *mail.Msg) error {
	if err := client.Mail(envelope(e.from)); err != nil {
		return e.failure(ctx, err)
	}
	var refusal error
	accepted := 0
	for _, to := range e.to {
		if err := client.Rcpt(envelope(to)); err == nil {
			accepted++
		} else if refusal == nil || plugins.Classify(refusal).Permanent { // one that a retry can mend decides
			refusal = fmt.Errorf("%w (for %s)", e.failure(ctx, err), to.Address)
		}
	}
	if accepted == 0 {
		return refusal
	}
	if err := writeData(client, letter); err != nil {
		return e.failure(ctx, err)
	}
	if refusal != nil {
		return fmt.Errorf("%w; sent to %d of %d", refusal, accepted, len(e.to))
	}
	return nil
}

func envelope(address *netmail.Address) string {
	return (&netmail.Address{Address: address.Address}).String()
}

func writeData(client *smtp.Client, letter *mail.Msg) error {
	data, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := letter.WriteTo(data); err != nil {
		return err
	}
	return data.Close()
}

// failure takes a 5xx reply for final, unless it is about the login.
func (e *notifier) failure(ctx context.Context, err error) error {
	reply, ok := errors.AsType[*textproto.Error](err)
	if !ok {
		return e.secrets.Plain(ctx, err)
	}
	err = fmt.Errorf("answered %d: %s", reply.Code, e.secrets.Line(reply.Msg))
	switch {
	case reply.Code == 530, reply.Code == 534, reply.Code == 535:
		// The password may be being replaced. Quick retries could lock the account.
		return plugins.RetryAfter(time.Minute, err)
	case reply.Code >= 500:
		return plugins.Permanent(err)
	default:
		return err
	}
}
