package serial

import (
	"context"
	"fmt"
	"sync"
	"time"

	"stationgate/plugins"
)

const (
	// queueLimit is what may wait behind the batch that is being accepted: some hours of a whole station.
	queueLimit = 4 << 20
	// bulletinOverhead is what a bulletin takes beside its body, so that tiny ones are bounded too.
	bulletinOverhead = 256
	// stalledAfter is how long a sync may take before a full queue drops bulletins rather than wait. A real
	// port takes minutes to fill the queue. A socket that is faster than the disk is only slowed down.
	stalledAfter = 10 * time.Second
)

// queue carries bulletins from the reader to the spool.
type queue struct {
	monitor  plugins.Monitor
	patience time.Duration
	ready    chan struct{} // signals that something waits; closed once the reader has ended

	mu              sync.Mutex
	waiting         []plugins.Bulletin
	positions       []plugins.Position // to be stored with them
	size            int
	added, accepted uint64
	taken           time.Time // when the batch under way was taken
	moved           sync.Cond // signals that a batch was taken or accepted
}

func newQueue(monitor plugins.Monitor) *queue {
	q := &queue{monitor: monitor, patience: stalledAfter, ready: make(chan struct{}, 1), taken: time.Now()}
	q.moved.L = &q.mu
	return q
}

// add queues a bulletin, or counts it as lost. Call wake after adding all that are ready.
func (q *queue) add(ctx context.Context, b plugins.Bulletin) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size >= queueLimit {
		q.wake()
		ctx, cancel := context.WithDeadline(ctx, q.taken.Add(q.patience))
		defer cancel()
		if !q.await(ctx, func() bool { return q.size < queueLimit }) {
			q.monitor.Count(plugins.CountLost, 1)
			return
		}
	}
	if len(q.waiting) == 0 && q.added == q.accepted {
		q.taken = time.Now() // an idle spool has not stalled, however old its last batch
	}
	q.waiting = append(q.waiting, b)
	q.size += len(b.Body) + bulletinOverhead
	q.added++
}

// setPosition queues the input's position, in place of any that still waits.
func (q *queue) setPosition(p plugins.Position) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.positions = []plugins.Position{p}
}

func (q *queue) wake() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// await waits until done returns true, or ctx ends. The caller holds mu, which is released meanwhile.
func (q *queue) await(ctx context.Context, done func() bool) bool {
	defer context.AfterFunc(ctx, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.moved.Broadcast()
	})()
	for !done() && ctx.Err() == nil {
		q.moved.Wait()
	}
	return done()
}

// awaitAccepted waits until all that was added so far is accepted.
func (q *queue) awaitAccepted(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if added := q.added; !q.await(ctx, func() bool { return q.accepted >= added }) {
		return context.Cause(ctx)
	}
	return nil
}

// swap counts the batch done as accepted, and returns all that waits. It reuses the memory of done.
func (q *queue) swap(done []plugins.Bulletin) (next []plugins.Bulletin, positions []plugins.Position) {
	clear(done)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.accepted += uint64(len(done))
	next, q.waiting, q.size, q.taken = q.waiting, done[:0], 0, time.Now()
	positions, q.positions = q.positions, nil
	q.moved.Broadcast()
	return next, positions
}

// run hands over whatever waits, until ready is closed. After a failure it calls stop, and tries
// once more with all that the reader has left.
func (q *queue) run(ctx context.Context, intake plugins.Intake, stop func(error)) error {
	var batch []plugins.Bulletin
	var positions []plugins.Position
	for open := true; open; {
		_, open = <-q.ready
		for batch, positions = q.swap(batch); len(batch)+len(positions) > 0; batch, positions = q.swap(batch) {
			if err := intake.Accept(ctx, batch, positions); err != nil {
				stop(fmt.Errorf("storing bulletins: %w", err))
				return q.flush(ctx, intake, batch, positions)
			}
		}
	}
	return nil
}

func (q *queue) flush(ctx context.Context, intake plugins.Intake, batch []plugins.Bulletin, positions []plugins.Position) error {
	for range q.ready { // Wait until the reader has ended.
	}
	rest, newer := q.swap(nil)
	if batch = append(batch, rest...); newer != nil {
		positions = newer
	}
	if err := intake.Accept(ctx, batch, positions); err != nil && len(batch) > 0 {
		q.monitor.Count(plugins.CountLost, len(batch))
		return fmt.Errorf("%d bulletins could not be stored: %w", len(batch), err)
	}
	return nil
}
