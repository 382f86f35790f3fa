package kafka

import (
	"context"
	"math"
	"sync/atomic"
	"time"
)

// fenceTime covers the batches that the gateway chose before it heard of a refusal.
const fenceTime = time.Second

// A lane is the records on their way to one topic. After a refusal the client would go on with the
// next record, out of order; so the first refusal fences the lane, which refuses all that follows
// until it has emptied and a new one replaces it.
type lane struct {
	topic  string
	ctx    context.Context // its cause is the answer to everything behind the fence
	cancel context.CancelCauseFunc
	fenced atomic.Pointer[time.Time]

	inFlight atomic.Int64 // bytes
	room     atomic.Int64 // for bytes in flight; no limit until the broker has refused a batch for its size
	left     chan struct{}
}

func newLane(ctx context.Context, topic string, previous *lane) *lane {
	l := &lane{topic: topic, left: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.room.Store(math.MaxInt64)
	if previous != nil {
		l.room.Store(previous.room.Load())
	}
	return l
}

// enter waits for room, calling kick before it does. A record that takes all the room travels alone,
// so that a refusal of it is about it.
func (l *lane) enter(size int64, kick func()) (alone bool, err error) {
	for l.ctx.Err() == nil {
		room := l.room.Load()
		if inFlight := l.inFlight.Load(); inFlight == 0 || inFlight+size <= room {
			l.inFlight.Add(size)
			return size >= room, nil
		}
		kick()
		select {
		case <-l.left:
		case <-l.ctx.Done():
		}
	}
	return false, context.Cause(l.ctx)
}

func (l *lane) leave(size int64) {
	if l.inFlight.Add(-size) == 0 { // waiting for them all keeps batches large
		select {
		case l.left <- struct{}{}:
		default:
		}
	}
}

// narrow halves what may be in flight. That was more than the broker's limit, so room stays above
// half of the limit.
func (l *lane) narrow() { l.room.Store(l.inFlight.Load() / 2) }

// fence returns its argument.
func (l *lane) fence(answer error) error {
	l.fenced.Store(new(time.Now()))
	l.cancel(answer)
	return answer
}

func (l *lane) spent() bool {
	since := l.fenced.Load()
	return since != nil && l.inFlight.Load() == 0 && time.Since(*since) >= fenceTime
}
