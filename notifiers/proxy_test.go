package notifiers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/belfrytest"
)

// net/http reads the variables once, so this takes a process of its own.
func TestRequestsGoThroughTheProxyInTheEnvironment(t *testing.T) {
	proxy, hook := belfrytest.NewReceiver(t), belfrytest.NewReceiver(t)
	// 0.0.0.0 reaches the same port, but unlike loopback it is not exempt from proxies.
	entry := strings.Replace(hook.Notifier("hook"), "127.0.0.1", "0.0.0.0", 1)
	rules := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(rules, []byte("notifiers: ["+entry+"]"), 0o600))
	send := func(exempt string) {
		result := belfrytest.Run(t, []string{"HTTP_PROXY=" + proxy.URL, "NO_PROXY=" + exempt}, "notify-test", rules, "hook")
		require.Zero(t, result.Code, result)
	}

	send("example.com")
	assert.Len(t, proxy.Messages(), 2)
	assert.Empty(t, hook.Messages())

	send("0.0.0.0")
	assert.Len(t, proxy.Messages(), 2)
	assert.Len(t, hook.Messages(), 2)
}
