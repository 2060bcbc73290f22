// Package tlsconf turns the `tls` setting of notifiers and checks into a tls.Config.
package tlsconf

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

	"github.com/belfry-alerts/belfry/plugins"
)

// Settings is the value of a `tls` key. Its errors name settings under that key.
type Settings struct {
	CAFile             plugins.Path `json:"ca_file" doc:"PEM certificates to trust in place of the system's."`
	CertFile           plugins.Path `json:"cert_file" doc:"The client's PEM certificate."`
	KeyFile            plugins.Path `json:"key_file" doc:"The client's PEM key."`
	ServerName         string       `json:"server_name" doc:"The name to expect in the server's certificate."`
	InsecureSkipVerify bool         `json:"insecure_skip_verify" doc:"Accept any certificate."`
}

// IsZero reports whether the rules set nothing under `tls`.
func (s Settings) IsZero() bool { return s == Settings{} }

// Config reads the files and returns a new config, which is never nil without an error.
func (s Settings) Config() (*tls.Config, error) {
	roots, rootsErr := s.roots()
	certificates, certificatesErr := s.certificates()
	if err := errors.Join(rootsErr, certificatesErr); err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		RootCAs:            roots,
		Certificates:       certificates,
		ServerName:         s.ServerName,
		InsecureSkipVerify: s.InsecureSkipVerify,
	}, nil
}

func (s Settings) roots() (*x509.CertPool, error) {
	if s.CAFile == "" {
		return nil, nil
	}
	pem, err := read("tls.ca_file", s.CAFile)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, plugins.BadSetting("tls.ca_file", "%s holds no PEM certificate", s.CAFile)
	}
	return pool, nil
}

func (s Settings) certificates() ([]tls.Certificate, error) {
	switch {
	case s.CertFile == "" && s.KeyFile == "":
		return nil, nil
	case s.KeyFile == "":
		return nil, plugins.BadSetting("tls.cert_file", "needs a key_file beside it")
	case s.CertFile == "":
		return nil, plugins.BadSetting("tls.key_file", "needs a cert_file beside it")
	}
	cert, certErr := read("tls.cert_file", s.CertFile)
	key, keyErr := read("tls.key_file", s.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, plugins.BadSetting("tls.cert_file", "cannot be used with key_file: %v", err)
	}
	return []tls.Certificate{pair}, nil
}

func read(setting string, path plugins.Path) ([]byte, error) {
	data, err := os.ReadFile(string(path))
	if err != nil {
		return nil, plugins.BadSetting(setting, "%v", err)
	}
	// Some editors start a file with a byte order mark, which hides the first PEM block.
	return bytes.TrimPrefix(data, []byte("\uFEFF")), nil
}
