package gaps

import (
	"errors"
	"slices"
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

// Series sums up one series. Its counts are of slots, over the 31 days up to Last.
type Series struct {
	ID
	Last       time.Time `json:"last"` // the newest slot, by the device's clock
	Live       int       `json:"live"`
	Backfilled int       `json:"backfilled"`
	Missing    int       `json:"missing"`
	Unfillable int       `json:"unfillable"`
	Gaps       []Gap     `json:"gaps"` // the newest few, newest first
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
	Unexpected = '.' // before the series began, or after its newest bulletin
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
}

func (s *series) id() ID { return ID{s.input, s.station, s.device, s.kind, s.seconds} }

// Series sums up every series, those of inputs that are no longer configured too.
func (l *Ledger) Series() []Series {
	summaries := []Series{}
	for _, s := range l.all() {
		summary := s.summary()
		summary.Gaps = slices.Clone(summary.Gaps)
		summaries = append(summaries, summary)
	}
	return summaries
}

func (s *series) summarise() Series {
	var counts [stateBits + 1]int
	gaps := []Gap{}
	s.backward(s.head-s.horizonSlots(), s.head+s.horizonSlots(), func(slot int64, m mark) bool {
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
	return Series{s.id(), s.time(s.head), counts[live], counts[backfilled], counts[missing], counts[unfillable], gaps}
}

// Maps returns a Map for every series, both ends included. Of more than 31 days it gives the last 31.
func (l *Ledger) Maps(from, to time.Time) ([]Map, error) {
	if to.Before(from) {
		return nil, errBackwards
	}
	all := []Map{}
	for _, s := range l.all() {
		first, last := s.slots(from, to)
		first = max(first, last-s.horizonSlots())
		slots := slices.Repeat([]byte{Unexpected}, int(last-first+1))
		s.backward(first, last, func(slot int64, m mark) bool {
			slots[slot-first] = letters[m.state()]
			return true
		})
		all = append(all, Map{s.id(), s.time(first), string(slots)})
	}
	return all, nil
}

var errBackwards = errors.New("the range ends before it starts")
