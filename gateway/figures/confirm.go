package figures

import (
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// MaxDeadline is the longest delay that is told apart from longer ones.
const MaxDeadline = 31 * 24 * time.Hour

// A delay is stored as its minutes, rounded up, plus one. This value stands for a confirmation at an unknown time.
const untimed = math.MaxUint16

func storedDelay(delay time.Duration) uint16 {
	return uint16((min(max(delay, 0), MaxDeadline+1)+time.Minute-1)/time.Minute) + 1 //nolint:gosec // it is bounded
}

// confirmation is the delay of one of a day's slots.
type confirmation struct {
	index int32
	delay uint16
}

// confirmations are in the order in which they came.
type confirmations map[name][]confirmation

func joined(older, newer confirmations) confirmations {
	all := confirmations{}
	for _, part := range []confirmations{older, newer} {
		for n, list := range part {
			all[n] = append(all[n], list...)
		}
	}
	return all
}

// confirm enters each slot's first confirmation, and reports whether there was one.
func (d *day) confirm(list []confirmation) (changed bool) {
	for _, c := range list {
		if d.values[c.index] == 0 {
			d.values[c.index], changed = c.delay, true
		}
	}
	return changed
}

// source is what a stored bulletin says of its series. It does not say the interval.
type source struct{ input, station, device, kind string }

// sourceOf returns false for a bulletin that cannot have filled a slot.
func sourceOf(s *envelope.Sealed) (from source, ok bool) {
	from = source{input: s.Input, station: s.Station, kind: s.Kind}
	for _, frame := range s.Aux {
		switch {
		case frame.Name == "device":
			from.device = frame.Value
		case frame.Name == "damaged", frame.Name == "time" && frame.Value == "arrival":
			return from, false
		}
	}
	return from, s.Observed >= 0
}

func (f *Figures) seriesOf(from source) []gaps.Map {
	found := f.Ledger.FollowedFrom(from.input, from.station, from.device, from.kind)
	if len(found) == 0 && strings.Contains(from.device, "%") { // A name that is not UTF-8 is escaped in the envelope.
		found = slices.DeleteFunc(f.Ledger.Followed(from.input), func(m gaps.Map) bool {
			return source{m.Input, m.Station, envelope.Text(m.Device), m.Kind} != from
		})
	}
	if len(found) == 0 && from.device != "" { // the config's aux frames may have named it
		from.device = ""
		return f.seriesOf(from)
	}
	return found
}

// Confirmed notes that a sink has just confirmed these bulletins. Call it before they are struck off the
// spool, so that a commit that saves the one has the other. It does no I/O.
func (f *Figures) Confirmed(sink string, bulletins iter.Seq[*envelope.Sealed]) {
	var (
		last   source
		series []gaps.Map
		n      name
		list   []confirmation // for n
	)
	now := time.Now()
	for s := range bulletins {
		from, ok := sourceOf(s)
		if !ok {
			continue
		}
		if from != last {
			last, series = from, f.seriesOf(from)
		}
		delay := storedDelay(now.Sub(time.Unix(s.Observed, 0)))
		if !plugins.ClockIsSet(now) {
			delay = untimed
		}
		for _, m := range series {
			// Where one device gives a kind at several intervals, a bulletin counts for each that has its very time.
			if len(series) > 1 && (s.Observed-m.From.Unix())%m.Interval != 0 {
				continue
			}
			if next := (name{s.Observed / daySeconds, m.ID, sink}); next != n {
				f.add(n, list)
				n, list = next, list[:0]
			}
			list = append(list, confirmation{int32(s.Observed/m.Interval - n.firstSlot()), delay}) //nolint:gosec // it is within a day
		}
	}
	f.add(n, list)
}

func (f *Figures) add(n name, list []confirmation) {
	if len(list) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.pending) == 0 {
		f.pending = confirmations{}
		f.flushIn(saveDelay)
	}
	f.pending[n] = append(f.pending[n], list...)
}
