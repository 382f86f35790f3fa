package network

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"

	"stationgate/spool/wire"
)

// span is the slots, or the seconds, from From up to but not including To.
type span struct{ From, To int64 }

// spans is a set, as spans that are in order and do not touch. Results may share
// their arguments, so only a set that is being built may be changed.
type spans []span

// with adds a span that begins no earlier than the last one. It may change s.
func (s spans) with(next span) spans {
	switch n := len(s); {
	case next.From >= next.To:
	case n > 0 && next.From <= s[n-1].To:
		s[n-1].To = max(s[n-1].To, next.To)
	default:
		s = append(s, next)
	}
	return s
}

func (s spans) size() (n int64) {
	for _, one := range s {
		n += one.To - one.From
	}
	return n
}

// after returns the spans that end after a point, without copying them.
func (s spans) after(point int64) spans {
	return s[sort.Search(len(s), func(i int) bool { return s[i].To > point }):]
}

func (s spans) within(limit span) (part spans) {
	if len(s) == 0 || s[0].From >= limit.From && s[len(s)-1].To <= limit.To {
		return s
	}
	for _, one := range s.after(limit.From) {
		if one.From >= limit.To {
			break
		}
		part = part.with(span{max(one.From, limit.From), min(one.To, limit.To)})
	}
	return part
}

func (s spans) minus(other spans) (rest spans) {
	if len(other) == 0 {
		return s
	}
	for _, one := range s {
		other = other.after(one.From)
		for i := 0; i < len(other) && other[i].From < one.To; i++ {
			rest, one.From = rest.with(span{one.From, other[i].From}), other[i].To
		}
		rest = rest.with(one)
	}
	return rest
}

func (s spans) intersect(other spans) spans { return s.minus(s.minus(other)) }

func union(sets ...spans) spans {
	all := slices.Concat(sets...)
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.From, b.From) })
	joined := all[:0]
	for _, one := range all {
		joined = joined.with(one)
	}
	return joined
}

func (s spans) append(p []byte) []byte {
	p = binary.AppendUvarint(p, uint64(len(s)))
	var end int64
	for _, one := range s {
		p, end = binary.AppendVarint(binary.AppendVarint(p, one.From-end), one.To-one.From), one.To
	}
	return p
}

// readSpans reads what append wrote, and keeps what lies within a limit.
func readSpans(r *wire.Reader, limit span) (s spans) {
	var end int64
	for range r.Count() {
		from := end + r.Int()
		end = from + r.Int()
		s = s.with(span{max(from, limit.From), min(end, limit.To)})
	}
	return s
}

// ceilDiv divides and rounds up. b is positive.
func ceilDiv(a, b int64) int64 {
	if a > 0 {
		a += b - 1
	}
	return a / b
}
