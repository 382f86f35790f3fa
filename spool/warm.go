package spool

import (
	"slices"
	"time"
)

// warm is the newest blocks, as they were before packing. A cursor that keeps up takes them from
// here, and reads nothing back. Spool.mu guards it.
type warm struct {
	blocks []warmBlock // oldest first
	bytes  int
	wanted time.Time     // when a cursor last got a recent block, from here or from the disk
	room   chan struct{} // tells a waiting batch to look again
}

type warmBlock struct {
	*block
	*unpacked
}

const (
	bulkBytes = 256 << 10 // a batch of so much is a large one
	// With more than warmBytes to be taken, a large batch waits for up to warmWait. Past
	// mostWarm, the oldest blocks are left to be read from the disk.
	warmBytes, mostWarm = 3 << 20, 10 << 20
	warmWait            = 20 * time.Millisecond
	recentFor           = time.Second
	followedFor         = 100 * time.Millisecond
)

// followed reports whether a cursor is taking records about as they come.
func (w *warm) followed() bool { return time.Since(w.wanted) < followedFor }

func (w *warm) add(b warmBlock) {
	w.blocks, w.bytes = append(w.blocks, b), w.bytes+cap(b.buf)
	w.trim(b.age)
}

// trim lets go of what is too much, or at the spool's present age too old.
func (w *warm) trim(age time.Duration) {
	for len(w.blocks) > 0 && (w.bytes > mostWarm || age-w.blocks[0].age >= recentFor) {
		w.remove(0).recycle()
	}
}

func (w *warm) remove(i int) warmBlock {
	b := w.blocks[i]
	w.blocks, w.bytes = slices.Delete(w.blocks, i, i+1), w.bytes-cap(b.buf)
	return b
}

// take gives away the block of a queue's nth record. Any other sink reads it from the disk.
func (w *warm) take(q Queue, n uint64) (*block, *unpacked) {
	i := slices.IndexFunc(w.blocks, func(b warmBlock) bool {
		first, ok := b.indexIn(q.Sink)
		return ok && b.kind == q.Kind && first <= n && n < first+uint64(len(b.keys))
	})
	if i < 0 {
		return nil, nil
	}
	b := w.remove(i)
	if w.bytes <= warmBytes {
		select {
		case w.room <- struct{}{}:
		default:
		}
	}
	return b.block, b.unpacked
}

// fetch returns the block of a queue's nth record, from memory if it can.
func (s *Spool) fetch(q Queue, n uint64) (b *block, u *unpacked, err error) {
	s.mu.Lock()
	b, u = s.warm.take(q, n)
	s.mu.Unlock()
	if b == nil {
		if b, u, err = s.readBlock(q, n); err != nil {
			return nil, nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Age()-b.age < recentFor {
		s.warm.wanted = time.Now()
	}
	return b, u, nil
}

// yield lets the cursors catch up before a large batch is stored.
func (s *Spool) yield() {
	for deadline := time.After(warmWait); ; {
		s.mu.Lock()
		crowded := s.warm.bytes > warmBytes && s.warm.followed()
		s.mu.Unlock()
		if !crowded {
			return
		}
		select {
		case <-s.warm.room:
		case <-deadline:
			return
		}
	}
}
