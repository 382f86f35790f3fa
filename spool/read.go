package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"syscall"
	"time"
	"weak"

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
	seg   *segment
	db    *bolt.DB
	index *index
	file  *tolerantFile // of a closed segment, while several blocks are read from it
}

// view returns the segment with its index, scanning the file if it has none.
func (l *segments) view(seg *segment) (view, error) {
	if v, ok := l.indexed(seg); ok {
		return v, nil
	}
	l.scanning.Lock()
	defer l.scanning.Unlock()
	if v, ok := l.indexed(seg); ok {
		return v, nil
	}
	found := l.folder.scanSegment(seg, nil)
	if found.damaged || found.readErr != nil {
		if err := l.folder.failure(); err != nil {
			return view{}, err
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if seg.removed {
		return view{seg: seg, index: newIndex()}, nil
	}
	if found.entries < seg.entries {
		if seg.unreadable.IsZero() {
			seg.unreadable = time.Now()
		}
		if found.readErr != nil && time.Since(seg.unreadable) < readPatience {
			return view{}, found.readErr
		}
		seg.summary, seg.onlyCopy = found.summary, !l.folder.keepDamaged(seg.name)
		l.state.setSummary(seg.id, seg.encode())
		l.queues.reconcile(l.all)
		l.queues.Recheck()
		l.maintenance.within(0)
	}
	seg.unreadable = time.Time{}
	l.all.cacheIndex(seg, found.index)
	return view{seg: seg, index: found.index}, nil
}

func (l *segments) indexed(seg *segment) (view, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.uses++
	seg.used = l.uses
	return view{seg: seg, db: seg.db, index: seg.index}, seg.index != nil
}

// locate finds the block of a queue's nth record.
func (l *segments) locate(q Queue, n uint64) (view, blockRef, error) {
	seg := l.containing(q, n)
	if seg == nil {
		return view{}, blockRef{}, errMoved
	}
	v, err := l.view(seg)
	if err != nil {
		return v, blockRef{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	ref, err := v.index.find(q, n)
	return v, ref, err
}

// Waited returns how long the oldest record that is owed to a sink has been stored.
func (s *Spool) Waited(sink string) (longest time.Duration) {
	// Only the oldest segment that owes it anything has to be read, so firsts has the queues that start there.
	oldest, firsts := uint64(math.MaxUint64), map[Queue]uint64{}
	for _, kind := range s.Kinds(nil, sink) {
		q := Queue{sink, kind}
		run, owed := s.nextOwed(q, 0)
		if seg := s.segments.containing(q, run.lo); owed && seg != nil && seg.id <= oldest {
			if seg.id < oldest {
				clear(firsts)
			}
			oldest, firsts[q] = seg.id, run.lo
		}
	}
	for q, n := range firsts {
		if _, ref, err := s.segments.locate(q, n); err == nil {
			longest = max(longest, s.Age()-ref.age)
		}
	}
	return longest
}

// readBlock returns the block of a queue's nth record, and the data of its records. For as long as
// anyone has a large block, whoever else asks for it gets the same one.
func (l *segments) readBlock(q Queue, n uint64) (*block, [][]byte, error) {
	v, ref, err := l.locate(q, n)
	if err != nil {
		return nil, nil, err
	}
	var large map[uint64]weak.Pointer[block]
	if ref.large {
		large = *l.large.lock()
		defer l.large.unlock()
		if b := large[ref.seq].Value(); b != nil {
			return b, b.shared, nil
		}
		maps.DeleteFunc(large, func(_ uint64, b weak.Pointer[block]) bool { return b.Value() == nil })
	}
	b, err := l.block(v, ref)
	if err != nil {
		return nil, nil, err
	}
	records, err := b.unpack(l.codecs)
	if b.packed = nil; ref.large && err == nil {
		b.shared, large[ref.seq] = records, weak.Make(b)
	}
	return b, records, err
}

// firstBlocks reads the first of refs, and further ones up to 64 KiB, so that the file is not opened for each
// small block. The file is not left open, since a slow reader would then keep a deleted segment on the disk.
// With an error it returns the blocks before it.
func (l *segments) firstBlocks(v view, refs []blockRef) (blocks []*block, _ error) {
	if v.db == nil {
		if v.file, _ = l.folder.openTolerant(v.seg.name); v.file != nil { // Reading a block meets an error again.
			defer v.file.Close()
		}
	}
	size := 0
	for _, ref := range refs {
		if size += int(ref.size); size > 64<<10 && len(blocks) > 0 {
			break
		}
		b, err := l.block(v, ref)
		if err != nil {
			return blocks, err
		}
		blocks = append(blocks, b)
	}
	return blocks, nil
}

// block reads one block. If the block is not there, the file has been
// damaged or rewritten, so it arranges for the segment to be scanned again.
func (l *segments) block(v view, ref blockRef) (*block, error) {
	e, err := v.entry(l.folder, ref.location)
	if errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return nil, errMoved
	}
	if b, malformed := decodeBlock(e.payload); err == nil && malformed == nil && b.seq == ref.seq {
		return b, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if v.seg.db != nil {
		v.seg.failed.Store(true)
		l.maintenance.within(0)
		return nil, fmt.Errorf("%s: %w", l.folder.path(v.seg.name), cmp.Or(err, errDamaged))
	}
	v.seg.index = nil
	return nil, errMoved
}

func (v view) entry(f *folder, where location) (e entry, err error) {
	if v.file != nil {
		return readEntry(v.file, v.seg.id, where)
	}
	if v.db == nil {
		file, err := f.openTolerant(v.seg.name)
		if err != nil {
			return e, err
		}
		defer file.Close()
		return readEntry(file, v.seg.id, where)
	}
	err = guard(func() error {
		return v.db.View(func(tx *bolt.Tx) error {
			raw := tx.Bucket(logBucket).Get(entryKey(where.number))
			if len(raw) != int(where.size) {
				return errDamaged
			}
			e, err = parseEntry(bytes.Clone(raw), v.seg.id)
			if where.number%32 == 0 {
				// Pages that were read through the mapping count as resident until they are unmapped. They stay cached.
				_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, v.db.Info().Data, uintptr(tx.Size()), syscall.MADV_DONTNEED)
			}
			return err
		})
	})
	return e, err
}

// retryMoved repeats a read for as long as segments change under it, within reason: a failing disk
// can give other bytes each time.
func retryMoved(read func() error) (err error) {
	for range 8 {
		if err = read(); !errors.Is(err, errMoved) {
			break
		}
	}
	return err
}
