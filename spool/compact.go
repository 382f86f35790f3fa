package spool

import (
	"errors"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// compact rewrites a finished segment that still owes a sink something, without its blocks of
// expendable and delivered records. Owed records cannot move to the newest segment as held ones do,
// since they would lose their place in the order. It needs writing.
func (s *Spool) compact(seg *segment, expendable func(Record) bool) error {
	kept, expended, err := s.sortBlocks(seg, expendable)
	if err != nil {
		return err
	}
	if len(expended) > 0 {
		s.discard(expended)
		err = s.rewrite(seg, kept)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.compacted = true // after a failure too, or a full disk would be read again for each commit
	return err
}

// sortBlocks returns the blocks that must stay, and the held records of the others.
func (s *Spool) sortBlocks(seg *segment, expendable func(Record) bool) (kept []*block, expended []Item, err error) {
	v, err := s.view(seg)
	if err != nil {
		return nil, nil, err
	}
	for _, ref := range v.index.blocks {
		b, err := s.block(v, ref.location, new([]byte))
		if err != nil {
			return nil, nil, err
		}
		var held []Item
		needed := false
		err = s.walkBlock(b, everything(true), span{0, b.seq + uint64(len(b.keys))}, func(it Item, standing Standing) error {
			needed = needed || !slices.Equal(standing.Owed, []string{Held}) || !expendable(it.Record())
			held = append(held, Item{block: b, i: it.i})
			return nil
		})
		switch {
		case err != nil:
			return nil, nil, err
		case needed:
			kept = append(kept, b)
		default:
			expended = append(expended, held...)
		}
	}
	return kept, expended, nil
}

// rewrite replaces a segment's file by one with only these blocks. It needs writing.
func (s *Spool) rewrite(seg *segment, blocks []*block) error {
	// state.db forgets the segment's summary first, so after a crash either file is taken as it is found.
	s.finish()
	s.mu.Lock()
	s.unlisted, seg.listed = append(s.unlisted, seg.id), true
	headBuf := s.encodeHead(uint32(len(blocks)))
	s.mu.Unlock()
	err := s.fold()

	s.scanning.Lock()
	defer s.scanning.Unlock()
	s.mu.Lock()
	seg.listed, seg.index = false, nil
	seg.rewrites++
	s.mu.Unlock()
	if err != nil {
		return err
	}
	sum := newSummary()
	db, err := s.folder.createBolt(seg.name, 0, func(tx *bolt.Tx) error {
		log, logErr := tx.CreateBucket(logBucket)
		_, headErr := tx.CreateBucket(headBucket)
		if err := errors.Join(logErr, headErr); err != nil {
			return err
		}
		log.FillPercent = 1
		stamp := seg.stamp(tx)
		for _, b := range blocks {
			stamp.typ, stamp.number = blockEntry, sum.entries
			if err := log.Put(entryKey(stamp.number), stamp.seal(b.appendEntry(nil), seg.id)); err != nil {
				return err
			}
			sum.add(b)
			sum.entries++
		}
		return putHead(tx, stamp, headBuf, seg.id)
	})
	if err != nil {
		return err
	}
	closeBolt(db)
	size := s.folder.usedBy(seg.name)

	s.mu.Lock()
	defer s.mu.Unlock()
	seg.summary = sum
	s.resize(seg, size)
	s.reconcile()
	return nil
}
