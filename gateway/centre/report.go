package centre

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"stationgate/plugins"
)

// Report is the outcome of an audit.
type Report struct {
	From       time.Time `json:"from"`
	To         time.Time `json:"to"`
	Total      Row       `json:"total"`
	Provinces  []Row     `json:"provinces"`
	Series     []Row     `json:"series"`
	Silent     []string  `json:"silent"`     // listed stations that had something due, and sent nothing but results and reports
	Unheard    []Span    `json:"unheard"`    // when the audit was away for longer than its queue lasts; nothing was due then
	Unreadable int       `json:"unreadable"` // messages that a receiver would hold, or without the standard key
}

// Span is a range of time.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Row is the figures of one series, of one province, or of all.
type Row struct {
	Province string `json:"province,omitempty"`
	Station  string `json:"station,omitempty"`
	Kind     string `json:"kind,omitempty"`
	Counts
	Rate *float64 `json:"arrival_percent"` // nil when nothing was due

	ObservationToSend *Spread `json:"observation_to_send"` // OBSTime to SendTime
	Spool             *Spread `json:"spool"`               // SendTime to MQ_SendTime
	Transit           *Spread `json:"transit"`             // MQ_SendTime to arrival
	EndToEnd          *Spread `json:"end_to_end"`          // OBSTime to arrival
}

// Counts is how many bulletins were due, and what came.
type Counts struct {
	Expected    int `json:"expected"` // slots that fell due
	Arrived     int `json:"arrived"`  // those of them that came
	Received    int `json:"received"` // every message, due or not
	Repeats     int `json:"repeats"`
	OutOfOrder  int `json:"out_of_order"`
	Mislabelled int `json:"mislabelled"` // its IIIII is not the station of its key
}

func (c *Counts) add(o Counts) {
	c.Expected += o.Expected
	c.Arrived += o.Arrived
	c.Received += o.Received
	c.Repeats += o.Repeats
	c.OutOfOrder += o.OutOfOrder
	c.Mislabelled += o.Mislabelled
}

// Spread describes a set of times, in seconds. Percentiles are by nearest rank.
type Spread struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	Max  float64 `json:"max"`
}

func spread(s []time.Duration) *Spread {
	if len(s) == 0 {
		return nil
	}
	seconds, sum := make([]float64, len(s)), 0.0
	for i := range s {
		seconds[i] = s[i].Round(time.Millisecond).Seconds()
		sum += seconds[i]
	}
	slices.Sort(seconds)
	rank := func(percent int) float64 { return seconds[(len(s)*percent+99)/100-1] }
	return &Spread{Mean: math.Round(sum/float64(len(s))*1000) / 1000, P50: rank(50), P90: rank(90), P99: rank(99), Max: rank(100)}
}

func newRow(key seriesKey, s *series) Row {
	row := Row{
		Province: key.province, Station: key.station, Kind: key.kind, Counts: s.Counts,
		ObservationToSend: spread(s.times[observationToSend]), Spool: spread(s.times[inSpool]),
		Transit: spread(s.times[inTransit]), EndToEnd: spread(s.times[endToEnd]),
	}
	if s.Expected > 0 {
		row.Rate = new(math.Floor(float64(s.Arrived)*10000/float64(s.Expected)) / 100) // never rounded up to 100
	}
	return row
}

func (t *tally) report() *Report {
	r := &Report{From: t.from.UTC(), To: t.heard.UTC(), Unheard: t.unheard, Unreadable: t.unreadable, Provinces: []Row{}, Series: []Row{}, Silent: []string{}}
	total, provinces, listed := &series{}, map[string]*series{}, map[string]*Counts{}
	for _, s := range t.Stations {
		listed[s.ID] = &Counts{}
	}
	for _, key := range slices.SortedFunc(maps.Keys(t.series), func(a, b seriesKey) int {
		return cmp.Or(strings.Compare(a.province, b.province), strings.Compare(a.station, b.station), strings.Compare(a.kind, b.kind))
	}) {
		s := t.series[key]
		if t.countSlots(key.kind, s); s.Expected == 0 && s.Received == 0 {
			continue
		}
		r.Series = append(r.Series, newRow(key, s))
		if provinces[key.province] == nil {
			provinces[key.province] = &series{}
		}
		for _, sum := range []*series{total, provinces[key.province]} {
			sum.add(s.Counts)
			for stage, times := range s.times {
				sum.times[stage] = append(sum.times[stage], times...)
			}
		}
		if station := listed[key.station]; station != nil && key.kind != plugins.Result && key.kind != plugins.Report {
			station.add(s.Counts)
		}
	}
	r.Total = newRow(seriesKey{}, total)
	for _, name := range slices.Sorted(maps.Keys(provinces)) {
		r.Provinces = append(r.Provinces, newRow(seriesKey{province: name}, provinces[name]))
	}
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		if listed[id].Expected > 0 && listed[id].Received == listed[id].Mislabelled {
			r.Silent = append(r.Silent, id)
		}
	}
	return r
}

// Print writes the report as a table, with the sums last, where a terminal leaves them in view.
func (r *Report) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "PROVINCE\tSTATION\tKIND\tARRIVED\tRATE\tRECEIVED\tREPEATS\tDISORDER\tOBS TO SEND\tSPOOL\tTRANSIT\tEND TO END")
	for _, row := range slices.Concat(r.Series, r.Provinces, []Row{r.Total}) {
		rate := "-"
		if row.Rate != nil {
			rate = fmt.Sprintf("%v%%", *row.Rate)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d/%d\t%s\t%d\t%d\t%d\t%s\t%s\t%s\t%s\n",
			cmp.Or(row.Province, "all"), cmp.Or(row.Station, "all"), cmp.Or(row.Kind, "all"), row.Arrived, row.Expected, rate,
			row.Received, row.Repeats, row.OutOfOrder, row.ObservationToSend.cell(), row.Spool.cell(), row.Transit.cell(), row.EndToEnd.cell())
	}
	fmt.Fprintf(table, "\nFrom %s to %s UTC. Times are in seconds: median/99th percentile/longest.\n",
		r.From.Format(plugins.TimeLayout), r.To.Format(plugins.TimeLayout))
	for _, s := range r.Unheard {
		fmt.Fprintf(table, "The audit was away from %s to %s UTC, and expects nothing of that time.\n", s.From.Format(plugins.TimeLayout), s.To.Format(plugins.TimeLayout))
	}
	if len(r.Silent) > 0 {
		fmt.Fprintf(table, "Silent stations (%d): %s\n", len(r.Silent), strings.Join(r.Silent, " "))
	}
	if r.Total.Mislabelled > 0 {
		fmt.Fprintf(table, "Messages whose IIIII is not the station of their key: %d. The JSON form says whose.\n", r.Total.Mislabelled)
	}
	if r.Unreadable > 0 {
		fmt.Fprintf(table, "Messages that are damaged, or lack the standard key and headers, not counted above: %d.\n", r.Unreadable)
	}
	return table.Flush()
}

func (s *Spread) cell() string {
	if s == nil {
		return "-"
	}
	return fmt.Sprintf("%.2f/%.2f/%.2f", s.P50, s.P99, s.Max)
}
