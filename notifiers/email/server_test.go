package email_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"mime"
	"mime/multipart"
	"net"
	"net/http/httptest"
	"net/mail"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/notifiers/internal/vendortest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// mailServer is a real SMTP server, which insists on a login by one mechanism.
type mailServer struct {
	mechanism string
	mu        sync.Mutex
	received  []received
}

type received struct {
	to   []string
	data []byte
}

// serve returns a server, and settings that lead to it.
func serve(t *testing.T, security, mechanism string) (*mailServer, vendortest.With) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	box := &mailServer{mechanism: mechanism}
	server := smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return &session{box: box}, nil }))
	server.MaxLineLength, server.MaxMessageBytes, server.ErrorLog = 1000, 200<<10, log.New(io.Discard, "", 0)
	tlsConfig := &tls.Config{Certificates: certified.TLS.Certificates}
	switch security {
	case "starttls":
		server.TLSConfig = tlsConfig
	case "tls":
		listener = tls.NewListener(listener, tlsConfig)
	default:
		server.AllowInsecureAuth = true
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		server.Close()
		listener.Close()
		serving.Wait()
	})
	return box, vendortest.With{
		"host": "127.0.0.1", "port": listener.Addr().(*net.TCPAddr).Port, "security": security, "tls": vendortest.Trusting(t, certified),
		"username": "belfry", "password": vendortest.Secret, "from": "Belfry <belfry@example.com>", "to": []string{"ops@example.com"},
	}
}

type session struct {
	box      *mailServer
	loggedIn bool
	to       []string
}

func (s *session) Reset()                   { s.to = nil }
func (s *session) Logout() error            { return nil }
func (s *session) AuthMechanisms() []string { return []string{s.box.mechanism} }

func (s *session) Auth(mechanism string) (sasl.Server, error) {
	if mechanism == sasl.Login {
		return &loginExchange{session: s}, nil
	}
	return sasl.NewPlainServer(func(_, user, password string) error { return s.login(user, password) }), nil
}

func (s *session) login(user, password string) error {
	if s.loggedIn = user == "belfry" && password == vendortest.Secret; !s.loggedIn {
		return smtp.ErrAuthFailed
	}
	return nil
}

type loginExchange struct {
	session *session
	answers []string
}

func (l *loginExchange) Next(answer []byte) (challenge []byte, done bool, err error) {
	if answer != nil {
		l.answers = append(l.answers, string(answer))
	}
	if len(l.answers) < 2 {
		return []byte([]string{"Username:", "Password:"}[len(l.answers)]), false, nil
	}
	return nil, true, l.session.login(l.answers[0], l.answers[1])
}

func (s *session) Mail(string, *smtp.MailOptions) error {
	if !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	switch to {
	case "gone@example.com":
		return &smtp.SMTPError{Code: 550, EnhancedCode: smtp.NoEnhancedCode, Message: "no such user"}
	case "later@example.com":
		return &smtp.SMTPError{Code: 451, EnhancedCode: smtp.NoEnhancedCode, Message: "greylisted"}
	}
	s.to = append(s.to, to)
	return nil
}

func (s *session) Data(r io.Reader) error {
	data, err := io.ReadAll(r)
	s.box.mu.Lock()
	defer s.box.mu.Unlock()
	s.box.received = append(s.box.received, received{s.to, data})
	return err
}

// letter is a mail as a mail program decodes it.
type letter struct {
	mail.Header
	to                  []string
	subject, text, page string
}

func (b *mailServer) last(t *testing.T) letter {
	b.mu.Lock()
	defer b.mu.Unlock()
	require.NotEmpty(t, b.received)
	last := b.received[len(b.received)-1]
	parsed, err := mail.ReadMessage(bytes.NewReader(last.data))
	require.NoError(t, err)
	subject, err := new(mime.WordDecoder).DecodeHeader(parsed.Header.Get("Subject"))
	require.NoError(t, err)
	kind, parameters, err := mime.ParseMediaType(parsed.Header.Get("Content-Type"))
	require.NoError(t, err)
	require.Equal(t, "multipart/alternative", kind)
	parts := multipart.NewReader(parsed.Body, parameters["boundary"])
	next := func(kind string) string {
		part, err := parts.NextPart()
		require.NoError(t, err)
		require.Contains(t, part.Header.Get("Content-Type"), kind)
		body, err := io.ReadAll(part)
		require.NoError(t, err)
		return strings.ReplaceAll(string(body), "\r\n", "\n")
	}
	return letter{Header: parsed.Header, to: last.to, subject: subject, text: next("text/plain"), page: next("text/html")}
}
