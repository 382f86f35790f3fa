package network

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"stationgate/gateway/figures"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// listing is a listed station, and the first input whose list has it.
type listing struct {
	Listed
	input string
}

// sinceKey names a kind of a station's row, with its interval, in Ledger.listedSince. The station itself goes by its id.
func sinceKey(station, kind string, every time.Duration) string {
	return station + " " + kind + "=" + every.String()
}

// leftKey names, in Ledger.listedSince, the time since when a station has been off the list.
func leftKey(station string) string { return station + " (left)" }

// noteListed remembers when each station, and each kind that its row names, was first listed, and when a station left.
// It forgets one that left and was never heard, so a typing error leaves no trace once it is mended. It needs mu for writing.
func (l *Ledger) noteListed() {
	now, since := time.Now().Unix(), make(map[string]int64, len(l.listed))
	for id, one := range l.listed {
		since[id] = cmp.Or(l.listedSince[id], now)
		first := now
		if l.stations[id] == nil {
			first = since[id] // Changing the kinds of a station that was never heard does not excuse its past.
		}
		for kind, every := range one.Kinds {
			since[sinceKey(id, kind, every)] = cmp.Or(l.listedSince[sinceKey(id, kind, every)], first)
		}
	}
	for id := range l.stations {
		if left := l.listedSince[leftKey(id)]; since[id] == 0 && (left != 0 || l.listedSince[id] != 0) {
			since[leftKey(id)] = cmp.Or(left, now)
		}
	}
	if !maps.Equal(since, l.listedSince) {
		l.listedSince, l.listedUnsaved = since, true
	}
}

// saveListed stores the times of listing if they have changed. After an error, the next call tries again.
func (l *Ledger) saveListed() {
	l.mu.Lock()
	since, unsaved := l.listedSince, l.listedUnsaved
	l.listedUnsaved = false
	l.mu.Unlock()
	if unsaved && l.store.Set(map[string][]byte{listedKey: encodeJSON(since)}) != nil {
		l.mu.Lock()
		l.listedUnsaved = true
		l.mu.Unlock()
	}
}

// stationOf returns a station's record, or an empty one if it was never heard. It needs mu.
func (l *Ledger) stationOf(id string) *station {
	if st := l.stations[id]; st != nil {
		return st
	}
	return &station{id: id, Input: l.listed[id].input}
}

// dueKinds returns what the list expects of a station, which is nothing unless it is listed. It needs mu.
func (l *Ledger) dueKinds(id string) stationlist.Expectation {
	if one, listed := l.listed[id]; !listed || one.Kinds != nil {
		return one.Kinds
	}
	return l.defaultKinds
}

// listedInterval returns the seconds that a station's row gives for a kind. It is 0 if the row does not name the
// kind, or did so only after that day. It needs mu.
func (l *Ledger) listedInterval(id, kind string, day int64) int64 {
	every := l.listed[id].Kinds[kind]
	if every == 0 || l.listedSince[sinceKey(id, kind, every)]/daySeconds > day {
		return 0
	}
	return int64(every / time.Second)
}

// absentKind is a kind that the list expects at times when the station has no series to expect it of.
type absentKind struct {
	series        // It has only a kind and an interval.
	seconds spans // those times
}

// absentKinds returns the kinds that are absent within a period. A kind that the row names is absent while no series
// of that kind runs. The default kinds are only a guess, so they are absent only while the station sends nothing at all.
func (l *Ledger) absentKinds(st *station, period span, now int64) (absent []*absentKind) {
	named := l.listed[st.id].Kinds != nil
	for kind, every := range l.dueKinds(st.id) {
		interval, since := int64(every/time.Second), l.listedSince[st.id]
		if named {
			since = l.listedSince[sinceKey(st.id, kind, every)]
		}
		until := now - min(lateAfter, 3*interval)
		if kind == plugins.RadiationHourly {
			until -= interval // It follows the sun, so its minute is not known.
		}
		seconds := spans(nil).with(span{max(period.From, since+1, now-figures.KeepDays*daySeconds), min(period.To, until+1)})
		if !named && st.FirstHeard != 0 {
			silence := int64(st.silence() / time.Second)
			seconds = seconds.minus(spans{{st.FirstHeard, st.Heard + silence}})
		}
		for _, s := range st.Series {
			if len(seconds) == 0 || s.First == 0 || named && s.Kind != kind {
				continue
			}
			runs := span{s.First, math.MaxInt64}
			if s.Kind == kind {
				runs.From -= s.First % interval // Its first bulletin fills the slot that it lies in.
			}
			if s.Ended || now-s.Heard > horizon {
				runs.To = l.expectedOf(st, s, cmp.Or(s.Interval, interval), now).To
			}
			seconds = seconds.minus(spans{runs})
		}
		if len(seconds) > 0 {
			absent = append(absent, &absentKind{series{Kind: kind, Interval: interval}, seconds})
		}
	}
	slices.SortFunc(absent, func(a, b *absentKind) int { return cmp.Compare(a.Kind, b.Kind) })
	return absent
}

// tally counts the kind's slots within some seconds of one day, and leaves out the seconds that series have counted.
// A slot is due if it lies before dueBefore.
func (a *absentKind) tally(seconds span, counted spans, dueBefore int64) tally {
	t := tally{interval: a.Interval}
	var missing spans
	for _, one := range a.seconds.within(seconds).minus(counted) {
		missing = missing.with(t.slots(one))
	}
	t.missing[slices.Index(causes[:], Unknown)] = missing
	t.Expected, t.Unknown, t.Due = missing.size(), missing.size(), missing.within(t.slots(span{0, dueBefore})).size()
	return t
}
