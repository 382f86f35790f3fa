package external

import (
	"context"
	"slices"
	"sync"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
)

// Send decodes, sends and answers on three goroutines, so that none waits for another.
func (s *server) Send(stream protocol.Plugin_SendServer) error {
	return call(stream.Context(), s, func(ctx context.Context, sink plugins.Sink) error {
		ctx, cancel := context.WithCancelCause(ctx)
		out := &outbox{news: newBell()}
		var answering sync.WaitGroup
		answering.Go(func() { cancel(out.drain(ctx, stream)) })
		defer answering.Wait()
		defer cancel(nil) // before the wait, or a panic would become a hang

		batches := make(chan *wireBatch, 1)
		go func() { cancel(readBatches(ctx, stream, batches)) }()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case batch := <-batches:
				l := lend(batch)
				if err := sink.Send(ctx, batch.envelopes, func(i int, err error) { out.add(l, i, err) }); err != nil {
					cancel(err)
				}
				out.sent(l)
			}
		}
		return context.Cause(ctx)
	})
}

func readBatches(ctx context.Context, stream protocol.Plugin_SendServer, batches chan<- *wireBatch) error {
	for {
		batch := spareBatches.Get().(*wireBatch)
		if err := stream.RecvMsg(batch); err != nil {
			return err
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A loan is a batch in a sink's hands. Its memory is used again once Send has returned and all are
// answered, as a built-in sink's is. The outbox guards it.
type loan struct {
	id       uint64
	batch    *wireBatch
	answered []bool
	users    int // those not yet answered, and Send
}

var spareBatches = sync.Pool{New: func() any { return new(wireBatch) }}

func lend(b *wireBatch) *loan {
	return &loan{id: b.id, batch: b, answered: make([]bool, len(b.envelopes)), users: len(b.envelopes) + 1}
}

func (l *loan) release() {
	if l.users--; l.users == 0 {
		spareBatches.Put(l.batch)
		l.batch = nil
	}
}

// An outbox holds the answers that are not yet sent. A run of confirmations is one entry.
type outbox struct {
	news    bell
	mu      sync.Mutex
	answers []*protocol.Answer
}

// sent notes that Send has returned.
func (o *outbox) sent(l *loan) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l.release()
}

// add refuses nothing: the gateway does, and says what was wrong.
func (o *outbox) add(l *loan, i int, err error) {
	batch, index := l.id, uint32(i)
	o.mu.Lock()
	defer o.mu.Unlock()
	if i >= 0 && i < len(l.answered) && !l.answered[i] {
		l.answered[i] = true
		l.release()
	}
	if n := len(o.answers); n > 0 && err == nil {
		last := o.answers[n-1]
		if last.Batch == batch && last.Verdict == protocol.Verdict_VERDICT_CONFIRMED && last.Index+last.Count == index {
			last.Count++
			return
		}
	}
	answer := &protocol.Answer{Batch: batch, Index: index, Count: 1, Verdict: protocol.Verdict_VERDICT_CONFIRMED}
	if err != nil {
		reason := err.Error()
		answer.Verdict, answer.Reason = protocol.Verdict_VERDICT_BROKEN, text(reason[:min(len(reason), maxLine)])
	}
	if refusal := plugins.AsRefusal(err); refusal != nil && refusal.Final {
		answer.Verdict = protocol.Verdict_VERDICT_NEVER
	} else if refusal != nil {
		answer.Verdict, answer.WaitMs = protocol.Verdict_VERDICT_LATER, uint32(min(max(refusal.Wait, 0), maxWait).Milliseconds())
	}
	o.answers = append(o.answers, answer)
	o.news.ring()
}

// drain sends answers as they come, and once more when ctx ends, so that as little as possible repeats.
func (o *outbox) drain(ctx context.Context, stream protocol.Plugin_SendServer) error {
	for last := false; !last; {
		select {
		case <-o.news:
		case <-ctx.Done():
			last = true
		}
		o.mu.Lock()
		answers := o.answers
		o.answers = nil
		o.mu.Unlock()
		for chunk := range slices.Chunk(answers, 1024) {
			if err := stream.Send(&protocol.Answers{Answers: chunk}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *server) Receive(stream protocol.Plugin_ReceiveServer) error {
	return call(stream.Context(), s, func(ctx context.Context, source plugins.CommandSource) error {
		return source.Receive(ctx, func(c plugins.Command) error {
			command := &protocol.Command{Body: clip(c.Body), Headers: map[string]string{}, Station: text(c.Station), Origin: text(c.Origin)}
			for name, value := range c.Headers {
				command.Headers[text(name)] = text(value)
			}
			if err := stream.Send(command); err != nil {
				return err
			}
			_, err := stream.Recv()
			return err
		})
	})
}
