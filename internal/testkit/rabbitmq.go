package testkit

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// debianRabbitMQ is the script behind the one on PATH, which changes user on Debian.
const debianRabbitMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"

// RabbitMQServer holds the addresses of a broker, each with its credentials.
type RabbitMQServer struct {
	AMQP       string
	Management string
}

// RabbitMQ starts a broker with the management plugin, which refreshes its
// statistics every second, and returns once its API answers.
func RabbitMQ(t testing.TB) RabbitMQServer {
	t.Helper()
	script := Need(t, "rabbitmq-server")
	if _, err := os.Stat(debianRabbitMQ); err == nil {
		script = debianRabbitMQ
	}
	dir, amqp, management, epmd := t.TempDir(), FreePort(t), FreePort(t), FreePort(t)
	config := fmt.Sprintf(`listeners.tcp.1 = %s
management.tcp.ip = 127.0.0.1
management.tcp.port = %d
distribution.listener.interface = 127.0.0.1
collect_statistics_interval = 100
management.sample_retention_policies.global.minute = 1
management.sample_retention_policies.basic.minute = 1
management.sample_retention_policies.detailed.10 = 1
management.db_cache_multiplier = 0
`, loopback(amqp), management)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte(config), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "plugins"), []byte("[rabbitmq_management]."), 0o600))
	env := append(os.Environ(),
		"HOME="+dir, "ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT="+strconv.Itoa(epmd),
		"RABBITMQ_NODENAME=belfry@localhost", "RABBITMQ_DIST_PORT="+strconv.Itoa(FreePort(t)),
		"RABBITMQ_CONFIG_FILE="+dir+"/rabbitmq.conf", "RABBITMQ_ENABLED_PLUGINS_FILE="+dir+"/plugins",
		"RABBITMQ_MNESIA_BASE="+dir+"/data", "RABBITMQ_LOG_BASE="+dir+"/log", "RABBITMQ_PID_FILE="+dir+"/pid",
		// With this, the script becomes the broker and does not leave it behind as a child.
		"RUNNING_UNDER_SYSTEMD=true",
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+S 1 +sbwt none +sbwtdcpu none +sbwtdio none -rabbit quorum_tick_interval 200")
	run := func(program string) *Process {
		cmd := exec.Command(program)
		cmd.Env, cmd.Dir = env, dir
		return Start(t, cmd)
	}
	// Left to itself, Erlang starts a name server that outlives the test.
	await(t, run(Need(t, "epmd")), "epmd to listen", func() error { return dialable(loopback(epmd)) })

	server := RabbitMQServer{AMQP: "amqp://guest:guest@" + loopback(amqp), Management: "http://guest:guest@" + loopback(management)}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	await(t, run(script), "RabbitMQ to answer", func() error {
		response, err := client.Get(server.Management + "/api/overview")
		if err != nil {
			return err
		}
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return dialable(loopback(amqp))
	})
	return server
}
