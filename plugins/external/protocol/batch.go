package protocol

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"stationgate/plugins"
)

// An EnvelopeBatch is the Batch of plugin.proto, coded by hand. The generated code allocates every
// header of every envelope, which adds over a quarter to the CPU time of a fast sink.
type EnvelopeBatch struct {
	ID        uint64
	Envelopes []plugins.Envelope
	Attempts  []uint64 // the number of each envelope's attempt, or 0
	Ended     []uint64 // ended_attempts
}

// The tags of Batch and of Envelope.
const (
	tagID       = 1<<3 | byte(protowire.VarintType)
	tagEnvelope = 2<<3 | byte(protowire.BytesType)
	tagEnded    = 3<<3 | byte(protowire.VarintType)

	tagName     = 1<<3 | byte(protowire.BytesType)
	tagValue    = 2<<3 | byte(protowire.BytesType)
	tagBody     = 3<<3 | byte(protowire.BytesType)
	tagKind     = 4<<3 | byte(protowire.BytesType)
	tagLevel    = 5<<3 | byte(protowire.BytesType)
	tagInput    = 6<<3 | byte(protowire.BytesType)
	tagTTL      = 7<<3 | byte(protowire.VarintType)
	tagEncoding = 8<<3 | byte(protowire.BytesType)
	tagAttempt  = 9<<3 | byte(protowire.VarintType)
)

// roughSize is close to the size of an envelope on the wire.
func roughSize(e *plugins.Envelope) int {
	size := len(e.Body) + 512
	for _, h := range e.Headers[min(len(e.Headers), plugins.Fields):] {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// FirstMessage returns as many envelopes as go in one message, and at least one.
func FirstMessage(batch []plugins.Envelope) []plugins.Envelope {
	size := 0
	for i := range batch {
		if size += roughSize(&batch[i]); size >= MessageTarget {
			return batch[:i+1]
		}
	}
	return batch
}

func appendField[T string | []byte](dst []byte, tag byte, value T) []byte {
	return append(binary.AppendUvarint(append(dst, tag), uint64(len(value))), value...)
}

func (b *EnvelopeBatch) append(dst []byte) []byte {
	dst = binary.AppendUvarint(append(dst, tagID), b.ID)
	for _, attempt := range b.Ended {
		dst = binary.AppendUvarint(append(dst, tagEnded), attempt)
	}
	var before []plugins.Header
	for i := range b.Envelopes {
		e := &b.Envelopes[i]
		// The length is filled in afterwards, as a varint that is padded to four bytes.
		dst = append(dst, tagEnvelope, 0, 0, 0, 0)
		start := len(dst)
		if !slices.EqualFunc(before, e.Headers, func(a, b plugins.Header) bool { return a.Name == b.Name }) {
			for _, h := range e.Headers {
				dst = appendField(dst, tagName, h.Name)
			}
		}
		if i < len(b.Attempts) {
			dst = binary.AppendUvarint(append(dst, tagAttempt), b.Attempts[i])
		}
		dst, before = appendEnvelope(dst, e), e.Headers
		n := len(dst) - start
		binary.LittleEndian.PutUint32(dst[start-4:], uint32(n&0x7f|n>>7&0x7f<<8|n>>14&0x7f<<16|n>>21<<24|0x808080))
	}
	return dst
}

// appendEnvelope appends every field but the names and the attempt.
func appendEnvelope(dst []byte, e *plugins.Envelope) []byte {
	for _, h := range e.Headers {
		dst = appendField(dst, tagValue, h.Value)
	}
	dst = appendField(appendField(appendField(dst, tagKind, e.Kind), tagLevel, e.Level), tagInput, e.Input)
	if e.TTL > 0 {
		dst = binary.AppendUvarint(append(dst, tagTTL), uint64(max(e.TTL.Milliseconds(), 1)))
	}
	if e.Encoding != "" {
		dst = appendField(dst, tagEncoding, e.Encoding)
	}
	return appendField(dst, tagBody, e.Body)
}

var errGarbled = errors.New("a batch is garbled")

// nextField splits the first field off data. Its value is in number or in value, depending on its type. tag is
// 0 for a field whose tag takes more than one byte, as no field of Batch or Envelope does.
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

// decode adds the envelopes in data to the batch. Their bodies point into data.
func (b *EnvelopeBatch) decode(data []byte) error {
	var d envelopeDecoder
	for len(data) > 0 {
		tag, number, value, rest, err := nextField(data)
		switch data = rest; tag {
		case tagID:
			b.ID = number
		case tagEnded:
			b.Ended = append(b.Ended, number)
		case tagEnvelope:
			b.Attempts = append(b.Attempts, 0)
			b.Envelopes = append(b.Envelopes, plugins.Envelope{Body: []byte{}})
			err = d.decode(&b.Envelopes[len(b.Envelopes)-1], &b.Attempts[len(b.Attempts)-1], value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// An envelopeDecoder holds what the envelopes of a batch share.
type envelopeDecoder struct {
	names []string // of the headers of the last envelope that gave any
	text  strings.Builder
}

// string copies b to a string. Many strings share one allocation.
func (d *envelopeDecoder) string(b []byte) string {
	if d.text.Cap()-d.text.Len() < len(b) {
		d.text.Reset()
		d.text.Grow(16 << 10)
	}
	d.text.Write(b)
	return d.text.String()[d.text.Len()-len(b):]
}

func (d *envelopeDecoder) decode(e *plugins.Envelope, attempt *uint64, data []byte) error {
	e.Headers = make([]plugins.Header, 0, max(len(d.names), plugins.Fields))
	for named := 0; len(data) > 0; {
		tag, number, value, rest, err := nextField(data)
		if data = rest; err != nil {
			return err
		}
		switch tag {
		case tagName:
			d.names, named = append(d.names[:named], d.string(value)), named+1
		case tagValue:
			e.Headers = append(e.Headers, plugins.Header{Value: d.string(value)})
		case tagBody:
			e.Body = slices.Clip(value)
		case tagKind:
			e.Kind = d.string(value)
		case tagLevel:
			e.Level = d.string(value)
		case tagInput:
			e.Input = d.string(value)
		case tagEncoding:
			e.Encoding = d.string(value)
		case tagAttempt:
			*attempt = number
		case tagTTL:
			e.TTL = time.Duration(min(number, 1<<43)) * time.Millisecond
		}
	}
	if len(e.Headers) != len(d.names) || len(e.Headers) < plugins.Fields {
		return errGarbled
	}
	for i, name := range d.names {
		e.Headers[i].Name = name
	}
	return nil
}

type codec struct{ encoding.CodecV2 }

// NewCodec returns gRPC's own codec, extended to code an *EnvelopeBatch.
func NewCodec() encoding.CodecV2 { return codec{encoding.GetCodecV2(proto.Name)} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	batch, ok := v.(*EnvelopeBatch)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	size := 0
	for i := range batch.Envelopes {
		size += roughSize(&batch.Envelopes[i])
	}
	buffer := mem.DefaultBufferPool().Get(size)
	*buffer = batch.append((*buffer)[:0])
	return mem.BufferSlice{mem.NewBuffer(buffer, mem.DefaultBufferPool())}, nil
}

func (c codec) Unmarshal(data mem.BufferSlice, v any) error {
	if batch, ok := v.(*EnvelopeBatch); ok {
		return batch.decode(data.Materialize())
	}
	return c.CodecV2.Unmarshal(data, v)
}
