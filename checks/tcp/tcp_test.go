package tcp

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/checks/internal/checktest"
	"github.com/belfry-alerts/belfry/plugins/plugintest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type with = checktest.With

func TestOpenAndClosedPorts(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	settings := with{"address": listener.Addr().String()}
	plugintest.ConformCheck(t, Type(), settings)
	assert.Empty(t, checktest.Look(t, Type(), settings).Findings)
	require.NoError(t, listener.Close())
	assert.Contains(t, checktest.Summary(t, checktest.Look(t, Type(), settings)), "connection refused")
}

func TestBadAddresses(t *testing.T) {
	for _, bad := range []string{"", "db", ":80", "db:0", "db:65536", "tcp://db:80", "me:hunter2@db:80", "db:80/path"} {
		checktest.Refuses(t, Type(), "address", with{"address": bad})
	}
}
