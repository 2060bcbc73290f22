package bench

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

const loopback = "127.0.0.1"

// process is a server, in a process group with its children.
type process struct {
	// address is where it serves.
	address string
	argv    []string
	env     []string

	pid     int
	started time.Time
	killed  atomic.Bool
	done    chan struct{}
	// death is set if it ended by itself.
	death atomic.Pointer[error]
}

func (p *process) url(path string) string { return "http://" + p.address + path }

// launch starts a process, which fails the trial if it ends by itself. It inherits
// no settings, so a proxy or a GOGC of the caller's changes no figure.
func (t *trial) launch(p *process) {
	log, err := os.CreateTemp(t.dir, "*.log")
	if !t.check(err) {
		return
	}
	defer log.Close()
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.dir, log, log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.dir, "TMPDIR=" + t.dir}, p.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.started = time.Now()
	if !t.running() || !t.check(cmd.Start()) {
		return
	}
	p.pid, p.done = cmd.Process.Pid, make(chan struct{})
	t.processes = append(t.processes, p)
	go func() {
		defer close(p.done)
		err := cmd.Wait()
		if !p.killed.Swap(true) {
			_ = syscall.Kill(-p.pid, syscall.SIGKILL) // children that it left behind
			text, _ := os.ReadFile(log.Name())
			if i := bytes.LastIndex(text, []byte("panic: ")); i >= 0 {
				text = text[i:min(len(text), i+shownOutput)]
			}
			death := errors.Join(fmt.Errorf("%s ended, after writing:\n%s", filepath.Base(p.argv[0]), tail(text)), err)
			p.death.Store(&death)
			t.fail(death)
		}
	}()
}

// launchReplica starts a replica, and waits until a path answers with 2xx.
func (t *trial) launchReplica(p *process, probe string) {
	t.launch(p)
	t.nodes = append(t.nodes, p)
	t.awaitText(p.url(probe), "", 0)
}

// kill is kill -9.
func (p *process) kill() {
	if !p.killed.Swap(true) {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	}
	<-p.done
}

// These ports lie below the ephemeral range, so no outgoing connection takes one
// while its server is down.
const (
	firstPort = 12000
	portCount = 20000
)

var lastPort atomic.Uint32

// port returns a new port that is free on loopback for TCP and UDP, as gossip needs both.
func (t *trial) port() int {
	lastPort.CompareAndSwap(0, rand.Uint32N(portCount))
	for range portCount {
		port := firstPort + int(lastPort.Add(1)%portCount)
		udp, err := net.ListenPacket("udp4", onLoopback(port))
		if err != nil {
			continue
		}
		tcp, err := net.Listen("tcp4", onLoopback(port))
		if udp.Close(); err == nil {
			tcp.Close()
			return port
		}
	}
	t.fail(errors.New("no port is free"))
	return 0
}

func (t *trial) address() string { return onLoopback(t.port()) }

func onLoopback(port int) string { return loopback + ":" + strconv.Itoa(port) }
