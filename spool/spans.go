package spool

import (
	"encoding/binary"
	"slices"
	"sort"

	"stationgate/spool/wire"
)

// span is the numbers from lo up to, but not including, hi.
type span struct{ lo, hi uint64 }

// spans is a set of numbers, as sorted spans that neither overlap nor touch.
type spans []span

// search returns the position of the first span that ends after n.
func (s spans) search(n uint64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].hi > n })
}

// next returns the first run of members at or after n.
func (s spans) next(n uint64) (span, bool) {
	i := s.search(n)
	if i == len(s) {
		return span{}, false
	}
	return span{max(n, s[i].lo), s[i].hi}, true
}

func (s spans) has(n uint64) bool { return s.overlaps(span{n, n + 1}) }

func (s spans) overlaps(r span) bool {
	run, ok := s.next(r.lo)
	return ok && run.lo < r.hi
}

func (s spans) count() (n int64) {
	for _, r := range s {
		n += int64(r.hi - r.lo)
	}
	return n
}

func (s *spans) add(r span) {
	if r.lo >= r.hi {
		return
	}
	set := *s
	i := sort.Search(len(set), func(i int) bool { return set[i].hi >= r.lo })
	j := i
	for ; j < len(set) && set[j].lo <= r.hi; j++ {
		r = span{min(r.lo, set[j].lo), max(r.hi, set[j].hi)}
	}
	*s = set.replace(i, j, r)
}

func (s *spans) remove(r span) {
	set := *s
	i := set.search(r.lo)
	j := i
	for j < len(set) && set[j].lo < r.hi {
		j++
	}
	if i == j || r.lo >= r.hi {
		return
	}
	ends := make([]span, 0, 2)
	if set[i].lo < r.lo {
		ends = append(ends, span{set[i].lo, r.lo})
	}
	if set[j-1].hi > r.hi {
		ends = append(ends, span{r.hi, set[j-1].hi})
	}
	*s = set.replace(i, j, ends...)
}

// replace is slices.Replace, but closes a gap from the front where that moves less. Queues drain from there.
func (s spans) replace(i, j int, with ...span) spans {
	gap := j - i - len(with)
	if gap <= 0 || i >= len(s)-j {
		return slices.Replace(s, i, j, with...)
	}
	copy(s[i+gap:], with)
	copy(s[gap:], s[:i])
	return s[gap:]
}

// without returns the members that are not in other.
func (s spans) without(other spans) spans {
	rest := make(spans, 0, len(s)+len(other))
	for _, r := range s {
		for ; len(other) > 0 && other[0].lo < r.hi; other = other[1:] {
			if r.lo < other[0].lo {
				rest = append(rest, span{r.lo, other[0].lo})
			}
			if r.lo = max(r.lo, other[0].hi); r.lo >= r.hi {
				break // This span of other may reach into the next of s.
			}
		}
		if r.lo < r.hi {
			rest = append(rest, r)
		}
	}
	return rest
}

// within returns the members that are also in other.
func (s spans) within(other spans) (both spans) {
	for _, r := range other {
		for i := s.search(r.lo); i < len(s) && s[i].lo < r.hi; i++ {
			both = append(both, span{max(r.lo, s[i].lo), min(r.hi, s[i].hi)})
		}
	}
	return both
}

// countWithin is within(other).count(), without the copy.
func (s spans) countWithin(other spans) (n int64) {
	for _, r := range other {
		for i := s.search(r.lo); i < len(s) && s[i].lo < r.hi; i++ {
			n += int64(min(r.hi, s[i].hi) - max(r.lo, s[i].lo))
		}
	}
	return n
}

func (s spans) append(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(s)))
	var end uint64
	for _, r := range s {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, r.lo-end), r.hi-r.lo)
		end = r.hi
	}
	return dst
}

func readSpans(r *wire.Reader) (s spans) {
	var end uint64
	for range r.Count() {
		lo := end + r.Uint()
		end = lo + r.Uint()
		s.add(span{lo, end})
	}
	return s
}
