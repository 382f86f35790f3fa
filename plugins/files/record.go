package files

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// hashedPrefix stands for the first End bytes of a file, by their checksum.
type hashedPrefix struct {
	End int64
	Sum uint32
}

func (s hashedPrefix) with(p []byte) hashedPrefix {
	return hashedPrefix{s.End + int64(len(p)), checksum(s.Sum, p)}
}

func longer(a, b hashedPrefix) hashedPrefix {
	if b.End > a.End {
		return b
	}
	return a
}

// record is what has been sent of one file.
type record struct {
	version
	Stamp     stamp
	RootInode uint64 // the watched folder's inode
	Facts     fact
	Sent      hashedPrefix
	Revision  int64 // changes with each rewrite of the file; 0 until the first

	// Only in append mode:
	Last       hashedPrefix // up to where the last piece in Sent starts
	Head       hashedPrefix // up to the end of the first frame: the file's fingerprint
	Former     hashedPrefix // the Head of what stood at this path before
	Tail       hashedPrefix // past Sent, up to the end of what was sent although more of it might follow
	All        hashedPrefix // up to the end of the file; of an ignored file, the checksum of its last bytes only
	Generation int64        // tells the rows of a file from equal ones in the file that was rotated away
	From, To   int64        // the earliest and the latest time of its rows, in Unix seconds
	Variety    int64        // has one bit set for each row, chosen by the row's hash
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
	refilled                      // it was found truncated, and its ctime has not changed since
	madeAnew                      // it was found in another file's place, and its ctime has not changed since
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

func (r *record) prefixes() [6]*hashedPrefix {
	return [...]*hashedPrefix{&r.Sent, &r.Last, &r.Head, &r.Former, &r.Tail, &r.All}
}

func (r *record) numbers() [12]*int64 {
	return [...]*int64{&r.Size, &r.Mtime, &r.Ctime, &r.Birth, &r.Inode, &r.Access, (*int64)(&r.Facts), &r.Revision, &r.Generation, &r.From, &r.To, &r.Variety}
}

// varints is a bit that no stamp uses. It tells this encoding from that of release 0.0.136.
const varints = 1 << 31

func (r *record) encode() []byte {
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, 128+len(r.state)), uint32(r.Stamp)|varints)
	b = binary.AppendVarint(b, int64(r.RootInode))
	for _, s := range r.prefixes() {
		b = binary.AppendVarint(binary.AppendVarint(b, s.End), int64(s.Sum))
	}
	for _, n := range r.numbers() {
		b = binary.AppendVarint(b, *n)
	}
	return append(b, r.state...)
}

// decodeRecord leaves missing fields at zero. At worst, the file is then read again.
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
	r.RootInode = uint64(next())
	for _, s := range r.prefixes() {
		*s = hashedPrefix{max(next(), 0), uint32(next())}
	}
	for _, n := range r.numbers() {
		*n = next()
	}
	r.state = bytes.Clone(value)
	return r
}

// decodeFixedRecord reads a record of release 0.0.136: stamp, root inode, five prefixes, size, mtime and the cutter's state.
func decodeFixedRecord(value []byte) (r record) {
	var b [88]byte
	r.state = bytes.Clone(value[copy(b[:], value):])
	le, prefixes := binary.LittleEndian, r.prefixes()
	r.Stamp, r.RootInode = stamp(le.Uint32(b[:])), le.Uint64(b[4:])
	for i, s := range prefixes[:5] {
		*s = hashedPrefix{int64(le.Uint64(b[12+12*i:])), le.Uint32(b[20+12*i:])}
	}
	r.Size, r.Mtime = int64(le.Uint64(b[72:])), int64(le.Uint64(b[80:]))
	return r
}
