package host

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
	"stationgate/plugins/external/protocol"
)

// maxReply is the longest reply to a command that is passed on.
const maxReply = 1 << 20

// A hostedInput is a plugin, as the gateway sees an input.
type hostedInput struct{ *instance }

// Open starts the program.
func (c *InputConfig) Open(ctx context.Context, env plugins.Env) (plugins.Input, error) {
	h, err := c.start(ctx, env, protocol.Role_ROLE_INPUT)
	if err != nil {
		return nil, err
	}
	return hostedInput{h}, nil
}

// Run serves the plugin's requests. The stream outlasts ctx, so that the plugin can flush as it stops.
func (in hostedInput) Run(ctx context.Context, intake plugins.Intake) error {
	returned := make(chan struct{})
	defer close(returned)
	defer context.AfterFunc(ctx, func() {
		if grace := protocol.StopGrace + in.leeway; !closesWithin(returned, grace) {
			in.cancel(fmt.Errorf("%w: it was still running %v after it was told to stop, and was killed", errIgnoredStop, grace))
		}
	})()
	stream, err := in.rpc.Run(in.ctx)
	if err != nil {
		return in.explain("Run", err)
	}
	s := &requestServer{stream: stream, intake: intake, giveUp: func() {}}
	defer context.AfterFunc(ctx, func() { _ = s.reply(&protocol.Reply{Stop: true}) })()
	err = s.serve(ctx)
	if ctx.Err() != nil && in.ctx.Err() == nil {
		return ctx.Err()
	}
	return in.explain("Run", err)
}

// A requestServer answers an input's requests, one at a time.
type requestServer struct {
	stream  protocol.Plugin_RunClient
	intake  plugins.Intake
	sending sync.Mutex
	working sync.WaitGroup
	giveUp  context.CancelFunc // cancels the request that is being handled
}

func (s *requestServer) serve(ctx context.Context) error {
	defer s.working.Wait()
	// An Accept that waits for room in the spool must end when the plugin does.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stream.Context(), cancel)()
	for {
		request, err := s.stream.Recv()
		if err != nil {
			return err
		}
		if request.GetGiveUp() != nil {
			s.giveUp()
			continue
		}
		s.working.Wait()
		waiting, giveUp := context.WithCancel(ctx)
		s.giveUp = giveUp
		s.working.Go(func() {
			defer giveUp()
			last, err := s.handle(waiting, request)
			if err != nil {
				last = &protocol.Reply{Error: protocol.Text(err.Error())}
			}
			_ = s.reply(last) // Recv says why it failed
		})
	}
}

func (s *requestServer) reply(r *protocol.Reply) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.stream.Send(r)
}

// handle does what was asked, and returns the last reply to it.
func (s *requestServer) handle(ctx context.Context, request *protocol.Request) (*protocol.Reply, error) {
	switch request := request.GetRequest().(type) {
	case *protocol.Request_Accept:
		bulletins, positions, err := protocol.DecodeAccept(request.Accept)
		if err != nil {
			return nil, err
		}
		return &protocol.Reply{}, s.intake.Accept(ctx, bulletins, positions)
	case *protocol.Request_Positions:
		return s.listPositions(string(request.Positions))
	}
	return nil, errors.New("the gateway does not know this request")
}

func (s *requestServer) listPositions(prefix string) (*protocol.Reply, error) {
	// Collect first: a plugin that reads slowly must not keep the spool waiting.
	pages, size := []*protocol.Reply{{}}, 0
	err := s.intake.Positions(prefix, func(p plugins.Position) error {
		if size += len(p.Key) + len(p.Value) + 8; size > protocol.MessageTarget {
			pages, size = append(pages, &protocol.Reply{}), len(p.Key)+len(p.Value)
		}
		page := pages[len(pages)-1]
		page.Positions = append(page.Positions, &protocol.Position{Key: []byte(p.Key), Value: append([]byte{}, p.Value...)})
		return nil
	})
	for ; err == nil && len(pages) > 1; pages = pages[1:] {
		pages[0].More = true
		err = s.reply(pages[0])
	}
	return pages[0], err
}

// InputTraits gives the plugin's rules for commands. One that gives none has the documented ones.
func (in hostedInput) InputTraits() plugins.InputTraits {
	if rules := in.opened.GetCommands(); rules != nil {
		return plugins.InputTraits{Commands: &plugins.CommandRules{Reads: rules.GetReads(), SetsClock: rules.GetSetsClock()}}
	}
	return plugins.InputTraits{Commands: bulletin.CMACommands(false)}
}

// Command implements plugins.Commander.
func (in hostedInput) Command(ctx context.Context, line string) ([]byte, error) {
	outcome, err := in.rpc.Execute(ctx, &protocol.Line{Text: line})
	if err != nil {
		return nil, in.explain("Execute", err)
	}
	if len(outcome.GetReply()) > maxReply {
		return outcome.GetReply()[:maxReply], fmt.Errorf("the reply was cut short at %v", plugins.Size(maxReply))
	}
	if outcome.GetError() != "" {
		return outcome.GetReply(), errors.New(in.output.clean(outcome.GetError()))
	}
	return outcome.GetReply(), nil
}

// Backfill implements plugins.Backfiller.
func (in hostedInput) Backfill(ctx context.Context, gap plugins.Gap) error {
	_, err := in.rpc.Backfill(ctx, protocol.EncodeGap(gap))
	return in.explain("Backfill", err)
}
