package spool

import (
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

// pending is an entry on its way into a commit.
type pending struct {
	buf   []byte
	block *block    // nil for state changes
	warm  *unpacked // the block's records, unless they are large
}

// packer turns the requests of one commit into entries.
type packer struct {
	spool *Spool
	age   time.Duration
	seq   uint64
	tails map[Queue]uint64
	hurry bool // a cursor is taking a bulk of records as they come, so time counts for more than space

	records          []*Record
	scratch, entries []byte
	ends             []int // of each block in entries
}

var packers = sync.Pool{New: func() any { return &packer{tails: map[Queue]uint64{}} }}

// recycle ends the life of the blocks' entries.
func (p *packer) recycle() {
	clear(p.tails)
	clear(p.records)
	p.spool, p.records, p.entries, p.ends = nil, p.records[:0], p.entries[:0], p.ends[:0]
	packers.Put(p)
}

// pack drops repeats, and packs the rest into blocks. Each kind keeps its order. It needs writing.
func (p *packer) pack(s *Spool, group []*request) (entries []pending) {
	s.repeats.trim()
	for _, req := range group {
		for i := range req.Records {
			rec := s.withoutRepeats(&req.Records[i])
			if req.Records[i].Repeat = rec == nil; rec != nil {
				p.records = append(p.records, rec)
			}
		}
	}
	s.mu.Lock()
	p.spool, p.age, p.seq = s, s.Age(), s.head.seq
	p.hurry = s.warm.followed() && slices.ContainsFunc(group, (*request).isBulk)
	s.mu.Unlock()
	for rest := p.records; len(rest) > 0; {
		var records []*Record
		for records, rest = takeKind(rest); len(records) > 0; {
			e := p.next(records)
			entries, records = append(entries, e), records[len(e.block.keys):]
		}
	}
	start := 0
	for i, end := range p.ends {
		entries[i].buf, start = p.entries[start:end], end
	}
	for _, req := range group {
		if len(req.State) > 0 {
			entries = append(entries, pending{buf: appendChanges(newEntry(128), req.State)})
		}
	}
	return entries
}

// takeKind parts the records of the first one's kind from the rest.
func takeKind(records []*Record) (same, rest []*Record) {
	kind, same := records[0].Kind, records[:0]
	for _, rec := range records {
		if rec.Kind == kind {
			same = append(same, rec)
		} else {
			rest = append(rest, rec)
		}
	}
	return same, rest
}

// next packs as many of the records as belong in one block.
func (p *packer) next(records []*Record) pending {
	first, u := records[0], newUnpacked()
	b := &block{kind: first.Kind, seq: p.seq, age: p.age, keys: make([]key, 0, min(len(records), 64))}
	for _, rec := range records {
		if len(u.buf) >= blockBytes || !slices.Equal(rec.Sinks, first.Sinks) {
			break
		}
		b.keys = append(b.keys, key{rec.ID, rec.Time})
		u.buf = append(append(binary.AppendUvarint(u.buf, uint64(rec.size())), rec.Data...), rec.More...)
	}
	p.place(b, first.Sinks)
	p.scratch = b.pack(p.spool.codecs, u.buf, p.scratch, p.hurry)
	p.entries, b.packed = b.appendEntry(p.entries), nil
	p.ends = append(p.ends, len(p.entries))
	if b.size > bulkBytes || u.split(len(b.keys)) != nil {
		u.recycle()
		u = nil
	}
	return pending{block: b, warm: u}
}

// place gives a block's records the next numbers of the log, and of each sink's queue.
func (p *packer) place(b *block, sinks []string) {
	p.seq += uint64(len(b.keys))
	p.spool.mu.Lock()
	defer p.spool.mu.Unlock()
	for _, sink := range sinks {
		q := Queue{sink, b.kind}
		index := max(p.tails[q], p.spool.head.queue(q).tail)
		b.places, p.tails[q] = append(b.places, place{sink, index}), index+uint64(len(b.keys))
	}
}
