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
		out := &answerQueue{changed: newSignal()}
		var answering sync.WaitGroup
		answering.Go(func() { cancel(out.drain(ctx, stream)) })
		defer answering.Wait()
		defer cancel(nil) // This runs before the wait, which would otherwise turn a panic into a hang.

		batches := make(chan *protocol.EnvelopeBatch, 1)
		go func() { cancel(readBatches(ctx, stream, batches)) }()
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case batch := <-batches:
				id := batch.ID
				if err := sink.Send(ctx, batch.Envelopes, func(i int, err error) { out.add(id, uint32(i), err) }); err != nil {
					cancel(err)
				}
			}
		}
		return context.Cause(ctx)
	})
}

func readBatches(ctx context.Context, stream protocol.Plugin_SendServer, batches chan<- *protocol.EnvelopeBatch) error {
	for {
		batch := new(protocol.EnvelopeBatch)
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

// An answerQueue holds the answers that are not yet sent. Confirmations of neighbouring envelopes share one
// entry.
type answerQueue struct {
	changed signal
	mu      sync.Mutex
	answers []*protocol.Answer
}

// add queues an answer. It checks nothing: the gateway does, and says what was wrong.
func (o *answerQueue) add(batch uint64, index uint32, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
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
		answer.Verdict, answer.Reason = protocol.Verdict_VERDICT_BROKEN, protocol.Text(reason[:min(len(reason), protocol.MaxLine)])
	}
	if refusal := plugins.AsRefusal(err); refusal != nil && refusal.Final {
		answer.Verdict = protocol.Verdict_VERDICT_NEVER
	} else if refusal != nil {
		answer.Verdict, answer.WaitMs = protocol.Verdict_VERDICT_LATER, uint32(min(max(refusal.Wait, 0), protocol.MaxWait).Milliseconds())
	}
	o.answers = append(o.answers, answer)
	o.changed.raise()
}

// drain sends answers as they come, and once more when ctx ends, so that as little as possible repeats.
func (o *answerQueue) drain(ctx context.Context, stream protocol.Plugin_SendServer) error {
	for last := false; !last; {
		select {
		case <-o.changed:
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
			command := &protocol.Command{Body: protocol.ClipCommand(c.Body), Headers: map[string]string{}, Station: protocol.Text(c.Station), Origin: protocol.Text(c.Origin)}
			for name, value := range c.Headers {
				command.Headers[protocol.Text(name)] = protocol.Text(value)
			}
			if err := stream.Send(command); err != nil {
				return err
			}
			_, err := stream.Recv()
			return err
		})
	})
}
