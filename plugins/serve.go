package plugins

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/belfry-alerts/belfry/plugins/wire"
)

// Servable is a NotifierType, a CheckType or a whole Catalog.
type Servable interface{ addTo(*Catalog) }

func (t NotifierType) addTo(c *Catalog) { c.Notifiers = append(c.Notifiers, t) }
func (t CheckType) addTo(c *Catalog)    { c.Checks = append(c.Checks, t) }

func (c Catalog) addTo(all *Catalog) {
	all.Notifiers = append(all.Notifiers, c.Notifiers...)
	all.Checks = append(all.Checks, c.Checks...)
}

// Serve is the whole of a plugin's main. It serves the types to the Belfry that
// started the program, and returns when Belfry lets go of it or dies.
func Serve(types ...Servable) {
	if os.Getenv(wire.CookieKey) != wire.CookieValue {
		fmt.Fprintf(os.Stderr, "This program is a Belfry plugin. Name it in the rules:\n\nplugins:\n  - path: %s\n", os.Args[0])
		os.Exit(1)
	}
	// A service manager may signal every process at once, while Belfry still has
	// sends to finish. Unlike signal.Ignore, this is not passed on to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)

	// Belfry reads these lines back into its own log, and filters by level there.
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	slog.SetDefault(log)
	if bound, err := strconv.ParseInt(os.Getenv(wire.MemoryKey), 10, 64); err == nil {
		go boundMemory(bound)
	}

	s := &server{log: log, stdout: os.Stdout, stderr: os.Stderr}
	for _, t := range types {
		t.addTo(&s.catalog)
	}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: wire.Handshake(),
		Plugins:         wire.PluginSet(s),
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, Output: os.Stderr}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			s.grpc = grpc.NewServer(append(options, grpc.MaxRecvMsgSize(wire.MaxBatch),
				grpc.StaticStreamWindowSize(wire.Window), grpc.StaticConnWindowSize(wire.Window))...)
			return s.grpc
		},
	})
}

type server struct {
	wire.UnimplementedPluginServer
	catalog        Catalog
	log            *slog.Logger
	grpc           *grpc.Server
	stdout, stderr *os.File
}

// Session serves Belfry's one stream, and then ends Serve.
func (s *server) Session(stream wire.Plugin_SessionServer) error {
	// go-plugin has rerouted these through gRPC, which loses a crash's last words.
	os.Stdout, os.Stderr = s.stdout, s.stderr
	newSession(s.catalog, s.log).serve(stream)
	go s.grpc.Stop()
	return nil
}

// boundMemory ends the process once the Go runtime holds more than bound bytes.
func boundMemory(bound int64) {
	debug.SetMemoryLimit(bound / 4 * 3) // so that mere garbage is collected first
	// Should the machine run short sooner, Linux takes this process and not Belfry.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(200 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(bound) {
			os.Exit(wire.ExitOutOfMemory)
		}
	}
}
