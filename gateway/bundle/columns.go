package bundle

import (
	"cmp"
	"encoding/binary"
	"slices"

	"stationgate/spool/wire"
)

// Bodies of one length mostly have one layout, and differ in a few columns of digits. So each group of equally
// long bodies is written as its first body, a mask of the columns that vary, and those columns one after
// another. That halves what a station's frames compress to, and leaves the compressor far less to read.

// eachGroup visits the groups of equally long bodies, shortest first. It sorts bodies.
func eachGroup(bodies [][]byte, visit func(first []byte, others [][]byte)) {
	slices.SortStableFunc(bodies, func(a, b []byte) int { return cmp.Compare(len(a), len(b)) })
	for len(bodies) > 0 {
		n := 1
		for n < len(bodies) && len(bodies[n]) == len(bodies[0]) {
			n++
		}
		visit(bodies[0], bodies[1:n])
		bodies = bodies[n:]
	}
}

func appendBodies(out []byte, bodies [][]byte) []byte {
	var columns []int
	eachGroup(bodies, func(first []byte, others [][]byte) {
		if out = append(out, first...); len(others) == 0 {
			return
		}
		out = append(out, make([]byte, len(first))...)
		mask := out[len(out)-len(first):]
		for _, body := range others {
			markDifferences(mask, first, body)
		}
		columns = columns[:0]
		for column, differs := range mask {
			if differs != 0 {
				mask[column], columns = 1, append(columns, column)
			}
		}
		start := len(out)
		out = append(out, make([]byte, len(columns)*len(others))...)
		for row, body := range others {
			for i, column := range columns {
				out[start+i*len(others)+row] = body[column]
			}
		}
	})
	return out
}

// markDifferences makes mask non-zero wherever a and b differ.
func markDifferences(mask, a, b []byte) {
	word := binary.LittleEndian
	for ; len(mask) >= 8 && len(a) >= 8 && len(b) >= 8; mask, a, b = mask[8:], a[8:], b[8:] {
		word.PutUint64(mask, word.Uint64(mask)|(word.Uint64(a)^word.Uint64(b)))
	}
	for i := range mask {
		mask[i] |= a[i] ^ b[i]
	}
}

// readBodies fills in bodies, which already have their lengths.
func readBodies(r *wire.Reader, bodies [][]byte) {
	eachGroup(bodies, func(first []byte, others [][]byte) {
		if copy(first, r.Next(len(first))); len(others) == 0 {
			return
		}
		for _, body := range others {
			copy(body, first)
		}
		for column, varies := range r.Next(len(first)) {
			if varies > 1 || r.Err != nil {
				r.Fail()
				return
			}
			for row, value := range r.Next(int(varies) * len(others)) {
				others[row][column] = value
			}
		}
	})
}
