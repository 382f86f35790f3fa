package spool

// Aside is a set of records that a cursor has handed out, and that cannot be dealt with yet.
// Its zero value is empty.
type Aside struct{ indexes spans }

// Runs returns how many runs of neighbouring records it holds. Its memory grows with that.
func (a *Aside) Runs() int { return len(a.indexes) }

// SetAside adds a record that the cursor has handed out.
func (c *Cursor) SetAside(a *Aside, it Item) {
	first, _ := it.block.indexIn(c.queue.Sink)
	a.indexes.add(span{first + uint64(it.i), first + uint64(it.i) + 1})
}

// PutBack empties the set, and has the cursor offer its records again.
func (c *Cursor) PutBack(a *Aside) { c.taken, a.indexes = c.taken.without(a.indexes), nil }

// Count returns how many records of the set are still owed, up to a limit. It also shrinks the set, by
// the runs at its start that are no longer owed.
func (c *Cursor) Count(a *Aside, limit int) (count int) {
	for len(a.indexes) > 0 {
		if run, ok := c.spool.nextOwed(c.queue, a.indexes[0].lo); ok && run.lo < a.indexes[0].hi {
			break
		}
		a.indexes = a.indexes[1:]
	}
	_, count = c.skipOwed(a, limit-1)
	return count
}

// skipOwed returns the index of the set's nth record that is still owed, counting from 0, and n+1.
// If there is no such record, the count is less: that of all that are owed.
func (c *Cursor) skipOwed(a *Aside, n int) (index uint64, count int) {
	for _, run := range a.indexes {
		for owed, ok := c.spool.nextOwed(c.queue, run.lo); ok && owed.lo < run.hi; owed, ok = c.spool.nextOwed(c.queue, owed.hi) {
			length := int(min(owed.hi, run.hi) - owed.lo)
			if length > n-count {
				return owed.lo + uint64(n-count), n + 1
			}
			count += length
		}
	}
	return 0, count
}

// Peek reads the nth record of the set that is still owed, counting from 0. It stays in the set.
func (c *Cursor) Peek(a *Aside, nth int) (it Item, ok bool, err error) {
	err = retryMoved(func() error {
		index, count := c.skipOwed(a, nth)
		if ok = count > nth; !ok {
			return nil
		}
		b, records, err := c.spool.segments.readBlock(c.queue, index)
		if err == nil {
			first, _ := b.indexIn(c.queue.Sink)
			it = Item{records[index-first], b, int(index - first)}
		}
		return err
	})
	return it, ok && err == nil, err
}
