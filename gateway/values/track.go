package values

import (
	"cmp"
	"slices"
	"strings"

	"stationgate/plugins"
)

// A curve is a day, in slots of five minutes.
const slotSeconds, curveSlots = 300, 288

// rhythmReadings is how many of a value's newest readings tell how often it comes.
const rhythmReadings = 5

// moment orders the readings of a value.
type moment struct {
	time     int64 // when it was observed, or accepted if that is earlier
	observed int64
	seq      uint64
}

func (m moment) after(other moment) bool {
	return other.seq == 0 || cmp.Or(cmp.Compare(m.time, other.time), cmp.Compare(m.observed, other.observed), cmp.Compare(m.seq, other.seq)) > 0
}

// track is what is known of one code of one source. Readings may be added in any order, and more than once.
type track struct {
	order  int // among the view's tracks, by when each was first seen
	newest plugins.Value
	at     moment
	times  []int64 // of the newest observations, in rising order

	unit   string // of the curve, which is that of the newest usable reading
	unitAt moment
	slots  []slot // a ring; nil until there is a usable reading
}

// slot has the lowest and the highest reading of five minutes, so that a curve hides no spike.
type slot struct {
	number    int32 // counted from 1970; 0 is empty
	low, high float32
}

func newTrack(code string, order int) *track {
	return &track{order: order, newest: plugins.Value{Code: strings.Clone(code)}}
}

func (t *track) add(v *plugins.Value, at moment) {
	if at.after(t.at) {
		code := t.newest.Code
		t.newest, t.at = *v, at
		// These may be parts of the body, which would otherwise stay in memory.
		t.newest.Code, t.newest.Unit, t.newest.Text = code, strings.Clone(v.Unit), strings.Clone(v.Text)
	}
	if i, found := slices.BinarySearch(t.times, at.observed); !found && (i > 0 || len(t.times) < rhythmReadings) {
		t.times = slices.Insert(t.times, i, at.observed)
		t.times = slices.Delete(t.times, 0, max(0, len(t.times)-rhythmReadings))
	}
	if v.Usable() && at.time >= slotSeconds {
		t.draw(v, at)
	}
}

func (t *track) draw(v *plugins.Value, at moment) {
	if at.after(t.unitAt) {
		if t.unitAt = at; t.slots == nil || t.unit != v.Unit {
			t.unit, t.slots = strings.Clone(v.Unit), make([]slot, curveSlots)
		}
	}
	number, n := int32(at.time/slotSeconds), float32(v.Number)
	switch s := &t.slots[number%curveSlots]; {
	case v.Unit != t.unit || number < s.number:
	case number > s.number:
		*s = slot{number, n, n}
	default:
		s.low, s.high = min(s.low, n), max(s.high, n)
	}
}

// step returns the seconds between readings: the second longest of the last few waits. So one outage does not
// lengthen it, and an extra reading, such as that of a restart or a command, does not shorten it. With fewer than
// three readings it is the interval of the source's series, or else the one wait. It is 0 if nothing is known.
func (t *track) step(interval int64) int64 {
	var waits []int64
	for i := 1; i < len(t.times); i++ {
		waits = append(waits, t.times[i]-t.times[i-1])
	}
	switch slices.Sort(waits); {
	case len(waits) > 1:
		return waits[len(waits)-2]
	case len(waits) == 1 && interval == 0:
		return waits[0]
	}
	return interval
}

// curve returns the day up to a time. Each point is a slot's place in that day, its lowest reading and its highest.
func (t *track) curve(now int64) (points [][3]float32) {
	first := int32(now/slotSeconds) - curveSlots + 1
	for i := range int32(len(t.slots)) {
		if number := first + i; number > 0 && t.slots[number%curveSlots].number == number {
			s := t.slots[number%curveSlots]
			points = append(points, [3]float32{float32(i), s.low, s.high})
		}
	}
	return points
}
