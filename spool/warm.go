package spool

import (
	"slices"
	"time"
)

// warm is the newest blocks, as they were before packing. A cursor that keeps up
// takes them from here, and reads nothing back. Spool.mu guards it.
type warm struct {
	blocks []warmBlock // oldest first
	bytes  int
	wanted time.Time     // when a cursor last wanted a block, from here or from the disk
	room   chan struct{} // tells a waiting commit to look again
}

type warmBlock struct {
	*block
	*unpacked
}

const (
	bulkBytes = 256 << 10 // a batch of so much is a large one
	// With more than warmBytes to be taken, a large batch waits for up to warmWait. Past
	// mostWarm, the oldest blocks are left to be read from the disk.
	warmBytes, mostWarm = 3 << 20, 8 << 20
	warmWait            = 20 * time.Millisecond
	followedFor         = 100 * time.Millisecond
)

// followed reports whether any cursor is being read.
func (w *warm) followed() bool { return time.Since(w.wanted) < followedFor }

func (w *warm) add(b warmBlock) {
	w.blocks, w.bytes = append(w.blocks, b), w.bytes+b.size
	for w.bytes > mostWarm {
		w.remove(0).recycle()
	}
}

func (w *warm) remove(i int) warmBlock {
	b := w.blocks[i]
	w.blocks, w.bytes = slices.Delete(w.blocks, i, i+1), w.bytes-b.size
	return b
}

// cool frees what nobody has come for.
func (w *warm) cool() {
	if !w.followed() {
		w.blocks, w.bytes = nil, 0
	}
}

// takeWarm gives away the block of a queue's nth record. Any other sink reads it from the disk.
func (s *Spool) takeWarm(q Queue, n uint64) (warmBlock, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.warm
	w.wanted = time.Now()
	i := slices.IndexFunc(w.blocks, func(b warmBlock) bool {
		first, ok := b.indexIn(q.Sink)
		return ok && b.kind == q.Kind && first <= n && n < first+uint64(len(b.keys))
	})
	if i < 0 {
		return warmBlock{}, false
	}
	b := w.remove(i)
	if w.bytes <= warmBytes {
		select {
		case w.room <- struct{}{}:
		default:
		}
	}
	return b, true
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
