package bundle

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/spool/wire"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value) // the command line can still override them
	}
	os.Exit(m.Run())
}

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

func seal(bulletins ...plugins.Bulletin) (sealed []Bulletin) {
	cfg := config.Default()
	cfg.Station.ID, cfg.Station.Province = "57494", "BCWH"
	sealer := envelope.NewInputSealer(cfg, "aws")
	for i := range bulletins {
		sealed = append(sealed, Bulletin{sealer.Seal(&bulletins[i], noon.Add(time.Duration(i)*60007*time.Millisecond)), uint64(3 * i)})
	}
	return sealed
}

func frames(kind string, n int) []Bulletin {
	bulletins := make([]plugins.Bulletin, n)
	for i := range bulletins {
		at := noon.Add(time.Duration(i) * time.Minute)
		bulletins[i] = plugins.Bulletin{Kind: kind, Observed: at, Device: "YACS,000", Body: simulator.Station{ID: "57494"}.Frame(kind, at)}
	}
	return seal(bulletins...)
}

func (w *Writer) pack(add map[string]string, bulletins []Bulletin) []byte {
	w.Start(add)
	for i := range bulletins {
		if !w.Add(&bulletins[i].Sealed, bulletins[i].Ticket) {
			panic("the bundle is full")
		}
	}
	return w.Finish()
}

func envelopes(bulletins []Bulletin) (list []plugins.Envelope) {
	for _, b := range bulletins {
		list = append(list, envelope.NewPrinter(envelope.Style{}).Print(&b.Sealed, b.Ticket, noon))
	}
	return list
}

func anyBulletin(t *rapid.T) (b Bulletin) {
	text := rapid.OneOf(rapid.SampledFrom([]string{"", "N", "status", "=a", "=Ticket"}), rapid.String())
	for _, label := range texts(&b.Sealed) {
		*label = text.Draw(t, "label")
	}
	b.Aux = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) plugins.Header {
		return plugins.Header{Name: text.Draw(t, "name"), Value: text.Draw(t, "value")}
	}), 0, 2).Draw(t, "aux")
	b.UUID = rapid.Make[[16]byte]().Draw(t, "uuid")
	b.ID = rapid.OneOf(rapid.Just([16]byte(b.UUID)), rapid.Make[[16]byte]()).Draw(t, "id")
	b.Observed, b.Sent, b.Ticket = rapid.Int64().Draw(t, "observed"), rapid.Int64().Draw(t, "sent"), rapid.Uint64().Draw(t, "ticket")
	b.Priority, b.Lifetime = rapid.IntRange(0, 9).Draw(t, "priority"), time.Duration(rapid.Int64Range(0, 1e15).Draw(t, "lifetime"))
	b.Body = rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.SliceOfN(rapid.ByteRange('0', '1'), 19, 20)).Draw(t, "body")
	b.Sum = md5.Sum(b.Body)
	return b
}

func TestABundleGivesBackTheVeryEnvelopes(t *testing.T) {
	var w Writer // It is reused, as a sender's is.
	rapid.Check(t, func(t *rapid.T) {
		bulletins := rapid.SliceOfN(rapid.Custom(anyBulletin), 1, 12).Draw(t, "bulletins")
		add := rapid.MapOfN(rapid.StringMatching("[a-c]"), rapid.String(), 0, 2).Draw(t, "add")
		b, err := new(Reader).Read(w.pack(add, bulletins))
		if err != nil || len(b) != len(bulletins) {
			t.Fatalf("read %v: %v", b, err)
		}
		singly := envelope.NewPrinter(envelope.Style{Add: add})
		for i, got := range envelopes(b) {
			want := singly.Print(&bulletins[i].Sealed, bulletins[i].Ticket, noon)
			if !bytes.Equal(got.Body, want.Body) {
				t.Fatalf("body %d is %q, want %q", i, got.Body, want.Body)
			}
			if got.Body, want.Body = nil, nil; !reflect.DeepEqual(got, want) {
				t.Fatalf("bulletin %d is\n%v, want\n%v", i, got, want)
			}
		}
	})
}

func TestEveryChangedBitAndEveryCutIsFound(t *testing.T) {
	packed := new(Writer).pack(nil, frames(plugins.RadiationMinute, 3))
	for i := range 8 * len(packed) {
		changed := slices.Clone(packed)
		changed[i/8] ^= 1 << (i % 8)
		if _, err := new(Reader).Read(changed); err == nil {
			t.Fatalf("a change to bit %d went unnoticed", i)
		}
	}
	for n := range packed {
		if _, err := new(Reader).Read(packed[:n]); !errors.Is(err, ErrDamaged) {
			t.Fatalf("cut to %d bytes: %v", n, err)
		}
	}
	packed[len(magic)]++
	if _, err := new(Reader).Read(packed); !errors.Is(err, ErrVersion) {
		t.Errorf("the next version: %v", err)
	}
}

