package figures

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"stationgate/gateway/gaps"
)

// Query asks for a report of the slots whose times lie from From to To, both included.
type Query struct {
	From, To time.Time
	Deadline time.Duration
	Filter   gaps.Filter
	Sinks    []string // in the order of the report
}

// Validate reports what is wrong with the times.
func (q Query) Validate() error {
	switch {
	case q.Deadline < time.Minute || q.Deadline > MaxDeadline || q.Deadline%time.Minute != 0:
		return fmt.Errorf("the deadline is %v; give whole minutes, from 1m to 31d", q.Deadline)
	case q.From.Unix() < -daySeconds || q.To.Before(q.From) || q.To.Sub(q.From) > 32*24*time.Hour:
		return errors.New("a report is of at most a month, from 1970 on")
	}
	return nil
}

// Report has the figures of each series that had a slot in a period.
type Report struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Deadline int64     `json:"deadline_seconds"`
	Sinks    []string  `json:"sinks"`
	Series   []Series  `json:"series"`
}

// Series counts one series' slots. Expected is the sum of Live, Backfilled and Missing.
type Series struct {
	gaps.ID
	Expected   int        `json:"expected"`
	Live       int        `json:"live"`
	Backfilled int        `json:"backfilled"`
	Missing    int        `json:"missing"` // those that are overdue or given up too
	Gaps       []Gap      `json:"gaps"`    // oldest first
	Delivery   []Delivery `json:"delivery"`
}

// Gap is a run of missing slots. From and To are its first and last.
type Gap struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Slots int       `json:"slots"`
}

// Delivery counts the slots that one sink has confirmed.
type Delivery struct {
	Sink      string `json:"sink"`
	Delivered int    `json:"delivered"`
	InTime    int    `json:"in_time"`
	// Due is the expected slots, less those that may still come in time and those whose delay was not measured.
	Due   int      `json:"due"`
	Share *float64 `json:"share"` // InTime over Due, or nil if nothing is due
}

// In puts the report's times in a zone.
func (r *Report) In(zone *time.Location) {
	r.From, r.To = r.From.In(zone), r.To.In(zone)
	for _, s := range r.Series {
		for i, gap := range s.Gaps {
			s.Gaps[i] = Gap{gap.From.In(zone), gap.To.In(zone), gap.Slots}
		}
	}
}

// To returns the figures for a sink, or nil if the series does not go there.
func (s *Series) To(sink string) *Delivery {
	if i := slices.IndexFunc(s.Delivery, func(d Delivery) bool { return d.Sink == sink }); i >= 0 {
		return &s.Delivery[i]
	}
	return nil
}

// storedDay is a day that has not been decoded. A report holds all its days so, and unpacks one series at a time.
type storedDay struct {
	name
	value   []byte
	pending []confirmation
}

// Report answers a query. It changes nothing. A series is given figures for each of the query's sinks
// that takes it, or has confirmed any of it.
func (f *Figures) Report(q Query, takes func(sink string, id gaps.ID) bool) (Report, error) {
	if err := q.Validate(); err != nil {
		return Report{}, err
	}
	recent, stored, err := f.gather(q)
	if err != nil {
		return Report{}, err
	}

	r := Report{From: q.From, To: q.To.Truncate(time.Second), Deadline: int64(q.Deadline / time.Second), Sinks: q.Sinks, Series: []Series{}}
	add := func(m gaps.Map) {
		if s := q.count(m, stored[m.ID], takes); s.Expected > 0 {
			r.Series = append(r.Series, s)
		}
		delete(stored, m.ID)
	}
	for m := range recent {
		if q.Filter.Matches(m.ID) {
			add(m)
		}
	}
	for id, days := range maps.Clone(stored) { // the ledger has forgotten these
		if i := slices.IndexFunc(days, func(d storedDay) bool { return d.sink == "" }); i >= 0 {
			add(q.blankMap(id, decode(days[i].name, days[i].value).phase))
		}
	}
	slices.SortFunc(r.Series, func(a, b Series) int {
		return cmp.Or(cmp.Compare(a.Station, b.Station), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Device, b.Device),
			cmp.Compare(a.Input, b.Input), cmp.Compare(a.Interval, b.Interval))
	})
	return r, nil
}

// gather returns what the ledger has of a query's time, and the days that are stored.
func (f *Figures) gather(q Query) (recent iter.Seq[gaps.Map], stored map[gaps.ID][]storedDay, err error) {
	// Slots and confirmations move from memory to the store, so in this order none is missed.
	recent = f.Ledger.Snapshot(q.From, q.To)
	f.mu.Lock()
	pending := joined(f.saving, f.pending)
	f.mu.Unlock()
	if stored, err = f.daysOf(q, pending); err != nil {
		return nil, nil, fmt.Errorf("reading the figures: %w", err)
	}
	return recent, stored, nil
}

// Confirmations visits the map of each series in the ledger, and tells which of its slots a sink has confirmed.
// Of a series that is faster than one a minute, it gives only as many of the newest slots as a month has minutes.
func (f *Figures) Confirmations(from, to time.Time, sink string, visit func(m gaps.Map, confirmed func(slot int) bool)) error {
	recent, stored, err := f.gather(Query{From: from, To: to, Sinks: []string{sink}})
	if err != nil {
		return err
	}
	for m := range recent {
		m.Slots = strings.TrimRight(m.Slots, string(gaps.Unexpected))
		skipped := max(0, len(m.Slots)-int(MaxDeadline/time.Minute))
		m.Slots, m.From = m.Slots[skipped:], m.From.Add(time.Duration(int64(skipped)*m.Interval)*time.Second)
		bySink, _ := join(m, stored[m.ID])
		delays := bySink[sink]
		visit(m, func(slot int) bool { return delays != nil && delays[slot] != 0 })
	}
	return nil
}

