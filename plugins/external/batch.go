package external

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
	"time"
	"unsafe"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"stationgate/plugins"
)

const (
	// messageTarget is the size at which a batch is split. A message passes it by at most one envelope.
	messageTarget = 2 << 20
	// bufferSize is that of the socket's reads and writes, on the way that batches take.
	bufferSize = 256 << 10
)

// A wireBatch is the Batch of plugin.proto, coded by hand. The generated code would allocate
// every header of every envelope at both ends, which costs more than most sinks do.
type wireBatch struct {
	id        uint64
	envelopes []plugins.Envelope
	room      []plugins.Header // where decode last put headers
}

// The tags of Batch and of Envelope.
const (
	tagID       = 1<<3 | byte(protowire.VarintType)
	tagEnvelope = 2<<3 | byte(protowire.BytesType)

	tagName  = 1<<3 | byte(protowire.BytesType)
	tagValue = 2<<3 | byte(protowire.BytesType)
	tagBody  = 3<<3 | byte(protowire.BytesType)
	tagKind  = 4<<3 | byte(protowire.BytesType)
	tagLevel = 5<<3 | byte(protowire.BytesType)
	tagInput = 6<<3 | byte(protowire.BytesType)
	tagTTL   = 7<<3 | byte(protowire.VarintType)
)

// roughSize is close to the size of an envelope on the wire.
func roughSize(e *plugins.Envelope) int {
	size := len(e.Body) + 512
	for _, h := range e.Headers[min(len(e.Headers), plugins.Fields):] {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// firstMessage returns as many envelopes as go in one message, and at least one.
func firstMessage(batch []plugins.Envelope) []plugins.Envelope {
	size := 0
	for i := range batch {
		if size += roughSize(&batch[i]); size >= messageTarget {
			return batch[:i+1]
		}
	}
	return batch
}

func appendField[T string | []byte](dst []byte, tag byte, value T) []byte {
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(value))), value...)
}

func (b *wireBatch) append(dst []byte) []byte {
	dst = binary.AppendUvarint(append(dst, tagID), b.id)
	var before []plugins.Header
	for i := range b.envelopes {
		e := &b.envelopes[i]
		// The length is filled in afterwards, as a varint that is padded to four bytes.
		dst = append(dst, tagEnvelope, 0, 0, 0, 0)
		start := len(dst)
		if !sameNames(before, e.Headers) {
			for _, h := range e.Headers {
				dst = appendField(dst, tagName, h.Name)
			}
		}
		dst, before = appendEnvelope(dst, e), e.Headers
		n := len(dst) - start
		binary.LittleEndian.PutUint32(dst[start-4:], uint32(n&0x7f|n>>7&0x7f<<8|n>>14&0x7f<<16|n>>21<<24|0x808080))
	}
	return dst
}

// appendEnvelope appends every field but the names.
func appendEnvelope(dst []byte, e *plugins.Envelope) []byte {
	for i := range e.Headers {
		switch value := e.Headers[i].Value; {
		case value == "":
			dst = append(dst, tagValue, 0)
		case len(value) == 1:
			dst = append(dst, tagValue, 1, value[0])
		default:
			dst = appendField(dst, tagValue, value)
		}
	}
	dst = appendField(appendField(appendField(dst, tagKind, e.Kind), tagLevel, e.Level), tagInput, e.Input)
	if e.TTL > 0 {
		dst = binary.AppendUvarint(append(dst, tagTTL), uint64(max(e.TTL.Milliseconds(), 1)))
	}
	return appendField(dst, tagBody, e.Body)
}

// sameNames compares addresses first, since the envelopes of a batch share their names.
func sameNames(a, b []plugins.Header) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range a {
		x, y := a[i].Name, b[i].Name
		if (len(x) != len(y) || unsafe.StringData(x) != unsafe.StringData(y)) && x != y {
			return false
		}
	}
	return true
}

var errGarbled = errors.New("a batch is garbled")

