package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// A hostedSink is a plugin, as the gateway sees a sink.
type hostedSink struct {
	*instance
	stream    protocol.Plugin_SendClient
	endStream context.CancelFunc
	linkOnce  sync.Once     // makes the context of Send end the stream
	ended     chan struct{} // closed when the stream has ended; err then says why
	err       error

	mu       sync.Mutex
	messages map[uint64]*sentMessage
	attempts attemptTable
}

// A sentMessage is the part of a batch that went in one message. It is kept until it is wholly answered.
type sentMessage struct {
	answer    plugins.Answer
	offset    int // within the gateway's batch
	due       plugins.Outstanding
	envelopes []plugins.Envelope
}

// Open starts the program.
func (c *SinkConfig) Open(ctx context.Context, env plugins.Env) (plugins.Sink, error) {
	h, err := c.at(env.Endpoint).start(ctx, env, protocol.Role_ROLE_SINK)
	if err != nil {
		return nil, err
	}
	if env.Compress && !h.opened.GetEncoding() {
		return nil, errors.Join(errors.New("compress: this plugin cannot mark a body as compressed; remove the setting"), h.Close())
	}
	sending, endStream := context.WithCancel(h.ctx)
	s := &hostedSink{instance: h, endStream: endStream, ended: make(chan struct{}), messages: map[uint64]*sentMessage{}}
	s.attempts.open = map[*plugins.Attempt]*sentAttempt{}
	defer context.AfterFunc(ctx, endStream)()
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
	s.linkOnce.Do(func() {
		stop := context.AfterFunc(ctx, s.endStream)
		context.AfterFunc(s.ctx, func() { stop() })
	})
	for offset := 0; offset < len(batch); {
		// An id that cannot be guessed keeps a plugin from confirming what it has not yet read.
		part := &protocol.EnvelopeBatch{ID: rand.Uint64(), Envelopes: protocol.FirstMessage(batch[offset:])}
		n := len(part.Envelopes)
		s.mu.Lock()
		s.messages[part.ID] = &sentMessage{answer: answer, offset: offset, due: plugins.NewOutstanding(n), envelopes: part.Envelopes}
		s.attempts.number(part)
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
		if err := s.passOn(message.GetAnswers()); err != nil {
			return fmt.Errorf("the plugin broke the protocol: %w", err)
		}
	}
}

// passOn gives the answers to the gateway. If any of them is invalid, it gives none, since none can be
// trusted.
func (s *hostedSink) passOn(answers []*protocol.Answer) error {
	messages, verdicts, err := s.record(answers)
	if err != nil {
		return err
	}
	for i, a := range answers {
		for index := range int(a.GetCount()) {
			messages[i].answer(messages[i].offset+int(a.GetIndex())+index, verdicts[i])
		}
	}
	return nil
}

// record checks that the answers are due, marks them as given, and returns the message and the verdict of each.
func (s *hostedSink) record(answers []*protocol.Answer) (messages []*sentMessage, verdicts []error, err error) {
	if len(answers) == 0 {
		return nil, nil, errors.New("it sent a list of answers that is empty")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range answers {
		m := s.messages[a.GetBatch()]
		switch {
		case m == nil:
			return nil, nil, fmt.Errorf("it answered for a bulletin that it was not sent, or had answered for: no batch %d awaits answers", a.GetBatch())
		case a.GetCount() == 0:
			return nil, nil, errors.New("it gave an answer with a count of 0")
		case a.GetVerdict() < protocol.Verdict_VERDICT_CONFIRMED || a.GetVerdict() > protocol.Verdict_VERDICT_BROKEN:
			return nil, nil, fmt.Errorf("it gave an answer whose verdict, %d, means nothing", a.GetVerdict())
		}
		for n := range a.GetCount() {
			if err := m.due.Answer(int(a.GetIndex() + n)); err != nil {
				return nil, nil, err
			}
		}
		answered := m.envelopes[a.GetIndex():][:a.GetCount()]
		verdict := s.verdict(a, answered)
		for i := range answered {
			// Withdrawing under the lock keeps the next Send from giving a refused attempt a new number.
			plugins.WithdrawIfRefused(answered, i, verdict)
			s.attempts.answered(answered[i].Attempt)
		}
		if m.due.Len() == 0 {
			delete(s.messages, a.GetBatch())
		}
		messages, verdicts = append(messages, m), append(verdicts, verdict)
	}
	return messages, verdicts, nil
}

// verdict converts an answer. "Withdrawn" raises no alarm and causes no pause, so it is believed only if it is true.
func (s *hostedSink) verdict(a *protocol.Answer, answered []plugins.Envelope) error {
	if a.GetVerdict() == protocol.Verdict_VERDICT_CONFIRMED {
		return nil
	}
	reason := errors.New(cmp.Or(s.output.clean(a.GetReason()), "the plugin gave no reason"))
	switch {
	case a.GetVerdict() == protocol.Verdict_VERDICT_BROKEN:
		return reason
	case a.GetVerdict() == protocol.Verdict_VERDICT_NEVER:
		return plugins.Never(reason)
	case a.GetWithdrawn() && !slices.ContainsFunc(answered, func(e plugins.Envelope) bool { return !e.Withdrawn() }):
		return plugins.ErrWithdrawn
	}
	return protocol.DecodeRefusal(&protocol.Refusal{WaitMs: a.GetWaitMs()}, reason)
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
		if err := take(plugins.Command{Body: protocol.ClipCommand(c.GetBody()), Headers: c.GetHeaders(), Station: c.GetStation(), Origin: c.GetOrigin()}); err != nil {
			return err
		}
		_ = stream.Send(&protocol.Empty{}) // the next Recv says why it failed
	}
	return s.explain("Receive", err)
}

// attemptTable numbers the attempts that a plugin has envelopes of. An attempt is ended, at both ends, with
// the first batch after it is withdrawn or wholly answered. So the table grows only with what is in flight,
// however many streams there are.
type attemptTable struct {
	open map[*plugins.Attempt]*sentAttempt
	last uint64 // the highest number given
}

type sentAttempt struct {
	number uint64
	due    int // envelopes without an answer
}

// number fills in a batch's attempts, and those that end with it.
func (t *attemptTable) number(batch *protocol.EnvelopeBatch) {
	batch.Attempts = make([]uint64, len(batch.Envelopes))
	for i := range batch.Envelopes {
		attempt := batch.Envelopes[i].Attempt
		if attempt == nil {
			continue
		}
		sent := t.open[attempt]
		if sent == nil {
			t.last++
			sent = &sentAttempt{number: t.last}
			t.open[attempt] = sent
		}
		sent.due++
		batch.Attempts[i] = sent.number
	}
	for attempt, sent := range t.open {
		if sent.due <= 0 || attempt.Withdrawn() {
			batch.Ended = append(batch.Ended, sent.number)
			delete(t.open, attempt)
		}
	}
}

// answered counts an answer to an envelope of the attempt.
func (t *attemptTable) answered(attempt *plugins.Attempt) {
	if sent := t.open[attempt]; sent != nil {
		sent.due--
	}
}
