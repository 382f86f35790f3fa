package external

import (
	"context"
	"errors"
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
				if err := sendBatch(ctx, sink, batch, out); err != nil {
					cancel(err)
				}
			}
		}
		return context.Cause(ctx)
	})
}

// sendBatch passes a batch to the sink and withdraws attempts, both as the gateway does for a built-in sink.
// The gateway's own word of a withdrawal would come too late to keep the order.
func sendBatch(ctx context.Context, sink plugins.Sink, batch *protocol.EnvelopeBatch, out *answerQueue) error {
	all := batch.Envelopes
	for next := 0; next < len(all); {
		first := next
		if all[first].Withdrawn() {
			out.add(batch.ID, uint32(first), plugins.ErrWithdrawn)
			next++
			continue
		}
		for next++; next < len(all) && !all[next].Withdrawn(); {
			next++
		}
		part := all[first:next:next]
		err := sink.Send(ctx, part, func(i int, err error) {
			// The refusal is queued first, so that it reaches the gateway before the answers that it causes.
			out.add(batch.ID, uint32(first+i), err)
			plugins.WithdrawIfRefused(part, i, err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// attempts holds, by number, the attempts that the gateway has not ended.
type attempts map[uint64]*plugins.Attempt

// attach gives each envelope of a batch its attempt, and then withdraws and forgets those that have ended.
func (known attempts) attach(batch *protocol.EnvelopeBatch) {
	for i, number := range batch.Attempts {
		if number != 0 && known[number] == nil {
			known[number] = new(plugins.Attempt)
		}
		batch.Envelopes[i].Attempt = known[number]
	}
	for _, number := range batch.Ended {
		if attempt := known[number]; attempt != nil {
			attempt.Withdraw()
			delete(known, number)
		}
	}
}

func readBatches(ctx context.Context, stream protocol.Plugin_SendServer, batches chan<- *protocol.EnvelopeBatch) error {
	for known := (attempts{}); ; {
		batch := new(protocol.EnvelopeBatch)
		if err := stream.RecvMsg(batch); err != nil {
			return err
		}
		known.attach(batch)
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
func (q *answerQueue) add(batch uint64, index uint32, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.answers); n > 0 && err == nil {
		last := q.answers[n-1]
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
	if later := protocol.EncodeRefusal(err); later != nil {
		answer.Verdict, answer.WaitMs, answer.Withdrawn = protocol.Verdict_VERDICT_LATER, later.GetWaitMs(), errors.Is(err, plugins.ErrWithdrawn)
	} else if plugins.AsRefusal(err) != nil {
		answer.Verdict = protocol.Verdict_VERDICT_NEVER
	}
	q.answers = append(q.answers, answer)
	q.changed.raise()
}

// drain sends answers as they come, and once more when ctx ends, so that as little as possible repeats.
func (q *answerQueue) drain(ctx context.Context, stream protocol.Plugin_SendServer) error {
	for last := false; !last; {
		select {
		case <-q.changed:
		case <-ctx.Done():
			last = true
		}
		q.mu.Lock()
		answers := q.answers
		q.answers = nil
		q.mu.Unlock()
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
