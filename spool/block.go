package spool

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"stationgate/spool/wire"
)

// A block is the records of one commit that share a kind and a set of sinks. Packing them makes a
// large commit cheap; keeping blocks small limits what one damaged page takes with it.
type block struct {
	kind   string
	seq    uint64 // of its first record
	age    time.Duration
	places []place
	keys   []key

	codec  byte
	size   int    // of the records once unpacked
	packed []byte // each record's data, with its length
}

// place is the index of a block's first record in one sink's queue.
type place struct {
	sink  string
	index uint64
}

// key is what the duplicate check and a search by time need of a record. It is stored unpacked.
type key struct {
	id   ID
	time int64
}

const (
	blockBytes = 32 << 10 // a block is closed once it holds this much
	// MaxRecord is the largest record.
	MaxRecord = 16 << 20

	plainCodec, s2Codec, zstdCodec = 0, 1, 2
)

// codecs makes zstd's coders when they are first needed, since a station that never sends a large
// bulletin can do without their memory.
type codecs struct {
	encoder func() *zstd.Encoder
	decoder func() *zstd.Decoder
}

func newCodecs() codecs {
	return codecs{sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true)) // fails only on a bad option
		return e
	}), sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)) // fails only on a bad option
		return d
	})}
}

// pack sets the block's records, using scratch for the result. Large records are where the disk
// goes, so they get zstd; small ones come in the greatest numbers, so they get the faster S2, as
// all do in a hurry.
func (b *block) pack(c codecs, records, scratch []byte, hurry bool) (grown []byte) {
	b.size = len(records)
	switch {
	case len(records) < 2<<10:
		b.codec, b.packed = plainCodec, records
		return scratch
	case len(records)/len(b.keys) < 2<<10 || hurry:
		b.codec, b.packed = s2Codec, s2.Encode(scratch[:cap(scratch)], records)
	default:
		b.codec, b.packed = zstdCodec, c.encoder().EncodeAll(records, scratch[:0])
	}
	return b.packed
}

// unpacked is the records of a block.
type unpacked struct {
	buf  []byte
	data [][]byte // each record's, within buf
}

var unpackeds = sync.Pool{New: func() any { return new(unpacked) }}

func newUnpacked() *unpacked { return unpackeds.Get().(*unpacked) }

// recycle leaves a large buffer to the collector, or each small block after it would hold on to it.
func (u *unpacked) recycle() {
	if u.buf = u.buf[:0]; cap(u.buf) <= bulkBytes {
		unpackeds.Put(u)
	}
}

// unpack uses what memory u has.
func (b *block) unpack(c codecs, u *unpacked) error {
	u.buf = slices.Grow(u.buf[:0], b.size+16) // the slack lets zstd copy in wide steps
	var err error
	switch b.codec {
	case plainCodec:
		u.buf = append(u.buf, b.packed...)
	case s2Codec:
		if n, err := s2.DecodedLen(b.packed); err != nil || n != b.size {
			return errDamaged
		}
		u.buf, err = s2.Decode(u.buf[:b.size], b.packed)
	case zstdCodec:
		u.buf, err = c.decoder().DecodeAll(b.packed, u.buf)
	}
	if err != nil {
		return err
	}
	return u.split(len(b.keys))
}

// split finds the n records in buf.
func (u *unpacked) split(n int) error {
	r := wire.Reader{Rest: u.buf}
	u.data = slices.Grow(u.data[:0], n)
	for range n {
		u.data = append(u.data, r.Bytes())
	}
	return r.Err
}

// appendEntry appends the block as an entry that is yet to be sealed.
func (b *block) appendEntry(p []byte) []byte {
	p = append(p, make([]byte, entryHeader)...)
	p = wire.AppendString(p, b.kind)
	p = binary.AppendUvarint(p, b.seq)
	p = binary.AppendUvarint(p, uint64(b.age/time.Microsecond))
	p = binary.AppendUvarint(p, uint64(len(b.places)))
	for _, at := range b.places {
		p = binary.AppendUvarint(wire.AppendString(p, at.sink), at.index)
	}
	p = binary.AppendUvarint(p, uint64(len(b.keys)))
	var last int64
	for _, k := range b.keys {
		p, last = binary.AppendVarint(append(p, k.id[:]...), k.time-last), k.time
	}
	return append(binary.AppendUvarint(append(p, b.codec), uint64(b.size)), b.packed...)
}

func decodeBlock(payload []byte) (*block, error) {
	r := wire.Reader{Rest: payload}
	b := &block{kind: r.Text(), seq: r.Uint(), age: time.Duration(r.Uint()) * time.Microsecond}
	b.places = make([]place, r.Count())
	for i := range b.places {
		b.places[i] = place{r.Text(), r.Uint()}
	}
	b.keys = make([]key, r.Count())
	var last int64
	for i := range b.keys {
		b.keys[i].id = ID(r.Next(len(ID{})))
		last += r.Int()
		b.keys[i].time = last
	}
	b.codec = r.Next(1)[0]
	size := r.Uint()
	if size > 2*MaxRecord || len(b.keys) == 0 {
		r.Fail()
	}
	b.size, b.packed = int(size), r.Rest
	return b, r.Err
}

// indexIn returns where the block starts in a sink's queue.
func (b *block) indexIn(sink string) (uint64, bool) {
	for _, at := range b.places {
		if at.sink == sink {
			return at.index, true
		}
	}
	return 0, false
}

// hourOf numbers the hour of a Unix time so that earlier times, before 1970 too, get lower numbers.
func hourOf(unix int64) uint64 { return (uint64(unix) + math.MaxInt64 + 1) / 3600 }
