package external

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// A hostedInput is a plugin, as the gateway sees an input.
type hostedInput struct{ *host }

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
		select {
		case <-returned:
		case <-time.After(stopGrace + in.leeway):
			in.cancel(fmt.Errorf("%w: it was still running %v after it was told to stop, and was killed", errDeaf, stopGrace+in.leeway))
		}
	})()
	stream, err := in.rpc.Run(in.ctx)
	if err != nil {
		return in.explain("Run", err)
	}
	d := &desk{stream: stream, intake: intake, giveUp: func() {}}
	defer context.AfterFunc(ctx, func() { _ = d.reply(&protocol.Reply{Stop: true}) })()
	err = d.serve(ctx)
	if ctx.Err() != nil && in.ctx.Err() == nil {
		return ctx.Err()
	}
	return in.explain("Run", err)
}

// A desk answers an input's requests, one at a time.
type desk struct {
	stream  protocol.Plugin_RunClient
	intake  plugins.Intake
	sending sync.Mutex
	working sync.WaitGroup
	giveUp  context.CancelFunc // on the request in hand
}

func (d *desk) serve(ctx context.Context) error {
	defer d.working.Wait()
	// Waiting for room in the spool ends with the plugin.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.stream.Context(), cancel)()
	for {
		request, err := d.stream.Recv()
		if err != nil {
			return err
		}
		if request.GetGiveUp() != nil {
			d.giveUp()
			continue
		}
		d.working.Wait()
		waiting, giveUp := context.WithCancel(ctx)
		d.giveUp = giveUp
		d.working.Go(func() {
			defer giveUp()
			last, err := d.handle(waiting, request)
			if err != nil {
				last = &protocol.Reply{Error: text(err.Error())}
			}
			_ = d.reply(last) // Recv says why it failed
		})
	}
}

func (d *desk) reply(r *protocol.Reply) error {
	d.sending.Lock()
	defer d.sending.Unlock()
	return d.stream.Send(r)
}

// handle does what was asked, and returns the last reply to it.
func (d *desk) handle(ctx context.Context, request *protocol.Request) (*protocol.Reply, error) {
	switch request := request.GetRequest().(type) {
	case *protocol.Request_Accept:
		bulletins, positions, err := decodeAccept(request.Accept)
		if err != nil {
			return nil, err
		}
		return &protocol.Reply{}, d.intake.Accept(ctx, bulletins, positions)
	case *protocol.Request_Positions:
		return d.listPositions(string(request.Positions))
	}
	return nil, errors.New("the gateway does not know this request")
}

func (d *desk) listPositions(prefix string) (*protocol.Reply, error) {
	// Collect first: a plugin that reads slowly must not keep the spool waiting.
	pages, size := []*protocol.Reply{{}}, 0
	err := d.intake.Positions(prefix, func(p plugins.Position) error {
		if size += len(p.Key) + len(p.Value) + 8; size > messageTarget {
			pages, size = append(pages, &protocol.Reply{}), len(p.Key)+len(p.Value)
		}
		page := pages[len(pages)-1]
		page.Positions = append(page.Positions, &protocol.Position{Key: []byte(p.Key), Value: append([]byte{}, p.Value...)})
		return nil
	})
	for ; err == nil && len(pages) > 1; pages = pages[1:] {
		pages[0].More = true
		err = d.reply(pages[0])
	}
	return pages[0], err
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
	_, err := in.rpc.Backfill(ctx, encodeGap(gap))
	return in.explain("Backfill", err)
}