// daysOf gathers the days of a query by series. It takes one more at each end, since times may drift within their slots.
func (f *Figures) daysOf(q Query, pending confirmations) (map[gaps.ID][]storedDay, error) {
	first, last, days := q.From.Unix()/daySeconds-1, q.To.Unix()/daySeconds+1, map[gaps.ID][]storedDay{}
	add := func(d storedDay) {
		if first <= d.number && d.number <= last && q.Filter.Matches(d.ID) && (d.sink == "" || slices.Contains(q.Sinks, d.sink)) {
			days[d.ID] = append(days[d.ID], d)
		}
	}
	for number := first; number <= last; number++ {
		err := f.store.Scan(dayPrefix+strconv.FormatInt(number, 10)+"/", func(key string, value []byte) error {
			if n, ok := parseKey(key); ok {
				add(storedDay{name: n, value: value})
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for n, list := range pending {
		add(storedDay{name: n, pending: list})
	}
	return days, nil
}

func (q Query) blankMap(id gaps.ID, phase int64) gaps.Map {
	first := q.From.Unix() + ((phase-q.From.Unix())%id.Interval+id.Interval)%id.Interval
	slots := (q.To.Unix() - first + id.Interval) / id.Interval
	return gaps.Map{ID: id, From: time.Unix(first, 0), Slots: string(slices.Repeat([]byte{gaps.Unexpected}, int(slots)))}
}

// join lays a series' stored days over the slots of its map, by sink, with the states under the empty name.
// It also returns the latest time before which no delay was measured.
func join(m gaps.Map, days []storedDay) (bySink map[string][]uint16, upgraded int64) {
	firstSlot := int64(math.Floor(float64(m.From.Unix()) / float64(m.Interval)))
	bySink, upgraded = map[string][]uint16{"": make([]uint16, len(m.Slots))}, m.Upgraded.Unix()
	for _, stored := range days {
		d := decode(stored.name, stored.value)
		d.confirm(stored.pending)
		upgraded = max(upgraded, d.upgraded)
		if bySink[d.sink] == nil {
			bySink[d.sink] = make([]uint16, len(m.Slots))
		}
		values, offset := bySink[d.sink], int(d.firstSlot()-firstSlot)
		for i := max(0, -offset); i < min(len(d.values), len(values)-offset); i++ {
			values[offset+i] = cmp.Or(values[offset+i], d.values[i])
		}
	}
	return bySink, upgraded
}

// count joins what the ledger has of a series with its stored days.
func (q Query) count(m gaps.Map, days []storedDay, takes func(string, gaps.ID) bool) Series {
	// Delays are unknown from before an upgrade, and where they have been deleted but the ledger still has the slots.
	now := time.Now().Unix()
	bySink, upgraded := join(m, days)
	measuredAfter := max(upgraded, now-KeepDays*daySeconds)

	s, states := Series{ID: m.ID, Gaps: []Gap{}, Delivery: []Delivery{}}, bySink[""]
	timeOf := func(i int) int64 { return m.From.Unix() + int64(i)*m.Interval }
	for i := range states {
		switch states[i] = mergeState(states[i], uint16(m.Slots[i])); states[i] {
		case 0:
		case gaps.Live:
			s.Live++
		case gaps.Backfilled:
			s.Backfilled++
		default:
			s.addMissing(time.Unix(timeOf(i), 0).UTC())
		}
	}
	s.Expected = s.Live + s.Backfilled + s.Missing

	limit := storedDelay(q.Deadline)
	for _, sink := range q.Sinks {
		d, delays := Delivery{Sink: sink}, bySink[sink]
		for i, state := range states {
			var delay uint16
			if delays != nil && (state == gaps.Live || state == gaps.Backfilled) {
				delay = delays[i]
			}
			lapsed := state != 0 && timeOf(i) > measuredAfter && timeOf(i)+int64(q.Deadline/time.Second) <= now
			d.add(delay, limit, lapsed)
		}
		if d.Due > 0 {
			d.Share = new(float64(d.InTime) / float64(d.Due))
		}
		if d.Delivered > 0 || takes(sink, m.ID) {
			s.Delivery = append(s.Delivery, d)
		}
	}
	return s
}

func (s *Series) addMissing(at time.Time) {
	if n := len(s.Gaps); n == 0 || at.Unix()-s.Gaps[n-1].To.Unix() != s.Interval {
		s.Gaps = append(s.Gaps, Gap{From: at})
	}
	gap := &s.Gaps[len(s.Gaps)-1]
	gap.To, gap.Slots, s.Missing = at, gap.Slots+1, s.Missing+1
}

// add counts a slot. One that has lapsed is due even without a confirmation.
func (d *Delivery) add(delay, limit uint16, lapsed bool) {
	if delay != 0 {
		d.Delivered++
	}
	if delay != untimed && (delay != 0 || lapsed) {
		d.Due++
	}
	if delay != 0 && delay <= limit {
		d.InTime++
	}
}
