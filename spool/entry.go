package spool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

// An entry is a value in a segment. It describes itself, so that it can be found in a file whose
// tree is gone. Its header is little-endian:
//
//	magic[3] type[1] size[4] number[4] commit[4] attempt[4] payloadCRC[4] headerCRC[4]
//
// The header's CRC is seeded with the segment's id, so that an entry of another file, such as one
// inside a bulletin, is not taken for one of this.
type entry struct {
	typ     byte
	number  uint32 // counts the segment's blocks and state changes
	commit  uint32 // bbolt's id of the transaction
	attempt uint32 // unlike commit, it also counts the transactions that failed
	payload []byte
}

const (
	blockEntry       = 'b'
	stateEntry       = 's'
	headEntry        = 'h'
	partialHeadEntry = 'p' // only in format 2

	entryHeader = 28
	pageSize    = 4096
)

var (
	entryMagic = []byte{0xf7, 'S', 'g'}
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian

	errDamaged = errors.New("damaged")
)

// newEntry returns a buffer for a payload to be appended to.
func newEntry(capacity int) []byte { return make([]byte, entryHeader, entryHeader+capacity) }

// seal fills in the header of a buffer from newEntry.
func (e entry) seal(buf []byte, segment uint64) []byte {
	copy(buf, entryMagic)
	buf[3] = e.typ
	for i, v := range []uint32{uint32(len(buf)), e.number, e.commit, e.attempt, crc32.Checksum(buf[entryHeader:], castagnoli)} {
		le.PutUint32(buf[4+4*i:], v)
	}
	le.PutUint32(buf[24:], crc32.Update(uint32(segment), castagnoli, buf[:24]))
	return buf
}

// entrySize returns the size of the entry whose header starts p, or 0 if there is none.
func entrySize(p []byte, segment uint64) int64 {
	if len(p) < entryHeader || le.Uint32(p[24:]) != crc32.Update(uint32(segment), castagnoli, p[:24]) {
		return 0
	}
	return int64(le.Uint32(p[4:]))
}

func parseEntry(p []byte, segment uint64) (entry, error) {
	if len(p) < entryHeader || entrySize(p, segment) != int64(len(p)) || le.Uint32(p[20:]) != crc32.Checksum(p[entryHeader:], castagnoli) {
		return entry{}, errDamaged
	}
	return entry{p[3], le.Uint32(p[8:]), le.Uint32(p[12:]), le.Uint32(p[16:]), p[entryHeader:]}, nil
}

// findEntries visits every intact entry in a file, stale copies included. A payload is valid only during
// the visit.
func findEntries(file io.ReaderAt, size int64, segment uint64, visit func(e entry, at int64)) {
	var window []byte // the file's bytes from at on
	buf := make([]byte, min(size, 256<<10))
	for at := int64(0); at+entryHeader <= size; {
		need := int64(entryHeader)
		if n := entrySize(window, segment); n > need && at+n <= size {
			need = n
		}
		if int64(len(window)) < need {
			if int64(len(buf)) < need {
				buf = make([]byte, need)
			}
			window = buf[:min(int64(len(buf)), size-at)]
			_, _ = file.ReadAt(window, at) // What cannot be read fails its CRC.
			continue
		}
		if e, err := parseEntry(window[:need], segment); err == nil {
			visit(e, at)
		} else if i := bytes.Index(window[1:], entryMagic); i >= 0 {
			need = int64(1 + i)
		} else {
			need = int64(len(window) - len(entryMagic) + 1)
		}
		window, at = window[need:], at+need
	}
}
