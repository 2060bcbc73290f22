package tlsconf_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/tlsconf"
	"github.com/belfry-alerts/belfry/plugins"
)

func write(t *testing.T, content string) plugins.Path {
	path := filepath.Join(t.TempDir(), "file.pem")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return plugins.Path(path)
}

func TestMutualTLSFromFilesAsWindowsSavesThem(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	save := func(kind string, der []byte) plugins.Path {
		return write(t, "\uFEFF"+strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n"))
	}
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certFile, keyFile := save("CERTIFICATE", server.Certificate().Raw), save("PRIVATE KEY", key)

	for settings, connects := range map[tlsconf.Settings]bool{
		{CertFile: certFile, KeyFile: keyFile, CAFile: certFile}:                              true,
		{CertFile: certFile, KeyFile: keyFile, InsecureSkipVerify: true}:                      true,
		{CertFile: certFile, KeyFile: keyFile, CAFile: certFile, ServerName: "other.invalid"}: false,
		{CertFile: certFile, KeyFile: keyFile}:                                                false,
		{CAFile: certFile}:                                                                    false,
	} {
		config, err := settings.Config()
		require.NoError(t, err)
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config}}).Get(server.URL)
		if assert.Equal(t, connects, err == nil, "%+v: %v", settings, err) && connects {
			response.Body.Close()
		}
	}
}

func TestMistakesNameTheirSetting(t *testing.T) {
	junk := write(t, "junk")
	for settings, want := range map[tlsconf.Settings]string{
		{CAFile: junk + ".missing"}:     "tls.ca_file: open ",
		{CAFile: junk}:                  "holds no PEM certificate",
		{CertFile: junk}:                "tls.cert_file: needs a key_file",
		{KeyFile: junk}:                 "tls.key_file: needs a cert_file",
		{CertFile: junk, KeyFile: junk}: "tls.cert_file: cannot be used with key_file",
	} {
		_, err := settings.Config()
		assert.ErrorContains(t, err, want)
	}
}