func TestABodyThatChangedSinceItWasAcceptedIsFound(t *testing.T) {
	bulletins := frames(plugins.SurfaceMinute, 3)
	bulletins[1].Body[100]++
	if _, err := new(Reader).Read(new(Writer).pack(nil, bulletins)); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// forge returns a bundle of count bulletins around any content. Its frame does not state the content's size.
func forge(count int, content []byte) []byte {
	out := bytes.NewBuffer(wire.AppendString(binary.AppendUvarint([]byte(magic+"\x01"), uint64(count)), make([]byte, 16*count)))
	encoder, _ := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17))
	_, _ = encoder.Write(content)
	_ = encoder.Close()
	return append(out.Bytes(), 0, 0, 0, 0)
}

func TestAnOversizedBundleIsRefusedBeforeItFillsMemory(t *testing.T) {
	const sameRow = "\x00\x00\x00\x00\x00"
	longRow := string(binary.AppendUvarint([]byte(sameRow[:4]), 1<<20))
	longLabel := string(wire.AppendString(binary.AppendUvarint(nil, firstNewText), make([]byte, 1<<20))) + sameRow[1:]
	for name, packed := range map[string][]byte{
		"content":        forge(1, make([]byte, 10*MaxUnpacked)),
		"equal bodies":   forge(4000, []byte(strings.Repeat(longRow, 4000)+string(make([]byte, 2<<20)))),
		"a shared label": forge(4000, []byte(longLabel+strings.Repeat(sameRow, 3999))),
		"empty pairs":    forge(1, append(binary.AppendUvarint([]byte{newAux}, 6<<20), make([]byte, 12<<20)...)),
		"bulletins":      forge(MaxCount+1, []byte(strings.Repeat(sameRow, MaxCount+1))),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := new(Reader).Read(packed)
		runtime.ReadMemStats(&after)
		// A buffer that grows to the limit by quarters has been allocated five times over.
		if took := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || took > 7*MaxUnpacked {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, took)
		}
	}
}

func TestAWriterKeepsWithinTheLimits(t *testing.T) {
	noise := make([]byte, plugins.MaxBulletin+8)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for size, want := range map[int]int{0: MaxCount, plugins.MaxBulletin/2 - 1000: 2, plugins.MaxBulletin: 1} {
		var w Writer
		w.Start(nil)
		for n := 0; w.Add(&seal(plugins.Bulletin{Body: noise[n%8:][:size]})[0].Sealed, 0); {
			n++
		}
		packed := w.Finish()
		b, err := new(Reader).Read(packed)
		if err != nil || len(b) != want {
			t.Fatalf("bodies of %d bytes: %v", size, err)
		}
		if size > 0 && len(packed) > want*size*101/100 {
			t.Errorf("%d random bodies of %d bytes take %d", want, size, len(packed))
		}
	}
}

func FuzzRead(f *testing.F) {
	var w Writer
	for _, bulletins := range [][]Bulletin{frames(plugins.RadiationMinute, 3), sampleBulletins()} {
		f.Add(w.pack(nil, bulletins), uint8(len(bulletins)), slices.Clone(w.content))
	}
	f.Fuzz(func(t *testing.T, packed []byte, count uint8, content []byte) {
		_, _ = new(Reader).Read(packed)
		// Few changes get through the compression, so the content is also read by itself.
		r := parser{Reader: wire.Reader{Rest: content}, ids: wire.Reader{Rest: make([]byte, 32<<8)}, room: 1 << 20}
		b := r.bulletins(1 + int(count))
		if r.Err != nil {
			return
		}
		for i := range b {
			b[i].Sum = md5.Sum(b[i].Body)
		}
		again, err := new(Reader).Read(w.pack(nil, b))
		if err != nil || !reflect.DeepEqual(envelopes(again), envelopes(b)) {
			t.Errorf("what was read does not survive being packed again: %v", err)
		}
	})
}

func BenchmarkPack(b *testing.B) {
	var w Writer
	for bulletins := frames(plugins.SurfaceMinute, 1000); b.Loop(); {
		w.pack(nil, bulletins)
	}
}

func BenchmarkRead(b *testing.B) {
	for packed := new(Writer).pack(nil, frames(plugins.SurfaceMinute, 1000)); b.Loop(); {
		if _, err := new(Reader).Read(packed); err != nil {
			b.Fatal(err)
		}
	}
}
