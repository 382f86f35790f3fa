package spool

import (
	"slices"
	"sync/atomic"
)

// repeats is the duplicate check. The segments hold every record's ID, by time; this is the part
// of them that is in memory: whole hours, loaded as records for them arrive. Spool.writing guards it.
type repeats struct {
	ids   map[ID]struct{}
	hours map[uint64]bool
	limit int // forget everything beyond this many; 0 until the first commit after that

	stale atomic.Bool // records have been lost or given up, and may be handed in again
}

const (
	usualIDs = 10_000
	mostIDs  = 500_000 // past this, older records of the hours in use go unchecked
)

func (r *repeats) reset() { r.ids, r.hours, r.limit = map[ID]struct{}{}, map[uint64]bool{}, 0 }

// Recheck makes the duplicate check forget the records that have been given up for every sink.
func (s *Spool) Recheck() { s.repeats.stale.Store(true) }

// trim runs between commits. The limit follows what one commit needs, or a crowded hour would be
// loaded again for each.
func (r *repeats) trim() {
	if r.stale.Swap(false) {
		r.reset()
		return
	}
	if r.limit == 0 {
		r.limit = max(usualIDs, 2*len(r.ids))
	}
	if len(r.ids) > r.limit {
		clear(r.ids)
		clear(r.hours)
		r.limit = 0
	}
}

// isRepeat reports whether a Unique record is already stored, and remembers it if not.
func (s *Spool) isRepeat(rec *Record) bool {
	hour := hourOf(rec.Time)
	if !s.repeats.hours[hour] {
		if !rec.Unique {
			return false
		}
		s.loadHour(hour)
	}
	before := len(s.repeats.ids)
	s.repeats.ids[rec.ID] = struct{}{}
	return rec.Unique && len(s.repeats.ids) == before
}

// loadHour passes over what it cannot read: to send a record twice is the safe mistake.
func (s *Spool) loadHour(hour uint64) {
	s.repeats.hours[hour] = true
	var segments []*segment
	s.mu.Lock()
	for _, seg := range slices.Backward(s.segments) {
		if seg.hours.has(hour) {
			segments = append(segments, seg)
		}
	}
	s.mu.Unlock()
	for _, seg := range segments {
		_ = persist(func() error { return s.loadIDs(seg, hour) })
	}
}

func (s *Spool) loadIDs(seg *segment, hour uint64) error {
	v, err := s.view(seg)
	if err != nil {
		return err
	}
	var buf []byte
	// Only the holder of Spool.writing adds to an index, so this needs no other lock.
	for _, ref := range slices.Backward(v.index.blocks) {
		if hourOf(ref.from) > hour || hourOf(ref.to) < hour || len(s.repeats.ids) >= mostIDs {
			continue
		}
		b, err := s.block(v, ref.location, &buf)
		if err != nil {
			return err
		}
		s.mu.Lock()
		for i, k := range b.keys {
			if hourOf(k.time) == hour && slices.ContainsFunc(b.places, func(at place) bool {
				return !s.head.queue(Queue{at.sink, b.kind}).givenUp.has(at.index + uint64(i))
			}) {
				s.repeats.ids[k.id] = struct{}{}
			}
		}
		s.mu.Unlock()
	}
	return nil
}
