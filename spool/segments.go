package spool

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	bolt "go.etcd.io/bbolt"
)

// segments owns the list of segments and their indexes, and reads blocks from them.
type segments struct {
	folder      *folder
	queues      *queues
	state       *state
	maintenance *schedule
	codecs      codecs
	bytes       atomic.Int64 // the size of all segments

	large    exclusive[map[uint64]weak.Pointer[block]] // the large blocks that are in memory, by Seq
	scanning sync.Mutex                                // one scan at a time bounds their memory

	mu       sync.Mutex // never held while a segment is read
	all      segmentList
	uses     uint64             // counts the uses of indexes
	lastRead map[Queue]*segment // where the queue's next record most likely is
	changed  chan struct{}
}

// segmentList is segments, oldest first.
type segmentList []*segment

func newSegments(f *folder, qs *queues, st *state, maintenance *schedule) *segments {
	l := &segments{folder: f, queues: qs, state: st, maintenance: maintenance, codecs: newCodecs()}
	l.large.value, l.lastRead, l.changed = map[uint64]weak.Pointer[block]{}, map[Queue]*segment{}, make(chan struct{})
	return l
}

// Changed returns a channel that is closed when records have been stored or deleted. Take it before
// you look.
func (s *Spool) Changed() <-chan struct{} {
	s.segments.mu.Lock()
	defer s.segments.mu.Unlock()
	return s.segments.changed
}

// segmentStatus is a copy of what may change in a segment, with what it owes.
type segmentStatus struct {
	seg *segment
	summary
	size       int64
	owed, held int64 // records, counting each sink's
}

func (l *segments) status(seg *segment) segmentStatus {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := segmentStatus{seg: seg, summary: seg.summary, size: seg.size}
	for name, stored := range seg.queues {
		if n := l.queues.countOwed(name, stored...); name.Sink == Held {
			s.held += n
		} else {
			s.owed += n
		}
	}
	return s
}

// list returns the status of every segment, oldest first.
func (l *segments) list() (list []segmentStatus) {
	l.mu.Lock()
	all := slices.Clone(l.all)
	l.mu.Unlock()
	for _, seg := range all {
		list = append(list, l.status(seg))
	}
	return list
}

func (l *segments) add(seg *segment, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, seg)
	l.resize(seg, size)
}

func (l *segments) resize(seg *segment, size int64) {
	l.bytes.Add(size - seg.size)
	seg.size = size
}

// publish makes the entries of a commit known to readers.
func (l *segments) publish(seg *segment, entries []pending, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resize(seg, size)
	for _, e := range entries {
		if e.block != nil {
			seg.add(e.block)
			seg.index.add(e.block, location{number: seg.entries, size: uint32(len(e.buf))})
			l.queues.enqueue(e.block)
		}
		seg.entries++
	}
	if len(entries) > 0 {
		close(l.changed)
		l.changed = make(chan struct{})
	}
}

// detach takes the database from the active segment. From then on the segment is read as a plain file.
func (l *segments) detach(seg *segment) (db *bolt.DB) {
	l.mu.Lock()
	defer l.mu.Unlock()
	db, seg.db, seg.index = seg.db, nil, nil
	return db
}

// replace has create put another file, which holds what sum says, in the place of a finished segment's.
func (l *segments) replace(seg *segment, sum summary, create func() error) error {
	l.scanning.Lock() // A scan would take the records that are left out for damage.
	defer l.scanning.Unlock()
	if err := create(); err != nil {
		return err
	}
	size := l.folder.usedBy(seg.name)
	l.mu.Lock()
	defer l.mu.Unlock()
	seg.summary, seg.index = sum, nil
	l.resize(seg, size)
	l.state.setSummary(seg.id, sum.encode())
	l.queues.reconcile(l.all)
	return nil
}

// remove deletes a finished segment that owes nothing.
func (l *segments) remove(seg *segment) {
	l.mu.Lock()
	seg.removed, seg.index = true, nil
	l.resize(seg, 0)
	l.all = slices.DeleteFunc(l.all, func(other *segment) bool { return other == seg })
	l.state.setSummary(seg.id, nil)
	l.queues.reconcile(l.all)
	close(l.changed)
	l.changed = make(chan struct{})
	l.mu.Unlock()
	if !seg.onlyCopy {
		_ = l.folder.Remove(seg.name) // If it stays, the next start finds nothing owed in it, and tries again.
	}
}

// containing returns the segment of a queue's nth record, or nil.
func (l *segments) containing(q Queue, n uint64) *segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	if seg := l.lastRead[q]; seg != nil && !seg.removed && seg.queues[q].has(n) {
		return seg
	}
	for _, seg := range slices.Backward(l.all) {
		if seg.queues[q].has(n) {
			l.lastRead[q] = seg
			return seg
		}
	}
	return nil
}

// cachedBlocks bounds the indexes in memory, at some 80 bytes a block.
const cachedBlocks = 30_000

// cacheIndex keeps an index, and drops the least recently used ones.
func (list segmentList) cacheIndex(seg *segment, x *index) {
	total := len(x.blocks)
	for _, other := range slices.SortedFunc(slices.Values(list), func(a, b *segment) int { return cmp.Compare(b.used, a.used) }) {
		if other.index != nil && other.db == nil {
			if total += len(other.index.blocks); total > cachedBlocks {
				other.index = nil
			}
		}
	}
	seg.index = x
}
