package figures

import (
	"encoding/binary"
	"net/url"
	"strconv"
	"strings"

	"stationgate/gateway/gaps"
	"stationgate/spool/wire"
)

const daySeconds = 24 * 60 * 60

// A day is stored under dayPrefix and number/input/station/device/kind/seconds/sink. Under stampPrefix
// and its number is the spool's age, in days, when any series last added to it.
const dayPrefix, stampPrefix = "f/d/", "f/s/"

func stampKey(number int64) string { return stampPrefix + strconv.FormatInt(number, 10) }

// name says which day of which series a value is for.
type name struct {
	number int64 // of the UTC day, from 1970
	gaps.ID
	sink string // empty for the states of the slots
}

func (n name) key() string {
	words := []string{strconv.FormatInt(n.number, 10), n.Input, n.Station, n.Device, n.Kind, strconv.FormatInt(n.Interval, 10), n.sink}
	for i, word := range words {
		words[i] = url.PathEscape(word)
	}
	return dayPrefix + strings.Join(words, "/")
}

func parseKey(key string) (n name, ok bool) {
	words := strings.Split(strings.TrimPrefix(key, dayPrefix), "/")
	if len(words) != 7 {
		return n, false
	}
	for i, word := range words {
		words[i], _ = url.PathUnescape(word) // what is malformed fails the comparison below
	}
	n.number, _ = strconv.ParseInt(words[0], 10, 32)
	n.Interval, _ = strconv.ParseInt(words[5], 10, 32)
	n.Input, n.Station, n.Device, n.Kind, n.sink = words[1], words[2], words[3], words[4], words[6]
	return n, n.number >= 0 && n.Interval > 0 && n.key() == key
}

// firstSlot is the slot in which the day begins. Slots count from 1970.
func (n name) firstSlot() int64 { return n.number * daySeconds / n.Interval }

// day has a value for each slot that overlaps it: a letter of gaps.Map, or a delay. Zero means nothing is known.
type day struct {
	name
	phase    int64 // how many seconds into its slot a bulletin is timed
	upgraded int64 // gaps.Map.Upgraded, in Unix seconds
	values   []uint16
}

// encode writes runs of values that change by the same step. A day on which all went evenly is a few
// runs, and so is an hour of minutes that were delivered together.
func (d *day) encode() []byte {
	p := binary.AppendVarint(binary.AppendVarint(nil, d.phase), d.upgraded)
	var last uint16
	for i := 0; i < len(d.values); {
		start, step := i, d.values[i]-last
		for ; i < len(d.values) && d.values[i]-last == step; i++ {
			last = d.values[i]
		}
		p = binary.AppendVarint(binary.AppendUvarint(p, uint64(i-start)), int64(int16(step))) //nolint:gosec // steps wrap around
	}
	return p
}

// decode reads what encode wrote, as far as that makes sense.
func decode(n name, p []byte) *day {
	r := wire.Reader{Rest: p}
	d := &day{name: n, phase: max(r.Int(), 0) % n.Interval, upgraded: r.Int()}
	d.values = make([]uint16, ((n.number+1)*daySeconds-1)/n.Interval-n.firstSlot()+1)
	var last uint16
	for i := 0; len(r.Rest) > 0 && r.Err == nil; {
		count, step := r.Uint(), uint16(r.Int()) //nolint:gosec // steps wrap around
		for ; count > 0 && i < len(d.values) && r.Err == nil; count, i = count-1, i+1 {
			last += step
			d.values[i] = last
		}
	}
	return d
}
