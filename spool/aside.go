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

// Newest asks Peek for the last record of a set.
const Newest = -1

// Count returns how many records of the set are still owed, up to a limit.
func (c *Cursor) Count(a *Aside, limit int) int { return len(c.firstOwed(a, limit)) }

// firstOwed returns the first indexes of the set that are still owed, and forgets those before them.
func (c *Cursor) firstOwed(a *Aside, limit int) (found []uint64) {
	next := func(from uint64) (span, bool) { return c.spool.nextOwed(c.queue, from) }
	for _, run := range a.indexes {
		for at, ok := next(run.lo); ok && at.lo < run.hi && len(found) < limit; at, ok = next(at.lo + 1) {
			found = append(found, at.lo)
		}
		if len(found) == 0 {
			a.indexes = a.indexes[1:]
		} else if len(found) == limit {
			break
		}
	}
	return found
}

// Peek reads the nth record of the set that is still owed, counting from 0, or the Newest. It stays in the set.
func (c *Cursor) Peek(a *Aside, nth int) (it Item, ok bool, err error) {
	err = retryMoved(func() error {
		set := a
		if nth == Newest && len(a.indexes) > 0 {
			end := a.indexes[len(a.indexes)-1].hi
			set = &Aside{spans{{end - 1, end}}}
		}
		found := c.firstOwed(set, max(nth, 0)+1)
		if ok = len(found) > max(nth, 0); !ok {
			return nil
		}
		n := found[len(found)-1]
		b, records, err := c.spool.segments.readBlock(c.queue, n)
		if err == nil {
			first, _ := b.indexIn(c.queue.Sink)
			it = Item{records[n-first], b, int(n - first)}
		}
		return err
	})
	return it, ok && err == nil, err
}
