// Package external runs inputs and sinks as programs of their own, through hashicorp/go-plugin.
//
// A plugin's author needs one function, [ServeSink] or [ServeInput]. The gateway uses [SinkConfig]
// and [InputConfig], which look like any other plugin's: opening starts the program, closing kills
// it, and whatever goes wrong in between is one more broken connection.
//
// The gateway's end (host*.go, process.go, output.go) believes nothing that a plugin says until it
// has checked it, and gives every wait a deadline. The plugin's end is in serve*.go.
package external

import (
	"context"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"stationgate/plugins/external/protocol"
)

const (
	// maxMessage bounds the memory that one message can take at either end.
	maxMessage = 32 << 20
	// window is both ends' flow-control window. gRPC's own starts at 64 KiB, which stalls a batch.
	window = 8 << 20

	// How long a plugin has to end Run, and to close.
	stopGrace  = 2 * time.Second
	closeGrace = time.Second
)

var handshake = plugin.HandshakeConfig{ProtocolVersion: protocol.Version, MagicCookieKey: "STATIONGATE_PLUGIN", MagicCookieValue: "1"}

// binding ties the one service of plugin.proto to go-plugin.
type binding struct {
	plugin.NetRPCUnsupportedPlugin
	server protocol.PluginServer // nil at the gateway's end
}

const bindingName = "stationgate"

func (b *binding) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	protocol.RegisterPluginServer(s, b.server)
	return nil
}

func (*binding) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
