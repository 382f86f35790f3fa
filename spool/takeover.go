package spool

import (
	"errors"
	"slices"
	"strings"
	"time"
)

const (
	// Delivered records that are this recent move too, so that the duplicate check still knows them.
	recentlyStored = time.Hour
	// A move commits after so many records or bytes, which bounds what a crash makes it repeat.
	moveRecords, moveBytes = 1024, 1 << 20
)

// TakeOver moves into s all that another spool owes or holds, in order, and then closes the other.
// Nothing is settled there until it is synced here, so after an error it can be called again.
// Older delivered records stay behind. The caller has already merged the state under the prefix merged.
func (s *Spool) TakeOver(from *Spool, merged string) error {
	w := from.writer.lock()
	defer from.writer.unlock()
	s.folder.await(from.folder.mount)
	if err := from.Failure(); err != nil {
		return err
	}
	from.folder.await(s.folder.mount)
	if err := s.takeState(w, merged); err != nil {
		return err
	}
	w.finish()
	lost := from.counters().lost
	for _, status := range from.segments.list() {
		if age := from.Age() - status.newest; status.owed+status.held == 0 && age > recentlyStored && age < from.limits.Load().Keep {
			continue
		}
		if err := s.takeSegment(w, status.seg); err != nil {
			return err
		}
		w.evict(status.seg)
	}
	_ = w.close() // If it cannot be written, what has moved is repeated when it is next opened.

	if lost = from.counters().lost - lost; lost > 0 {
		s.update(func(h *head) { h.lost += lost })
		s.folder.noteDamage("(a segment of the folder that was here before)")
	}
	return nil
}

// takeState moves the state, unless s has its own. Two states that grew apart cannot be merged, and
// the one that s has speaks only of records that s has stored: at worst, something is read again.
func (s *Spool) takeState(from *writer, merged string) error {
	errHasState := errors.New("has state")
	own := s.Scan("", func(key string, _ []byte) error {
		if strings.HasPrefix(key, merged) {
			return nil
		}
		return errHasState
	})
	if own != nil && !errors.Is(own, errHasState) {
		return own
	}
	values, deletes := map[string][]byte{}, map[string][]byte{}
	err := from.state.Scan("", func(key string, value []byte) error {
		if deletes[key] = nil; !strings.HasPrefix(key, merged) {
			values[key] = value
		}
		return nil
	})
	if err == nil && own == nil {
		err = s.Append(Batch{State: values, Urgent: true})
	}
	if err == nil {
		_ = from.commit([]*request{{Batch: Batch{State: deletes}}}) // a read-only spool keeps its copy
	}
	return err
}

// takeSegment stores a segment's records in s, each standing with its sinks as it did.
func (s *Spool) takeSegment(from *writer, seg *segment) error {
	var batch Batch
	var items []Item
	var standings []Standing
	size := 0
	flush := func() error {
		if err := s.appendMoved(batch, standings); err != nil {
			return err
		}
		for i, it := range items {
			for _, sink := range slices.Concat(standings[i].Owed, standings[i].Delivered) {
				from.queues.Settle(sink, []Item{it}, GivenUp)
			}
		}
		batch.Records, items, standings, size = nil, nil, nil, 0
		return nil
	}
	err := from.segments.walk(seg, everything(false), anySeq, func(it Item, standing Standing) error {
		rec := it.Record()
		rec.Sinks = slices.Concat(standing.Owed, standing.Delivered)
		batch.Records, items, standings = append(batch.Records, rec), append(items, it), append(standings, standing)
		if size += len(rec.Data); size < int(min(moveBytes, s.segmentSize())) && len(items) < moveRecords {
			return nil
		}
		return flush()
	})
	if err == nil && len(items) > 0 {
		err = flush()
	}
	return errors.Join(err, s.Sync())
}

// appendMoved stores a batch in a commit of its own, and settles its records for the sinks that
// have already had them.
func (s *Spool) appendMoved(batch Batch, standings []Standing) error {
	req := &request{Batch: batch}
	defer s.writer.unlock()
	if s.writer.lock().serve([]*request{req}); req.err != nil {
		return req.err
	}
	s.update(func(h *head) {
		fromEnd := map[Queue]uint64{} // The records are the last of their queues.
		for i, rec := range slices.Backward(batch.Records) {
			for _, sink := range rec.Sinks {
				name := Queue{sink, rec.Kind}
				fromEnd[name]++
				if q := h.queue(name); slices.Contains(standings[i].Delivered, sink) {
					q.settle(spans{{q.tail - fromEnd[name], q.tail - fromEnd[name] + 1}}, Delivered)
				}
			}
		}
	})
	return nil
}
