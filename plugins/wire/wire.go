// Package wire is what both ends of the plugin protocol share. Authors of plugins
// in Go have no need of it.
package wire

//go:generate protoc --proto_path=../.. --go_out=../.. --go_opt=paths=source_relative --go-grpc_out=../.. --go-grpc_opt=paths=source_relative plugins/wire/plugin.proto

import (
	"context"
	"strings"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

const (
	// Version is the version of the protocol.
	Version = 1
	// CookieKey and CookieValue, in the environment, tell a program that Belfry started it.
	CookieKey   = "BELFRY_PLUGIN"
	CookieValue = "yes"
	// MemoryKey names the variable that bounds a plugin's memory, in bytes.
	MemoryKey = "BELFRY_PLUGIN_MEMORY"
	// ExitOutOfMemory is the exit code of a plugin that passed that bound.
	ExitOutOfMemory = 77

	// MaxMessage is the size of the largest Call or Reply.
	MaxMessage = 64 << 20
	// MaxBatch is the size of the largest Batch.
	MaxBatch = MaxMessage + 2*fullBatch
	// Window is the flow-control window. A fixed one spares gRPC's probing pings.
	Window = 4 << 20
)

// Handshake returns the terms of go-plugin's handshake.
func Handshake() plugin.HandshakeConfig {
	return plugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: CookieKey, MagicCookieValue: CookieValue}
}

// PluginSet offers the service to go-plugin. The host's server is nil.
func PluginSet(server PluginServer) plugin.PluginSet {
	return plugin.PluginSet{ServiceName: &service{server: server}}
}

// ServiceName is the name under which go-plugin dispenses a PluginClient.
const ServiceName = "belfry"

type service struct {
	plugin.NetRPCUnsupportedPlugin
	server PluginServer
}

func (s *service) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	RegisterPluginServer(server, s.server)
	return nil
}

func (s *service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return NewPluginClient(conn), nil
}

// Description is the reply to DESCRIBE. Info is plugins.Info, which imports this package.
type Description[Info any] struct {
	PID       int    `json:"pid"`
	Notifiers []Info `json:"notifiers,omitempty"`
	Checks    []Info `json:"checks,omitempty"`
}

// Text makes a string fit for a message: protobuf refuses invalid UTF-8.
func Text[T ~string](text T) string { return strings.ToValidUTF8(string(text), "\uFFFD") }
