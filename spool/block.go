package spool

import (
	"cmp"
	"encoding/binary"
	"math"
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

	shared [][]byte // the unpacked records of a large block, which live as long as any Item of it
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
	blockBytes = 32 << 10  // a block is closed once it holds this much
	largeBytes = 128 << 10 // a record of this size is shared rather than copied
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

// pack returns the block as an entry, with the records that the parts make up together. Large records take
// most of the disk, so they get zstd. Small ones come in the greatest numbers, so they get the faster S2,
// which works in spare.
func (b *block) pack(c codecs, spare *[]byte, parts ...[]byte) []byte {
	for _, part := range parts {
		b.size += len(part)
	}
	entry := func(codec byte, room int) []byte {
		b.codec = codec
		return b.appendEntry(make([]byte, 0, 256+20*len(b.keys)+room))
	}
	switch {
	case b.size < 2<<10:
		return append(entry(plainCodec, b.size), parts[0]...)
	case b.size/len(b.keys) < 2<<10:
		*spare = s2.Encode((*spare)[:cap(*spare)], parts[0])
		return append(entry(s2Codec, len(*spare)), *spare...)
	}
	room := b.size / 4
	if len(parts) > 1 { // A large record may not shrink, and growing its entry would copy it.
		room = b.size + b.size/256
	}
	p := entry(zstdCodec, room)
	for _, part := range parts {
		p = c.encoder().EncodeAll(part, p) // A decoder joins the frames.
	}
	return p
}

// unpack returns the data of each record, in memory that is never used again for anything else.
func (b *block) unpack(c codecs) (records [][]byte, err error) {
	buf := b.packed
	switch b.codec {
	case s2Codec:
		if n, err := s2.DecodedLen(b.packed); err != nil || n != b.size {
			return nil, errDamaged
		}
		buf, err = s2.Decode(nil, b.packed)
	case zstdCodec:
		buf, err = c.decoder().DecodeAll(b.packed, make([]byte, 0, b.size+16)) // The slack lets zstd copy in wide steps.
	}
	r := wire.Reader{Rest: buf}
	records = make([][]byte, len(b.keys))
	for i := range records {
		records[i] = r.Bytes()
	}
	if err := cmp.Or(err, r.Err); err != nil {
		return nil, err
	}
	return records, nil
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

// startOf returns the first Unix time of an hour that hourOf has numbered.
func startOf(hour uint64) int64 { return int64(hour*3600 - math.MaxInt64 - 1) }
