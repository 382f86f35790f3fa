package network

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strings"

	"stationgate/gateway/report"
	"stationgate/spool/wire"
)

// Accounts are stored in blocks of so many days. A report then changes at most two values for each station.
const blockDays = 32

// account is what a station's reports have said of one series: the seconds in each of report.States.
type account [len(report.States)]spans

func (a *account) of(state byte) *spans { return &a[strings.IndexByte(report.States, state)] }

// accountOf returns what a report says of a series.
func accountOf(s *report.Series) (a account) {
	at := s.From / s.Interval * s.Interval
	for _, r := range s.Runs() {
		set := a.of(r.State)
		*set = set.with(span{at, at + r.Slots*s.Interval})
		at += r.Slots * s.Interval
	}
	return a
}

// slots returns the slots of a window that are in a state.
func (a *account) slots(state byte, window span, interval int64) (found spans) {
	for _, one := range a.of(state).after(window.From * interval) {
		if one.From >= window.To*interval {
			break
		}
		found = found.with(span{max(ceilDiv(one.From, interval), window.From), min(ceilDiv(one.To, interval), window.To)})
	}
	return found
}

// add joins two accounts of what is one series to a receiver, as when two inputs read one device.
// A slot takes the first of report.States that either gives it.
func (a *account) add(other account) {
	var taken spans
	for i := range a {
		a[i] = union(a[i], other[i]).minus(taken)
		taken = union(taken, a[i])
	}
}

// block is the accounts of one station's series, over blockDays.
type block map[seriesID]account

// lastDayOf returns the last day of the block that a day is in. The block is stored, and deleted, with that day.
func lastDayOf(day int64) int64 { return day/blockDays*blockDays + blockDays - 1 }

func (b block) encode() (p []byte) {
	for _, id := range slices.Sorted(maps.Keys(b)) {
		p = binary.AppendVarint(p, int64(id))
		for _, set := range b[id] {
			p = set.append(p)
		}
	}
	return p
}

// decodeBlock reads what a block says of some seconds.
func decodeBlock(p []byte, seconds span) block {
	b := block{}
	for r := (wire.Reader{Rest: p}); len(r.Rest) > 0; {
		id, a := seriesID(r.Int()), account{}
		for i := range a {
			a[i] = readSpans(&r, seconds)
		}
		b[id] = a
	}
	return b
}

// storeAccounts adds to changes what a report says, in place of what earlier ones said of the same time.
func (l *Ledger) storeAccounts(a *arrival, changes map[string][]byte) {
	type place struct {
		station string
		lastDay int64
	}
	news := map[place]block{}
	for i := range a.report.Series {
		s := &a.report.Series[i]
		station, whole := cmp.Or(s.Station, a.station), accountOf(s)
		if !l.speaksFor(a, station) {
			continue
		}
		covered := union(whole[:]...)[0]
		for last := lastDayOf(covered.From / daySeconds); last <= lastDayOf((covered.To-1)/daySeconds); last += blockDays {
			var part account
			for i := range part {
				part[i] = whole[i].within(span{(last + 1 - blockDays) * daySeconds, (last + 1) * daySeconds})
			}
			at := place{station, last}
			if news[at] == nil {
				news[at] = block{}
			}
			for _, typ := range s.Types {
				joined := news[at][idOf(typ, s.Device)]
				joined.add(part)
				news[at][idOf(typ, s.Device)] = joined
			}
		}
	}
	for at, told := range news {
		key := dayKey(at.lastDay, accountPart, at.station)
		stored := changes[key]
		if stored == nil {
			stored = l.get(key)
		}
		b := decodeBlock(stored, span{0, math.MaxInt64})
		for id, next := range told {
			covered := union(next[:]...)
			for i, before := range b[id] {
				next[i] = union(before.minus(covered), next[i])
			}
			b[id] = next
		}
		if value := b.encode(); !bytes.Equal(value, stored) {
			changes[key] = value
			l.stamp(at.lastDay, changes)
		}
	}
}

// speaksFor reports whether a report's station is that station, or is the one that sends its bulletins.
func (l *Ledger) speaksFor(a *arrival, id string) bool {
	st := l.stations[id]
	return id == a.station || st != nil && st.Sender == a.station && st.Province == a.province
}
