package spool

import (
	"bytes"
	"os"
	"reflect"
	"testing"
	"time"
)

var coders = newCodecs()

func FuzzDecode(f *testing.F) {
	for _, size := range []int{10, 900, 5000} {
		b := block{kind: "k", places: []place{{"s", 7}}, keys: make([]key, 3)}
		entry := b.pack(coders, new([]byte), bytes.Repeat(append([]byte{byte(size) | 0x80, byte(size >> 7)}, make([]byte, size)...), 3))
		f.Add(entry[entryHeader:])
	}
	f.Add((&head{queues: map[Queue]*queue{minute: {tail: 9, owed: spans{{1, 3}}}}}).append(nil))
	f.Add(appendChanges(nil, map[string][]byte{"a": {1}, "b": nil}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if b, err := decodeBlock(payload); err == nil {
			if data, err := b.unpack(coders); err == nil && len(data) != len(b.keys) {
				t.Fatalf("%d records for %d keys", len(data), len(b.keys))
			}
		}
		if h, err := decodeHead(payload); err == nil {
			if again, err := decodeHead(h.append(nil)); err != nil || !reflect.DeepEqual(h, again) {
				t.Fatalf("%+v became %+v, %v", h, again, err)
			}
		}
		if m, err := decodeSummary(payload); err == nil {
			if again, err := decodeSummary(m.encode()); err != nil || !reflect.DeepEqual(m, again) {
				t.Fatalf("%+v became %+v, %v", m, again, err)
			}
		}
		new(changeSet).apply(payload, 1)
	})
}

// FuzzDamage writes over part of a real segment. Whatever is read from it must be what was stored.
func FuzzDamage(f *testing.F) {
	s, err := Open(f.TempDir(), Limits{Keep: time.Hour})
	must(f, err)
	fill(f, s, 0, 30, 3)
	must(f, s.Close())
	intact, err := os.ReadFile(segmentFiles(s.folder.dir)[0])
	must(f, err)
	intact = intact[:readBolt(bytes.NewReader(intact), int64(len(intact))).pages*pageSize]

	f.Add(uint16(pageSize*3+8), []byte{1, 0, 9, 0}, uint16(0))
	f.Add(uint16(16), make([]byte, 5000), uint16(700))
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut uint16) {
		file := bytes.Clone(intact)
		copy(file[int(at)%len(file):], patch)
		reader := bytes.NewReader(file[:len(file)-int(cut)%len(file)])
		readBolt(reader, reader.Size()).walk(func(_, _ []byte) {})
		found := scanFile(reader, reader.Size(), 1, func([]byte) {})
		if found.records < 30 && !found.damaged {
			t.Fatalf("%d records, and no damage reported", found.records)
		}
		for _, ref := range found.index.blocks {
			e, err := readEntry(reader, 1, ref.location)
			must(t, err)
			b, err := decodeBlock(e.payload)
			must(t, err)
			data, err := b.unpack(coders)
			must(t, err)
			if !bytes.Equal(data[0], record(int(ref.from/60), 500).Data) {
				t.Fatal("a wrong record")
			}
		}
	})
}
