package cli_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
	"github.com/belfry-alerts/belfry/internal/desk"
	"github.com/belfry-alerts/belfry/internal/jobs"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/store/embedded"
)

const token = "a-token-that-must-never-be-printed"

func closedURL(t *testing.T) string { return fmt.Sprint("http://127.0.0.1:", testkit.FreePort(t)) }

func TestErrorsSayWhatToDo(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: "timezone: UTC", Token: token})
	hanging := belfrytest.NewReceiver(t)
	hanging.Hang()
	redirecting := httptest.NewServer(http.RedirectHandler(r.URL+"/v1/alerts", http.StatusFound))
	defer redirecting.Close()
	for want, args := range map[string][]string{
		"nothing listens at":         {"alerts", "--url", closedURL(t)},
		"needs a token":              {"alerts", "--url", r.Addr},
		"does not know this token":   {"alerts", "--url", r.URL, "--token", token + "x"},
		"takes no user or password":  {"alerts", "--url", "http://me:" + token + "@" + r.Addr},
		"no answer within 100ms":     {"fire", "A", "--url", hanging.URL, "--timeout", "100ms"},
		"redirects to":               {"fire", "A", "--url", redirecting.URL},
		`"host" is not name=value`:   {"fire", "A", "host"},
		"given twice":                {"fire", "A", "a=1", "--label", "a=2"},
		"priority:":                  {"fire", "A", "--priority", "high"},
		"usage: belfry why":          {"why"},
		"bare number":                {"ack", "A", "--for", "2"},
		"see `belfry alerts --help`": {"alerts", "--nope"},
		"Did you mean this?":         {"alert"},
	} {
		message := fails(t, belfrytest.Run(t, nil, args...))
		assert.Contains(t, message, want)
		assert.NotContains(t, message, token)
	}
	assert.NotContains(t, succeeds(t, r.Run("alerts", "--help")), token)
}

func TestHealthAndAPrivateCA(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil)
	defer issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	certFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	keyFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	r := belfrytest.Start(t, belfrytest.Options{
		Rules: "timezone: UTC", Token: token, Client: issuer.Client(), Args: []string{"--tls-cert", certFile, "--tls-key", keyFile, "--drain", "1d"},
	})
	assert.Contains(t, fails(t, r.Run("alerts")), "--ca-file")
	succeeds(t, r.Run("alerts", "--ca-file", certFile))

	container := []string{"BELFRY_LISTEN=" + strings.TrimPrefix(r.Addr, "127.0.0.1"), "BELFRY_TLS_CERT=" + certFile, "BELFRY_URL=" + closedURL(t)}
	succeeds(t, belfrytest.Run(t, container, "health"))
	succeeds(t, belfrytest.Run(t, container, "health", "--ready"))
	r.Stop()
	assert.Contains(t, fails(t, belfrytest.Run(t, container, "health")), "nothing listens at https://"+r.Addr)
}

func TestStatusAndReload(t *testing.T) {
	t.Parallel()
	redis := testkit.Redis(t, "--appendonly", "no")
	r := belfrytest.Start(t, belfrytest.Options{Rules: "timezone: UTC", Redis: redis.URL})
	awaitStatus := func(code int, text string) {
		belfrytest.Await(t, text, func() bool {
			status := r.Run("status")
			return status.Code == code && strings.Contains(status.Stdout, text)
		})
	}
	awaitStatus(0, "Warning: Redis has no append-only file")

	r.WriteRules("timezone: Nowhere")
	assert.Contains(t, fails(t, r.Run("reload")), ":1:11:")
	awaitStatus(1, "Problem: The rules files are bad")
	r.WriteRules("timezone: Asia/Tokyo")
	hash := decoded[desk.RulesStatus](t, r, "reload").Hash
	awaitStatus(0, hash+", in Asia/Tokyo")

	belfrytest.Start(t, belfrytest.Options{Rules: "timezone: UTC", Redis: redis.URL})
	awaitStatus(1, "Problem: The replicas run different rules.")
	redis.Stop()
	awaitStatus(1, "Problem: Redis is away")
}

