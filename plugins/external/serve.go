// Package external makes a Go program a plugin. Its author needs one function, [ServeSink] or
// [ServeInput]. The gateway's end of the connection is package host.
//
// Of this module it imports only the contract and the packages protocol and settings. It builds on
// any system, so that a plugin can be written on Windows or macOS.
package external

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
	"stationgate/plugins/settings"
)

// ServeSink makes this program a sink. Call it from main, with a pointer to a config that holds
// the defaults. The site's settings are decoded into it by its toml tags, and an unknown one is an
// error. The process serves one opening; the gateway starts another for the next.
func ServeSink(config plugins.SinkConfig) {
	serve(protocol.Role_ROLE_SINK, config, func(ctx context.Context, env plugins.Env) (io.Closer, error) { return config.Open(ctx, env) })
}

// ServeInput makes this program an input, as [ServeSink] makes a sink.
func ServeInput(config plugins.InputConfig) {
	serve(protocol.Role_ROLE_INPUT, config, func(ctx context.Context, env plugins.Env) (io.Closer, error) { return config.Open(ctx, env) })
}

// window is gRPC's flow-control window. Its default starts at 64 KiB, which stalls a batch.
const window = 8 << 20

type validator interface{ Validate() error }

// A server is the plugin's end of the protocol.
type server struct {
	protocol.UnimplementedPluginServer
	role    protocol.Role
	config  validator
	open    func(context.Context, plugins.Env) (io.Closer, error)
	log     *slog.Logger
	reports *reporter
	running chan struct{} // closed when an input's Run begins

	closing context.Context // ends with the call to Close
	cancel  context.CancelFunc
	mu      sync.RWMutex // held for reading by each call into the plugin
	opened  io.Closer
}

func serve(role protocol.Role, config validator, open func(context.Context, plugins.Env) (io.Closer, error)) {
	if os.Getenv(protocol.Handshake.MagicCookieKey) != protocol.Handshake.MagicCookieValue {
		fmt.Fprintf(os.Stderr, "This is a plugin for Stationgate. Name it in the config, or try it with: stationgate plugin test -- %s\n", os.Args[0])
		os.Exit(2)
	}
	// The live heap is little more than the batches being sent, so nearly every batch would start a garbage
	// collection. This block makes collections rarer. It is never touched, and so takes no real memory.
	defer runtime.KeepAlive(make([]byte, 24<<20))
	s := &server{role: role, config: config, open: open, reports: newReporter(), running: make(chan struct{})}
	s.log = slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s.closing, s.cancel = context.WithCancel(context.Background())
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: protocol.Handshake,
		Plugins:         protocol.PluginSet(s),
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, DisableTime: true}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options,
				grpc.ForceServerCodecV2(protocol.NewCodec()), grpc.MaxRecvMsgSize(protocol.MaxMessage), grpc.ReadBufferSize(protocol.BufferSize),
				grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window))...)
		},
	})
}

func (s *server) Open(ctx context.Context, request *protocol.OpenRequest) (*protocol.Opened, error) {
	if request.GetRole() != s.role {
		roles := map[protocol.Role]string{protocol.Role_ROLE_SINK: "a sink", protocol.Role_ROLE_INPUT: "an input"}
		return nil, fmt.Errorf("the plugin is %s, not %s", roles[s.role], roles[request.GetRole()])
	}
	if err := decodeSettings(request.GetSettingsJson(), s.config); err != nil {
		return nil, toStatus(fmt.Errorf("settings: %w", err))
	}
	station := request.GetStation()
	opened, err := s.open(ctx, plugins.Env{
		Name: request.GetName(), Log: s.log, Monitor: s.reports,
		Station: plugins.Station{ID: station.GetId(), Province: station.GetProvince(), Level: station.GetLevel(), Also: station.GetAlso()},
	})
	if err != nil {
		return nil, failureStatus(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.opened = opened
	return s.describe(), nil
}

// describe returns the traits of the open plugin.
func (s *server) describe() *protocol.Opened {
	var opened protocol.Opened
	if config, ok := s.config.(plugins.SinkConfig); ok {
		traits := plugins.TraitsOf(config)
		if opened.Encoding = traits.Encoding; len(traits.Endpoints) > 1 {
			s.log.Warn("only the first endpoint in settings is used; give each a table in endpoints")
		}
	}
	if rules := cmp.Or(plugins.InputTraitsOf(s.opened).Commands, plugins.InputTraitsOf(s.config).Commands); rules != nil {
		opened.Commands = &protocol.CommandRules{Reads: rules.Reads, SetsClock: rules.SetsClock}
	}
	return &opened
}

// decodeSettings follows the rules of the config file, so that one config type serves both built in and as a plugin.
func decodeSettings(settingsJSON string, config validator) error {
	var table map[string]any
	decoder := json.NewDecoder(strings.NewReader(settingsJSON))
	decoder.UseNumber()
	if err := decoder.Decode(&table); err != nil {
		return err
	}
	var first error
	reject := func(_ int, key []string, err error) {
		first = cmp.Or(first, fmt.Errorf("%s: %w", strings.Join(key, "."), err))
	}
	settings.Decoder{
		Reject:  reject,
		Unknown: func(_ *settings.Value, key, _ []string) { reject(0, key, errors.New("the plugin has no such setting")) },
	}.DecodeInto(settingValue("", table), config)
	if first != nil {
		return first
	}
	return config.Validate()
}

// settingValue converts a value of JSON for the decoder.
func settingValue(name string, value any) *settings.Value {
	v := &settings.Value{Name: name}
	switch value := value.(type) {
	case map[string]any:
		v.Kind = settings.Table
		for _, key := range slices.Sorted(maps.Keys(value)) {
			v.Items = append(v.Items, settingValue(key, value[key]))
		}
	case []any:
		v.Kind = settings.List
		for _, item := range value {
			v.Items = append(v.Items, settingValue("", item))
		}
	case json.Number:
		v.Kind, v.Text = settings.Integer, value.String()
		if _, err := value.Int64(); err != nil {
			v.Kind = settings.Float
		}
	case bool:
		v.Kind, v.Text = settings.Bool, strconv.FormatBool(value)
	case string:
		v.Text = value
	}
	return v
}

func (s *server) Close(context.Context, *protocol.Empty) (*protocol.Empty, error) {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	opened := s.opened
	if s.opened = nil; opened == nil {
		return &protocol.Empty{}, nil
	}
	return &protocol.Empty{}, toStatus(opened.Close())
}

// call runs do on the opened plugin, if that implements P. Close ends do's context, and waits for it.
func call[P any](ctx context.Context, s *server, do func(context.Context, P) error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.opened == nil {
		return status.Error(codes.FailedPrecondition, "the plugin is not open")
	}
	opened, ok := s.opened.(P)
	if !ok {
		return status.Error(codes.Unimplemented, "it is optional")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	return toStatus(do(ctx, opened))
}

func toStatus(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, plugins.ErrUnsupported):
		return status.Error(codes.Unimplemented, err.Error())
	}
	return failureStatus(err)
}

// failureStatus tells the gateway whether a failure is a refusal.
func failureStatus(err error) error {
	if refusal := protocol.EncodeRefusal(err); refusal != nil {
		refused, _ := status.New(codes.PermissionDenied, protocol.Text(err.Error())).WithDetails(refusal) // a Refusal always marshals
		return refused.Err()
	}
	return status.Error(codes.Unknown, err.Error())
}
