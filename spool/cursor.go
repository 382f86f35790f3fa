package spool

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Item is a stored record.
type Item struct {
	Data  []byte
	block *block
	i     int
}

// Seq is the record's number in the whole spool.
func (it Item) Seq() uint64 { return it.block.seq + uint64(it.i) }

// Age is what Spool.Age was when the record was stored.
func (it Item) Age() time.Duration { return it.block.age }

// Keep returns the item with Data that outlasts the visit in which it was given. Nobody may change that Data.
func (it Item) Keep() Item {
	it.Data = slices.Clone(it.Data)
	return it
}

// Record returns the item as it was appended, but owed to nobody.
func (it Item) Record() Record {
	k := it.block.keys[it.i]
	return Record{Kind: it.block.kind, ID: k.id, Time: k.time, Data: it.Data}
}

// Cursor hands out what a queue owes, each record once unless it is put back. It is for one goroutine.
type Cursor struct {
	spool *Spool
	queue Queue
	taken spans

	// The block that was last read, so that taking it in parts unpacks it once.
	block *block
	*unpacked
	first uint64
}

// Cursor returns a cursor that has taken nothing.
func (s *Spool) Cursor(q Queue) *Cursor { return &Cursor{spool: s, queue: q} }

// Tail returns the index that the queue's next record will get.
func (c *Cursor) Tail() uint64 {
	c.spool.mu.Lock()
	defer c.spool.mu.Unlock()
	return c.spool.head.queue(c.queue).tail
}

// Ready reports whether Take has anything to offer from that index on.
func (c *Cursor) Ready(from uint64) bool {
	_, ok := c.next(from)
	return ok
}

// next returns the first run that is owed and not taken.
func (c *Cursor) next(from uint64) (span, bool) {
	c.spool.mu.Lock()
	defer c.spool.mu.Unlock()
	owed := c.spool.head.queue(c.queue).owed
	for {
		run, ok := owed.next(from)
		taken, any := c.taken.next(run.lo)
		switch {
		case !ok || !any:
			return run, ok
		case taken.lo > run.lo:
			return span{run.lo, min(run.hi, taken.lo)}, true
		}
		from = taken.hi
	}
}

// Take offers records to want, oldest first from that index on, until it declines one.
// An item's Data lasts only until want returns.
func (c *Cursor) Take(from uint64, want func(Item) bool) error {
	for {
		run, ok := c.next(from)
		if !ok {
			return nil
		}
		if c.block == nil || run.lo < c.first || run.lo >= c.first+uint64(len(c.data)) {
			if err := persist(func() error { return c.load(from) }); err != nil {
				return err
			}
			continue
		}
		n, end := run.lo, min(run.hi, c.first+uint64(len(c.data)))
		for n < end && want(Item{c.data[n-c.first], c.block, int(n - c.first)}) {
			n++
		}
		c.taken.add(span{from, n}) // what lies between is taken or not owed, and one span is quicker to pass
		if n < end {
			return nil
		}
		if n == c.first+uint64(len(c.data)) {
			c.release()
		}
	}
}

func (c *Cursor) release() {
	if c.block != nil {
		c.recycle()
		c.block, c.unpacked = nil, nil
	}
}

// load gets the block of the next record, if there still is one.
func (c *Cursor) load(from uint64) (err error) {
	run, ok := c.next(from)
	if !ok {
		return nil
	}
	c.release()
	if c.block, c.unpacked, err = c.spool.fetch(c.queue, run.lo); err != nil {
		return err
	}
	c.first, _ = c.block.indexIn(c.queue.Sink)
	return nil
}

var readBuffers = sync.Pool{New: func() any { return new([]byte) }}

