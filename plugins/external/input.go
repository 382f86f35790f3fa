package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

func (s *server) Run(stream protocol.Plugin_RunServer) error {
	return call(stream.Context(), s, func(ctx context.Context, input plugins.Input) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		intake := &remoteIntake{stream: stream, turn: make(chan struct{}, 1), replies: make(chan *protocol.Reply)}
		go intake.readReplies(stop)
		close(s.running)
		return input.Run(ctx, intake)
	})
}

// A remoteIntake is the gateway's intake, as a plugin sees it.
type remoteIntake struct {
	stream  protocol.Plugin_RunServer
	turn    chan struct{} // full while a request is out
	replies chan *protocol.Reply
}

func (r *remoteIntake) readReplies(stop context.CancelFunc) {
	defer close(r.replies)
	defer stop()
	for {
		reply, err := r.stream.Recv()
		switch {
		case err != nil:
			return
		case reply.GetStop():
			stop()
		default:
			r.replies <- reply
		}
	}
}

// ask makes a request, and returns the positions in its replies. It waits for the last of them
// even after ctx has ended, since only the gateway knows whether it stored anything.
func (r *remoteIntake) ask(ctx context.Context, request *protocol.Request) ([]plugins.Position, error) {
	if err := r.awaitTurn(ctx); err != nil {
		return nil, err
	}
	defer func() { <-r.turn }()
	if err := r.stream.Send(request); err != nil {
		return nil, err
	}
	var positions []plugins.Position
	for done := ctx.Done(); ; {
		select {
		case <-done:
			done = nil
			_ = r.stream.Send(&protocol.Request{Request: &protocol.Request_GiveUp{GiveUp: &protocol.Empty{}}}) // readReplies notices a broken stream
		case reply, ok := <-r.replies:
			switch {
			case !ok:
				return nil, errors.New("the gateway has gone")
			case reply.GetError() != "" && ctx.Err() != nil:
				return nil, fmt.Errorf("%s: %w", reply.GetError(), ctx.Err())
			case reply.GetError() != "":
				return nil, errors.New(reply.GetError())
			}
			if positions = append(positions, protocol.DecodePositions(reply.GetPositions())...); !reply.GetMore() {
				return positions, nil
			}
		}
	}
}

// awaitTurn waits until no other request is out. It waits a little even after ctx has ended, because the
// contract gives such a call one try.
func (r *remoteIntake) awaitTurn(ctx context.Context) error {
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
	}
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-time.After(protocol.StopGrace / 2):
		return ctx.Err()
	}
}

func (r *remoteIntake) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	request := &protocol.Request{Request: &protocol.Request_Accept{Accept: protocol.EncodeAccept(bulletins, positions)}}
	if size := proto.Size(request); size > protocol.MaxMessage {
		return fmt.Errorf("%d bytes are too many for one call to Accept; the limit is %v", size, plugins.Size(protocol.MaxMessage))
	}
	_, err := r.ask(ctx, request)
	return err
}

func (r *remoteIntake) Positions(prefix string, visit func(plugins.Position) error) error {
	positions, err := r.ask(r.stream.Context(), &protocol.Request{Request: &protocol.Request_Positions{Positions: []byte(prefix)}})
	for _, p := range positions {
		if err := visit(p); err != nil {
			return err
		}
	}
	return err
}

// whileRunning is like call, but first waits for Run to begin, since gRPC may deliver a later call before it.
func whileRunning[P any](ctx context.Context, s *server, do func(context.Context, P) error) error {
	return call(ctx, s, func(ctx context.Context, input P) error {
		select {
		case <-s.running:
			return do(ctx, input)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (s *server) Execute(ctx context.Context, line *protocol.Line) (*protocol.Outcome, error) {
	outcome := &protocol.Outcome{}
	err := whileRunning(ctx, s, func(ctx context.Context, input plugins.Commander) error {
		reply, err := input.Command(ctx, line.GetText())
		if errors.Is(err, plugins.ErrUnsupported) {
			return err
		}
		if outcome.Reply = reply; err != nil {
			outcome.Error = protocol.Text(cmp.Or(err.Error(), "it failed"))
		}
		return nil
	})
	return outcome, err
}

func (s *server) Backfill(ctx context.Context, gap *protocol.Gap) (*protocol.Empty, error) {
	return &protocol.Empty{}, whileRunning(ctx, s, func(ctx context.Context, input plugins.Backfiller) error {
		return input.Backfill(ctx, protocol.DecodeGap(gap))
	})
}
