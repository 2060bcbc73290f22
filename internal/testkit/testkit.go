// Package testkit starts the real servers that Belfry's tests run against. They
// listen on loopback only, and end with the test that started them.
package testkit

import (
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"
)

// patience is how long a server may take to start on a heavily loaded machine.
const patience = 4 * time.Minute

// Need returns the path of a program on PATH. Without it the test is skipped,
// or fails if BELFRY_REQUIRE_SERVERS is 1.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err == nil {
		return path
	}
	if os.Getenv("BELFRY_REQUIRE_SERVERS") == "1" {
		t.Fatalf("BELFRY_REQUIRE_SERVERS is set: %v", err)
	}
	t.Skipf("%s is not on PATH", program)
	return ""
}

// These ports lie below the ephemeral ranges of Linux and macOS, so no outgoing
// connection takes one while its server is down.
const (
	firstPort = 12000
	portCount = 20000
)

var handedOut sync.Map

// FreePort reserves a TCP port on loopback until the test ends. The reservation
// is a UDP socket of the same number, which other test binaries cannot get.
func FreePort(t testing.TB) int {
	t.Helper()
	for range portCount {
		port := firstPort + rand.IntN(portCount)
		if _, used := handedOut.LoadOrStore(port, true); used {
			continue
		}
		reservation, err := net.ListenPacket("udp4", loopback(port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if canListen(port) {
			return port
		}
	}
	t.Fatal("no free port is left")
	return 0
}

func canListen(port int) bool {
	// A child forked meanwhile would keep the trial listener open until its exec.
	starting.Lock()
	defer starting.Unlock()
	listener, err := net.Listen("tcp4", loopback(port))
	return err == nil && listener.Close() == nil
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// await calls try until it succeeds, and fails the test if the server ends first.
func await(t testing.TB, server *Process, what string, try func() error) {
	t.Helper()
	deadline := time.After(patience)
	for {
		err := try()
		if err == nil {
			return
		}
		select {
		case <-server.Done():
			t.Fatalf("waiting for %s: the server ended: %v", what, server.Wait())
		case <-deadline:
			t.Fatalf("waiting for %s: %v", what, err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func dialable(addr string) error {
	conn, err := net.DialTimeout("tcp4", addr, time.Second)
	if err != nil {
		return err
	}
	return conn.Close()
}