// readBlock reads the block of a queue's nth record from the disk.
func (s *Spool) readBlock(q Queue, n uint64) (*block, *unpacked, error) {
	v, ref, err := s.locate(q, n)
	if err != nil {
		return nil, nil, err
	}
	buf := readBuffers.Get().(*[]byte)
	defer readBuffers.Put(buf)
	b, err := s.block(v, ref.location, buf)
	if err != nil {
		return nil, nil, err
	}
	u := newUnpacked()
	if err := b.unpack(s.codecs, u); err != nil {
		return nil, nil, err
	}
	b.packed = nil
	return b, u, nil
}

// locate finds the block of a queue's nth record.
func (s *Spool) locate(q Queue, n uint64) (view, blockRef, error) {
	s.mu.Lock()
	seg := s.holder(q, n)
	s.mu.Unlock()
	if seg == nil {
		return view{}, blockRef{}, errMoved
	}
	v, err := s.view(seg)
	if err != nil {
		return view{}, blockRef{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ref, ok := v.index.find(q, n)
	if !ok {
		return view{}, blockRef{}, errMoved
	}
	return v, ref, nil
}

// holder returns the segment of a queue's nth record. It needs mu.
func (s *Spool) holder(q Queue, n uint64) *segment {
	if seg := s.lastHolder[q]; seg != nil && !seg.evicted && seg.queues[q].has(n) {
		return seg
	}
	for _, seg := range slices.Backward(s.segments) {
		if seg.queues[q].has(n) {
			s.lastHolder[q] = seg
			return seg
		}
	}
	return nil
}

// Outcome is how a record stops being owed.
type Outcome bool

// The outcomes.
const (
	Delivered Outcome = true
	GivenUp   Outcome = false
)

// Settle strikes items off a sink's queues. Those that are not owed to it are passed over.
func (s *Spool) Settle(sink string, items []Item, outcome Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(items) > 0 {
		first, n := items[0], 1
		for n < len(items) && items[n].block == first.block && items[n].i == first.i+n {
			n++
		}
		items = items[n:]
		if start, ok := first.block.indexIn(sink); ok {
			lo := start + uint64(first.i)
			s.head.queue(Queue{sink, first.block.kind}).settle(spans{{lo, lo + uint64(n)}}, outcome)
			s.unsaved += n
		}
	}
	s.saveSoon()
}

// settle returns how many of the indexes were owed.
func (q *queue) settle(indexes spans, outcome Outcome) int64 {
	owed := q.owed.within(indexes)
	for _, r := range owed {
		q.owed.remove(r)
		if outcome == GivenUp {
			q.givenUp.add(r)
		}
	}
	return owed.count()
}

// Backlog returns how many records each queue owes, leaving out the empty ones.
func (s *Spool) Backlog() map[Queue]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog := map[Queue]int64{}
	for name, q := range s.head.queues {
		if len(q.owed) > 0 {
			backlog[name] = q.owed.count()
		}
	}
	return backlog
}

// Kinds returns the kinds of which a sink is owed anything, appended to dst.
func (s *Spool) Kinds(dst []string, sink string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.head.queues {
		if name.Sink == sink && len(q.owed) > 0 {
			dst = append(dst, name.Kind)
		}
	}
	return dst
}

// Waited returns how long the oldest record that is owed to a sink has been stored.
func (s *Spool) Waited(sink string) (longest time.Duration) {
	// Only the oldest segment that owes it anything has to be read.
	firsts := map[Queue]uint64{}
	s.mu.Lock()
	for _, seg := range s.segments {
		for name := range maps.Keys(seg.queues) {
			if owed := s.head.queue(name).owed; name.Sink == sink && len(owed) > 0 && seg.queues[name].has(owed[0].lo) {
				firsts[name] = owed[0].lo
			}
		}
		if len(firsts) > 0 {
			break
		}
	}
	s.mu.Unlock()
	for name, n := range firsts {
		if _, ref, err := s.locate(name, n); err == nil {
			longest = max(longest, s.Age()-ref.age)
		}
	}
	return longest
}

// Knows reports whether any stored record has been owed to a sink.
func (s *Spool) Knows(sink string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.head.queues {
		if name.Sink == sink && q.tail > 0 {
			return true
		}
	}
	return false
}
