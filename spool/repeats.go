package spool

import (
	"slices"
	"sync/atomic"
)

// repeats is the duplicate check. The segments hold every record's ID, by time; this is the part
// of them that is in memory: whole hours, loaded as records for them arrive. Spool.writing guards it.
type repeats struct {
	ids   map[ID]uint32 // the sinks that each is stored for, as an index into sinks
	sinks [][]string    // the first is empty
	hours map[uint64]bool
	limit int // forget everything beyond this many; 0 until the first commit after that

	stale atomic.Bool // records have been lost or given up, and may be handed in again
}

const (
	usualIDs = 10_000
	mostIDs  = 500_000 // past this, older records of the hours in use go unchecked
)

func (r *repeats) reset() {
	r.ids, r.sinks, r.hours, r.limit = map[ID]uint32{}, [][]string{nil}, map[uint64]bool{}, 0
}

// add notes that a record is stored for some sinks, and returns those for which it was not before.
func (r *repeats) add(id ID, sinks []string) (lacking []string) {
	had, all := r.sinks[r.ids[id]], sinks
	if lacking = sinks; len(had) > 0 {
		lacking = slices.DeleteFunc(slices.Clone(sinks), func(sink string) bool { return slices.Contains(had, sink) })
		all = slices.Concat(had, lacking)
	}
	i := slices.IndexFunc(r.sinks, func(set []string) bool { return slices.Equal(set, all) })
	if i < 0 {
		i, r.sinks = len(r.sinks), append(r.sinks, slices.Clone(all))
	}
	r.ids[id] = uint32(i)
	return lacking
}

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

// withoutRepeats returns the record for those of its sinks that do not have it yet, or nil if all do.
func (s *Spool) withoutRepeats(rec *Record) *Record {
	hour := hourOf(rec.Time)
	if !s.repeats.hours[hour] {
		if !rec.Unique {
			return rec
		}
		s.loadHour(hour)
	}
	switch lacking := s.repeats.add(rec.ID, rec.Sinks); {
	case !rec.Unique || len(lacking) == len(rec.Sinks):
		return rec
	case len(lacking) == 0:
		return nil
	default:
		rest := *rec // the caller's record stays whole, in case this commit fails
		rest.Sinks = lacking
		return &rest
	}
}

// Has reports whether a record with this ID and Time is stored.
func (s *Spool) Has(id ID, time int64) bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.repeats.trim(); !s.closed && !s.repeats.hours[hourOf(time)] {
		s.loadHour(hourOf(time))
	}
	return s.repeats.ids[id] > 0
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
		var sinks []string
		for _, at := range b.places {
			sinks = append(sinks, at.sink)
		}
		s.mu.Lock()
		for i, k := range b.keys {
			if hourOf(k.time) == hour && slices.ContainsFunc(b.places, func(at place) bool {
				return !s.head.queue(Queue{at.sink, b.kind}).givenUp.has(at.index + uint64(i))
			}) {
				s.repeats.add(k.id, sinks)
			}
		}
		s.mu.Unlock()
	}
	return nil
}
