package files

import (
	"context"
	"slices"

	"stationgate/plugins"
)

// batch is one call to the intake. The reader fills one while the intake syncs the other.
type batch struct {
	bulletins []plugins.Bulletin
	positions []plugins.Position
	bodies    []byte
}

// A batch costs two syncs, so on a card that takes 20 ms for each, its size sets the rate.
const (
	batchBytes = 4 << 20
	batchItems = 8192
	// A batch that gets this long takes its full size at once. Growing in steps leaves five times that as garbage.
	longBatch = 256
)

func (b *batch) add(bulletin plugins.Bulletin) {
	if len(b.bulletins) == longBatch {
		b.bulletins, b.bodies = slices.Grow(b.bulletins, batchItems-longBatch), slices.Grow(b.bodies, max(0, batchBytes+readSize-len(b.bodies)))
	}
	from := len(b.bodies)
	b.bodies = append(b.bodies, bulletin.Body...)
	bulletin.Body = b.bodies[from:len(b.bodies):len(b.bodies)]
	b.bulletins = append(b.bulletins, bulletin)
}

func (b *batch) put(key string, value []byte) {
	b.positions = append(b.positions, plugins.Position{Key: key, Value: value})
}

func (b *batch) full() bool {
	return len(b.bodies) >= batchBytes || max(len(b.bulletins), len(b.positions)) >= batchItems
}

func (r *reader) handOverIfFull(ctx context.Context) error {
	if !r.batch.full() {
		return nil
	}
	return r.handOver(ctx)
}

// handOver starts the intake on the batch, once it has finished with the one before.
func (r *reader) handOver(ctx context.Context) error {
	if err := r.await(); err != nil || len(r.batch.bulletins)+len(r.batch.positions) == 0 {
		return err
	}
	b, done := r.batch, make(chan error, 1)
	r.batch, r.spare, r.accepting = batch{bulletins: r.spare.bulletins[:0], bodies: r.spare.bodies[:0]}, b, done
	go func() { done <- r.intake.Accept(ctx, b.bulletins, b.positions) }()
	return nil
}

func (r *reader) await() error {
	if r.accepting == nil {
		return nil
	}
	r.watchdog.rest() // a full spool is not a hung share
	err := <-r.accepting
	r.accepting = nil
	return err
}

// flush returns once all that was read is accepted, and the sources that are due are moved or deleted.
func (r *reader) flush(ctx context.Context) error {
	for {
		if err := r.handOver(ctx); err != nil {
			return err
		}
		if err := r.await(); err != nil {
			return err
		}
		if r.removeSent(); len(r.batch.positions) == 0 {
			r.batch, r.spare = batch{}, batch{} // an idle input keeps no buffers
			return nil
		}
	}
}