func TestJobs(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: `jobs:
  - {name: greet, cron: "0 0 29 2 *", run: "printf 'hello\\033[31m\\n'; exit 3"}
  - {name: slow, cron: "0 0 29 2 *", run: "sleep 600"}`})
	awaitRecord := func(job, text string) {
		belfrytest.Await(t, text, func() bool { return strings.Contains(succeeds(t, r.Run("jobs", job)), text) })
	}
	run := decoded[jobs.Run](t, r, "jobs", "run", "greet", "--by", "ops")
	awaitRecord("greet", "manual ops")
	assert.Equal(t, "hello\\x1b[31m\n", succeeds(t, r.Run("jobs", "logs", "greet", run.ID)))
	assert.Equal(t, "hello\x1b[31m\n", decoded[jobs.Output](t, r, "jobs", "logs", "greet").Text)

	succeeds(t, r.Run("jobs", "pause", "greet", "--by", "ops"))
	assert.Contains(t, succeeds(t, r.Run("jobs", "run", "slow")), "has started")
	containsAll(t, succeeds(t, r.Run("jobs")), "paused by ops", "running on", "failed")
	succeeds(t, r.Run("jobs", "resume", "greet"))
	assert.Contains(t, succeeds(t, r.Run("jobs", "list", "gre")), "idle")
	assert.Contains(t, succeeds(t, r.Run("jobs", "cancel", "slow")), "Cancelled 1 run")
	awaitRecord("slow", "cancelled")

	assert.Contains(t, fails(t, r.Run("jobs", "history", "nope")), "no such job")
	assert.Equal(t, "greet\nslow\n:4\n", succeeds(t, r.Run("__complete", "jobs", "run", "")))
}

func TestChecks(t *testing.T) {
	t.Parallel()
	r := belfrytest.Start(t, belfrytest.Options{Rules: `checks: [{name: disk, every: 1s, failures: 1, type: command, with: {run: "echo full; exit 2"}}]`})
	belfrytest.Await(t, "the check to be down", func() bool { return strings.Contains(succeeds(t, r.Run("checks")), "down") })
	containsAll(t, succeeds(t, r.Run("checks", "disk")), "0.00%", "FIRING", "full")
}

func TestMigrateLosesNothing(t *testing.T) {
	t.Parallel()
	redis := testkit.Redis(t)
	before, hook := startWithHook(t)
	succeeds(t, before.Run("fire", "Told"))
	belfrytest.Await(t, "the send to be recorded", func() bool { return strings.Contains(before.Run("why", "Told").Stdout, "told hook") })
	succeeds(t, before.Run("silence", "Hushed", "--for", "1d"))
	hook.Down()
	succeeds(t, before.Run("fire", "Undelivered"))

	migrate := []string{"migrate", "--data-dir", before.DataDir, "--redis", redis.URL, "--namespace", "moved"}
	assert.Contains(t, fails(t, belfrytest.Run(t, nil, migrate...)), "stop that process")
	before.Kill()
	fails(t, belfrytest.Run(t, nil, "migrate", "--data-dir", before.DataDir, "--redis", strings.Replace(closedURL(t), "http", "redis", 1)))
	succeeds(t, belfrytest.Run(t, nil, migrate...))
	assert.FileExists(t, filepath.Join(before.DataDir, embedded.FileName+".migrated"))
	assert.Contains(t, fails(t, belfrytest.Run(t, nil, migrate...)), "nothing to move")

	hook.Mend()
	after := belfrytest.Start(t, belfrytest.Options{Rules: hookRules(hook), Redis: redis.URL, Args: []string{"--namespace", "moved"}})
	hook.Await(1, "Undelivered")
	assert.Contains(t, succeeds(t, after.Run("alerts")), "Told")
	assert.Contains(t, succeeds(t, after.Run("fire", "Told")), "duplicate")
	assert.Contains(t, succeeds(t, after.Run("fire", "Hushed")), "silenced")
	assert.Len(t, hook.Messages("Told"), 1)
}
