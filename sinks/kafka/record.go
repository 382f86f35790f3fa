package kafka

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

// These are the most that the wire format adds to a batch of one record, and to a header.
const (
	batchOverhead  = 128
	headerOverhead = 8
)

// A record is a Kafka record, and the buffer that holds its key and its headers' values.
type record struct {
	kgo.Record
	text []byte
}

// recordPool spares the garbage collector the headers, which would be most of the gateway's garbage.
var recordPool = sync.Pool{New: func() any { return &record{text: make([]byte, 0, 512)} }}

// newRecord returns an envelope as a record. None of its byte slices is nil, which to Kafka means
// null: a null body deletes the key, and many consumers fail on a null header.
func newRecord(e *plugins.Envelope, key string) *record {
	r, _ := recordPool.Get().(*record)
	r.Key, r.Value = r.bytes(key), e.Body
	for _, h := range e.SentHeaders() {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.Name, Value: r.bytes(h.Value)})
	}
	if r.Value == nil {
		r.Value = []byte{}
	}
	return r
}

// bytes copies s into the record's buffer.
func (r *record) bytes(s string) []byte {
	r.text = append(r.text, s...)
	return r.text[len(r.text)-len(s):]
}

// release returns the record to the pool. Call it only once the client has answered for it.
func (r *record) release() {
	*r = record{kgo.Record{Headers: r.Headers[:0]}, r.text[:0]}
	recordPool.Put(r)
}

// recordSize returns the most bytes that an envelope can take on the wire, in a batch of its own.
func recordSize(e *plugins.Envelope, key string) int64 {
	size := batchOverhead + len(key) + len(e.Body)
	for _, h := range e.SentHeaders() {
		size += headerOverhead + len(h.Name) + len(h.Value)
	}
	return int64(size)
}
