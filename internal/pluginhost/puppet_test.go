package pluginhost_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/belfry-alerts/belfry/internal/pluginhost"
	"github.com/belfry-alerts/belfry/plugins"
	"github.com/belfry-alerts/belfry/rules"
)

// The test binary also plays a plugin, and a Belfry that can be killed.
func TestMain(m *testing.M) {
	switch os.Args[min(1, len(os.Args)-1)] {
	case "plugin":
		plugins.Serve(puppetNotifier(), plugins.Catalog{Checks: []plugins.CheckType{puppetCheck()}})
	case "daemon":
		playDaemon(os.Args[2])
	default:
		goleak.VerifyTestMain(m)
	}
}

// playDaemon prints the ids of its plugin and of the plugin's child, and waits to be killed.
func playDaemon(path string) {
	host := pluginhost.New(pluginhost.Options{Patience: patient})
	catalog, err := host.Begin().Start(rules.Plugin{Path: path})
	if err != nil {
		panic(err)
	}
	notifier, _ := catalog.Notifiers[0].New(plugins.Config{})
	child, _ := order(context.Background(), notifier, "spawn")
	fmt.Println(host.Status()[0].PID, child)
	time.Sleep(time.Hour)
}

// puppet does what a notification's subject, or a run's name, tells it to.
type puppet struct {
	// Dir is where it leaves marks for the test, and looks for the test's.
	Dir    plugins.Path `json:"dir" doc:"A folder."`
	Word   string       `json:"word" doc:"What to say." enum:"hello,goodbye"`
	Refuse bool         `json:"refuse" doc:"Whether the constructor fails."`
	log    *slog.Logger
}

func puppetNotifier() plugins.NotifierType {
	return plugins.NewNotifierType(plugins.Info{Name: "puppet", Doc: "Obeys.", Chat: true, PerSecond: 1.5}, puppet{Word: "hello"},
		func(p puppet, config plugins.Config) (plugins.Notifier, error) { return p.build(config) })
}

func puppetCheck() plugins.CheckType {
	return plugins.NewCheckType(plugins.Info{Name: "puppet-check", Doc: "Obeys."}, puppet{},
		func(p puppet, config plugins.Config) (plugins.Check, error) { return p.build(config) })
}

func (p puppet) build(config plugins.Config) (puppet, error) {
	if p.Word == "panic" {
		panic("in the constructor")
	}
	if p.Refuse {
		return p, fmt.Errorf("wrapped: %w", errors.Join(
			plugins.BadSetting("word", "is rude"), errors.New("no particular setting"), plugins.BadSetting("to.1", "is nobody")))
	}
	p.log = config.Log
	return p, nil
}

func (p puppet) Notify(ctx context.Context, n plugins.Notification) (plugins.Receipt, error) {
	if n.Subject == "echo" {
		state, err := json.Marshal(n)
		return plugins.Receipt{State: state}, err
	}
	if n.Subject == "count" {
		return plugins.Receipt{State: []byte(strconv.Itoa(len(n.Alerts)))}, nil
	}
	state, err := p.obey(ctx, n.Subject)
	return plugins.Receipt{State: state}, err
}

func (p puppet) Check(ctx context.Context, run plugins.Run) (plugins.Result, error) {
	output, err := p.obey(ctx, run.Name)
	if errors.Is(err, context.DeadlineExceeded) {
		return plugins.Result{Findings: []plugins.Finding{{Summary: "too slow"}}}, nil
	}
	measurements := []plugins.Measurement{{Name: "attempt", Value: float64(run.Attempt)}}
	if run.Name == "nan" {
		measurements = append(measurements, plugins.Measurement{Name: "unknown", Value: math.NaN()})
	}
	return plugins.Result{Output: string(output), State: run.State, Measurements: measurements}, err
}

func (p puppet) Close() error { return p.mark("closed-in-" + strconv.Itoa(os.Getpid())) }

func (p puppet) mark(name string) error {
	if p.Dir == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(string(p.Dir), name), nil, 0o600)
}

func (p puppet) obey(ctx context.Context, command string) ([]byte, error) {
	switch command {
	case "word":
		return []byte(p.Word), nil
	case "pid":
		return []byte(strconv.Itoa(os.Getpid())), nil
	case "empty":
		return []byte{}, nil
	case "oversize":
		return make([]byte, 65<<20), nil
	case "env":
		return []byte(strings.Join(os.Environ(), "\n")), nil
	case "stdin":
		return io.ReadAll(os.Stdin)
	case "temporary":
		return nil, errors.New("busy \xff")
	case "permanent":
		return nil, fmt.Errorf("posting: %w", plugins.Permanent(errors.New("no such channel")))
	case "later":
		return nil, plugins.RetryAfter(90*time.Second, errors.New("slow down"))
	case "panic":
		panic("in a call")
	case "crash":
		fmt.Fprintln(os.Stderr, "last words")
		os.Exit(3)
	case "talk":
		fmt.Println("on stdout")
		p.log.Warn("through the logger", "answer", 42)
	case "spawn":
		child := exec.Command("sleep", "600")
		child.Stdout = os.Stdout
		err := child.Start()
		return []byte(strconv.Itoa(child.Process.Pid)), err
	case "wait":
		_ = p.mark("waiting")
		<-ctx.Done()
		_ = p.mark("cancelled")
	case "hold": // deaf to its context
		_ = p.mark("holding")
		for !exists(filepath.Join(string(p.Dir), "go")) {
			time.Sleep(5 * time.Millisecond)
		}
		return []byte("held"), nil
	case "hoard":
		var hoard [][]byte
		for len(hoard) < 400 {
			hoard = append(hoard, make([]byte, 1<<20))
		}
		<-ctx.Done()
		return hoard[0][:1], nil
	}
	return nil, ctx.Err()
}
