package external

import (
	"bytes"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"stationgate/plugins"
	"stationgate/plugins/external/protocol"
	"stationgate/plugins/plugintest"
)

func mixedBatch() *wireBatch {
	b := &wireBatch{id: 1<<64 - 1, envelopes: slices.Concat(plugintest.Envelopes(2), plugintest.Awkward(), plugintest.Envelopes(2))}
	b.envelopes[1].TTL = time.Minute
	b.envelopes[1].Set(plugins.FilePath, strings.Repeat("long/", 100))
	b.envelopes[6].Headers[plugins.IIIII].Name = "station"
	return b
}

func TestHandCodedBatchAgreesWithTheProtoFile(t *testing.T) {
	sent := mixedBatch()
	var generated protocol.Batch
	if err := proto.Unmarshal(sent.append(nil), &generated); err != nil || generated.GetId() != sent.id || len(generated.GetEnvelopes()) != len(sent.envelopes) {
		t.Fatalf("%v: %v", err, &generated)
	}
	var names []string
	for i, e := range generated.GetEnvelopes() {
		if len(e.GetNames()) > 0 {
			names = e.GetNames()
		}
		got := plugins.Envelope{Body: e.GetBody(), Kind: e.GetKind(), Level: e.GetLevel(), Input: e.GetInput(), TTL: time.Duration(e.GetTtlMs()) * time.Millisecond}
		for j, value := range e.GetValues() {
			got.Headers = append(got.Headers, plugins.Header{Name: names[j], Value: value})
		}
		if got.Body = append([]byte{}, got.Body...); !reflect.DeepEqual(got, sent.envelopes[i]) {
			t.Errorf("envelope %d reads as %+v", i, got)
		}
	}

	// A later gateway may add fields.
	generated.GetEnvelopes()[0].ProtoReflect().SetUnknown([]byte{0x92, 0x10, 1, 'x', 0x45, 1, 2, 3, 4})
	wire, _ := proto.Marshal(&generated)
	var got wireBatch
	if err := got.decode(wire); err != nil || !got.equals(sent) {
		t.Errorf("%v: %+v", err, got)
	}
}

func (b *wireBatch) equals(other *wireBatch) bool {
	return b.id == other.id && reflect.DeepEqual(b.envelopes, other.envelopes)
}

func TestReusedBatchKeepsNothingOfTheLast(t *testing.T) {
	var got wireBatch
	for _, sent := range []*wireBatch{mixedBatch(), {id: 1, envelopes: plugintest.Envelopes(3)}, {id: 2, envelopes: plugintest.Envelopes(40)}} {
		if err := got.decode(sent.append(nil)); err != nil || !got.equals(sent) {
			t.Errorf("batch %d came out changed: %v", sent.id, err)
		}
	}
}

func TestBatchIsLentUntilSendHasReturnedAndAllAreAnswered(t *testing.T) {
	out, l := &outbox{news: newBell()}, lend(&wireBatch{envelopes: plugintest.Envelopes(2)})
	out.sent(l)
	for _, i := range []int{0, 0, -1, 2} {
		out.add(l, i, nil)
	}
	if l.batch == nil {
		t.Fatal("it was taken back with an answer missing")
	}
	if out.add(l, 1, nil); l.batch != nil {
		t.Error("it was not taken back")
	}
}

func TestBatchCostsNoAllocationPerEnvelope(t *testing.T) {
	batch := wireBatch{envelopes: plugintest.Envelopes(1000)}
	wire := batch.append(nil)
	if n := testing.AllocsPerRun(5, func() { _ = new(wireBatch).decode(batch.append(wire[:0])) }); n > 60 {
		t.Errorf("%v allocations for 1000 envelopes", n)
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(mixedBatch().append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second wireBatch
		if first.decode(bytes.Clone(data)) != nil {
			return
		}
		if err := second.decode(first.append(nil)); err != nil || !first.equals(&second) {
			t.Errorf("%v: %+v became %+v", err, first, second)
		}
	})
}

func FuzzOutput(f *testing.F) {
	for _, seed := range []string{`{"@level":30}`, `{"msg":"a","level":"WARN","k":{"x":"hunter2"}}`, "1|1|unix|/s|grpc|cert", "\x1b[2J\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		var log bytes.Buffer
		out := newOutput(slog.New(slog.NewTextHandler(&log, nil)), newAllowance(), []string{"hunter2"})
		out.read(strings.NewReader(line), nil)
		if strings.Contains(log.String(), "hunter2") {
			t.Errorf("the secret is in %s", &log)
		}
		if clean := out.clean(line); !utf8.ValidString(clean) || strings.ContainsFunc(clean, unicode.IsControl) {
			t.Errorf("cleaned to %q", clean)
		}
		if handshake, _ := parseHandshake(line); strings.Count(handshake, "|") > 4 {
			t.Errorf("the handshake %q has a certificate", handshake)
		}
	})
}

// BenchmarkCrossing measures the way to a plugin that does nothing, and back.
func BenchmarkCrossing(b *testing.B) {
	config := NewSinkConfig()
	config.Command = []string{rogue, "good"}
	config.SetBase(b.TempDir())
	env, _ := plugintest.NewEnv()
	sink, err := config.Open(b.Context(), env)
	if err != nil {
		b.Fatal(err)
	}
	defer sink.Close()
	batch, inFlight := plugintest.Envelopes(1024), make(chan struct{}, 8)
	for b.Loop() {
		inFlight <- struct{}{}
		err := sink.Send(b.Context(), batch, func(i int, _ error) {
			if i == len(batch)-1 {
				<-inFlight
			}
		})
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*len(batch))/b.Elapsed().Seconds(), "bulletins/s")
}
