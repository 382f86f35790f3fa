package spool

import (
	"errors"
	"slices"
)

// repeats is the duplicate check. The segments hold every record's ID, by time; this is the part
// of them that is in memory: whole hours, loaded as records for them arrive.
type repeats struct {
	ids   map[ID]uint32 // the sinks that each is stored for, as an index into sinks
	sinks [][]string    // the first is empty
	hours map[uint64]bool
	limit int // forget everything beyond this many; 0 until the first commit after that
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

// trim runs between commits. The limit follows what one commit needs, or a crowded hour would be
// loaded again for each.
func (r *repeats) trim(stale bool) {
	if stale || (r.limit > 0 && len(r.ids) > r.limit) {
		r.reset()
	} else if r.limit == 0 {
		r.limit = max(usualIDs, 2*len(r.ids))
	}
}

// withoutRepeats returns the record for those of its sinks that do not have it yet, or nil if all do.
func (w *writer) withoutRepeats(rec *Record) *Record {
	hour := hourOf(rec.Time)
	if rec.Series == 0 && !w.repeats.hours[hour] {
		if !rec.Unique {
			return rec
		}
		w.loadHour(rec.Time)
	}
	switch lacking := w.repeats.add(rec.ID, rec.Sinks); {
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
	w := s.writer.lock()
	defer s.writer.unlock()
	if w.repeats.trim(s.recheck.Swap(false)); !w.closed && !w.repeats.hours[hourOf(time)] {
		w.loadHour(time)
	}
	return w.repeats.ids[id] > 0
}

// loadHour loads the IDs of the hour that a time lies in, newest first. It passes over what it cannot
// read, because to send a record twice is the safe mistake.
func (w *writer) loadHour(time int64) {
	hour, errEnough := hourOf(time), errors.New("enough")
	w.repeats.hours[hour] = true
	search := Search{From: startOf(hour), To: startOf(hour+1) - 1, Descending: true}
	for _, seg := range slices.Backward(w.segments.choose(search)) {
		_ = w.segments.eachBlock(seg, search, anySeq, func(b *block) error {
			if len(w.repeats.ids) >= mostIDs {
				return errEnough
			}
			w.noteStored(b, func(k key) bool { return hourOf(k.time) == hour })
			return nil
		})
	}
}

// noteStored adds the chosen records of a block to the cache, but for those that were given up.
func (w *writer) noteStored(b *block, chosen func(key) bool) {
	var sinks []string
	for _, at := range b.places {
		sinks = append(sinks, at.sink)
	}
	for i, k := range b.keys {
		if !chosen(k) {
			continue
		}
		if standing := w.queues.standing(b, i); len(standing.Owed)+len(standing.Delivered) > 0 {
			w.repeats.add(k.id, sinks)
		}
	}
}
