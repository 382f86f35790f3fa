package spool

import (
	"errors"
	"fmt"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// errMoved says that a segment changed under a reader, who should look again.
var errMoved = errors.New("segment changed while it was being read")

// readPatience is how long a disk must refuse part of a segment before that counts as damage.
// A card that has only lost its contact for a moment must cost nothing.
const readPatience = 10 * time.Minute

// view is a segment at one moment, good for reading blocks without the lock.
type view struct {
	seg      *segment
	db       *bolt.DB
	index    *index
	rewrites int
}

// view returns the segment with its index, scanning the file if it has none.
func (s *Spool) view(seg *segment) (view, error) {
	if v, ok := s.indexed(seg); ok {
		return v, nil
	}
	s.scanning.Lock()
	defer s.scanning.Unlock()
	if v, ok := s.indexed(seg); ok {
		return v, nil
	}
	found := s.scanSegment(seg, nil)
	if found.damaged || found.readErr != nil {
		if err := s.Failure(); err != nil {
			return view{}, err
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if seg.evicted {
		return view{seg: seg, index: newIndex()}, nil
	}
	if found.entries < seg.entries {
		if seg.unreadable.IsZero() {
			seg.unreadable = time.Now()
		}
		if found.readErr != nil && time.Since(seg.unreadable) < readPatience {
			return view{}, found.readErr
		}
		seg.summary, seg.listed = found.summary, false
		seg.onlyCopy = !s.setAside(seg.name)
		s.reconcile()
		s.repeats.stale.Store(true)
		s.tidySoon()
	}
	seg.unreadable = time.Time{}
	s.cacheIndex(seg, found.index)
	return view{seg: seg, index: found.index, rewrites: seg.rewrites}, nil
}

func (s *Spool) indexed(seg *segment) (view, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uses++
	seg.used = s.uses
	return view{seg, seg.db, seg.index, seg.rewrites}, seg.index != nil
}

// cachedBlocks bounds the indexes in memory, at some 80 bytes a block.
const cachedBlocks = 30_000

// cacheIndex keeps an index, and drops the least recently used ones. It needs mu.
func (s *Spool) cacheIndex(seg *segment, x *index) {
	for {
		var stalest *segment
		total := len(x.blocks)
		for _, other := range s.segments {
			if other.index != nil && other.db == nil {
				total += len(other.index.blocks)
				if stalest == nil || other.used < stalest.used {
					stalest = other
				}
			}
		}
		if stalest == nil || total <= cachedBlocks {
			seg.index = x
			return
		}
		stalest.index = nil
	}
}

// block reads one block, whose packed bytes stay in buf. On damage it arranges for the segment to be scanned again.
func (s *Spool) block(v view, where location, buf *[]byte) (*block, error) {
	e, err := v.entry(s.folder, where, buf)
	s.mu.Lock()
	rewritten := v.rewrites != v.seg.rewrites
	s.mu.Unlock()
	switch {
	case rewritten, errors.Is(err, bolterrors.ErrDatabaseNotOpen):
		return nil, errMoved
	case err == nil:
		return decodeBlock(e.payload)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.seg.db != nil {
		v.seg.suspect = true
		s.tidySoon()
		return nil, fmt.Errorf("%s: %w", s.folder.path(v.seg.name), err)
	}
	v.seg.index = nil
	return nil, errMoved
}

func (v view) entry(f *folder, where location, buf *[]byte) (e entry, err error) {
	if v.db == nil {
		file, err := f.Open(v.seg.name)
		if err != nil {
			return e, err
		}
		defer file.Close()
		return readEntry(file, v.seg.id, where, buf)
	}
	err = guard(func() error {
		return v.db.View(func(tx *bolt.Tx) error {
			raw := tx.Bucket(logBucket).Get(entryKey(where.number))
			if len(raw) != int(where.size) {
				return errDamaged
			}
			*buf = append((*buf)[:0], raw...)
			e, err = parseEntry(*buf, v.seg.id)
			return err
		})
	})
	return e, err
}

// persist repeats a read for as long as segments change under it, within reason: a failing disk
// can give other bytes each time.
func persist(read func() error) (err error) {
	for range 8 {
		if err = read(); !errors.Is(err, errMoved) {
			break
		}
	}
	return err
}
