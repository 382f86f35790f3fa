package files

import (
	"context"
	"slices"

	"stationgate/plugins"
)

// batch is what the next call to the intake will hand over.
type batch struct {
	bulletins []plugins.Bulletin
	positions []plugins.Position
	bodies    []byte
}

// A batch costs two syncs. Its size therefore sets the rate on a slow card, and also the peak of memory.
const (
	batchBytes = 2 << 20
	batchItems = 4096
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

// commit returns once the batch is in the spool, and leaves it empty.
func (r *reader) commit(ctx context.Context) error {
	b := r.batch
	if len(b.bulletins)+len(b.positions) == 0 {
		return nil
	}
	r.batch = batch{bulletins: b.bulletins[:0], bodies: b.bodies[:0]}
	r.watchdog.disarm() // Waiting for a full spool must not pass for a hung share.
	return r.intake.Accept(ctx, b.bulletins, b.positions)
}

func (r *reader) commitIfFull(ctx context.Context) error {
	if !r.batch.full() {
		return nil
	}
	return r.commit(ctx)
}

// flush commits all that was read, and then moves or deletes the sources that are due.
func (r *reader) flush(ctx context.Context) error {
	if err := r.commit(ctx); err != nil {
		return err
	}
	r.batch = batch{} // An idle input keeps no buffers.
	r.removeSent()
	return r.commit(ctx)
}
