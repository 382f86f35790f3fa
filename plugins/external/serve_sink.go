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
				id := batch.id // an answer that is kept must not keep the batch
				if err := sink.Send(ctx, batch.envelopes, func(i int, err error) { out.add(id, i, err) }); err != nil {
					cancel(err)
				}
			}
		}
		return context.Cause(ctx)
	})
}

func readBatches(ctx context.Context, stream protocol.Plugin_SendServer, batches chan<- *wireBatch) error {
	for {
		batch := new(wireBatch)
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

// An outbox holds the answers that are not yet sent. A run of confirmations is one entry.
type outbox struct {
	news    bell
	mu      sync.Mutex
	answers []*protocol.Answer
}

// add checks nothing: the gateway does, and says what was wrong.
func (o *outbox) add(batch uint64, i int, err error) {
	index := uint32(i)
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
