package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/testkit"
)

func TestWithNoTokenOtherHostsAndSitesAreRefused(t *testing.T) {
	r := alone(t)
	a := r.start("external_url: https://belfry.example.com")
	for _, headers := range [][]string{
		{"Host", "other.example"},
		{"Origin", "https://other.example"},
		{"Sec-Fetch-Site", "cross-site"},
	} {
		assert.Equal(t, http.StatusForbidden, a.Request(http.MethodPost, "/v1/alerts", alert{Name: "Refused"}, headers...).Status, headers)
	}
	assert.Equal(t, http.StatusForbidden, a.Request(http.MethodGet, "/v1/alerts", nil, "Host", "other.example").Status)
	assert.Equal(t, http.StatusOK, a.Request(http.MethodPost, "/v1/alerts", alert{Name: "Own"},
		"Host", "belfry.example.com", "Origin", "https://belfry.example.com").Status)
	r.settle(a)
	r.heard("Refused")
	r.heard("Own", firing)
}

func TestWithNoTokenItRefusesToListenOffLoopback(t *testing.T) {
	r := alone(t)
	// The address is reserved for documentation, so no machine could listen on it if the guard failed.
	result := belfrytest.Run(t, nil, "run", "--rules", r.write("rules.yaml", ""), "--listen", "192.0.2.1:9393", "--data-dir", r.path("data"))
	assert.Equal(t, 1, result.Code)
	assert.Contains(t, result.Stderr, "--token")
	assert.Contains(t, result.Stderr, "--no-auth")
	assert.NoDirExists(t, r.path("data"))
}

func TestOnceATokenExistsRequestsNeedOne(t *testing.T) {
	r := alone(t)
	a := r.startWith(options{Rules: `tokens: [{name: billing, secret: "${env:BILLING}", can: [raise]}]`, Env: []string{"BILLING=the-token-of-billing"}})
	for _, c := range []struct {
		method, path, token string
		want                int
	}{
		{http.MethodGet, "/-/ready", "", http.StatusOK},
		{http.MethodGet, "/-/healthy", "", http.StatusOK},
		{http.MethodGet, "/metrics", "", http.StatusUnauthorized},
		{http.MethodPost, "/v1/alerts", "", http.StatusUnauthorized},
		{http.MethodPost, "/v1/alerts", "a-mistyped-token", http.StatusUnauthorized},
		{http.MethodPost, "/v1/alerts", "the-token-of-billing", http.StatusOK},
		{http.MethodGet, "/v1/alerts", "the-token-of-billing", http.StatusForbidden},
		{http.MethodPost, "/-/reload", "the-token-of-billing", http.StatusForbidden},
	} {
		assert.Equal(t, c.want, a.Request(c.method, c.path, alert{Name: "Billing"}, "Authorization", "Bearer "+c.token).Status, "%+v", c)
	}
}

func TestEachFlagIsAlsoAVariableThatNoRunInherits(t *testing.T) {
	r := withRedis(t)
	r.redisURL = ""
	a := r.startWith(options{
		Rules: `jobs: [{name: env, every: 1s, run: 'env > "$SHARED/next"; mv "$SHARED/next" "$SHARED/env"'}]`, Token: "the-token-of-the-flag",
		Env: []string{
			"BELFRY_REDIS=" + r.redis.URL, "BELFRY_NAMESPACE=billing", "BELFRY_DATA_DIR=" + r.path("data"),
			"BELFRY_LOG_FORMAT=json", "BELFRY_TOKEN=the-token-that-loses",
		},
	})
	a.AwaitOutput(`"msg":"Belfry is ready"`)
	r.settle(a)
	assert.NotEmpty(t, r.redis.Do("KEYS", "belfry:{billing}:*"))
	assert.DirExists(t, r.path("data"))
	assert.Equal(t, http.StatusUnauthorized, a.Request(http.MethodGet, "/v1/status", nil, "Authorization", "Bearer the-token-that-loses").Status)

	r.awaitFile("env")
	var inherited []string
	for _, line := range r.lines("env") {
		if name, _, _ := strings.Cut(line, "="); strings.HasPrefix(name, "BELFRY_") {
			inherited = append(inherited, name)
		}
	}
	assert.ElementsMatch(t, []string{"BELFRY_JOB", "BELFRY_WINDOW", "BELFRY_ATTEMPT"}, inherited)

	bad := belfrytest.Run(t, []string{"BELFRY_RULES=" + a.RulesPath, "BELFRY_LISTEN=127.0.0.1:0", "BELFRY_DRAIN=soon"}, "run")
	assert.Equal(t, 1, bad.Code)
	assert.Contains(t, bad.Stderr, "BELFRY_DRAIN")
}

