package network

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"stationgate/gateway/figures"
	"stationgate/gateway/gaps"
)

// maxRanges is how many missing ranges one report may list.
const maxRanges = 250_000

// Query asks for a report of the slots whose times lie from From to To, both included.
type Query struct {
	From, To time.Time
	Deadline time.Duration
	Filter   gaps.Filter
	Province string // a code or a wildcard
	Search   string // words that a station's id, name, province, state, version or alarms must all contain
	Series   bool   // list each series, with its missing ranges
}

// Report has the figures of the stations that a query chose.
type Report struct {
	From      time.Time    `json:"from"`
	To        time.Time    `json:"to"`
	Deadline  int64        `json:"deadline_seconds"`
	Total     Group        `json:"total"`
	Provinces []Group      `json:"provinces"`
	Kinds     []Group      `json:"kinds"` // of each province, and then of all with no province given
	Stations  []StationRow `json:"stations"`
	Series    []SeriesRow  `json:"series,omitempty"`
}

// Group is the figures of a province, of a kind, or of all.
type Group struct {
	Province string `json:"province,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Stations int    `json:"stations"`
	Counts
}

// StationRow is a station's figures, and its state now.
type StationRow struct {
	Station
	Counts
}

// SeriesRow is the figures of one series.
type SeriesRow struct {
	Listed
	Kind     string `json:"kind"`
	Type     string `json:"type"`
	Device   string `json:"device"`
	Interval int64  `json:"interval_seconds"`
	Counts
	Missing []Range `json:"missing"` // oldest first
}

func (q *Query) validate() error {
	return figures.Query{From: q.From, To: q.To, Deadline: q.Deadline}.Validate()
}

func (q *Query) period() span { return span{q.From.Unix(), q.To.Unix() + 1} }

func (q *Query) takes(s *Station, input string) bool {
	if !(gaps.Filter{Station: q.Filter.Station, Input: q.Filter.Input, Device: q.Province}).Matches(gaps.ID{Station: s.ID, Input: input, Device: s.Province}) {
		return false
	}
	if q.Search == "" {
		return true
	}
	text := strings.Join([]string{s.ID, s.Name, s.Province, s.State, s.Version}, "\n")
	for _, a := range s.Alarms {
		text += "\n" + a.Source + " " + a.Problem
	}
	text = strings.ToLower(text)
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(q.Search)), func(word string) bool { return !strings.Contains(text, word) })
}

func (q *Query) fits(s *series) bool {
	return gaps.Filter{Device: q.Filter.Device, Kind: q.Filter.Kind}.Matches(gaps.ID{Device: s.Device, Kind: s.Kind})
}

// Report answers a query. It changes nothing, and keeps bulletins waiting for one station's days at a time.
func (l *Ledger) Report(ctx context.Context, q Query) (*Report, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	ids := l.ids()
	slices.Sort(ids)
	r := &Report{From: q.From, To: q.To.Truncate(time.Second), Deadline: int64(q.Deadline / time.Second), Provinces: []Group{}, Kinds: []Group{}, Stations: make([]StationRow, 0, len(ids))}
	groups, ranges := map[[2]string]*Group{{}: &r.Total}, 0
	add := func(province, kind string, counts *Counts, stations int) {
		for _, key := range [...][2]string{{province, kind}, {"", kind}} {
			if groups[key] == nil {
				groups[key] = &Group{Province: key[0], Kind: kind}
			}
			groups[key].Stations += stations
			groups[key].add(counts)
		}
	}
	for _, id := range ids {
		row, series, ok := l.reportOn(id, &q)
		if !ok {
			continue
		}
		add(row.Province, "", &row.Counts, 1)
		for i := range series {
			s, stations := &series[i], 1
			if i > 0 && series[i-1].Kind == s.Kind {
				stations = 0
			}
			add(row.Province, s.Kind, &s.Counts, stations)
			ranges += len(s.Missing)
		}
		if r.Stations = append(r.Stations, row); q.Series {
			r.Series = append(r.Series, series...)
		}
		if ranges > maxRanges {
			return nil, fmt.Errorf("there are more than %d missing ranges; ask for one province, or for one day", maxRanges)
		} else if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	last := func(province string) string { return cmp.Or(province, "\xff") }
	for _, g := range slices.SortedFunc(maps.Values(groups), func(a, b *Group) int {
		return cmp.Or(cmp.Compare(last(a.Province), last(b.Province)), cmp.Compare(a.Kind, b.Kind))
	}) {
		if g.setRates(); g.Kind != "" {
			r.Kinds = append(r.Kinds, *g)
		} else if g.Province != "" {
			r.Provinces = append(r.Provinces, *g)
		}
	}
	return r, nil
}

// reportOn returns false if the query leaves the station out.
func (l *Ledger) reportOn(id string, q *Query) (row StationRow, rows []SeriesRow, ok bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	st := l.stationOf(id)
	if row.Station = l.describe(id); !q.takes(&row.Station, st.Input) {
		return row, nil, false
	}
	rows = make([]SeriesRow, 0, len(st.Series))
	seen := make([]*series, 0, len(st.Series)) // the series of each row
	l.count(st, q.period(), int64(q.Deadline/time.Minute), true, q.fits, func(s *series, t *tally) {
		if !slices.Contains(seen, s) {
			seen, rows = append(seen, s), append(rows, SeriesRow{})
		}
		one := &rows[slices.Index(seen, s)]
		one.Listed, one.Kind, one.Type, one.Device, one.Interval = row.Listed, s.Kind, s.Type, s.Device, t.interval
		one.add(&t.Counts)
		if row.add(&t.Counts); q.Series {
			one.Missing = t.appendRanges(one.Missing)
		}
	})
	rows = slices.DeleteFunc(rows, func(s SeriesRow) bool { return s.Expected == 0 })
	slices.SortFunc(rows, func(a, b SeriesRow) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Type, b.Type))
	})
	for i := range rows {
		if q.Series {
			rows[i].setRates()
			rows[i].Missing = append([]Range{}, rows[i].Missing...)
		}
	}
	row.setRates()
	narrowed := q.Filter.Kind != "" || q.Filter.Device != ""
	return row, rows, row.Expected > 0 || row.State != Retired && !narrowed
}

// appendRanges adds the day's missing ranges to those of the days before it.
func (t *tally) appendRanges(ranges []Range) []Range {
	var today []Range
	for i, set := range t.missing {
		for _, one := range set {
			today = append(today, Range{t.time(one.From), t.time(one.To - 1), one.To - one.From, causes[i]})
		}
	}
	slices.SortFunc(today, func(a, b Range) int { return a.From.Compare(b.From) })
	if n := len(ranges); n > 0 && len(today) > 0 {
		if before, next := &ranges[n-1], today[0]; before.Cause == next.Cause && next.From.Unix()-before.To.Unix() == t.interval {
			before.To, before.Slots, today = next.To, before.Slots+next.Slots, today[1:]
		}
	}
	return append(ranges, today...)
}

// In puts the report's times in a zone.
func (r *Report) In(zone *time.Location) {
	r.From, r.To = r.From.In(zone), r.To.In(zone)
	for i := range r.Stations {
		s := &r.Stations[i]
		s.Heard, s.Newest, s.ReportedAt = s.Heard.In(zone), s.Newest.In(zone), s.ReportedAt.In(zone)
	}
	for _, s := range r.Series {
		for i := range s.Missing {
			gap := &s.Missing[i]
			gap.From, gap.To = gap.From.In(zone), gap.To.In(zone)
		}
	}
}

// Maps returns a map for each series of a station that has a slot in the query's time. Its letters are T for
// in time, D for delayed, N for never observed, W for waiting, X for lost, and M for missing with no known cause.
func (l *Ledger) Maps(id string, q Query) ([]gaps.Map, error) {
	if err := q.validate(); err != nil {
		return nil, err
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	st, all, current := l.stationOf(id), []gaps.Map{}, map[*series]int{}
	l.count(st, q.period(), int64(q.Deadline/time.Minute), true, q.fits, func(s *series, t *tally) {
		if t.Expected == 0 {
			return
		}
		window := t.slots(q.period())
		i, known := current[s]
		if !known || all[i].Interval != t.interval {
			blank := strings.Repeat(string(gaps.Unexpected), int(window.To-window.From))
			i, all = len(all), append(all, gaps.Map{ID: gaps.ID{Input: s.Type, Station: id, Device: s.Device, Kind: s.Kind, Interval: t.interval}, From: t.time(window.From), Slots: blank})
			current[s] = i
		}
		slots := []byte(all[i].Slots)
		for letter, set := range map[byte]spans{
			'T': t.inTime, 'D': t.arrived.minus(t.inTime),
			'N': t.missingFor(NeverObserved), 'W': t.missingFor(Waiting), 'X': t.missingFor(Lost), 'M': t.missingFor(Unknown),
		} {
			for _, one := range set {
				for slot := one.From; slot < one.To; slot++ {
					slots[slot-window.From] = letter
				}
			}
		}
		all[i].Slots = string(slots)
	})
	return all, nil
}
