package daemon

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/access"
	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/rules"
)

const rulesWithATokenPerAbility = `
tokens:
  - {name: raiser, secret: secret-raise, can: [raise]}
  - {name: reader, secret: secret-read, can: [read]}
  - {name: operator, secret: secret-operate, can: [operate]}
heartbeats:
  - {name: x, every: 1h}
`

// promisedNeed is the policy of docs/access.md, said apart from the tables that it is held against.
func promisedNeed(method, path string) rules.Ability {
	switch {
	case slices.Contains([]string{"/-/ready", "/-/healthy", "/sign-in", "/sign-out"}, path), strings.HasPrefix(path, "/assets/"):
		return access.Open
	case strings.HasPrefix(path, "/callbacks/"):
		return access.AnyToken // since no notifier here checks a signature
	case strings.HasPrefix(path, "/ping/"), method == http.MethodPost && (path == "/v1/alerts" || path == "/api/v2/alerts"):
		return rules.CanRaise
	case path == "/silences/new", strings.HasPrefix(path, "/debug/"):
		return rules.CanOperate
	case method == http.MethodGet, path == "/you": // that page only keeps a name in the browser
		return rules.CanRead
	default:
		return rules.CanOperate
	}
}

// verdictOf tells a refusal from any other answer. A page refuses by sending the browser to sign in.
func verdictOf(reply belfrytest.Reply) string {
	switch {
	case reply.Status == http.StatusUnauthorized, strings.Contains(reply.Header.Get("Location"), "sign-in"):
		return "needs a token"
	case reply.Status == http.StatusForbidden:
		return "forbidden"
	default:
		return "admitted"
	}
}

func TestEveryRouteNeedsItsAbility(t *testing.T) {
	t.Parallel()
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	replica := belfrytest.Start(t, belfrytest.Options{Rules: rulesWithATokenPerAbility, Args: []string{"--pprof"}, Client: client})
	walk := func(method, path string, needs rules.Ability) {
		ask := func(headers ...string) string {
			return verdictOf(replica.Request(method, path+"?seconds=1", nil, headers...))
		}
		if needs == access.Open {
			// Signing in with nothing is refused by the page itself, and signing out leads there.
			if method == http.MethodGet {
				assert.Equal(t, "admitted", ask(), "%s %s", method, path)
			}
			return
		}
		assert.Equal(t, "needs a token", ask(), "%s %s", method, path)
		for _, ability := range []rules.Ability{"wrong", rules.CanRaise, rules.CanRead, rules.CanOperate} {
			want, secret := "forbidden", "secret-"+string(ability)
			if ability == "wrong" {
				want = "needs a token"
			} else if ability == needs || needs == access.AnyToken {
				want = "admitted"
			}
			for _, header := range []string{"Bearer " + secret, "Basic " + base64.StdEncoding.EncodeToString([]byte("anyone:"+secret))} {
				assert.Equal(t, want, ask("Authorization", header), "%s %s with %s as %.6s", method, path, ability, header)
			}
		}
		if method != http.MethodGet || needs == rules.CanRaise {
			assert.Equal(t, "forbidden", ask("Authorization", "Bearer secret-"+string(needs), "Sec-Fetch-Site", "cross-site"), "%s %s from another site", method, path)
		}
	}

	wildcard := regexp.MustCompile(`\{.*?\}`)
	for _, route := range (&daemon{Config: Config{Pprof: true}}).routes() {
		method, path, hasMethod := strings.Cut(route.Pattern, " ")
		require.True(t, hasMethod, "%s names no method", route.Pattern)
		path = wildcard.ReplaceAllString(strings.TrimSuffix(path, "{$}"), "x")
		walk(method, path, promisedNeed(method, path))
	}
	walk(http.MethodPost, "/no/such/path", access.AnyToken)
	walk(http.MethodPut, "/v1/alerts", access.AnyToken)
	assert.NotContains(t, replica.Output(), "secret-")
}

func TestUnknownPathsAndMethodsGetAClearAnswer(t *testing.T) {
	t.Parallel()
	replica := belfrytest.Start(t, belfrytest.Options{})
	for _, path := range []string{"/api/v1/alerts", "/alertmanager/api/v2/status", "/v1/alert", "/debug/pprof/"} {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			reply := replica.Request(method, path, nil)
			assert.Equal(t, http.StatusNotFound, reply.Status, path)
			assert.Contains(t, reply.Body, "Alertmanager's under /api/v2")
		}
	}
	assert.Equal(t, http.StatusNotFound, replica.Request(http.MethodPost, "/nothing", nil).Status)
	for _, c := range []struct{ method, path, allowed string }{
		{http.MethodPut, "/v1/alerts", "GET, HEAD, POST"},
		{http.MethodGet, "/-/reload", "POST"},
		{http.MethodPost, "/api/v2/silence/1", "GET, HEAD, DELETE"},
	} {
		reply := replica.Request(c.method, c.path, nil)
		assert.Equal(t, http.StatusMethodNotAllowed, reply.Status, c.path)
		assert.Equal(t, c.allowed, reply.Header.Get("Allow"))
		assert.JSONEq(t, `{"error": "this path takes only `+c.allowed+`"}`, reply.Body)
	}
}

// writeCertificate writes a self-signed pair for loopback into one file.
func writeCertificate(t *testing.T, path string, serial int64, roots *x509.CertPool) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(path, text, 0o600))
	roots.AppendCertsFromPEM(text)
}

func TestARenewedCertificateNeedsNoRestart(t *testing.T) {
	t.Parallel()
	path, config := filepath.Join(t.TempDir(), "pair.pem"), &tls.Config{RootCAs: x509.NewCertPool()}
	writeCertificate(t, path, 1, config.RootCAs)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	replica := belfrytest.Start(t, belfrytest.Options{Args: []string{"--tls-cert", path, "--tls-key", path}, Client: client})
	served := func() int64 {
		response, err := client.Get(replica.URL + "/-/ready")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.TLS.PeerCertificates[0].SerialNumber.Int64()
	}
	require.NoError(t, os.WriteFile(path, []byte("half written"), 0o600))
	assert.EqualValues(t, 1, served())
	writeCertificate(t, path, 2, config.RootCAs)
	assert.EqualValues(t, 2, served())
}
