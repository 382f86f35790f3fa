package spool

import (
	"encoding/binary"
	"slices"
)

// pending is an entry on its way into a commit.
type pending struct {
	buf   []byte
	block *block // nil for state changes
}

// pack turns the requests of one commit into entries, leaving out repeats. Each kind keeps its order.
func (w *writer) pack(group []*request) (entries []pending) {
	w.repeats.trim(w.queues.recheck.Swap(false))
	w.lookUpSeries(group)
	var kinds []string
	byKind := map[string][]*Record{}
	for _, req := range group {
		for i := range req.Records {
			rec := w.withoutRepeats(&req.Records[i])
			if req.Records[i].Repeat = rec == nil; rec != nil {
				if byKind[rec.Kind] = append(byKind[rec.Kind], rec); !slices.Contains(kinds, rec.Kind) {
					kinds = append(kinds, rec.Kind)
				}
			}
		}
	}
	age, seq, added := w.queues.Age(), w.queues.NextSeq(), map[Queue]uint64{}
	for _, kind := range kinds {
		for records := byKind[kind]; len(records) > 0; {
			b := &block{kind: kind, seq: seq, age: age}
			parts := w.fill(b, records)
			n := uint64(len(b.keys))
			for _, sink := range records[0].Sinks {
				q := Queue{sink, b.kind}
				b.places = append(b.places, place{sink, w.queues.tail(q) + added[q]})
				added[q] += n
			}
			entries = append(entries, pending{b.pack(w.segments.codecs, &w.spare, parts...), b})
			records, seq = records[n:], seq+n
		}
	}
	for _, req := range group {
		if len(req.State) > 0 {
			entries = append(entries, pending{buf: appendChanges(newEntry(128), req.State)})
		}
	}
	return entries
}

// fill gives a block the keys of as many records as belong in it, and returns their bytes in one or more parts.
// A large record gets a block to itself, and is not copied.
func (w *writer) fill(b *block, records []*Record) (parts [][]byte) {
	if rec := records[0]; rec.size() >= largeBytes {
		b.keys = []key{{rec.ID, rec.Time}}
		return [][]byte{binary.AppendUvarint(nil, uint64(rec.size())), rec.Data, rec.More}
	}
	w.scratch, b.keys = w.scratch[:0], make([]key, 0, min(len(records), 64))
	for _, rec := range records {
		if len(w.scratch) >= blockBytes || rec.size() >= largeBytes || !slices.Equal(rec.Sinks, records[0].Sinks) {
			break
		}
		b.keys = append(b.keys, key{rec.ID, rec.Time})
		w.scratch = append(append(binary.AppendUvarint(w.scratch, uint64(rec.size())), rec.Data...), rec.More...)
	}
	return [][]byte{w.scratch}
}
