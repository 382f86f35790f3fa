package kafka

import (
	"context"
	"math"
	"sync/atomic"
	"time"
)

// fenceTime covers the batches that the gateway chose before it heard of a refusal.
const fenceTime = time.Second

// A topicQueue tracks the records on their way to one topic. After a refusal the client would go on with the
// next record, out of order. So the first refusal fences the queue: it refuses all further records, until it
// has emptied and a new queue replaces it.
type topicQueue struct {
	topic  string
	ctx    context.Context // ends at the fence; its cause is the answer for all further records
	cancel context.CancelCauseFunc
	fenced atomic.Pointer[time.Time]

	inFlight atomic.Int64 // bytes
	limit    atomic.Int64 // on bytes in flight; there is none until the broker has refused a batch for its size
	emptied  chan struct{}
}

func newTopicQueue(ctx context.Context, topic string, previous *topicQueue) *topicQueue {
	q := &topicQueue{topic: topic, emptied: make(chan struct{}, 1)}
	q.ctx, q.cancel = context.WithCancelCause(ctx)
	q.limit.Store(math.MaxInt64)
	if previous != nil {
		q.limit.Store(previous.limit.Load())
	}
	return q
}

// reserve waits until size more bytes may be in flight, and calls flush before it waits. alone says that the
// record takes up the whole limit, so that a refusal can only be about this record.
func (q *topicQueue) reserve(size int64, flush func()) (alone bool, err error) {
	for q.ctx.Err() == nil {
		limit := q.limit.Load()
		if inFlight := q.inFlight.Load(); inFlight == 0 || inFlight+size <= limit {
			q.inFlight.Add(size)
			return size >= limit, nil
		}
		flush()
		select {
		case <-q.emptied:
		case <-q.ctx.Done():
		}
	}
	return false, context.Cause(q.ctx)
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

// fence makes the queue give this answer for all further records, and returns the answer.
func (q *topicQueue) fence(answer error) error {
	q.fenced.Store(new(time.Now()))
	q.cancel(answer)
	return answer
}

// replaceable reports whether the queue is fenced, empty, and old enough for a new one to take over.
func (q *topicQueue) replaceable() bool {
	since := q.fenced.Load()
	return since != nil && q.inFlight.Load() == 0 && time.Since(*since) >= fenceTime
}
