package spool

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	// Series, unless 0, is a hash that all records with this ID share, and whose records mostly come in the order of Time.
	Series uint64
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

const (
	maxKey    = 8 << 10
	bulkBytes = 256 << 10 // A commit of this size is likely to be one of many.
)

// request is a batch that waits to be committed, and then its result.
type request struct {
	Batch
	done bool
	err  error
}

// Append returns nil once the batch is synced. It keeps no reference to it.
func (s *Spool) Append(batch Batch) error {
	for i := range batch.Records {
		r := &batch.Records[i]
		if r.size() > MaxRecord || len(r.Sinks) == 0 {
			return fmt.Errorf("a record of %d bytes for %d sinks cannot be stored", r.size(), len(r.Sinks))
		}
	}
	for key := range batch.State {
		if len(key) > maxKey {
			return fmt.Errorf("a key of %d bytes is over the limit of %d", len(key), maxKey)
		}
	}
	req, waiting := &request{Batch: batch}, s.waiting.lock()
	*waiting = append(*waiting, req)
	s.waiting.unlock()

	// Whoever gets the writer commits for all who wait. That needs no timer, and no other goroutine.
	w := s.writer.lock()
	defer s.writer.unlock()
	if !req.done {
		group := *s.waiting.lock()
		*waiting = nil
		s.waiting.unlock()
		w.serve(group)
	}
	return req.err
}

// serve makes room for a group of requests, commits it, and gives each its result.
func (w *writer) serve(group []*request) {
	var need int64
	for _, req := range group {
		req.done = true
		for i := range req.Records {
			need += int64(req.Records[i].size())
		}
	}
	if need >= bulkBytes {
		w.queues.postponeSave()
	}
	if !w.closed && !w.makeRoom(min(need, w.space.segmentSize())) {
		noRoom := w.whyNoRoom()
		for _, req := range group {
			req.err = noRoom // That stands for those that are left out.
		}
		if group = slices.DeleteFunc(group, func(req *request) bool { return !req.Urgent }); len(group) == 0 {
			return
		}
	}
	err := w.commit(group)
	if err != nil && (!isNoSpace(err) || w.makeRoom(2*need)) {
		err = w.commit(group) // This time it goes to a new segment, or has more room.
	}
	if isNoSpace(err) {
		err = fmt.Errorf("%w: %w", ErrFull, err)
	}
	for _, req := range group {
		req.err = err
	}
}

// whyNoRoom blames the disk if that has failed or is read-only, since nothing could be deleted to make room.
func (w *writer) whyNoRoom() error {
	if err := cmp.Or(w.folder.refusal(), w.folder.failure()); err != nil {
		return fmt.Errorf("make room in %s: %w", w.folder.dir, err)
	}
	return ErrFull
}
