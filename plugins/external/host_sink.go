package external

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// maxWait bounds the pause that a plugin may ask for.
const maxWait = time.Hour

// A hostedSink is a plugin, as the gateway sees a sink.
type hostedSink struct {
	*host
	stream protocol.Plugin_SendClient
	cut    context.CancelFunc // ends the stream
	tied   sync.Once          // the stream to the context of Send
	ended  chan struct{}      // closed when the stream has, and err says why
	err    error

	mu      sync.Mutex
	flights map[uint64]*flight
}

// A flight is the part of a batch that went in one message, until it is wholly answered.
type flight struct {
	answer   plugins.Answer
	offset   int // within the gateway's batch
	answered []bool
	left     int
}

// Open starts the program.
func (c *SinkConfig) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	h, err := c.start(ctx, env, protocol.Role_ROLE_SINK)
	if err != nil {
		return nil, err
	}
	sending, cut := context.WithCancel(h.ctx)
	s := &hostedSink{host: h, cut: cut, ended: make(chan struct{}), flights: map[uint64]*flight{}}
	defer context.AfterFunc(ctx, cut)()
	if s.stream, err = h.rpc.Send(sending); err != nil {
		defer h.kill()
		return nil, h.explain("Send", err)
	}
	h.running.Go(func() {
		defer close(s.ended)
		if s.err = s.readAnswers(); sending.Err() == nil {
			s.err = h.fail(s.err)
		}
	})
	return s, nil
}

// Send returns once the batch is on its way. The answers follow.
func (s *hostedSink) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	if err := cmp.Or(context.Cause(s.ctx), ctx.Err()); err != nil {
		return err
	}
	s.tied.Do(func() {
		stop := context.AfterFunc(ctx, s.cut)
		context.AfterFunc(s.ctx, func() { stop() })
	})
	for offset := 0; offset < len(batch); {
		// An id that cannot be guessed keeps a plugin from confirming what it has not yet read.
		part := &wireBatch{id: rand.Uint64(), envelopes: firstMessage(batch[offset:])}
		n := len(part.envelopes)
		s.mu.Lock()
		s.flights[part.id] = &flight{answer: answer, offset: offset, answered: make([]bool, n), left: n}
		s.mu.Unlock()
		if err := s.stream.SendMsg(part); err != nil {
			<-s.ended // only the reading side learns the reason
			return s.err
		}
		offset += n
	}
	return nil
}

func (s *hostedSink) readAnswers() error {
	for {
		message, err := s.stream.Recv()
		if err != nil {
			return s.explain("Send", err)
		}
		if err := s.settle(message.GetAnswers()); err != nil {
			return fmt.Errorf("the plugin broke the protocol: %w", err)
		}
	}
}

// settle passes answers on, unless any of them is nonsense: then none can be believed.
func (s *hostedSink) settle(answers []*protocol.Answer) error {
	flights, err := s.land(answers)
	if err != nil {
		return err
	}
	for i, a := range answers {
		f, verdict := flights[i], s.verdict(a)
		for index := range int(a.GetCount()) {
			f.answer(f.offset+int(a.GetIndex())+index, verdict)
		}
	}
	return nil
}

// land checks answers against what is in flight, and returns the flight of each.
func (s *hostedSink) land(answers []*protocol.Answer) ([]*flight, error) {
	if len(answers) == 0 {
		return nil, errors.New("it sent a list of answers that is empty")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	flights := make([]*flight, len(answers))
	for i, a := range answers {
		f, from, to := s.flights[a.GetBatch()], uint64(a.GetIndex()), uint64(a.GetIndex())+uint64(a.GetCount())
		switch {
		case f == nil:
			return nil, fmt.Errorf("it answered for a bulletin that it was not sent, or had answered for: no batch %d awaits answers", a.GetBatch())
		case to > uint64(len(f.answered)):
			return nil, fmt.Errorf("it answered for a bulletin that it was not sent: index %d of a batch of %d", to-1, len(f.answered))
		case to == from:
			return nil, errors.New("it gave an answer with a count of 0")
		case a.GetVerdict() < protocol.Verdict_VERDICT_CONFIRMED || a.GetVerdict() > protocol.Verdict_VERDICT_BROKEN:
			return nil, fmt.Errorf("it gave an answer whose verdict, %d, means nothing", a.GetVerdict())
		}
		for index := from; index < to; index++ {
			if f.answered[index] {
				return nil, fmt.Errorf("it answered twice for one bulletin: index %d of a batch of %d", index, len(f.answered))
			}
			f.answered[index] = true
		}
		if f.left -= int(a.GetCount()); f.left == 0 {
			delete(s.flights, a.GetBatch())
		}
		flights[i] = f
	}
	return flights, nil
}

func (s *hostedSink) verdict(a *protocol.Answer) error {
	if a.GetVerdict() == protocol.Verdict_VERDICT_CONFIRMED {
		return nil
	}
	reason := errors.New(cmp.Or(s.output.clean(a.GetReason()), "the plugin gave no reason"))
	if a.GetVerdict() == protocol.Verdict_VERDICT_BROKEN {
		return reason
	}
	wait := min(time.Duration(a.GetWaitMs())*time.Millisecond, maxWait)
	return &plugins.Refusal{Err: reason, Final: a.GetVerdict() == protocol.Verdict_VERDICT_NEVER, Wait: wait}
}

// Receive implements plugins.CommandSource.
func (s *hostedSink) Receive(ctx context.Context, take func(plugins.Command) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.rpc.Receive(ctx)
	for err == nil {
		var c *protocol.Command
		if c, err = stream.Recv(); err != nil {
			break
		}
		if err := take(plugins.Command{Body: clip(c.GetBody()), Headers: c.GetHeaders(), Station: c.GetStation(), Origin: c.GetOrigin()}); err != nil {
			return err
		}
		_ = stream.Send(&protocol.Empty{}) // the next Recv says why it failed
	}
	return s.explain("Receive", err)
}

// clip keeps enough of a command to show that it is too long.
func clip(command []byte) []byte { return command[:min(len(command), plugins.MaxCommand+1)] }
