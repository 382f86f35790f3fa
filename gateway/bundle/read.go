package bundle

import (
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"stationgate/plugins"
	"stationgate/spool"
	"stationgate/spool/wire"
)

// These are why a bundle cannot be read.
var (
	ErrDamaged  = errors.New("it is damaged")
	ErrTooLarge = errors.New("it unpacks to more than the limit of 16 MiB or 4096 bulletins")
	ErrVersion  = errors.New("it is of a later version than this release reads")
)

// Reader reads one bundle after another, and reuses its memory. Its zero value is ready for use.
type Reader struct {
	decoder *zstd.Decoder
	content []byte
}

// Read unpacks all of a bundle or none of it. The labels are as their sender wrote them, so check them as those
// of any other message. The result does not refer to packed.
func (r *Reader) Read(packed []byte) ([]Bulletin, error) {
	switch {
	case !Is(packed) || len(packed) < len(magic)+1+4:
		return nil, ErrDamaged
	case packed[len(magic)] > version:
		return nil, fmt.Errorf("%w (%d)", ErrVersion, packed[len(magic)])
	}
	packed, want := packed[:len(packed)-4], binary.BigEndian.Uint32(packed[len(packed)-4:])
	head := wire.Reader{Rest: packed[len(magic)+1:]}
	count, ids := head.Count(), wire.Reader{Rest: head.Bytes()}
	if count == 0 || head.Err != nil {
		return nil, ErrDamaged
	} else if count > MaxCount {
		return nil, ErrTooLarge
	}
	if err := r.decompress(head.Rest); err != nil {
		return nil, err
	}

	p := parser{Reader: wire.Reader{Rest: r.content}, ids: ids, room: MaxUnpacked}
	bulletins := p.bulletins(count)
	if p.room < 0 {
		return nil, ErrTooLarge
	} else if p.Err != nil || p.ids.Err != nil || len(p.Rest)+len(p.ids.Rest) > 0 {
		return nil, ErrDamaged
	}
	sums := make([]byte, 0, count*md5.Size)
	for i := range bulletins {
		one := &bulletins[i]
		one.Sum = md5.Sum(one.Body)
		sums = append(sums, one.Sum[:]...)
	}
	if check(packed, sums) != want {
		return nil, fmt.Errorf("%w: its check value is wrong", ErrDamaged)
	}
	return bulletins, nil
}

func (r *Reader) decompress(frame []byte) (err error) {
	if r.decoder == nil { // With these options it cannot fail, and needs no Close.
		r.decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(MaxUnpacked))
	}
	r.content, err = r.decoder.DecodeAll(frame, r.content[:0])
	if errors.Is(err, zstd.ErrDecoderSizeExceeded) || errors.Is(err, zstd.ErrWindowSizeExceeded) {
		return ErrTooLarge
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

// parser reads a bundle's content.
type parser struct {
	wire.Reader
	ids  wire.Reader
	room int // what is left of MaxUnpacked
}

// spend takes a size from the room, and reports whether reading can go on.
func (r *parser) spend(size uint64) bool {
	if r.room -= int(min(size, MaxUnpacked+1)); r.room < 0 {
		r.Fail()
	}
	return r.Err == nil
}

func (r *parser) bulletins(count int) []Bulletin {
	bulletins, lengths, total := make([]Bulletin, count), make([]int, count), 0
	for i := range bulletins {
		one := &bulletins[i]
		*one = bulletins[max(i-1, 0)]
		r.row(one)
		length := r.Uint()
		if !r.spend(length) || !r.spend(uint64(Size(&one.Sealed))) {
			return nil
		}
		lengths[i], total = int(length), total+int(length)
	}
	space, bodies := make([]byte, total), make([][]byte, count)
	for i, n := range lengths {
		bodies[i], space = space[:n:n], space[n:]
		bulletins[i].Body = bodies[i]
	}
	readBodies(&r.Reader, bodies)
	return bulletins
}

// row changes the bulletin before into the next one, all but its body.
func (r *parser) row(b *Bulletin) {
	flags := r.upTo(allFlags)
	b.UUID = uuid.UUID(r.ids.Next(len(b.UUID)))
	if b.ID = spool.ID(b.UUID); flags&hasID != 0 {
		b.ID = spool.ID(r.ids.Next(len(b.ID)))
	}
	if flags&newPriority != 0 {
		b.Priority = int(r.upTo(9))
	}
	if flags&newLifetime != 0 {
		b.Lifetime = time.Duration(r.upTo(math.MaxInt64/uint64(time.Second)-1)) * time.Second
	}
	if flags&newAux != 0 {
		b.Aux = r.pairs()
	}
	for i, text := range texts(&b.Sealed) {
		if flags&(firstNewText<<i) != 0 {
			*text = r.Text()
		}
	}
	b.Observed += r.Int()
	b.Sent += r.Int()
	b.Ticket += uint64(r.Int())
}

func (r *parser) upTo(most uint64) uint64 {
	if n := r.Uint(); n <= most {
		return n
	}
	r.Fail()
	return 0
}

func (r *parser) pairs() []plugins.Header {
	n := r.Count()
	if n > r.room/pairCost { // They are refused before they take any memory.
		r.spend(math.MaxUint64)
		return nil
	}
	pairs := make([]plugins.Header, n)
	for i := range pairs {
		pairs[i] = plugins.Header{Name: r.Text(), Value: r.Text()}
	}
	return pairs
}
