package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// profile starts a CPU profile of the first live replica, if profiles are wanted.
// The function that it returns saves that and a heap profile.
func (t *trial) profile() (save func()) {
	dir := t.session.Profile
	if dir == "" || t.system != belfry || !t.running() {
		return func() {}
	}
	replica := t.nodes[0]
	conn, err := net.Dial("tcp4", replica.address)
	if !t.check(err) {
		return func() {}
	}
	_, err = fmt.Fprintf(conn, "GET /debug/pprof/profile?seconds=%.0f HTTP/1.1\r\nHost: %s\r\n\r\n", trialLimit.Seconds(), replica.address)
	t.check(err)
	t.sleep(200 * time.Millisecond) // the profiler takes a moment to start
	return func() {
		defer conn.Close()
		cpu, err := endProfile(conn.(*net.TCPConn))
		if t.check(err) && t.check(os.MkdirAll(dir, 0o755)) {
			t.check(os.WriteFile(filepath.Join(dir, t.name+".cpu.pprof"), cpu, 0o644))
			t.check(os.WriteFile(filepath.Join(dir, t.name+".heap.pprof"), t.get(replica.url("/debug/pprof/heap?gc=1")), 0o644))
		}
	}
}

// endProfile closes its half of the connection. That cancels the request, upon which
// net/http/pprof stops early and sends what it has, so no duration need be known ahead.
func endProfile(conn *net.TCPConn) ([]byte, error) {
	if err := conn.CloseWrite(); err != nil {
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("asking for a CPU profile: %s", response.Status)
	}
	return io.ReadAll(response.Body)
}
