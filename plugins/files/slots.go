package files

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"stationgate/plugins"
)

// slots remembers which rows a file has for each series and time, from its first rewrite on. That tells
// an unchanged row from one that was changed and put back. It is stored in pages of about an hour, so
// that appending a row writes little.
type slots struct {
	*reader
	rel   string
	pages map[int64][]slotRow // sorted by key
	dirty map[int64]bool
}

type slotRow struct {
	key      uint64 // the time within the page, 20 bits of the series' hash, and 32 bits of the row's
	revision uint32 // of the file, when the row was last seen in it
}

const (
	pageBits    = 12
	slotRowSize = 12
	keptPages   = 150 // a week, before the earliest row that the file still has
)

func slotsPrefix(rel string) string { return "slots/" + rel + "\x00" }

func pageKey(rel string, page int64) string { return slotsPrefix(rel) + fmt.Sprintf("%016x", page) }

// enter notes a timed row, and reports whether its slot was known, and whether it held this row.
func (s *slots) enter(b *plugins.Bulletin, rec *record) (knownSlot, knownRow bool, err error) {
	page := b.Observed.Unix() >> pageBits
	rows, loaded := s.pages[page]
	if !loaded {
		err = s.intake.Positions(pageKey(s.rel, page), func(p plugins.Position) error {
			for v := p.Value; len(v) >= slotRowSize; v = v[slotRowSize:] {
				rows = append(rows, slotRow{binary.LittleEndian.Uint64(v), binary.LittleEndian.Uint32(v[8:])})
			}
			return nil
		})
	}
	series := fmt.Appendf(nil, "%s,%s,%s,%s,%d", b.Station, b.Device, b.Kind, b.Correction, b.Observed.Nanosecond())
	if b.NamesSource {
		series = append(series, b.Product...)
	} else {
		series = strconv.AppendInt(series, rec.Generation, 36)
	}
	slot := uint64(b.Observed.Unix())<<(64-pageBits) | uint64(checksum(0, series)>>pageBits)<<32
	row := slotRow{slot | uint64(checksum(checksum(0, b.Body), []byte(b.Product))), uint32(rec.Revision)}
	at, knownRow := slices.BinarySearchFunc(rows, row.key, func(r slotRow, key uint64) int { return cmp.Compare(r.key, key) })
	knownSlot = at < len(rows) && rows[at].sharesSlot(row) || at > 0 && rows[at-1].sharesSlot(row)
	if !knownRow {
		rows = slices.Insert(rows, at, row)
	}
	rows[at], s.pages[page], s.dirty[page] = row, rows, true
	return knownSlot, knownRow, err
}

func (r slotRow) sharesSlot(other slotRow) bool { return r.key>>32 == other.key>>32 }

// dropReplaced is called once the file is read to its end. It forgets the rows that others have replaced in their slots.
func (s *slots) dropReplaced(revision int64) {
	for page, rows := range s.pages {
		present := map[uint64]bool{}
		for _, r := range rows {
			present[r.key>>32] = present[r.key>>32] || r.revision == uint32(revision)
		}
		kept := slices.DeleteFunc(rows, func(r slotRow) bool { return present[r.key>>32] && r.revision != uint32(revision) })
		if s.pages[page] = kept; len(kept) < len(rows) {
			s.dirty[page] = true
		}
	}
}

func (s *slots) save() {
	for page := range s.dirty {
		value := make([]byte, 0, slotRowSize*len(s.pages[page]))
		for _, r := range s.pages[page] {
			value = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(value, r.key), r.revision)
		}
		s.batch.put(pageKey(s.rel, page), value)
	}
	clear(s.dirty)
}

// forgetSlots drops a file's pages, except those that are wanted.
func (r *reader) forgetSlots(rel string, wanted func(page int64) bool) error {
	prefix := slotsPrefix(rel)
	return r.intake.Positions(prefix, func(p plugins.Position) error {
		if page, _ := strconv.ParseInt(p.Key[len(prefix):], 16, 64); !wanted(page) {
			r.batch.put(p.Key, nil)
		}
		return nil
	})
}
