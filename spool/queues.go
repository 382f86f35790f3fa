package spool

import (
	"sync"
	"sync/atomic"
	"time"
)

// A settled record is saved with the next commit, or after saveDelay, or once there are saveCount of them.
const saveDelay, saveCount = 500 * time.Millisecond, 4096

// queues owns the head, which says what each sink is owed. It reads and writes no file.
type queues struct {
	maintenance *schedule
	opened      time.Time
	recheck     atomic.Bool  // records have been lost or given up, and may be handed in again
	unsaved     atomic.Int64 // changes to the head since it was written
	// Until this Age, Settle asks for no early save. During an import the next commit is near anyway,
	// and extra ones would cost a slow card a quarter of its rate. After a failure they would fail too.
	postponedTo atomic.Int64
	saveWhole   atomic.Bool // a partial head would leave out some change

	mu   sync.Mutex
	head *head
}

func (qs *queues) postponeSave() { qs.postponedTo.Store(int64(qs.Age() + saveDelay)) }

// Age is a clock that never jumps and that goes on across restarts. It leaves out the time for
// which the machine was off.
func (qs *queues) Age() time.Duration { return qs.head.age + time.Since(qs.opened) }

// Recheck makes the duplicate check forget the records that have been given up for every sink.
func (qs *queues) Recheck() { qs.recheck.Store(true) }

// NextSeq returns the Seq that the next record will get.
func (qs *queues) NextSeq() uint64 { return qs.counters().seq }

func (qs *queues) counters() counters {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.counters
}

func (qs *queues) tail(q Queue) uint64 {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.queue(q).tail
}

// nextOwed returns the first run of indexes that a queue owes, from an index on.
func (qs *queues) nextOwed(q Queue, from uint64) (span, bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.queue(q).owed.next(from)
}

// countOwed returns how many of the indexes a queue owes.
func (qs *queues) countOwed(q Queue, indexes ...span) int64 {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.queue(q).owed.countWithin(indexes)
}

// standing returns where the ith record of a block stands with each of its sinks.
func (qs *queues) standing(b *block, i int) (standing Standing) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, at := range b.places {
		switch q, n := qs.head.queue(Queue{at.sink, b.kind}), at.index+uint64(i); {
		case q.owed.has(n):
			standing.Owed = append(standing.Owed, at.sink)
		case !q.givenUp.has(n):
			standing.Delivered = append(standing.Delivered, at.sink)
		}
	}
	return standing
}

// Backlog returns how many records each queue owes, leaving out the empty ones.
func (qs *queues) Backlog() map[Queue]int64 {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	backlog := map[Queue]int64{}
	for name, q := range qs.head.queues {
		if len(q.owed) > 0 {
			backlog[name] = q.owed.count()
		}
	}
	return backlog
}

// Kinds returns the kinds of which a sink is owed anything, appended to dst.
func (qs *queues) Kinds(dst []string, sink string) []string {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for name, q := range qs.head.queues {
		if name.Sink == sink && len(q.owed) > 0 {
			dst = append(dst, name.Kind)
		}
	}
	return dst
}

// Knows reports whether any stored record has been owed to a sink.
func (qs *queues) Knows(sink string) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for name, q := range qs.head.queues {
		if name.Sink == sink && q.tail > 0 {
			return true
		}
	}
	return false
}

// enqueue makes the records of a committed block owed.
func (qs *queues) enqueue(b *block) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	n := uint64(len(b.keys))
	qs.head.seq = b.seq + n
	for _, at := range b.places {
		qs.head.queue(Queue{at.sink, b.kind}).extend(at.index + n)
	}
}

// Outcome is how a record stops being owed.
type Outcome bool

// The outcomes.
const (
	Delivered Outcome = true
	GivenUp   Outcome = false
)

// Settle takes items off a sink's queues. Those that are not owed to it are passed over.
func (qs *queues) Settle(sink string, items []Item, outcome Outcome) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for len(items) > 0 {
		first, n := items[0], 1
		for n < len(items) && items[n].block == first.block && items[n].i == first.i+n {
			n++
		}
		items = items[n:]
		if start, ok := first.block.indexIn(sink); ok {
			lo := start + uint64(first.i)
			qs.unsaved.Add(qs.head.queue(Queue{sink, first.block.kind}).settle(spans{{lo, lo + uint64(n)}}, outcome))
		}
	}
	if n := qs.unsaved.Load(); n >= saveCount && int64(qs.Age()) > qs.postponedTo.Load() {
		qs.maintenance.within(0)
	} else if n > 0 {
		qs.maintenance.within(saveDelay)
	}
}

// update makes a change to the head, which the next commit saves.
func (qs *queues) update(change func(*head)) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	change(qs.head)
	qs.unsaved.Add(1)
}

// reconcile makes the head agree with the segments, and returns how many owed records are in none
// of them. Records that are newer than the head are owed.
func (qs *queues) reconcile(segments segmentList) (lost int64) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	stored := map[Queue]spans{}
	for _, seg := range segments {
		qs.head.seq = max(qs.head.seq, seg.endSeq)
		for name, indexes := range seg.queues {
			all := stored[name]
			for _, r := range indexes {
				all.add(r)
				qs.head.queue(name).extend(r.hi)
			}
			stored[name] = all
		}
	}
	for name, q := range qs.head.queues {
		before := q.owed.count()
		q.owed, q.givenUp = q.owed.within(stored[name]), q.givenUp.within(stored[name])
		lost += before - q.owed.count()
	}
	qs.head.lost += lost
	if qs.unsaved.Add(lost); lost > 0 {
		qs.saveWhole.Store(true)
	}
	return lost
}

// encodeHead returns the whole head as an entry that is yet to be sealed, for a segment with so many entries.
func (qs *queues) encodeHead(entries uint32) []byte {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.encode(entries, time.Since(qs.opened), false)
}

func (qs *queues) wantsPartialHead() bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return qs.head.isWorthSavingInPart()
}

// encodeForCommit is like encodeHead, but may give a partial head. If the commit fails, the caller
// must set saveWhole.
func (qs *queues) encodeForCommit(entries uint32, partial bool) (buf []byte, typ byte) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if !qs.saveWhole.Swap(false) && partial {
		return qs.head.encode(entries, time.Since(qs.opened), true), partialHeadEntry
	}
	for _, q := range qs.head.queues {
		q.newlySettled, q.newlyGivenUp = nil, nil
	}
	return qs.head.encode(entries, time.Since(qs.opened), false), headEntry
}
