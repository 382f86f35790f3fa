package spool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// writer makes every change on disk: it commits, starts and finishes segments, and frees space.
type writer struct {
	folder      *folder
	queues      *queues
	state       *state
	segments    *segments
	space       *space
	maintenance *schedule

	active         *segment // nil until there is something to write
	lastID         uint64   // of the newest segment that there has been
	checkpointed   uint64   // state.db has the state changes of the segments up to this id
	repeats        repeats
	series         series
	scratch, spare []byte // for the records of the block that is being packed, before and after
	hasBallast     bool
	closed         bool
}

// An entry of this size is the last of its segment. Otherwise bbolt would keep it mapped, and copy
// it in memory and on disk with each of the next few commits, whose entries share its page.
const hugeEntry = 1 << 20

// commit writes the group and the head in one transaction.
func (w *writer) commit(group []*request) error {
	if w.closed {
		return ErrClosed
	}
	entries := w.pack(group)
	if len(entries) == 0 && w.queues.unsaved.Load() == 0 {
		return nil
	}
	err := w.write(entries)
	if isNoSpace(err) && w.dropBallast() {
		err = w.write(entries)
	}
	if err != nil {
		w.repeats.reset() // It has noted records that are not stored.
	} else if slices.ContainsFunc(entries, func(e pending) bool { return len(e.buf) >= hugeEntry }) {
		w.finish()
	}
	return err
}

func (w *writer) write(entries []pending) error {
	var size int64
	for _, e := range entries {
		size += int64(len(e.buf))
	}
	if err := w.ensureActive(size); err != nil {
		return err
	}
	seg, changes := w.active, w.queues.unsaved.Load()
	head, typ := w.queues.encodeForCommit(seg.entries+uint32(len(entries)), w.queues.wantsPartialHead() && w.folder.allowPartialHeads())
	seg.db.AllocSize = int(max(growthStep, min(4*size, maxSegment/2))) // Each step costs a sync.
	err := guard(func() error {
		return seg.db.Update(func(tx *bolt.Tx) error {
			size += tx.Size()
			return seg.put(tx, seg.entries, entries, typ, head)
		})
	})
	if err != nil {
		// On a full disk the file stays in use, since its free pages can still take a head.
		seg.failed.Store(!isNoSpace(err))
		w.queues.saveWhole.Store(true)
		return fmt.Errorf("write %s: %w", w.folder.path(seg.name), err)
	}
	w.queues.unsaved.Add(-changes)
	for _, e := range entries {
		if e.block == nil {
			w.state.apply(e.buf[entryHeader:], seg.id)
		}
	}
	w.segments.publish(seg, entries, size)
	return nil
}

// put adds entries, numbered from first on, and a head to a transaction on the segment's file.
func (seg *segment) put(tx *bolt.Tx, first uint32, entries []pending, headType byte, head []byte) error {
	log, logErr := tx.CreateBucketIfNotExists(logBucket)
	heads, headErr := tx.CreateBucketIfNotExists([]byte{headType}) // In one bucket, bbolt would rewrite both types together.
	if err := errors.Join(logErr, headErr); err != nil {
		return err
	}
	log.FillPercent = 1
	seg.attempts++
	seal := func(typ byte, number uint32, buf []byte) []byte {
		return entry{typ: typ, number: number, commit: uint32(tx.ID()), attempt: seg.attempts}.seal(buf, seg.id)
	}
	for i, e := range entries {
		typ, number := byte(stateEntry), first+uint32(i)
		if e.block != nil {
			typ = blockEntry
		}
		if err := log.Put(entryKey(number), seal(typ, number, e.buf)); err != nil {
			return err
		}
	}
	return heads.Put(headKey, seal(headType, 0, head))
}

// ensureActive starts a new segment, unless the active one can take a commit of so many bytes. Held records are
// copied before their segment is deleted, so on a full disk a segment must fit in the reserve.
func (w *writer) ensureActive(bytes int64) (err error) {
	if seg := w.active; seg != nil && !seg.failed.Load() && (bytes == 0 || seg.entries == 0 || seg.size+bytes <= w.space.segmentSize()) {
		return nil
	}
	// With a checkpoint before each new segment, the older ones can be deleted without a write.
	if err := w.checkpoint(); err != nil {
		return err
	}
	w.lastID++
	seg, head := newSegment(w.lastID), w.queues.encodeHead(0)
	seg.db, err = w.folder.createBolt(seg.name, 2*maxSegment, func(tx *bolt.Tx) error { return seg.put(tx, 0, nil, headEntry, head) })
	if err != nil {
		return fmt.Errorf("create %s: %w", w.folder.path(seg.name), err)
	}
	w.active, seg.index = seg, newIndex()
	w.segments.add(seg, 0)
	w.maintenance.within(0)
	return nil
}

// finish ends the writing of the active segment, if there is one.
func (w *writer) finish() {
	seg := w.active
	if w.active = nil; seg == nil {
		return
	}
	w.state.setSummary(seg.id, seg.encode())
	closeBolt(w.segments.detach(seg))
	if seg.failed.Load() {
		w.queues.unsaved.Add(1)     // The saved head may be gone, so it must be saved again.
		_, _ = w.segments.view(seg) // This finds what is damaged. If it cannot, the next reader does.
	}
}

// checkpoint finishes the active segment, and saves the state, the summaries and the head in state.db.
func (w *writer) checkpoint() error {
	w.finish()
	if err := w.mendState(); err != nil {
		return err
	}
	if err := w.state.save(value{w.queues.encodeHead(0)[entryHeader:], w.lastID}); err != nil {
		return err
	}
	w.checkpointed = w.lastID
	return nil
}

// mendState reopens or replaces state.db if it has failed, once the disk can be written.
func (w *writer) mendState() error {
	if !w.state.failed.Load() {
		return nil
	}
	if err := cmp.Or(w.folder.refusal(), w.folder.lock.Sync()); err != nil {
		return fmt.Errorf("%s: %w", w.folder.dir, err)
	}
	closeBolt(w.state.db)
	_, err := w.state.open(w.segments.list(), w.checkpointed)
	return err
}

func (w *writer) close() (err error) {
	if w.closed {
		return nil
	}
	if err = w.commit(nil); w.active != nil {
		_ = w.checkpoint() // It lets damage to this segment be counted. If it fails, the next run does it.
	}
	w.closed = true
	w.maintenance.timer.Stop()
	closeBolt(w.state.db)
	w.folder.close()
	return err
}
