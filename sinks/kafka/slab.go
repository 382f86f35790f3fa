package kafka

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/plugins"
)

const (
	slabRecords = 8
	// These are the most that the wire format adds to a batch of one record, and to a header.
	batchOverhead  = 128
	headerOverhead = 8
)

// pending is a record and what is needed to answer for it.
type pending struct {
	record kgo.Record // first, for pendingOf
	slab   *slab
	lane   *lane
	answer plugins.Answer
	index  int
	size   int64
	alone  bool
}

// pendingOf lets one promise serve every record, without a closure for each. The record's context
// cannot carry this: the client goes on using a context after the promise, when the slab is in new hands.
func pendingOf(r *kgo.Record) *pending {
	return (*pending)(unsafe.Pointer(r)) //nolint:gosec // every record is the first field of one
}

// A slab holds some records and their headers, and is used again once they are all answered.
// The headers would otherwise be most of the garbage that the gateway makes.
type slab struct {
	records []pending
	headers []kgo.RecordHeader
	users   atomic.Int32 // unanswered records, and Send while it may add more
}

var slabs = sync.Pool{New: func() any {
	return &slab{records: make([]pending, 0, slabRecords), headers: make([]kgo.RecordHeader, 0, slabRecords*(plugins.Fields+2))}
}}

func newSlab() *slab {
	s, _ := slabs.Get().(*slab)
	s.records, s.headers = s.records[:0], s.headers[:0]
	s.users.Store(1)
	return s
}

func (s *slab) full() bool { return s == nil || len(s.records) == slabRecords }

func (s *slab) add(e *plugins.Envelope, key string) *pending {
	s.users.Add(1)
	first := len(s.headers)
	for _, h := range e.Headers {
		s.headers = append(s.headers, kgo.RecordHeader{Key: h.Name, Value: view(h.Value)})
	}
	s.records = s.records[:len(s.records)+1]
	p := &s.records[len(s.records)-1]
	p.slab, p.record = s, kgo.Record{Key: view(key), Value: e.Body, Headers: s.headers[first:]}
	if e.Body == nil {
		p.record.Value = view("")
	}
	return p
}

func (s *slab) release() {
	if s != nil && s.users.Add(-1) == 0 {
		clear(s.records) // or the pool would keep their bodies
		slabs.Put(s)
	}
}

// view lends a string to the client, which only reads it. It is never nil: to Kafka that means
// null, which as a body deletes the key, and as a header trips up many consumers.
func view(s string) []byte {
	if s == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(s), len(s)) //nolint:gosec // see above
}

func recordSize(e *plugins.Envelope, key string) int64 {
	size := batchOverhead + len(key) + len(e.Body)
	for _, h := range e.Headers {
		size += headerOverhead + len(h.Name) + len(h.Value)
	}
	return int64(size)
}
