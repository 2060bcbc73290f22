package testkit_test

import (
	"net"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belfry-alerts/belfry/internal/testkit"
)

func TestFreePortIsReservedAndUsable(t *testing.T) {
	addr := "127.0.0.1:" + strconv.Itoa(testkit.FreePort(t))
	_, err := net.ListenPacket("udp4", addr)
	require.ErrorIs(t, err, syscall.EADDRINUSE, "another test binary could reserve it too")
	listener, err := net.Listen("tcp4", addr)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestChildEndsWithItsTest(t *testing.T) {
	var child *testkit.Process
	t.Run("owner", func(t *testing.T) { child = testkit.Start(t, exec.Command("sleep", "600")) })
	assert.ErrorContains(t, child.Wait(), "killed")
}

func TestOutputAndExitCodeAreKept(t *testing.T) {
	child := testkit.Start(t, exec.Command("sh", "-c", "echo out; echo err >&2; exit 3"))
	assert.EqualError(t, child.Wait(), "exit status 3")
	assert.Equal(t, "out\nerr\n", child.Output())
}

func TestProxyIsCutAndMended(t *testing.T) {
	proxy := testkit.Proxy(t, testkit.Redis(t).Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	defer client.Close()
	require.NoError(t, client.Ping(t.Context()).Err())
	proxy.Cut()
	require.Error(t, client.Ping(t.Context()).Err())
	proxy.Mend()
	require.NoError(t, client.Ping(t.Context()).Err())
}
