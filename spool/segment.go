package spool

import (
	"encoding/binary"
	"fmt"
	"math"
	"sort"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"stationgate/spool/wire"
)

const (
	segmentSuffix = ".seg"
	tempSuffix    = ".new"
)

var logBucket, headKey = []byte("log"), []byte("head")

// segment is one file of the log. Once it is listed, it changes only through [segments], apart from
// the atomic fields and the writer's own.
type segment struct {
	id   uint64
	name string
	size int64
	summary

	db     *bolt.DB    // set while this is the active segment
	failed atomic.Bool // reading or writing through db has failed

	index *index // nil until it is needed, and again when it has not been for a while
	used  uint64 // when the index was last needed

	pins       atomic.Int32 // walks that have yet to read it, and must not lose it
	unreadable time.Time    // since when the disk has refused to give all of it
	onlyCopy   bool         // it is damaged and has no second name in the damaged folder, so it is never unlinked
	removed    bool

	// These are the writer's own.
	attempts      uint32 // transactions so far, failed ones included
	noneToDiscard bool   // none of its held records is expendable
	minutes       spans  // of its records, once minutesOf has read them
	compacted     bool   // a rewrite would gain nothing more
}

func newSegment(id uint64) *segment {
	return &segment{id: id, name: fmt.Sprintf("%010d%s", id, segmentSuffix), summary: newSummary()}
}

// summary is what the spool knows of a segment without opening it.
type summary struct {
	entries        uint32
	records        int64
	endSeq         uint64
	oldest, newest time.Duration // ages
	hours          spans         // of the records' times
	queues         map[Queue]spans
}

func newSummary() summary { return summary{queues: map[Queue]spans{}} }

func (m *summary) add(b *block) {
	n := uint64(len(b.keys))
	if m.records == 0 || b.age < m.oldest {
		m.oldest = b.age
	}
	m.records, m.endSeq, m.newest = m.records+int64(n), max(m.endSeq, b.seq+n), max(m.newest, b.age)
	for _, k := range b.keys {
		m.hours.add(span{hourOf(k.time), hourOf(k.time) + 1})
	}
	for _, at := range b.places {
		q := Queue{at.sink, b.kind}
		stored := m.queues[q]
		stored.add(span{at.index, at.index + n})
		m.queues[q] = stored
	}
}

func (m *summary) encode() (p []byte) {
	for _, v := range []uint64{uint64(m.entries), uint64(m.records), m.endSeq, uint64(m.oldest), uint64(m.newest)} {
		p = binary.AppendUvarint(p, v)
	}
	p = binary.AppendUvarint(m.hours.append(p), uint64(len(m.queues)))
	for q, stored := range m.queues {
		p = stored.append(q.append(p))
	}
	return p
}

func decodeSummary(p []byte) (summary, error) {
	r := wire.Reader{Rest: p}
	m := summary{uint32(r.Uint()), int64(r.Uint()), r.Uint(), time.Duration(r.Uint()), time.Duration(r.Uint()), readSpans(&r), map[Queue]spans{}}
	for range r.Count() {
		q := readQueue(&r)
		m.queues[q] = readSpans(&r)
	}
	return m, r.Err
}

// index finds the blocks of one segment. It only grows, so a copy of a slice stays valid.
type index struct {
	blocks []blockRef
	queues map[Queue][]queueRef
}

type blockRef struct {
	location
	count    uint32
	large    bool
	seq      uint64
	from, to int64 // the range of its records' times
	age      time.Duration
}

// location is where an entry is: under its number while bbolt has the file, and at an offset after.
type location struct {
	at           int64
	number, size uint32
}

type queueRef struct {
	index uint64
	block int
}

func newIndex() *index { return &index{queues: map[Queue][]queueRef{}} }

func (x *index) add(b *block, where location) {
	ref := blockRef{where, uint32(len(b.keys)), b.size >= largeBytes, b.seq, math.MaxInt64, math.MinInt64, b.age}
	for _, k := range b.keys {
		ref.from, ref.to = min(ref.from, k.time), max(ref.to, k.time)
	}
	for _, at := range b.places {
		q := Queue{at.sink, b.kind}
		x.queues[q] = append(x.queues[q], queueRef{at.index, len(x.blocks)})
	}
	x.blocks = append(x.blocks, ref)
}

// find returns the block that holds a queue's nth record.
func (x *index) find(q Queue, n uint64) (blockRef, error) {
	refs := x.queues[q]
	i := sort.Search(len(refs), func(i int) bool { return refs[i].index > n }) - 1
	if i < 0 || n >= refs[i].index+uint64(x.blocks[refs[i].block].count) {
		return blockRef{}, errMoved
	}
	return x.blocks[refs[i].block], nil
}

func entryKey(number uint32) []byte { return binary.BigEndian.AppendUint32(nil, number) }
