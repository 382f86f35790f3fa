package gaps

import (
	"encoding/binary"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A series is stored as g/input/station/device/kind/seconds/ followed by headPart, which holds the
// time of its head in Unix seconds, its previous slot, and then varints that 0.0.136 did not write;
// or by the index of a page, which holds a byte for each slot.
const scope, headPart = "g/", "head"

func seriesKey(input string, n seriesName) string {
	var key strings.Builder
	key.WriteString(scope)
	for _, word := range []string{input, n.station, n.device, n.kind, strconv.FormatInt(n.seconds, 10)} {
		key.WriteString(url.PathEscape(word) + "/")
	}
	return key.String()
}

func (s *series) pageKey(index int64) string { return s.key + strconv.FormatInt(index, 10) }

func parseKey(key string) (input string, n seriesName, part string, ok bool) {
	words := strings.Split(strings.TrimPrefix(key, scope), "/")
	if len(words) != 6 {
		return "", seriesName{}, "", false
	}
	for i, word := range words {
		var err error
		if words[i], err = url.PathUnescape(word); err != nil {
			return "", seriesName{}, "", false
		}
	}
	seconds, err := strconv.ParseInt(words[4], 10, 64)
	ok = err == nil && seconds > 0 && seconds <= int64(horizon/time.Second)
	return words[0], seriesName{words[1], words[2], words[3], seconds}, words[5], ok
}

func (s *series) load(part string, value []byte) {
	if part == headPart && len(value) >= 16 {
		s.previous = int64(binary.BigEndian.Uint64(value[8:]))
		(&draft{series: s}).moveHead(int64(binary.BigEndian.Uint64(value)))
		s.loadRest(value[16:])
		return
	}
	index, err := strconv.ParseInt(part, 10, 48)
	if err != nil || len(value) != pageSlots {
		return
	}
	p := page{index, new([pageSlots]mark)}
	for i, b := range value {
		p.marks[i] = mark(b)
	}
	if i, exists := s.find(index); !exists {
		s.pages = slices.Insert(s.pages, i, p)
	}
}

// loadRest reads the varints of the head. Without them all, the rhythm is learnt anew.
func (s *series) loadRest(p []byte) {
	var retired int64
	for _, field := range append(s.rhythm.fields(), &s.upgraded, &retired) {
		value, size := binary.Varint(p)
		if size <= 0 || max(value, -value) > 1<<40 {
			s.rhythm, s.upgraded = rhythm{}, s.time(s.head).Unix()
			return
		}
		*field, p = value, p[size:]
	}
	s.retired = retired == 1
}

func (s *series) encodeHead() []byte {
	p := binary.BigEndian.AppendUint64(make([]byte, 0, 80), uint64(s.time(s.head).Unix()))
	p = binary.BigEndian.AppendUint64(p, uint64(s.previous))
	var retired int64
	if s.retired {
		retired = 1
	}
	for _, field := range append(s.rhythm.fields(), &s.upgraded, &retired) {
		p = binary.AppendVarint(p, *field)
	}
	return p
}

func (d *draft) save(changes map[string][]byte) {
	if d.changed || len(d.touched) > 0 {
		changes[d.key+headPart] = d.encodeHead()
	}
	for index := range d.touched {
		if i, kept := d.find(index); kept {
			value := make([]byte, pageSlots)
			for j, m := range d.pages[i].marks {
				value[j] = byte(m)
			}
			changes[d.pageKey(index)] = value
		} else if _, stored := d.base.find(index); stored {
			changes[d.pageKey(index)] = nil
		}
	}
}

// forget takes a series out of the ledger, and leaves its slots to the archive.
func (e *edit) forget(s *series) {
	delete(e.series, s.seriesName)
	e.changes[s.key+headPart] = nil
	for _, p := range s.pages {
		e.changes[s.pageKey(p.index)] = nil
	}
	e.archive(s, s.pages)
}

func (e *edit) archive(s *series, pages []page) {
	for _, p := range pages {
		slots := make([]byte, pageSlots)
		for i, m := range p.marks {
			slots[i] = letters[m.state()]
		}
		e.dropped = append(e.dropped, s.newMap(p.index*pageSlots, slots))
	}
}
