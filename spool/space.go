package spool

import (
	"errors"
	"math"
	"os"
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
	free := int64(math.MaxInt64) // if the disk will not say, a write will
	var disk unix.Statfs_t
	if unix.Fstatfs(int(s.lock.Fd()), &disk) == nil && disk.Blocks > 0 {
		free = int64(disk.Bavail) * int64(disk.Frsize) //nolint:unconvert // the types vary by architecture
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

// makeRoom deletes, oldest first, until need bytes fit, and reports whether they do. It needs writing.
func (s *Spool) makeRoom(need int64) bool {
	fits := func() bool { return s.room() >= need }
	if fits() {
		return true
	}
	s.reclaim(func(*segment) bool { return true }, fits)
	room := s.room()
	s.mu.Lock()
	var droppable []*segment
	for _, seg := range s.segments {
		if s.limits.DropOldest && seg.records > 0 && s.movable(seg) {
			droppable, room = append(droppable, seg), room+seg.size
		}
	}
	s.mu.Unlock()
	// If something else has filled the disk, dropping all would gain nothing.
	for _, seg := range droppable {
		if room >= need && !fits() && s.carryHeld(seg) == nil {
			s.evict(seg)
		}
	}
	return fits()
}

// reclaim deletes the segments that are due and that owe no sink anything, until done. It needs writing.
func (s *Spool) reclaim(due func(*segment) bool, done func() bool) {
	s.mu.Lock()
	var spent []*segment
	for _, seg := range s.segments {
		if owed, _ := s.owedIn(seg); due(seg) && owed == 0 && s.movable(seg) && (seg.records > 0 || seg != s.active) {
			spent = append(spent, seg)
		}
	}
	s.mu.Unlock()
	for _, seg := range spent {
		if done() {
			return
		}
		if s.carryHeld(seg) == nil {
			s.evict(seg)
		}
	}
}

// movable reports whether a segment has few enough held records for them to move to the newest.
// Without that, one bad frame a day would keep every segment for ever. It needs mu.
func (s *Spool) movable(seg *segment) bool {
	_, held := s.owedIn(seg)
	return held*4 <= seg.records && seg.pins == 0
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

// carryHeld stores a segment's held records again. It needs writing.
func (s *Spool) carryHeld(seg *segment) error {
	s.mu.Lock()
	_, held := s.owedIn(seg)
	active := seg == s.active
	s.mu.Unlock()
	if held == 0 {
		return nil
	}
	if active {
		s.finish()
	}
	var items []Item
	var copies request
	search := Search{From: math.MinInt64, To: math.MaxInt64, Owed: true, Sink: func(sink string) bool { return sink == Held }}
	err := s.walkSegment(seg, search, &span{0, math.MaxUint64}, func(it Item, _ Standing) error {
		rec := it.Record()
		rec.Sinks = []string{Held}
		items, copies.Records = append(items, it), append(copies.Records, rec)
		return nil
	})
	if err == nil {
		err = s.commit([]*request{&copies})
	}
	if err == nil {
		s.Settle(Held, items, GivenUp)
	}
	return err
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
		_ = os.Remove(seg.path) // if it stays, the next start finds nothing owed in it, and tries again
	}
}

// Usage is how much the spool holds, and what has gone wrong with it.
type Usage struct {
	Records int64
	Bytes   int64
	Room    int64   // what undelivered records could still fill
	Rate    float64 // bytes a second, over the time that the stored records span; 0 if that is short
	Dropped int64   // by Limits.DropOldest, counting each sink's
	Lost    int64   // to damage, counting each sink's
}

// Usage costs nothing on disk.
func (s *Spool) Usage() Usage {
	u := Usage{Room: s.room()}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.Bytes, u.Dropped, u.Lost = s.bytes, s.head.dropped, s.head.lost
	var span time.Duration
	for _, seg := range s.segments {
		if u.Records += seg.records; seg.records > 0 {
			span = max(span, s.Age()-seg.oldest)
		}
		if owed, held := s.owedIn(seg); owed+held == 0 {
			u.Room += seg.size
		}
	}
	if span > 10*time.Minute {
		u.Rate = float64(u.Bytes) / span.Seconds()
	}
	u.Room = max(u.Room, 0)
	return u
}
