package redis

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/internal/testkit"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

func problem(t *testing.T, settings with) string {
	t.Helper()
	return checktest.Summary(t, checktest.Look(t, Type(), settings))
}

func TestAServerThroughItsTroubles(t *testing.T) {
	t.Parallel()
	server := testkit.Redis(t)
	settings := with{"url": server.URL, "role": "master"}
	plugintest.ConformCheck(t, Type(), settings)
	assert.Empty(t, problem(t, settings))

	server.Fill()
	assert.Contains(t, problem(t, settings), "refuses writes when full")
	server.Unfill()
	server.ReadOnly()
	assert.Contains(t, problem(t, settings), "it is a replica, expected a master; the link to its master is down")

	server.Freeze()
	assert.Contains(t, checktest.Summary(t, checktest.Within(t, 200*time.Millisecond, Type(), settings)), "no answer in time")
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	_, err := plugintest.NewCheck(t, Type(), settings).Check(ctx, plugins.Run{})
	assert.ErrorIs(t, err, context.Canceled)

	server.Kill()
	assert.Contains(t, problem(t, settings), "connection refused")
}

func TestPasswordsAndPermissions(t *testing.T) {
	t.Parallel()
	server := testkit.Redis(t)
	server.Do("ACL", "SETUSER", "watcher", "on", ">hunter2", "+ping", "+info")
	server.Do("ACL", "SETUSER", "pinger", "on", ">hunter2", "+ping")
	assert.Empty(t, problem(t, with{"url": "redis://watcher:hunter2@" + server.Addr}))
	refused := checktest.Look(t, Type(), with{"url": "redis://watcher:hunter22@" + server.Addr})
	assert.Contains(t, checktest.Summary(t, refused), "WRONGPASS")
	assert.NotContains(t, fmt.Sprint(refused), "hunter2")
	_, err := plugintest.NewCheck(t, Type(), with{"url": "redis://pinger:hunter2@" + server.Addr}).Check(t.Context(), plugins.Run{})
	require.ErrorContains(t, err, "needs the INFO command")
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	file, port := checktest.Save(t, checktest.Issue(t, "redis", time.Hour, nil)), strconv.Itoa(testkit.FreePort(t))
	testkit.Redis(t, "--tls-port", port, "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file)
	url := "rediss://127.0.0.1:" + port
	assert.Empty(t, problem(t, with{"url": url, "tls": with{"ca_file": file, "cert_file": file, "key_file": file}}))
	assert.Contains(t, problem(t, with{"url": url}), "certificate")
}

func TestBadSettings(t *testing.T) {
	checktest.Refuses(t, Type(), "url", with{"url": "redis://:hunter2%@cache"})
	checktest.Refuses(t, Type(), "url", with{"url": "cache:6379"})
	checktest.Refuses(t, Type(), "tls", with{"url": "redis://cache", "tls": with{"server_name": "cache"}})
}
