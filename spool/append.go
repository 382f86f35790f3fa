package spool

import (
	"errors"
	"fmt"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// ID identifies a record's content.
type ID [16]byte

// Record is something to store.
type Record struct {
	Kind   string
	Sinks  []string // whom it is owed to: at least one
	ID     ID
	Time   int64 // what it is searched by, in Unix seconds
	Unique bool  // leave it out if one with this ID and Time is stored
	Data   []byte
	More   []byte // is stored as the rest of Data, which saves the caller from joining the two

	Repeat bool // set by Append, if it was left out
}

func (r *Record) size() int { return len(r.Data) + len(r.More) }

// Batch is stored whole or not at all.
type Batch struct {
	Records []Record
	State   map[string][]byte // nil deletes a key
	Urgent  bool              // it may use the reserve, and exceed the quota
}

// ErrFull says that there is no room until more has been delivered.
var ErrFull = errors.New("the spool is full")

// ErrClosed says that the spool has been closed.
var ErrClosed = errors.New("the spool is closed")

const maxKey = 8 << 10

type request struct {
	Batch
	size int
	done bool
	err  error
}

func (r *request) isBulk() bool { return r.size >= bulkBytes }

// Append returns nil once the batch is synced. It keeps no reference to it.
func (s *Spool) Append(batch Batch) error {
	req := &request{Batch: batch}
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.size() > MaxRecord || len(r.Sinks) == 0 {
			return fmt.Errorf("a record of %d bytes for %d sinks cannot be stored", r.size(), len(r.Sinks))
		}
		req.size += r.size()
	}
	for key := range batch.State {
		if len(key) > maxKey {
			return fmt.Errorf("a key of %d bytes is over the limit of %d", len(key), maxKey)
		}
	}
	if req.isBulk() && !req.Urgent {
		s.yield()
	}
	s.mu.Lock()
	if s.waiting = append(s.waiting, req); req.isBulk() {
		s.lastBulk = time.Now()
	}
	s.mu.Unlock()

	// Whoever gets the lock commits for all who wait. That needs no timer, and no other goroutine.
	s.writing.Lock()
	defer s.writing.Unlock()
	if !req.done {
		s.mu.Lock()
		group := s.waiting
		s.waiting = nil
		s.mu.Unlock()
		s.serve(group)
	}
	return req.err
}

