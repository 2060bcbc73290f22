package testkit

import (
	"context"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// RedisServer is a real redis-server, with ways to make it fail.
type RedisServer struct {
	// Addr is host:port, and URL is redis://host:port. A restart changes neither.
	Addr, URL string

	t        testing.TB
	port     string
	dir      string
	args     []string
	password string
	process  *Process
}

// Redis starts a server with its append-only file on, and waits until it answers.
// Extra arguments are redis-server's, such as "--requirepass", "secret".
func Redis(t testing.TB, extraArgs ...string) *RedisServer {
	t.Helper()
	return startRedis(t, append([]string{"--appendonly", "yes", "--save", "", "--repl-diskless-sync-delay", "0"}, extraArgs...))
}

func startRedis(t testing.TB, args []string) *RedisServer {
	t.Helper()
	port := FreePort(t)
	r := &RedisServer{Addr: loopback(port), URL: "redis://" + loopback(port), t: t, port: strconv.Itoa(port), dir: t.TempDir(), args: args}
	for i, arg := range args {
		if arg == "--requirepass" {
			r.password = args[i+1]
		}
	}
	r.start()
	return r
}

func (r *RedisServer) start() {
	r.t.Helper()
	cmd := exec.Command(Need(r.t, "redis-server"), r.args...)
	cmd.Args = append(cmd.Args, "--bind", "127.0.0.1", "--port", r.port, "--dir", r.dir)
	r.process = Start(r.t, cmd)
	await(r.t, r.process, "Redis to answer", func() error {
		_, err := r.try("PING")
		return err
	})
}

// Do runs one command on a new connection, and fails the test on an error.
func (r *RedisServer) Do(args ...any) any {
	r.t.Helper()
	reply, err := r.try(args...)
	require.NoError(r.t, err, "Redis command %v", args)
	return reply
}

func (r *RedisServer) try(args ...any) (any, error) {
	if err := dialable(r.Addr); err != nil {
		return nil, err // go-redis would log this
	}
	client := redis.NewClient(&redis.Options{
		Addr: r.Addr, Password: r.password, Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: patience,
	})
	defer client.Close()
	return client.Do(context.Background(), args...).Result()
}

// Pid is the id of the server's present process.
func (r *RedisServer) Pid() int { return r.process.Pid() }

// Stop shuts the server down in good order, so that its data is on disk.
func (r *RedisServer) Stop() {
	r.process.Signal(syscall.SIGTERM)
	r.Thaw()
	<-r.process.Done()
}

// Kill ends the server as kill -9 does.
func (r *RedisServer) Kill() { r.process.Kill() }

// Restart stops the server if it runs, and starts it with its data.
func (r *RedisServer) Restart() {
	r.t.Helper()
	r.Stop()
	r.start()
}

// RestartEmpty kills the server if it runs, and starts it without its data.
func (r *RedisServer) RestartEmpty() {
	r.t.Helper()
	r.Kill()
	r.dir = r.t.TempDir()
	r.start()
}

// Freeze makes the server hang: it accepts connections and answers nothing.
func (r *RedisServer) Freeze() { r.process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze. The server then runs the commands that it was sent meanwhile.
func (r *RedisServer) Thaw() { r.process.Signal(syscall.SIGCONT) }

// Fill puts the server over its memory limit: it answers reads and refuses to grow.
func (r *RedisServer) Fill() { r.Do("CONFIG", "SET", "maxmemory", "1") }

// Unfill undoes Fill.
func (r *RedisServer) Unfill() { r.Do("CONFIG", "SET", "maxmemory", "0") }

// ReadOnly makes the server the replica of a master that is not there. It keeps
// its data, answers reads and refuses writes.
func (r *RedisServer) ReadOnly() { r.Do("REPLICAOF", "127.0.0.1", FreePort(r.t)) }

// Writable undoes ReadOnly.
func (r *RedisServer) Writable() { r.Do("REPLICAOF", "NO", "ONE") }
