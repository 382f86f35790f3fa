package gaps

import (
	"errors"
	"iter"
	"path"
	"slices"
	"strings"
	"time"
)

// recentGaps is how many gaps a Series lists.
const recentGaps = 5

// ID names a series.
type ID struct {
	Input    string `json:"input"`
	Station  string `json:"station"`
	Device   string `json:"device"`
	Kind     string `json:"kind"`
	Interval int64  `json:"interval_seconds"`
}

// Filter chooses series. Each field is a name or a wildcard, in any case, and an empty one takes all.
type Filter struct{ Input, Station, Device, Kind string }

// Matches reports whether the filter takes a series.
func (f Filter) Matches(id ID) bool {
	fits := func(pattern, name string) bool {
		if pattern == "" || pattern == name {
			return true
		}
		// A device's name is no path, so a slash must not stop a wildcard.
		fold := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "/", "\x00") }
		ok, _ := path.Match(fold(pattern), fold(name)) // a malformed wildcard matches nothing
		return ok
	}
	return fits(f.Input, id.Input) && fits(f.Station, id.Station) && fits(f.Device, id.Device) && fits(f.Kind, id.Kind)
}

// Series sums up one series. Its counts are of slots, over the 31 days up to Last, or up to
// the newest slot that is overdue.
type Series struct {
	ID
	Last       time.Time `json:"last"` // the newest slot, by the device's clock
	Live       int       `json:"live"`
	Backfilled int       `json:"backfilled"`
	Missing    int       `json:"missing"`
	Unfillable int       `json:"unfillable"`
	Gaps       []Gap     `json:"gaps"` // the newest few, newest first

	Overdue int  `json:"overdue"` // the slots since Last that should have come by now; Missing and Gaps include them
	Stopped bool `json:"stopped"` // overdue for long enough to deserve an alarm
	Retired bool `json:"retired"` // an operator has said that it has ended
}

// Gap is a run of slots without a bulletin. From and To are its first and last.
type Gap struct {
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	Slots      int       `json:"slots"`
	Unfillable bool      `json:"unfillable"` // the device was asked, and does not have it
}

// The letters of Map.Slots.
const (
	Unexpected = '.' // before the series began, or not yet due
	Live       = 'L'
	Backfilled = 'B'
	Missing    = 'M'
	Unfillable = 'U'
)

var letters = [stateBits + 1]byte{Unexpected, Live, Backfilled, Missing, Unfillable, Unexpected, Unexpected, Unexpected}

// Map is the state of each slot of one series over some time.
type Map struct {
	ID
	From  time.Time `json:"from"`  // the time of the first slot
	Slots string    `json:"slots"` // a letter for each

	// Upgraded is the newest slot that a release without figures of delivery entered, or 1970.
	Upgraded time.Time `json:"-"`
}

func (s *series) id() ID { return ID{s.input, s.station, s.device, s.kind, s.seconds} }

func (s *series) newMap(first int64, slots []byte) Map {
	return Map{s.id(), s.time(first), string(slots), time.Unix(s.upgraded, 0)}
}

// overdue is nothing for an input that has left the config.
func (l *Ledger) overdue(s *series, now moment) overdue {
	o := s.overdue(now, l.opened)
	if l.Configured != nil && !l.Configured(s.input) {
		return overdue{newest: o.newest, last: o.newest}
	}
	return o
}

// Followed returns a Map without slots for each series of an input. It includes a series
// whose first bulletin is being committed, since a sink may confirm that before Record returns.
func (l *Ledger) Followed(input string) (found []Map) {
	all, _ := l.followed(input)
	for _, s := range all {
		found = append(found, s.newMap(s.head, nil))
	}
	return found
}

// FollowedFrom is Followed for one kind from one device. Its cost does not grow with the input's other series.
func (l *Ledger) FollowedFrom(input, station, device, kind string) (found []Map) {
	all, intervals := l.followed(input)
	for _, seconds := range intervals {
		if s := all[seriesName{station, device, kind, seconds}]; s != nil {
			found = append(found, s.newMap(s.head, nil))
		}
	}
	return found
}