func (s *Spool) serve(group []*request) {
	var need int64
	for _, req := range group {
		req.done, need = true, need+int64(req.size)
	}
	if s.closed {
		fail(group, ErrClosed)
		return
	}
	if !s.makeRoom(min(need, s.segmentSize())) {
		group = slices.DeleteFunc(group, func(req *request) bool {
			if !req.Urgent {
				req.err = ErrFull
			}
			return !req.Urgent
		})
		if len(group) == 0 {
			return
		}
	}
	err := s.commit(group)
	if err != nil && (!isNoSpace(err) || s.makeRoom(2*need)) {
		err = s.commit(group) // in a new segment, or with more room
	}
	if isNoSpace(err) {
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	fail(group, err)
}

func fail(group []*request, err error) {
	for _, req := range group {
		req.err = err
	}
}

// commit writes the group and the head in one transaction. It needs writing.
func (s *Spool) commit(group []*request) error {
	p := packers.Get().(*packer)
	defer p.recycle()
	entries := p.pack(s, group)
	s.mu.Lock()
	idle := len(entries) == 0 && s.unsaved == 0
	s.mu.Unlock()
	if idle {
		return nil
	}
	write := func() error {
		seg, err := s.writable(len(entries) > 0)
		if err != nil {
			return err
		}
		return s.write(seg, entries)
	}
	err := write()
	if isNoSpace(err) && s.dropBallast() {
		err = write()
	}
	if err != nil {
		s.repeats.reset() // it has noted records that are not stored
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	seg := s.active
	for _, e := range entries {
		if e.block != nil {
			s.admit(seg, e)
		} else {
			s.state.apply(e.buf[entryHeader:], seg.id)
		}
		seg.entries++
	}
	if len(entries) > 0 {
		s.announce()
	}
	return nil
}

// admit makes a committed block known. It needs mu.
func (s *Spool) admit(seg *segment, e pending) {
	b, n := e.block, uint64(len(e.block.keys))
	if e.warm != nil {
		s.warm.add(warmBlock{b, e.warm})
		s.tidyIn(recentFor)
	}
	seg.add(b)
	seg.index.add(b, location{number: seg.entries, size: uint32(len(e.buf))})
	s.head.seq = b.seq + n
	for _, at := range b.places {
		q := s.head.queue(Queue{at.sink, b.kind})
		q.tail = at.index + n
		q.owed.add(span{at.index, q.tail})
	}
}

func (s *Spool) write(seg *segment, entries []pending) error {
	s.mu.Lock()
	unsaved := s.unsaved
	headBuf := s.encodeHead(seg.entries + uint32(len(entries)))
	s.mu.Unlock()

	var size int64
	for _, e := range entries {
		size += int64(len(e.buf))
	}
	seg.db.AllocSize = int(max(growthStep, min(4*size, maxSegment/2))) // each step costs a sync
	err := guard(func() error {
		return seg.db.Update(func(tx *bolt.Tx) error {
			log := tx.Bucket(logBucket)
			log.FillPercent = 1
			stamp := seg.stamp(tx)
			for i, e := range entries {
				stamp.typ, stamp.number = stateEntry, seg.entries+uint32(i)
				if e.block != nil {
					stamp.typ = blockEntry
				}
				if err := log.Put(entryKey(stamp.number), stamp.seal(e.buf, seg.id)); err != nil {
					return err
				}
			}
			size += tx.Size()
			return putHead(tx, stamp, headBuf, seg.id)
		})
	})

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		// On a full disk the file stays in use, since its free pages can still take a head.
		seg.suspect = !isNoSpace(err)
		return fmt.Errorf("write %s: %w", s.folder.path(seg.name), err)
	}
	s.resize(seg, size)
	s.unsaved -= unsaved
	return nil
}

// stamp returns what the entries of one transaction have in common.
func (seg *segment) stamp(tx *bolt.Tx) entry {
	seg.attempts++
	return entry{commit: uint32(tx.ID()), attempt: seg.attempts}
}

func putHead(tx *bolt.Tx, stamp entry, buf []byte, id uint64) error {
	stamp.typ, stamp.number = headEntry, 0
	return tx.Bucket(headBucket).Put(headBucket, stamp.seal(buf, id))
}

// encodeHead returns an entry that is yet to be sealed. It needs mu.
func (s *Spool) encodeHead(entries uint32) []byte {
	h, elapsed := *s.head, time.Since(s.opened)
	h.entries, h.age, h.uptime = entries, h.age+elapsed, h.uptime+elapsed
	return h.append(newEntry(512))
}

// writable returns the segment to commit to, starting a new one if need be. It needs writing.
func (s *Spool) writable(grows bool) (*segment, error) {
	limit := s.segmentSize()
	s.mu.Lock()
	seg := s.active
	usable := seg != nil && !seg.suspect && (!grows || seg.size < limit)
	s.mu.Unlock()
	if usable {
		return seg, nil
	}
	s.finish()
	// Only the newest segment may be unfolded. The rest can then be unlinked without a write.
	if err := s.fold(); err != nil {
		return nil, err
	}

	s.mu.Lock()
	s.lastID++
	seg, headBuf := s.newSegment(s.lastID), s.encodeHead(0)
	s.mu.Unlock()
	db, err := s.folder.createBolt(seg.name, 2*maxSegment, func(tx *bolt.Tx) error {
		_, logErr := tx.CreateBucket(logBucket)
		_, headErr := tx.CreateBucket(headBucket)
		if err := errors.Join(logErr, headErr); err != nil {
			return err
		}
		return putHead(tx, seg.stamp(tx), headBuf, seg.id)
	})
	if err != nil {
		return nil, fmt.Errorf("create %s: %w", s.folder.path(seg.name), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.db, seg.index = db, newIndex()
	s.active, s.segments = seg, append(s.segments, seg)
	s.tidySoon()
	return seg, nil
}

// finish ends the writing of the active segment. It needs writing.
func (s *Spool) finish() {
	s.mu.Lock()
	seg := s.active
	if seg == nil {
		s.mu.Unlock()
		return
	}
	db, suspect := seg.db, seg.suspect
	s.active, seg.db, seg.index = nil, nil, nil
	if suspect {
		s.unsaved++ // its head may be gone
	}
	s.mu.Unlock()
	closeBolt(db)
	if suspect {
		_, _ = s.view(seg) // finds what is damaged; if it cannot, the next reader does
	}
}
