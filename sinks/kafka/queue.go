package kafka

import (
	"context"
	"math"
	"sync/atomic"
)

// A topicQueue tracks the records on their way to one topic. The client fails all that it holds behind a refused
// record, but reports that a moment later, and would send a record that it is given meanwhile. So a refusal ends
// ctx, which makes the client drop such records too.
type topicQueue struct {
	topic  string
	ctx    context.Context
	cancel context.CancelFunc

	inFlight atomic.Int64 // bytes
	limit    atomic.Int64 // on bytes in flight; there is none until the broker has refused a batch for its size
	emptied  chan struct{}
}

func newTopicQueue(ctx context.Context, topic string) *topicQueue {
	q := &topicQueue{topic: topic, emptied: make(chan struct{}, 1)}
	q.ctx, q.cancel = context.WithCancel(ctx)
	q.limit.Store(math.MaxInt64)
	return q
}

// reserve waits until size more bytes may be in flight, and after a refusal until all are answered. It calls flush
// before it waits. alone says that the record takes up the whole limit, so that a refusal can only be about it.
func (q *topicQueue) reserve(ctx context.Context, size int64, flush func()) (alone bool, err error) {
	for ctx.Err() == nil {
		limit, inFlight := q.limit.Load(), q.inFlight.Load()
		if inFlight == 0 && q.ctx.Err() != nil {
			q.ctx, q.cancel = context.WithCancel(ctx)
		}
		if q.ctx.Err() == nil && (inFlight == 0 || inFlight+size <= limit) {
			q.inFlight.Add(size)
			return size >= limit, nil
		}
		flush()
		select {
		case <-q.emptied:
		case <-ctx.Done():
		}
	}
	return false, ctx.Err()
}

func (q *topicQueue) release(size int64) {
	if q.inFlight.Add(-size) == 0 { // Waking reserve only when all are answered keeps batches large.
		select {
		case q.emptied <- struct{}{}:
		default:
		}
	}
}

// halveLimit allows half as many bytes in flight as there are now. The broker has just refused that many, so
// the limit stays above half of the broker's own.
func (q *topicQueue) halveLimit() { q.limit.Store(q.inFlight.Load() / 2) }
