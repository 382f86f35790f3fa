package spool

import (
	"math"
	"slices"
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
}

// everything chooses all records, or all that are owed or held.
func everything(owed bool) Search { return Search{From: math.MinInt64, To: math.MaxInt64, Owed: owed} }

// Standing is where a record stands with each of its sinks. One that gave it up is in neither list.
type Standing struct {
	Owed, Delivered []string
}

// Walk visits the chosen records that were stored when it began, in the order of Seq. It holds no
// lock meanwhile, so visit may be slow, and may append and settle.
func (s *Spool) Walk(search Search, visit func(Item, Standing) error) (err error) {
	pin := 0
	if search.Pin {
		pin = 1
	}
	s.mu.Lock()
	var segments []*segment
	for _, seg := range s.segments {
		if s.mayHold(seg, search) {
			segments, seg.pins = append(segments, seg), seg.pins+pin
		}
	}
	left := span{search.FromSeq, s.head.seq}
	s.mu.Unlock()
	if search.BeforeSeq > 0 {
		left.hi = min(left.hi, search.BeforeSeq)
	}

	if search.Descending {
		slices.Reverse(segments)
	}
	for _, seg := range segments {
		if err == nil {
			err = persist(func() error { return s.walkSegment(seg, search, &left, visit) })
		}
		s.mu.Lock()
		seg.pins -= pin
		s.mu.Unlock()
	}
	return err
}

// mayHold needs mu.
func (s *Spool) mayHold(seg *segment, search Search) bool {
	if seg.endSeq <= search.FromSeq || !seg.hours.overlaps(span{hourOf(search.From), hourOf(search.To) + 1}) {
		return false
	}
	for name, stored := range seg.queues {
		if search.wants(name) && (!search.Owed || len(s.head.queue(name).owed.within(stored)) > 0) {
			return true
		}
	}
	return false
}

func (search Search) wants(q Queue) bool {
	return (search.Kind == nil || search.Kind(q.Kind)) && (search.Sink == nil || search.Sink(q.Sink))
}

// candidates returns the blocks that may hold what is sought.
func (s *Spool) candidates(x *index, search Search, left span) []blockRef {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Blocks are in the order of Seq, so one who follows the log's end looks only at the end.
	start, _ := slices.BinarySearchFunc(x.blocks, left.lo, func(ref blockRef, seq uint64) int {
		if ref.seq+uint64(ref.count) <= seq {
			return -1
		}
		return 1
	})
	var chosen []int
	for name, refs := range x.queues {
		if !search.wants(name) {
			continue
		}
		owed := s.head.queue(name).owed
		for i := len(refs) - 1; i >= 0 && refs[i].block >= start; i-- {
			ref := x.blocks[refs[i].block]
			if ref.seq < left.hi && ref.to >= search.From && ref.from <= search.To &&
				(!search.Owed || owed.overlaps(span{refs[i].index, refs[i].index + uint64(ref.count)})) {
				chosen = append(chosen, refs[i].block)
			}
		}
	}
	slices.Sort(chosen)
	blocks := make([]blockRef, 0, len(chosen))
	for _, i := range slices.Compact(chosen) {
		blocks = append(blocks, x.blocks[i])
	}
	return blocks
}

// walkSegment narrows left, the range of Seq yet to be visited, as it goes, so that it can be repeated.
func (s *Spool) walkSegment(seg *segment, search Search, left *span, visit func(Item, Standing) error) error {
	v, err := s.view(seg)
	if err != nil {
		return err
	}
	blocks := s.candidates(v.index, search, *left)
	if search.Descending {
		slices.Reverse(blocks)
	}
	var buf []byte
	for _, ref := range blocks {
		b, err := s.block(v, ref.location, &buf)
		if err != nil {
			return err
		}
		if err := s.walkBlock(b, search, *left, visit); err != nil {
			return err
		}
		if search.Descending {
			left.hi = b.seq
		} else {
			left.lo = b.seq + uint64(len(b.keys))
		}
	}
	return nil
}

func (s *Spool) walkBlock(b *block, search Search, left span, visit func(Item, Standing) error) error {
	var records unpacked
	if err := b.unpack(s.codecs, &records); err != nil {
		return err
	}
	data := records.data
	for i := range data {
		if search.Descending {
			i = len(data) - 1 - i
		}
		item := Item{data[i], b, i}
		if t := b.keys[i].time; t < search.From || t > search.To || item.Seq() < left.lo {
			continue
		}
		if standing, wanted := s.standing(item, search); wanted {
			if err := visit(item, standing); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Spool) standing(it Item, search Search) (standing Standing, wanted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, at := range it.block.places {
		name, n := Queue{at.sink, it.block.kind}, at.index+uint64(it.i)
		switch q := s.head.queue(name); {
		case q.owed.has(n):
			standing.Owed = append(standing.Owed, at.sink)
			wanted = wanted || search.wants(name)
		case !q.givenUp.has(n):
			standing.Delivered = append(standing.Delivered, at.sink)
			wanted = wanted || (search.wants(name) && !search.Owed)
		}
	}
	return standing, wanted
}
