package spool

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Limits says how much the spool may keep.
type Limits struct {
	Keep       time.Duration // how long delivered records stay
	Quota      int64         // 0 is none
	Reserve    int64         // free space that it leaves alone; 0 is 5% of the disk, up to 256 MiB
	DropOldest bool          // when full, delete undelivered records rather than refuse new ones

	// Expendable reports whether a held record may be deleted when there is no other room. Nil keeps all.
	Expendable func(Record) bool
}

const (
	minSegment = 64 << 10
	maxSegment = 16 << 20
)

// SetLimits changes the limits.
func (s *Spool) SetLimits(limits Limits) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits = limits
	s.tidySoon()
}

// segmentSize is small enough that unlinking one segment frees only a little of what is allowed.
func (s *Spool) segmentSize() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := min(maxSegment, s.diskSize/32)
	if s.limits.Quota > 0 {
		size = min(size, s.limits.Quota/16)
	}
	return max(size, minSegment)
}

// room returns how many more bytes the limits allow.
func (s *Spool) room() int64 {
	size, free, _ := s.folder.disk()
	if size == 0 {
		free = math.MaxInt64 // if the disk will not say, a write will
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	reserve := s.limits.Reserve
	if reserve == 0 {
		reserve = min(s.diskSize/20, 256<<20)
	}
	if s.limits.Quota > 0 {
		return min(free-reserve, s.limits.Quota-s.bytes)
	}
	return free - reserve
}

// resize needs mu.
func (s *Spool) resize(seg *segment, size int64) {
	s.bytes += size - seg.size
	seg.size = size
}

func isNoSpace(err error) bool {
	// bbolt flattens the errors of growing a file into text.
	return err != nil && (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || strings.Contains(err.Error(), unix.ENOSPC.Error()))
}

// makeRoom deletes, oldest first, until need bytes fit, and reports whether they do. Delivered records
// go first, then expendable ones, and then owed ones if the limits allow that. It needs writing.
func (s *Spool) makeRoom(need int64) bool {
	fits := func() bool { return s.room() >= need }
	ample := func() bool { _, _, inodes := s.folder.disk(); return inodes && fits() }
	if ample() {
		return true
	}
	s.reclaim(func(*segment) bool { return true }, ample)
	s.mu.Lock()
	limits := s.limits
	s.mu.Unlock()
	if limits.Expendable != nil {
		s.giveUp(need, ample, func(seg *segment, owed, held int64) bool {
			return held > 0 && !seg.keptHeld && (owed == 0 || (seg != s.active && !seg.compacted))
		}, func(seg *segment) { s.expend(seg, limits.Expendable) })
	}
	if limits.DropOldest {
		s.giveUp(need, fits, func(_ *segment, owed, _ int64) bool { return owed > 0 }, func(seg *segment) { s.retire(seg, limits.Expendable) })
	}
	return fits()
}

// giveUp frees the chosen segments until done. It needs writing.
func (s *Spool) giveUp(need int64, done func() bool, chosen func(seg *segment, owed, held int64) bool, free func(*segment)) {
	segments, size := s.choose(chosen)
	if s.room()+size < need {
		return // something else has filled the disk, and giving up all would gain nothing
	}
	for _, seg := range segments {
		if !done() {
			free(seg)
		}
	}
}

// expend frees the room of a segment's expendable records. It needs writing.
func (s *Spool) expend(seg *segment, expendable func(Record) bool) {
	s.mu.Lock()
	owed, _ := s.owedIn(seg)
	s.mu.Unlock()
	if owed == 0 {
		s.retire(seg, expendable)
	} else {
		_ = s.compact(seg, expendable) // the commit that wanted the room says that there is none
	}
}

// retire deletes a segment once its held records are safe, or given up. It needs writing.
func (s *Spool) retire(seg *segment, expendable func(Record) bool) {
	if s.carryHeld(seg, expendable) {
		s.evict(seg)
	}
}

// reclaim deletes the segments that are due and that owe no sink anything, until done. Their held
// records move to the newest. It needs writing, and calls due with mu held.
func (s *Spool) reclaim(due func(*segment) bool, done func() bool) {
	spent, _ := s.choose(func(seg *segment, owed, held int64) bool {
		return owed == 0 && (held < seg.records || (seg.records == 0 && seg != s.active)) && due(seg)
	})
	for _, seg := range spent {
		if !done() {
			s.retire(seg, nil)
		}
	}
}

// choose returns the chosen segments that no walk has pinned, and their size. It calls chosen with mu held.
func (s *Spool) choose(chosen func(seg *segment, owed, held int64) bool) (segments []*segment, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.segments {
		if owed, held := s.owedIn(seg); seg.pins == 0 && chosen(seg, owed, held) {
			segments, size = append(segments, seg), size+seg.size
		}
	}
	return segments, size
}

// owedIn needs mu.
func (s *Spool) owedIn(seg *segment) (toSinks, held int64) {
	for name, stored := range seg.queues {
		if n := s.head.queue(name).owed.within(stored).count(); name.Sink == Held {
			held += n
		} else {
			toSinks += n
		}
	}
	return toSinks, held
}

// carryHeld stores a segment's held records again, but for the expendable ones, which it gives up.
// It reports whether the segment should now be deleted. It needs writing.
func (s *Spool) carryHeld(seg *segment, expendable func(Record) bool) bool {
	s.mu.Lock()
	_, held := s.owedIn(seg)
	active, records := seg == s.active, seg.records
	s.mu.Unlock()
	if held == 0 {
		return true
	}
	var items, expended []Item
	var copies request
	search := everything(true)
	search.Sink = func(sink string) bool { return sink == Held }
	err := s.walkSegment(seg, search, &span{0, math.MaxUint64}, func(it Item, _ Standing) error {
		rec := it.Record()
		if rec.Sinks = []string{Held}; expendable != nil && expendable(rec) {
			expended = append(expended, it)
		} else {
			items, copies.Records = append(items, it), append(copies.Records, rec)
		}
		return nil
	})
	if err != nil {
		return false
	}
	if int64(len(copies.Records)) == records {
		s.mu.Lock()
		defer s.mu.Unlock()
		seg.keptHeld = expendable != nil && !active
		return false
	}
	if active {
		s.finish()
	}
	if len(copies.Records) > 0 && s.commit([]*request{&copies}) != nil {
		return false
	}
	s.Settle(Held, items, GivenUp)
	s.discard(expended)
	return true
}

// discard gives up held records, and counts them.
func (s *Spool) discard(items []Item) {
	if len(items) == 0 {
		return
	}
	s.Settle(Held, items, GivenUp)
	s.Recheck()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head.discarded += int64(len(items))
}

// evict deletes a segment, and counts what it still owed as dropped. It needs writing.
func (s *Spool) evict(seg *segment) {
	s.mu.Lock()
	active, folded := seg == s.active, seg.folded
	s.mu.Unlock()
	if active {
		s.finish()
	}
	if !folded && s.fold() != nil {
		return
	}
	s.mu.Lock()
	var dropped int64
	for name, stored := range seg.queues {
		dropped += s.head.queue(name).settle(stored, GivenUp)
	}
	s.head.dropped += dropped
	if dropped > 0 {
		s.Recheck()
	}
	s.unsaved += int(dropped)
	s.mu.Unlock()
	// If the head cannot be saved first, a crash just now makes these records look lost. That is
	// better than a full disk that stays full.
	_ = s.commit(nil)

	s.mu.Lock()
	seg.evicted, seg.index = true, nil
	s.resize(seg, 0)
	s.segments = slices.DeleteFunc(s.segments, func(other *segment) bool { return other == seg })
	s.unlisted = append(s.unlisted, seg.id)
	for name, stored := range seg.queues {
		for _, r := range stored {
			s.head.queue(name).givenUp.remove(r)
		}
	}
	s.announce()
	s.mu.Unlock()
	if !seg.onlyCopy {
		_ = s.folder.Remove(seg.name) // if it stays, the next start finds nothing owed in it, and tries again
	}
}

// Usage is how much the spool holds, and what has gone wrong with it.
type Usage struct {
	Records   int64
	Bytes     int64
	Room      int64   // what undelivered records could still fill
	Rate      float64 // bytes a second, over the time that the stored records span; 0 if that is short
	Dropped   int64   // by Limits.DropOldest, counting each sink's
	Lost      int64   // to damage, counting each sink's
	Discarded int64   // held records that were expendable
}

// Usage costs nothing on disk.
func (s *Spool) Usage() Usage {
	u := Usage{Room: s.room()}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.Bytes, u.Dropped, u.Lost, u.Discarded = s.bytes, s.head.dropped, s.head.lost, s.head.discarded
	var span time.Duration
	for _, seg := range s.segments {
		if u.Records += seg.records; seg.records > 0 {
			span = max(span, s.Age()-seg.oldest)
		}
		if owed, held := s.owedIn(seg); owed == 0 {
			u.Room += seg.size - seg.size*held/max(seg.records, 1)
		}
	}
	if span > 10*time.Minute {
		u.Rate = float64(u.Bytes) / span.Seconds()
	}
	u.Room = max(u.Room, 0)
	return u
}
