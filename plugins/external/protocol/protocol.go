// Package protocol is what both ends of the plugin protocol share: plugin.proto in Go, its limits, and the
// conversions to and from the contract's types. Authors of plugins use package external instead.
//
// Of this module it imports only the contract, and it builds on any system.
package protocol

import (
	"context"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

// This needs protoc, protoc-gen-go and protoc-gen-go-grpc on the PATH.
//go:generate protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. plugin.proto

// Version is the number that a plugin announces in its first line.
const Version = 1

// The limits that both ends keep to.
const (
	MaxMessage       = 32 << 20        // the largest message that either end takes
	MessageTarget    = 2 << 20         // the size at which a batch or a list of positions is split
	BufferSize       = 256 << 10       // of the gateway's writes to the socket, and the plugin's reads
	MaxLine          = 4 << 10         // how much the gateway reads of a line of output, or of a reason
	maxWait          = time.Hour       // the longest pause that a refusal may ask for
	StopGrace        = 2 * time.Second // how long a plugin has to end Run
	ReportsPerSecond = 10              // how fast the gateway reads Watch
)

// Handshake is what go-plugin checks at both ends before they connect.
var Handshake = plugin.HandshakeConfig{ProtocolVersion: Version, MagicCookieKey: "STATIONGATE_PLUGIN", MagicCookieValue: "1"}

// ServiceName is the name under which go-plugin knows the service. Dispensing it gives a *grpc.ClientConn.
const ServiceName = "stationgate"

// PluginSet describes the service to go-plugin. server is nil at the gateway's end.
func PluginSet(server PluginServer) plugin.PluginSet {
	return plugin.PluginSet{ServiceName: &service{server: server}}
}

type service struct {
	plugin.NetRPCUnsupportedPlugin
	server PluginServer
}

func (s *service) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	RegisterPluginServer(server, s.server)
	return nil
}

func (*service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
