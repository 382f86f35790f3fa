package spool

import (
	"math"
	"slices"
	"sort"
)

// Search chooses stored records. What it rules out is not read.
type Search struct {
	From, To   int64             // of Record.Time, both included
	Kind       func(string) bool // nil is any
	Sink       func(string) bool // a sink that it is owed to, or has been delivered to; nil is any
	Owed       bool              // and that sink has not had it yet
	FromSeq    uint64
	BeforeSeq  uint64 // 0 is no limit
	Descending bool
	Pin        bool // no segment is deleted before it has been read, even if the spool is full
	// Leave, if set, is called after each segment, while that is still pinned. A visitor that moves held records settles
	// them then, since a full spool moves those of an unpinned segment itself, and they would be there twice.
	Leave func() error
}

// everything chooses all records, or all that are owed or held.
func everything(owed bool) Search { return Search{From: math.MinInt64, To: math.MaxInt64, Owed: owed} }

var anySeq = span{0, math.MaxUint64}

// Standing is where a record stands with each of its sinks. One that gave it up is in neither list.
type Standing struct {
	Owed, Delivered []string
}

// Walk visits the chosen records that were stored when it began, in the order of Seq. It holds no
// lock meanwhile, so visit may be slow, and may append and settle.
func (s *Spool) Walk(search Search, visit func(Item, Standing) error) (err error) {
	left := span{search.FromSeq, s.NextSeq()}
	chosen := s.segments.choose(search)
	if search.BeforeSeq > 0 {
		left.hi = min(left.hi, search.BeforeSeq)
	}

	if search.Descending {
		slices.Reverse(chosen)
	}
	for _, seg := range chosen {
		if err == nil {
			err = s.segments.walk(seg, search, left, visit)
		}
		if err == nil && search.Leave != nil {
			err = search.Leave()
		}
		if search.Pin {
			seg.pins.Add(-1)
		}
	}
	return err
}

// choose returns the segments that may hold what is sought, and pins them if the search says so.
func (l *segments) choose(search Search) (chosen []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, seg := range l.all {
		if seg.endSeq <= search.FromSeq || !seg.hours.overlaps(span{hourOf(search.From), hourOf(search.To) + 1}) {
			continue
		}
		for name, stored := range seg.queues {
			if search.wants(name) && (!search.Owed || l.queues.countOwed(name, stored...) > 0) {
				chosen = append(chosen, seg)
				if search.Pin {
					seg.pins.Add(1)
				}
				break
			}
		}
	}
	return chosen
}

func (search Search) wants(q Queue) bool {
	return (search.Kind == nil || search.Kind(q.Kind)) && (search.Sink == nil || search.Sink(q.Sink))
}

// candidates returns the blocks that may hold what is sought.
func (l *segments) candidates(x *index, search Search, left span) (blocks []blockRef) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Blocks are in the order of Seq, so a search for the newest records can skip the rest.
	start := sort.Search(len(x.blocks), func(i int) bool { return x.blocks[i].seq+uint64(x.blocks[i].count) > left.lo })
	var chosen []int
	for name, refs := range x.queues {
		if !search.wants(name) {
			continue
		}
		for i := len(refs) - 1; i >= 0 && refs[i].block >= start; i-- {
			ref := x.blocks[refs[i].block]
			if ref.seq < left.hi && ref.to >= search.From && ref.from <= search.To &&
				(!search.Owed || l.queues.countOwed(name, span{refs[i].index, refs[i].index + uint64(ref.count)}) > 0) {
				chosen = append(chosen, refs[i].block)
			}
		}
	}
	slices.Sort(chosen)
	for _, i := range slices.Compact(chosen) {
		blocks = append(blocks, x.blocks[i])
	}
	if search.Descending {
		slices.Reverse(blocks)
	}
	return blocks
}

// eachBlock visits the blocks of a segment that may hold what is sought, within a range of Seq.
func (l *segments) eachBlock(seg *segment, search Search, left span, visit func(*block) error) error {
	return retryMoved(func() error {
		v, err := l.view(seg)
		if err != nil {
			return err
		}
		for refs := l.candidates(v.index, search, left); len(refs) > 0 && err == nil; {
			var blocks []*block
			blocks, err = l.firstBlocks(v, refs)
			refs = refs[len(blocks):]
			for _, b := range blocks {
				if err := visit(b); err != nil {
					return err
				}
				// The range shrinks, so that a retry visits no block twice.
				if search.Descending {
					left.hi = b.seq
				} else {
					left.lo = b.seq + uint64(len(b.keys))
				}
			}
		}
		return err
	})
}

// walk visits the chosen records of one segment, within a range of Seq.
func (l *segments) walk(seg *segment, search Search, seqs span, visit func(Item, Standing) error) error {
	return l.eachBlock(seg, search, seqs, func(b *block) error {
		data, err := b.unpack(l.codecs)
		wanted := func(sink string) bool { return search.wants(Queue{sink, b.kind}) }
		for n := 0; n < len(data) && err == nil; n++ {
			i := n
			if search.Descending {
				i = len(data) - 1 - n
			}
			item := Item{data[i], b, i}
			if t := b.keys[i].time; t < search.From || t > search.To || item.Seq() < seqs.lo {
				continue
			}
			standing := l.queues.standing(b, i)
			if slices.ContainsFunc(standing.Owed, wanted) || (!search.Owed && slices.ContainsFunc(standing.Delivered, wanted)) {
				err = visit(item, standing)
			}
		}
		return err
	})
}
