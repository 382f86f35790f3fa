package bundle

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"stationgate/gateway/envelope"
	"stationgate/plugins"
	"stationgate/spool/wire"
)

// Writer makes one bundle after another, and reuses its memory. Its zero value is ready for Start.
type Writer struct {
	encoder *zstd.Encoder
	packed  []byte

	ids, sums, content []byte
	bodies             [][]byte
	last               Bulletin
	added              []plugins.Header // named as among the aux frames
	size               int              // as MaxUnpacked counts it
}

// Start begins a bundle. addHeaders is the sink's setting of that name.
func (w *Writer) Start(addHeaders map[string]string) {
	w.ids, w.sums, w.content, w.bodies, w.added, w.last, w.size = w.ids[:0], w.sums[:0], w.content[:0], w.bodies[:0], w.added[:0], Bulletin{}, 0
	for _, name := range slices.Sorted(maps.Keys(addHeaders)) {
		w.added = append(w.added, plugins.Header{Name: asItIs + name, Value: addHeaders[name]})
	}
}

// Add adds a bulletin, unless the bundle is full. The first always fits. Its body must not change before Finish.
func (w *Writer) Add(s *envelope.Sealed, ticket uint64) bool {
	// The masks of columns can make the content half as large again as the bodies.
	size := w.size + pairsSize(w.added) + Size(s)
	if len(w.bodies) == MaxCount || len(w.bodies) > 0 && size > MaxUnpacked/2 {
		return false
	}
	last, flags := &w.last, uint64(0)
	flagIf := func(flag uint64, set bool) {
		if set {
			flags |= flag
		}
	}
	flagIf(hasID, s.DataID == "" && s.ID != [16]byte(s.UUID))
	flagIf(newPriority, s.Priority != last.Priority)
	flagIf(newLifetime, s.Lifetime != last.Lifetime)
	flagIf(newAux, len(w.bodies) == 0 && len(w.added) > 0 || !slices.Equal(s.Aux, last.Aux))
	now, before := texts(s), texts(&last.Sealed)
	for i := range now {
		flagIf(firstNewText<<i, *now[i] != *before[i])
	}

	row := binary.AppendUvarint(w.content, flags)
	if w.ids = append(w.ids, s.UUID[:]...); flags&hasID != 0 {
		w.ids = append(w.ids, s.ID[:]...)
	}
	if flags&newPriority != 0 {
		row = binary.AppendUvarint(row, uint64(s.Priority))
	}
	if flags&newLifetime != 0 {
		row = binary.AppendUvarint(row, uint64((s.Lifetime+time.Second-1)/time.Second))
	}
	if flags&newAux != 0 {
		row = w.appendAux(row, s.Aux)
	}
	for i := range now {
		if flags&(firstNewText<<i) != 0 {
			row = wire.AppendString(row, *now[i])
		}
	}
	for _, change := range [...]int64{s.Observed - last.Observed, s.Sent - last.Sent, int64(ticket - last.Ticket)} {
		row = binary.AppendVarint(row, change)
	}
	w.content, w.size = binary.AppendUvarint(row, uint64(len(s.Body))), size
	w.sums, w.bodies, last.Sealed, last.Ticket = append(w.sums, s.Sum[:]...), append(w.bodies, s.Body), *s, ticket
	return true
}

// appendAux appends a bulletin's aux frames, and the added headers, which replace any of the same name.
func (w *Writer) appendAux(p []byte, frames []plugins.Header) []byte {
	pairs := append(slices.DeleteFunc(slices.Clone(frames), func(frame plugins.Header) bool {
		return slices.ContainsFunc(w.added, func(h plugins.Header) bool { return h.Name == frame.Name })
	}), w.added...)
	p = binary.AppendUvarint(p, uint64(len(pairs)))
	for _, pair := range pairs {
		p = wire.AppendString(wire.AppendString(p, pair.Name), pair.Value)
	}
	return p
}

// Finish returns the bundle, which is the caller's to keep.
func (w *Writer) Finish() []byte {
	if w.encoder == nil {
		// The fastest level is also the best on columns of digits. An error here could only be a bad option.
		w.encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
	}
	w.content = appendBodies(w.content, w.bodies)
	// The ids are random, so they stay out of the compressor's way.
	p := binary.AppendUvarint(append(append(w.packed[:0], magic...), version), uint64(len(w.bodies)))
	p = w.encoder.EncodeAll(w.content, wire.AppendString(p, w.ids))
	w.packed = binary.BigEndian.AppendUint32(p, check(p, w.sums))
	clear(w.bodies)
	if w.last.Body = nil; len(w.content) < MaxUnpacked/8 {
		return slices.Clone(w.packed)
	}
	p, w.packed, w.content = w.packed, nil, nil // Buffers of this size are neither copied nor kept.
	return p
}
