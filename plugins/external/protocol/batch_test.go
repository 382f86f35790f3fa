package protocol

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func mixedBatch() *EnvelopeBatch {
	b := &EnvelopeBatch{ID: 1<<64 - 1, Envelopes: slices.Concat(plugintest.Envelopes(2), plugintest.Awkward(), plugintest.Envelopes(2))}
	b.Attempts, b.Ended, b.Envelopes[2].Encoding = []uint64{1, 1, 0, 300, 1, 2, 2}, []uint64{300, 7}, "gzip"
	b.Envelopes[1].TTL = time.Minute
	b.Envelopes[1].Set(plugins.FilePath, strings.Repeat("long/", 100))
	b.Envelopes[6].Headers[plugins.IIIII].Name = "station"
	return b
}

func TestHandCodedBatchAgreesWithTheProtoFile(t *testing.T) {
	sent := mixedBatch()
	var generated Batch
	if err := proto.Unmarshal(sent.append(nil), &generated); err != nil || generated.GetId() != sent.ID || len(generated.GetEnvelopes()) != len(sent.Envelopes) || !slices.Equal(generated.GetEndedAttempts(), sent.Ended) {
		t.Fatalf("%v: %v", err, &generated)
	}
	var names []string
	for i, e := range generated.GetEnvelopes() {
		if len(e.GetNames()) > 0 {
			names = e.GetNames()
		}
		got := plugins.Envelope{Body: e.GetBody(), Kind: e.GetKind(), Level: e.GetLevel(), Input: e.GetInput(), Encoding: e.GetEncoding(), TTL: time.Duration(e.GetTtlMs()) * time.Millisecond}
		for j, value := range e.GetValues() {
			got.Headers = append(got.Headers, plugins.Header{Name: names[j], Value: value})
		}
		if got.Body = append([]byte{}, got.Body...); !reflect.DeepEqual(got, sent.Envelopes[i]) || e.GetAttempt() != sent.Attempts[i] {
			t.Errorf("envelope %d reads as %+v", i, got)
		}
	}

	// A later gateway may add fields.
	generated.GetEnvelopes()[0].ProtoReflect().SetUnknown([]byte{0x92, 0x10, 1, 'x', 0x45, 1, 2, 3, 4})
	wire, _ := proto.Marshal(&generated)
	var got EnvelopeBatch
	if err := got.decode(wire); err != nil || !got.equals(sent) {
		t.Errorf("%v: %+v", err, got)
	}
}

func (b *EnvelopeBatch) equals(other *EnvelopeBatch) bool {
	return reflect.DeepEqual(b, other)
}

func TestBatchCostsNoAllocationPerHeader(t *testing.T) {
	batch := EnvelopeBatch{Envelopes: plugintest.Envelopes(1000)}
	wire := batch.append(nil)
	if n := testing.AllocsPerRun(5, func() { _ = new(EnvelopeBatch).decode(batch.append(wire[:0])) }); n > 1100 {
		t.Errorf("%v allocations for 1000 envelopes", n)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(mixedBatch().append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second EnvelopeBatch
		if first.decode(bytes.Clone(data)) != nil {
			return
		}
		if err := second.decode(first.append(nil)); err != nil || !first.equals(&second) {
			t.Errorf("%v: %+v became %+v", err, first, second)
		}
	})
}