func (l *Ledger) followed(input string) (_ map[seriesName]*series, intervals []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch b := l.inputs[input]; {
	case b == nil:
		return nil, nil
	case b.committing != nil:
		return b.committing, b.intervals
	default:
		return b.series, b.intervals
	}
}

// Series sums up every series, those of inputs that are no longer configured too.
func (l *Ledger) Series() []Series {
	summaries, now := []Series{}, l.now()
	for _, s := range l.all() {
		var summary Series
		if o := l.overdue(s, now); o.newest == s.head && o.last == s.head {
			summary = s.summary()
			summary.Gaps = slices.Clone(summary.Gaps)
		} else {
			summary = s.summariseWith(o)
		}
		summaries = append(summaries, summary)
	}
	return summaries
}

func (s *series) summarise() Series { return s.summariseWith(overdue{newest: s.head, last: s.head}) }

func (s *series) summariseWith(o overdue) Series {
	var counts [stateBits + 1]int
	gaps := []Gap{}
	first, last := o.last-s.horizonSlots(), o.last+s.horizonSlots()
	late := int(min(o.last-o.newest, s.horizonSlots()))
	if late > 0 {
		gaps, last = append(gaps, Gap{From: s.time(o.last - int64(late) + 1), To: s.time(o.last), Slots: late}), o.newest
	}
	s.backward(first, last, func(slot int64, m mark) bool {
		counts[m.state()]++
		if !m.lacking() {
			return true
		}
		at, givenUp := s.time(slot), m.state() == unfillable
		if n := len(gaps) - 1; n >= 0 && gaps[n].Unfillable == givenUp && gaps[n].From.Sub(at) == s.interval() {
			gaps[n].From = at
			gaps[n].Slots++
		} else if len(gaps) < recentGaps {
			gaps = append(gaps, Gap{From: at, To: at, Slots: 1, Unfillable: givenUp})
		}
		return true
	})
	return Series{
		ID: s.id(), Last: s.time(o.newest), Live: counts[live], Backfilled: counts[backfilled], Missing: counts[missing] + late,
		Unfillable: counts[unfillable], Gaps: gaps, Overdue: late, Stopped: o.stopped, Retired: s.retired,
	}
}

// Maps returns a Map for every series, both ends included. Of more than 31 days it gives the last 31.
func (l *Ledger) Maps(from, to time.Time) ([]Map, error) {
	if to.Before(from) {
		return nil, errBackwards
	}
	all, now := []Map{}, l.now()
	for _, s := range l.all() {
		first, last := s.slots(from, to)
		// What the ledger keeps counts back from the newest slot, and not from an end that is yet to come.
		o := l.overdue(s, now)
		first = max(first, min(last, max(o.newest, o.last))-s.horizonSlots())
		all = append(all, s.mapOf(first, min(last, first+s.horizonSlots()), o))
	}
	return all, nil
}

// Snapshot is like Maps, but does not shorten the range, and makes one Map at a time. It shows the
// ledger as it is at the call: a slot that it lacks has gone to the archive by then.
func (l *Ledger) Snapshot(from, to time.Time) iter.Seq[Map] {
	all, now := l.all(), l.now()
	return func(yield func(Map) bool) {
		for _, s := range all {
			if first, last := s.slots(from, to); !yield(s.mapOf(first, last, l.overdue(s, now))) {
				return
			}
		}
	}
}

func (s *series) mapOf(first, last int64, o overdue) Map {
	slots := slices.Repeat([]byte{Unexpected}, int(max(0, last-first+1)))
	s.backward(first, last, func(slot int64, m mark) bool {
		slots[slot-first] = letters[m.state()]
		return true
	})
	for slot := max(first, o.newest+1); slot <= min(last, o.last); slot++ {
		slots[slot-first] = Missing
	}
	return s.newMap(first, slots)
}

var errBackwards = errors.New("the range ends before it starts")
