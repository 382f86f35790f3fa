// Package host is the gateway's end of a third-party plugin, which runs as a program of its own
// through hashicorp/go-plugin.
//
// [SinkConfig] and [InputConfig] look like any other plugin's: opening starts the program, closing
// kills it, and whatever goes wrong in between is reported as a broken connection. The package checks
// all that a plugin says before it passes it on, and gives every wait a deadline.
//
// Of this module it imports only the contract, package protocol, and package bulletin for CMA's commands.
// It needs Linux.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

const (
	startLimit = 5 * time.Minute // for an opening whose context has no deadline
	closeGrace = time.Second     // how long a plugin has to close
)

// An instance is the gateway's end of one run of a plugin.
type instance struct {
	env     plugins.Env
	leeway  time.Duration
	output  *output
	process *process
	client  *plugin.Client
	conn    *grpc.ClientConn
	rpc     protocol.PluginClient
	opened  *protocol.Opened // what the plugin says that it can do
	earlier map[string]bool  // the alarms of earlier runs that this one has not mentioned; guarded by the quota's mu

	ctx     context.Context // ends when the plugin fails or is closed
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

var errClosed = errors.New("the plugin was closed")

// start runs the program, and opens the plugin in it.
func (p *Program) start(ctx context.Context, env plugins.Env, role protocol.Role) (*instance, error) {
	path, err := p.locate()
	if err != nil {
		return nil, err
	}
	settings, secrets, err := p.settings()
	if err != nil {
		return nil, err
	}
	sockets, err := socketFolder()
	if err != nil {
		return nil, err
	}
	// An open connection does not need its socket's file. Removing that now means that even a killed gateway
	// leaves none behind.
	defer os.RemoveAll(sockets)

	h := &instance{env: env, leeway: p.Leeway, output: newOutput(env.Log, cmp.Or(p.quota, newQuota()), secrets)}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	h.process = newProcess(path, p.Command[1:], h.output)
	cmd := h.process.cmd
	cmd.Dir, cmd.Env = p.base, []string{"PATH=" + defaultPath, "LANG=C.UTF-8"}
	for name, value := range p.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	h.client = plugin.NewClient(h.clientConfig(sockets))

	if err = h.connect(ctx); err == nil {
		err = h.open(ctx, role, settings)
	}
	if err != nil {
		h.kill()
		return nil, err
	}
	h.endEarlierAlarms()
	h.running.Go(h.watch)
	h.running.Go(h.probe)
	return h, nil
}

// socketFolder makes a private folder whose path is short enough for a socket.
func socketFolder() (string, error) {
	parent := os.TempDir()
	if len(parent) > 32 {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "stationgate")
}

func (h *instance) clientConfig(sockets string) *plugin.ClientConfig {
	return &plugin.ClientConfig{
		HandshakeConfig:  protocol.Handshake,
		Plugins:          protocol.PluginSet(nil),
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		SkipHostEnv:      true,
		StartTimeout:     startLimit,
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: sockets},
		RunnerFunc: func(_ hclog.Logger, theirs *exec.Cmd, _ string) (runner.Runner, error) {
			h.process.cmd.Env = append(h.process.cmd.Env, theirs.Env...)
			return h.process, nil
		},
		Logger:              hclog.New(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard}),
		PluginLogBufferSize: 1, // go-plugin's log reader is given no output; see process.Stderr
		SyncStdout:          &lineWriter{output: h.output},
		SyncStderr:          &lineWriter{output: h.output},
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(protocol.MaxMessage), grpc.ForceCodecV2(protocol.NewCodec())),
			grpc.WithWriteBufferSize(protocol.BufferSize),
			grpc.WithIdleTimeout(0),
			grpc.WithDisableRetry(),
			grpc.WithStreamInterceptor(limitStreams),
		},
	}
}

// limitStreams restricts the streams that go-plugin opens for itself.
func limitStreams(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	switch {
	case strings.HasPrefix(method, "/plugin.GRPCBroker/"):
		// Through it a plugin could make the gateway start any number of goroutines.
		return nil, status.Error(codes.Unimplemented, "not used")
	case strings.HasPrefix(method, "/plugin.GRPCStdio/"):
		stream, err := open(ctx, desc, conn, method, append(opts, grpc.MaxCallRecvMsgSize(64<<10))...)
		if err != nil {
			// After any other code, go-plugin leaks the connection.
			return nil, status.Error(codes.Unavailable, err.Error())
		}
		return stream, nil
	}
	return open(ctx, desc, conn, method, opts...)
}

// connect starts the process and dials it. Go-plugin takes no context, but gives up when the process dies.
func (h *instance) connect(ctx context.Context) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = h.dial()
	}()
	select {
	case <-done:
		return h.explainStart(err)
	case <-ctx.Done():
	}
	h.process.stop()
	closesWithin(done, protocol.StopGrace)
	return fmt.Errorf("the plugin did not start in time: it must print 1|%d|unix|PATH|grpc, flush it, and serve gRPC there: %w", protocol.Version, context.Cause(ctx))
}

