package spool

import (
	"slices"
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

// Keep returns the item in a form that does not keep its whole block in memory. A small record is copied, and
// a large one is shared. With or without Keep, an item stays valid, and nobody may change its Data.
func (it Item) Keep() Item {
	if len(it.Data) < largeBytes {
		it.Data = slices.Clone(it.Data)
	}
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
	data  [][]byte
	first uint64
}

// Cursor returns a cursor that has taken nothing.
func (s *Spool) Cursor(q Queue) *Cursor { return &Cursor{spool: s, queue: q} }

// Tail returns the index that the queue's next record will get.
func (c *Cursor) Tail() uint64 { return c.spool.tail(c.queue) }

// Ready reports whether Take has anything to offer from that index on.
func (c *Cursor) Ready(from uint64) bool {
	_, ok := c.next(from)
	return ok
}

// next returns the first run that is owed and not taken.
func (c *Cursor) next(from uint64) (span, bool) {
	for {
		run, ok := c.spool.nextOwed(c.queue, from)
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
// To use an item after want returns, call its Keep.
func (c *Cursor) Take(from uint64, want func(Item) bool) error {
	for {
		run, ok := c.next(from)
		if !ok {
			return nil
		}
		if run.lo < c.first || run.lo >= c.first+uint64(len(c.data)) {
			if err := retryMoved(func() error { return c.load(from) }); err != nil {
				return err
			}
			continue
		}
		n, end := run.lo, min(run.hi, c.first+uint64(len(c.data)))
		for n < end && want(Item{c.data[n-c.first], c.block, int(n - c.first)}) {
			n++
		}
		c.taken.add(span{from, n}) // What lies between is taken or not owed, and one span is quicker to pass.
		// A cursor may wait for long, so it keeps no large block.
		if n == c.first+uint64(len(c.data)) || c.block.shared != nil {
			c.block, c.data = nil, nil
		}
		if n < end {
			return nil
		}
	}
}

// load gets the block of the next record, if there still is one.
func (c *Cursor) load(from uint64) (err error) {
	if run, ok := c.next(from); ok {
		if c.block, c.data, err = c.spool.segments.readBlock(c.queue, run.lo); err == nil {
			c.first, _ = c.block.indexIn(c.queue.Sink)
		}
	}
	return err
}
