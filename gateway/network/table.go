package network

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The tables of a report.
const (
	ByProvince = "province"
	ByKind     = "kind"
	ByStation  = "station"
	BySeries   = "series"
)

// Percent rounds down, so that 100 means all. It is empty if there is nothing to divide by.
func Percent(part, whole int64) string {
	if whole == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(part*10000/whole)/100, 'f', 2, 64)
}

// AlarmText returns the station's alarms on one line.
func (s *Station) AlarmText() string {
	var texts []string
	for _, a := range s.Alarms {
		texts = append(texts, a.Source+": "+a.Problem)
	}
	return strings.Join(texts, " | ")
}

// Table returns one of the report's tables, with its heading, for CSV. Its cells are not escaped.
func (r *Report) Table(by string) (rows [][]string) {
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.RFC3339)
	}
	const counts = " expected arrived never_observed waiting lost unknown in_time due reported output_percent arrival_percent in_time_percent deadline_seconds"
	heading := func(names string) { rows = append(rows, strings.Fields("from to province "+names+counts)) }
	add := func(c *Counts, cells ...string) {
		numbers := strings.Fields(fmt.Sprint(c.Expected, c.Arrived, c.NeverObserved, c.Waiting, c.Lost, c.Unknown, c.InTime, c.Due, c.Reported))
		rates := []string{Percent(c.Reported-c.NeverObserved, c.Reported), Percent(c.Arrived, c.Expected), Percent(c.InTime, c.Due), strconv.FormatInt(r.Deadline, 10)}
		rows = append(rows, slices.Concat([]string{when(r.From), when(r.To)}, cells, numbers, rates))
	}
	switch by {
	case ByProvince:
		heading("stations")
		for _, g := range r.Provinces {
			add(&g.Counts, g.Province, strconv.Itoa(g.Stations))
		}
	case ByKind:
		heading("kind stations")
		for _, g := range r.Kinds {
			add(&g.Counts, g.Province, g.Kind, strconv.Itoa(g.Stations))
		}
	case ByStation:
		heading("station name state heard version backlog alarms")
		for _, s := range r.Stations {
			add(&s.Counts, s.Province, s.ID, s.Name, s.State, when(s.Heard), s.Version, strconv.FormatInt(s.Backlog, 10), s.AlarmText())
		}
	case BySeries:
		heading("station name kind type device interval_seconds")
		rows[0] = append(rows[0], "missing_ranges")
		for _, s := range r.Series {
			add(&s.Counts, s.Province, s.ID, s.Name, s.Kind, s.Type, s.Device, strconv.FormatInt(s.Interval, 10))
			var ranges []string
			for _, gap := range s.Missing {
				ranges = append(ranges, when(gap.From)+"/"+when(gap.To)+"/"+gap.Cause)
			}
			rows[len(rows)-1] = append(rows[len(rows)-1], strings.Join(ranges, " "))
		}
	}
	return rows
}

// SortStations orders the stations by the column with this name in JSON, or backwards after a minus.
// The states go from the worst, and a rate that is not known comes after all that are.
func (r *Report) SortStations(column string) {
	column, backwards := strings.CutPrefix(column, "-")
	states := []string{Silent, Late, InAlarm, OK, Retired}
	value := func(s *StationRow) (text string, number float64) {
		rate := func(r *float64) float64 { return *cmp.Or(r, new(2.0)) }
		switch column {
		case "station":
			text = s.ID
		case "name":
			text = s.Name
		case "province":
			text = s.Province
		case "version":
			text = s.Version
		case "state":
			number = float64(slices.Index(states, s.State))
		case "heard":
			number = float64(s.Heard.Unix())
		case "output_rate":
			number = rate(s.OutputRate)
		case "arrival_rate":
			number = rate(s.ArrivalRate)
		case "in_time_rate":
			number = rate(s.InTimeRate)
		case "missing":
			number = float64(s.Arrived - s.Expected)
		}
		return text, number
	}
	type keyed struct {
		text   string
		number float64
		index  int
	}
	keys := make([]keyed, len(r.Stations))
	for i := range keys {
		keys[i].text, keys[i].number = value(&r.Stations[i])
		keys[i].index = i
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		order := cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.number, b.number))
		if backwards {
			order = -order
		}
		return cmp.Or(order, a.index-b.index)
	})
	sorted := make([]StationRow, len(keys))
	for i, key := range keys {
		sorted[i] = r.Stations[key.index]
	}
	r.Stations = sorted
}
