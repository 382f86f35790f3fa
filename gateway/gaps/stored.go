package gaps

import (
	"encoding/binary"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A series is stored as input/station/device/kind/seconds/ followed by headPart, which holds the
// time of its head in Unix seconds and its previous slot, or by the index of a page, which holds a
// byte for each slot.
const headPart = "head"

func seriesKey(input string, n seriesName) string {
	var key strings.Builder
	for _, word := range []string{input, n.station, n.device, n.kind, strconv.FormatInt(n.seconds, 10)} {
		key.WriteString(url.PathEscape(word) + "/")
	}
	return key.String()
}

func (s *series) pageKey(index int64) string { return s.key + strconv.FormatInt(index, 10) }

func parseKey(key string) (input string, n seriesName, part string, ok bool) {
	words := strings.Split(key, "/")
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
	if part == headPart && len(value) == 16 {
		s.previous = int64(binary.BigEndian.Uint64(value[8:]))
		(&draft{series: s}).moveHead(int64(binary.BigEndian.Uint64(value)))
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

func (d *draft) save(changes map[string][]byte) {
	if len(d.touched) > 0 {
		head := binary.BigEndian.AppendUint64(nil, uint64(d.time(d.head).Unix()))
		changes[d.key+headPart] = binary.BigEndian.AppendUint64(head, uint64(d.previous))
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

func (s *series) erase(changes map[string][]byte) {
	changes[s.key+headPart] = nil
	for _, p := range s.pages {
		changes[s.pageKey(p.index)] = nil
	}
}
