package spool

import (
	"slices"

	bolt "go.etcd.io/bbolt"
)

// makeRoom deletes, oldest first, until need bytes fit, and reports whether they do. Delivered records
// go first, then expendable ones, and then owed ones if the limits allow that.
func (w *writer) makeRoom(need int64) bool {
	fits := func() bool { return w.space.room() >= need }
	fitsWithInode := func() bool { _, _, inodes := w.folder.disk(); return inodes && fits() }
	if fitsWithInode() {
		return true
	}
	spared := w.firstSpared()
	for _, s := range w.choose(w.isDelivered) {
		if (s.seg.id < spared || s.records == 0) && !fitsWithInode() {
			w.retire(s, nil)
		}
	}
	limits := w.space.limits.Load()
	for _, s := range w.chooseToGiveUp(need, func(s segmentStatus) bool {
		return limits.Expendable != nil && s.held > 0 && !s.seg.noneToDiscard && (s.owed == 0 || (s.seg != w.active && !s.seg.compacted))
	}) {
		switch {
		case fitsWithInode():
		case s.owed == 0:
			w.retire(s, limits.Expendable)
		default:
			// The new file may need the ballast's room. Without it, records would be given up and free nothing.
			hadBallast := w.dropBallast()
			_ = w.compact(s.seg, limits.Expendable) // The commit that wanted the room says that there is none.
			if hadBallast {
				w.writeBallast()
			}
		}
	}
	for _, s := range w.chooseToGiveUp(need, func(s segmentStatus) bool { return limits.DropOldest && s.owed > 0 }) {
		if !fits() {
			w.retire(s, limits.Expendable)
		}
	}
	return fits()
}

// isDelivered reports whether a segment owes no sink anything, and deleting it would gain room.
func (w *writer) isDelivered(s segmentStatus) bool {
	return s.owed == 0 && (s.held < s.records || (s.records == 0 && s.seg != w.active))
}

// choose returns the chosen segments that no walk has pinned, oldest first.
func (w *writer) choose(chosen func(segmentStatus) bool) []segmentStatus {
	return slices.DeleteFunc(w.segments.list(), func(s segmentStatus) bool { return s.seg.pins.Load() > 0 || !chosen(s) })
}

// chooseToGiveUp is like choose, but returns nothing if need bytes would not fit even without all of them.
// Something else has then filled the disk, and their records would be lost in vain.
func (w *writer) chooseToGiveUp(need int64, chosen func(segmentStatus) bool) []segmentStatus {
	list := w.choose(chosen)
	for _, s := range list {
		need -= s.size
	}
	if w.space.room() < need {
		return nil
	}
	return list
}

// retire deletes a segment. Its held records move to the newest one, but for the expendable ones.
// If that fails, or would gain nothing, the segment stays.
func (w *writer) retire(s segmentStatus, expendable func(Record) bool) {
	var moved, discarded []Item
	var copies request
	search := everything(true)
	search.Sink = func(sink string) bool { return sink == Held }
	// The active segment may have been given held records since its status was taken.
	if s = w.segments.status(s.seg); s.held > 0 && w.segments.walk(s.seg, search, anySeq, func(it Item, _ Standing) error {
		rec := it.Record()
		if rec.Sinks = []string{Held}; expendable != nil && expendable(rec) {
			discarded = append(discarded, it)
		} else {
			moved, copies.Records = append(moved, it), append(copies.Records, rec)
		}
		return nil
	}) != nil {
		return
	}
	if len(moved) > 0 && int64(len(moved)) == s.records {
		s.seg.noneToDiscard = expendable != nil && s.seg != w.active
		return
	}
	if s.seg == w.active {
		w.finish()
	}
	if len(moved) > 0 && w.commit([]*request{&copies}) != nil {
		return
	}
	w.queues.Settle(Held, moved, GivenUp)
	w.discard(discarded)
	w.evict(s.seg)
}

// discard gives up held records, and counts them.
func (w *writer) discard(items []Item) {
	if len(items) > 0 {
		w.queues.Settle(Held, items, GivenUp)
		w.queues.Recheck()
		w.queues.update(func(h *head) { h.discarded += int64(len(items)) })
	}
}

// evict deletes a finished segment, and counts what it still owed as dropped.
func (w *writer) evict(seg *segment) {
	if seg.id > w.checkpointed && w.checkpoint() != nil {
		return
	}
	if s := w.segments.status(seg); s.owed+s.held > 0 {
		w.queues.update(func(h *head) {
			for name, stored := range s.queues {
				h.dropped += h.queue(name).settle(stored, GivenUp)
			}
		})
		w.queues.Recheck()
	}
	// If the head cannot be saved first, a crash just now makes these records look lost. That is
	// better than a full disk that stays full.
	_ = w.commit(nil)
	w.segments.remove(seg)
}

// compact rewrites a finished segment that still owes a sink something, without its blocks of
// expendable and delivered records. Owed records cannot move to the newest segment as held ones do,
// since they would lose their place in the order.
func (w *writer) compact(seg *segment, expendable func(Record) bool) error {
	var kept []pending
	var discarded []Item
	sum := newSummary()
	err := w.segments.eachBlock(seg, everything(true), anySeq, func(b *block) error {
		records, err := b.unpack(w.segments.codecs)
		var held []Item
		for i, data := range records {
			switch owed := w.queues.standing(b, i).Owed; {
			case len(owed) == 0:
			case slices.Equal(owed, []string{Held}) && expendable(Item{data, b, i}.Record()):
				held = append(held, Item{block: b, i: i})
			default:
				kept = append(kept, pending{b.appendEntry(nil), b})
				sum.add(b)
				return err
			}
		}
		discarded = append(discarded, held...)
		return err
	})
	// A rewrite that fails is not tried again, or a full disk would be read again for each commit.
	if seg.compacted = err == nil; err != nil || len(discarded) == 0 {
		return err
	}
	w.discard(discarded)

	// state.db forgets the segment's summary first, so after a crash either file is taken as it is found.
	if err := w.mendState(); err != nil {
		return err
	}
	w.state.setSummary(seg.id, nil)
	if err := w.checkpoint(); err != nil {
		return err
	}
	sum.entries = uint32(len(kept))
	head := w.queues.encodeHead(sum.entries)
	return w.segments.replace(seg, sum, func() error {
		db, err := w.folder.createBolt(seg.name, 0, func(tx *bolt.Tx) error { return seg.put(tx, 0, kept, headEntry, head) })
		closeBolt(db)
		return err
	})
}