func (h *instance) dial() error {
	client, err := h.client.Client()
	if err != nil {
		return err
	}
	dispensed, err := client.Dispense(protocol.ServiceName)
	if err != nil {
		return err
	}
	h.conn, _ = dispensed.(*grpc.ClientConn)
	h.rpc = protocol.NewPluginClient(h.conn)
	return nil
}

// explainStart puts go-plugin's errors in terms that a plugin's author can act on.
func (h *instance) explainStart(err error) error {
	handshake, _ := h.process.printed.Load().(string)
	switch fields := strings.Split(handshake, "|"); {
	case err == nil:
		return nil
	case h.process.ID() == "":
		return fmt.Errorf("command: %w", err)
	case len(fields) == 1 && h.process.endsWithin(protocol.StopGrace):
		return fmt.Errorf("before its handshake, %w", h.process.exitError())
	case len(fields) > 1 && fields[1] != fmt.Sprint(protocol.Version):
		return fmt.Errorf("the plugin speaks protocol version %.20q, and this gateway speaks version %d; use a build of it that is made for this gateway", h.output.clean(fields[1]), protocol.Version)
	}
	return fmt.Errorf("the plugin's handshake is not of the form 1|%d|unix|PATH|grpc: %s", protocol.Version, h.output.clean(err.Error()))
}

func (h *instance) open(ctx context.Context, role protocol.Role, settings string) (err error) {
	station := h.env.Station
	h.opened, err = h.rpc.Open(ctx, &protocol.OpenRequest{
		Role: role, Name: h.env.Name, SettingsJson: settings,
		Station: &protocol.Station{Id: station.ID, Province: station.Province, Level: station.Level, Also: station.Also},
	})
	for _, form := range h.opened.GetCommands().GetReads() {
		if _, err := regexp.Compile(form); err != nil {
			return fmt.Errorf("the plugin gave a reading form that is not a regular expression: %s", h.output.clean(err.Error()))
		}
	}
	return h.explain("Open", err)
}

// explain turns the error of a call into one for an operator.
func (h *instance) explain(method string, err error) error {
	if err == nil {
		return nil
	}
	message := h.output.clean(status.Convert(err).Message())
	switch code := status.Code(err); {
	case h.ctx.Err() != nil:
		return context.Cause(h.ctx)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the plugin ended %s without being asked to", method)
	case code == codes.Unimplemented:
		return fmt.Errorf("the plugin has no %s (%s): %w", method, message, plugins.ErrUnsupported)
	case code == codes.Canceled:
		return fmt.Errorf("the plugin's %s: %w", method, context.Canceled)
	case code == codes.DeadlineExceeded:
		return fmt.Errorf("the plugin did not answer %s in time: %w", method, context.DeadlineExceeded)
	case code == codes.Unavailable && h.process.endsWithin(time.Second):
		return h.process.exitError()
	}
	return protocol.DecodeRefusal(refusalIn(err), errors.New(cmp.Or(message, "the plugin's "+method+" failed, and gave no reason")))
}

// refusalIn returns the refusal that the error of a call stands for, or nil.
func refusalIn(err error) *protocol.Refusal {
	if status.Code(err) != codes.PermissionDenied {
		return nil
	}
	for _, detail := range status.Convert(err).Details() {
		if refusal, ok := detail.(*protocol.Refusal); ok {
			return refusal
		}
	}
	return &protocol.Refusal{}
}

// fail marks the plugin as broken, and tells the gateway why. It returns the first reason that was given.
func (h *instance) fail(err error) error {
	h.cancel(err)
	if err = context.Cause(h.ctx); !errors.Is(err, errClosed) {
		h.env.Fail(err)
	}
	return err
}

// Close asks a healthy plugin to close, and then kills whatever is left of it.
func (h *instance) Close() error {
	defer h.kill()
	h.cancel(errClosed)
	if cause := context.Cause(h.ctx); errors.Is(cause, errIgnoredStop) {
		return cause
	} else if !errors.Is(cause, errClosed) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace+h.leeway)
	defer cancel()
	_, err := h.rpc.Close(ctx, &protocol.Empty{})
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented, codes.Unavailable: // it may exit as it closes
		return nil
	case codes.DeadlineExceeded, codes.Canceled:
		return fmt.Errorf("%w: it was still busy %v after it was told to close, and was killed", errIgnoredStop, closeGrace+h.leeway)
	default:
		return fmt.Errorf("closing the plugin: %s", h.output.clean(status.Convert(err).Message()))
	}
}

var errIgnoredStop = errors.New("the plugin ignored cancellation")

func (h *instance) kill() {
	h.cancel(errClosed)
	h.process.stop()
	cleaned := make(chan struct{})
	go func() {
		h.client.Kill()
		close(cleaned)
	}()
	h.running.Wait()
	// Not even SIGKILL ends a process that is stuck in a driver or on a dead mount.
	closesWithin(cleaned, protocol.StopGrace)
}
