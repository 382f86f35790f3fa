package files

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// span is the start of a file, up to End, and its checksum.
type span struct {
	End int64
	Sum uint32
}

// record is what has been sent of one file.
type record struct {
	version
	Stamp    stamp
	Home     uint64
	Facts    fact
	Sent     span
	Revision int64 // changes with each rewrite of the file; 0 until the first

	// Only in append mode:
	Last       span  // up to where the last piece in Sent starts
	Head       span  // up to the end of the first frame: the file's fingerprint
	Former     span  // the Head of what stood at this path before
	Tail       span  // past Sent, up to the end of what was sent although more of it might follow
	All        span  // up to the end of the file; of an ignored file, the checksum of its last bytes only
	Generation int64 // tells the rows of a file from equal ones in the file that was rotated away
	From, To   int64 // the earliest and the latest time of its rows, in Unix seconds
	Variety    int64 // has one bit set for each row, chosen by the row's hash
	state      []byte
}

// fact is a set of things that are known about a file.
type fact int64

const (
	ignored      fact = 1 << iota // ignore_older left it out
	timedByWrite                  // its mtime was set by a write, and not by hand
	onlyHeld                      // no version of this whole file was sound
	grew                          // it was seen to grow
	endedLine                     // its last byte was a line end
	endsRows                      // its writer ends each row, so a row without an end is unfinished
	startsRows                    // its writer ends a row only when it starts the next
	neverEnds                     // the file that it replaced lacked its last line end too
	tailHeld                      // what Tail ends in was held
)

func (r *record) is(f fact) bool { return r.Facts&f != 0 }

func (r *record) set(f fact, on bool) {
	if r.Facts &^= f; on {
		r.Facts |= f
	}
}

// isVaried reports whether a file has so many different rows, about 30, that no other would repeat them by chance.
func (r *record) isVaried() bool { return bits.OnesCount64(uint64(r.Variety)) >= 24 }

// isDistinctive reports whether a file that starts with the same rows has the same readings.
func (r *record) isDistinctive() bool { return r.isVaried() || r.From < r.To }

func (r *record) spans() [6]*span {
	return [...]*span{&r.Sent, &r.Last, &r.Head, &r.Former, &r.Tail, &r.All}
}

func (r *record) numbers() [12]*int64 {
	return [...]*int64{&r.Size, &r.Mtime, &r.Ctime, &r.Birth, &r.Inode, &r.Access, (*int64)(&r.Facts), &r.Revision, &r.Generation, &r.From, &r.To, &r.Variety}
}

// varints marks the present encoding, in a bit that no stamp uses.
const varints = 1 << 31

func (r *record) encode() []byte {
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, 128+len(r.state)), uint32(r.Stamp)|varints)
	b = binary.AppendVarint(b, int64(r.Home))
	for _, s := range r.spans() {
		b = binary.AppendVarint(binary.AppendVarint(b, s.End), int64(s.Sum))
	}
	for _, n := range r.numbers() {
		b = binary.AppendVarint(b, *n)
	}
	return append(b, r.state...)
}

// decodeRecord takes what is missing for zero, which at worst has a file read again.
func decodeRecord(value []byte) (r record) {
	if len(value) < 4 || binary.LittleEndian.Uint32(value)&varints == 0 {
		return decodeFixedRecord(value)
	}
	r.Stamp, value = stamp(binary.LittleEndian.Uint32(value)&^varints), value[4:]
	next := func() int64 {
		v, n := binary.Varint(value)
		value = value[max(n, 0):]
		return v
	}
	r.Home = uint64(next())
	for _, s := range r.spans() {
		*s = span{max(next(), 0), uint32(next())}
	}
	for _, n := range r.numbers() {
		*n = next()
	}
	r.state = bytes.Clone(value)
	return r
}

// decodeFixedRecord reads a record of release 0.0.136: stamp, home, five spans, size, mtime and the cutter's state.
func decodeFixedRecord(value []byte) (r record) {
	var b [88]byte
	r.state = bytes.Clone(value[copy(b[:], value):])
	le, spans := binary.LittleEndian, r.spans()
	r.Stamp, r.Home = stamp(le.Uint32(b[:])), le.Uint64(b[4:])
	for i, s := range spans[:5] {
		*s = span{int64(le.Uint64(b[12+12*i:])), le.Uint32(b[20+12*i:])}
	}
	r.Size, r.Mtime = int64(le.Uint64(b[72:])), int64(le.Uint64(b[80:]))
	return r
}