func TestADataFolderThatIsInUseIsRefused(t *testing.T) {
	r := alone(t)
	a := r.start("")
	second := belfrytest.Run(t, nil, "run", "--rules", a.RulesPath, "--listen", "127.0.0.1:0", "--data-dir", a.DataDir)
	assert.Equal(t, 1, second.Code)
	assert.Contains(t, second.Stderr, "in use")
	r.overtake(a)
}

func TestHTTPSWithACertificateThatIsRenewed(t *testing.T) {
	r := alone(t)
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: r.issueCertificate()}
	a := r.startWith(options{
		Args: []string{"--tls-cert", r.path("cert.pem"), "--tls-key", r.path("key.pem")}, Client: &http.Client{Transport: transport},
	})
	r.overtake(a)

	renewed := r.issueCertificate()
	_, err := a.Try(http.MethodGet, "/-/ready", nil)
	require.ErrorAs(t, err, new(*tls.CertificateVerificationError), "the old certificate is gone")
	transport.TLSClientConfig = renewed
	r.overtake(a)
}

// issueCertificate writes a new cert.pem and key.pem, and returns settings that trust only them.
func (r *rig) issueCertificate() *tls.Config {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(r, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(r, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(r, err)
	certificatePEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	r.write("cert.pem", string(certificatePEM))
	r.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	require.True(r, roots.AppendCertsFromPEM(certificatePEM))
	return &tls.Config{RootCAs: roots}
}

func TestNoSecretReachesALogAMetricAReplyOrAMessage(t *testing.T) {
	const mark = "hush" // each secret has it
	r := withRedis(t, "--requirepass", "redis-hush-1")
	r.redisURL = "redis://:redis-hush-1@" + r.redis.Addr
	closed := fmt.Sprintf("127.0.0.1:%d", testkit.FreePort(t))
	rules := fmt.Sprintf(`notifiers:
  - %s
  - {name: pager, type: webhook, with: {url: "http://%[2]s/${env:HOOK}", headers: {X-Key: header-hush-2}}}
routes: [{match: {alertname: Page}, notify: [pager]}, {notify: [hook]}]
jobs: [{name: leaky, every: 1s, env: {KEY: "${file:%[3]s}"}, run: 'echo "the key is $KEY"; exit 1'}]
checks:
  - {name: api, every: 1s, failures: 1, type: http, with: {url: "http://user:basic-hush-3@%[2]s/?key=${env:HOOK}"}}
  - {name: queue, every: 1s, failures: 1, type: redis-streams, with: {url: "redis://:queue-hush-4@%[2]s", stream: orders}}
heartbeats: [{name: backup, every: 1h, secret: ping-hush-5}]
tokens: [{name: billing, secret: token-hush-6, can: [raise]}]
`, r.hook.Notifier("hook"), closed, r.write("key", "file-hush-7\n"))
	a := r.startWith(options{Rules: rules, Token: "admin-hush-8", Env: []string{"HOOK=path-hush-9"}, Args: []string{"--log-level", "debug"}})

	id := a.Post(alert{Name: "Page"}).ID
	r.awaitWhy(a, id, "next try in")
	assert.Contains(t, r.hook.Await(1, "JobFailed")[0].CommonAnnotations["description"], "the key is")
	r.hook.Await(2, "CheckFailed", "CheckBroken")
	seen := map[string]string{"a wrong ping": a.Request(http.MethodGet, "/ping/ping-hush-5/other", nil).Body}
	for _, path := range []string{
		"/metrics", "/v1/status", "/v1/alerts", "/v1/alerts/" + id, "/v1/jobs", "/v1/jobs/leaky/history", "/v1/jobs/leaky/output",
		"/v1/checks", "/v1/checks/api", "/v1/checks/queue", "/v1/heartbeats/backup", "/api/v2/status", "/api/v2/alerts",
	} {
		reply := a.Request(http.MethodGet, path, nil)
		assert.Equal(t, http.StatusOK, reply.Status, path)
		seen[path] = reply.Body
	}

	a.WriteRules(rules + `timezone: "${env:HOOK}"`)
	seen["a refused reload"] = a.Request(http.MethodPost, "/-/reload", nil).Body
	r.hook.Await(1, "BelfryRulesInvalid")
	r.redis.Stop()
	r.hook.Await(1, "BelfryStoreDown")
	seen["the status in an outage"] = a.Request(http.MethodGet, "/v1/status", nil).Body
	a.Stop()
	seen["the log"] = a.Output()
	seen["the messages"] = strings.Join(each(r.hook.Attempts(), func(m message) string { return string(m.Body) }), "\n")
	seen["a bad flag"] = belfrytest.Run(t, nil, "run", "--rules", r.write("empty.yaml", ""), "--listen", "127.0.0.1:0",
		"--redis", "redis://:flag-hush-10@127.0.0.1:port").Stderr
	for where, text := range seen {
		assert.NotEmpty(t, text, where)
		assert.NotContains(t, text, mark, where)
	}
}