// nextField splits the first field off. Its value is in number or in value, by its type.
// The tag of a field that needs more than one byte for it, as none of ours does, is 0.
func nextField(data []byte) (tag byte, number uint64, value, rest []byte, err error) {
	field, kind, n := protowire.ConsumeTag(data)
	if n < 0 {
		return 0, 0, nil, nil, errGarbled
	}
	if field < 16 {
		tag = byte(protowire.EncodeTag(field, kind))
	}
	data = data[n:]
	switch kind {
	case protowire.VarintType:
		number, n = protowire.ConsumeVarint(data)
	case protowire.BytesType:
		value, n = protowire.ConsumeBytes(data)
	default:
		n = protowire.ConsumeFieldValue(field, kind, data)
	}
	if n < 0 {
		return 0, 0, nil, nil, errGarbled
	}
	return tag, number, value, data[n:], nil
}

// decode takes data over: the envelopes' bodies and strings are views of it. It reuses the batch's memory.
func (b *wireBatch) decode(data []byte) error {
	b.id = 0
	encoded := make([][]byte, 0, min(len(data)/256, 1024))
	for len(data) > 0 {
		tag, number, value, rest, err := nextField(data)
		if data = rest; err != nil {
			return err
		}
		switch tag {
		case tagID:
			b.id = number
		case tagEnvelope:
			encoded = append(encoded, value)
		}
	}
	b.envelopes = append(b.envelopes[:0], make([]plugins.Envelope, len(encoded))...)
	d := envelopeDecoder{room: b.room, made: &b.room}
	for i := range encoded {
		if err := d.decode(&b.envelopes[i], encoded[i], len(encoded)-i); err != nil {
			return err
		}
	}
	return nil
}

// An envelopeDecoder carries what the envelopes of a batch share.
type envelopeDecoder struct {
	names []string
	room  []plugins.Header  // empty, with the capacity for further envelopes' headers
	made  *[]plugins.Header // receives each new room
}

// view is safe because nothing writes to a decoded batch. Bodies, which a sink could, lie apart from strings.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// decode reads one envelope. left, the number still to be read, tells how much room to make.
func (d *envelopeDecoder) decode(e *plugins.Envelope, data []byte, left int) error {
	if n := max(len(d.names), plugins.Fields); cap(d.room) < n {
		d.room = make([]plugins.Header, 0, max(n, min((n+2)*left, 1<<15)))
		*d.made = d.room
	}
	headers, named := d.room, 0
	e.Body = []byte{}
	for len(data) > 0 {
		// Nearly every field is a short value.
		if len(data) >= 2 && data[0] == tagValue && data[1] < 0x80 && int(data[1])+2 <= len(data) {
			end := int(data[1]) + 2
			headers, data = append(headers, plugins.Header{Value: view(data[2:end])}), data[end:]
			continue
		}
		tag, number, value, rest, err := nextField(data)
		if data = rest; err != nil {
			return err
		}
		switch tag {
		case tagName:
			d.names, named = append(d.names[:named], view(value)), named+1
		case tagValue:
			headers = append(headers, plugins.Header{Value: view(value)})
		case tagBody:
			e.Body = value[:len(value):len(value)]
		case tagKind:
			e.Kind = view(value)
		case tagLevel:
			e.Level = view(value)
		case tagInput:
			e.Input = view(value)
		case tagTTL:
			e.TTL = time.Duration(min(number, 1<<43)) * time.Millisecond
		}
	}
	n := len(headers)
	if n != len(d.names) || n < plugins.Fields {
		return errGarbled
	}
	for i, name := range d.names {
		headers[i].Name = name
	}
	e.Headers, d.room = headers[:n:n], headers[n:]
	return nil
}

// A codec is gRPC's own, taught about wireBatch.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	batch, ok := v.(*wireBatch)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	buffer := batchBuffers.Get(0)
	*buffer = batch.append(*buffer)
	return mem.BufferSlice{mem.NewBuffer(buffer, batchBuffers)}, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	batch, ok := v.(*wireBatch)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	pieces := make([][]byte, len(data))
	for i, piece := range data {
		pieces[i] = piece.ReadOnlyData()
	}
	return batch.decode(bytes.Join(pieces, nil)) // unlike data.Materialize, Join does not zero what it fills
}

var batchBuffers = &bufferPool{}

// A bufferPool is a mem.BufferPool that, unlike gRPC's own, does not spend time on zeroing.
type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get(length int) *[]byte {
	buffer, ok := p.pool.Get().(*[]byte)
	if !ok || cap(*buffer) < length {
		return new(make([]byte, length))
	}
	*buffer = (*buffer)[:length]
	return buffer
}

func (p *bufferPool) Put(buffer *[]byte) { p.pool.Put(buffer) }
