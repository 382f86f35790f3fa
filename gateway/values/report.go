package values

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// A value is stale once two further readings should have come, and then this many seconds have passed.
// They allow for polling, and for a device's clock that is a little slow.
const staleMargin = 300

// Report is the newest of each value.
type Report struct {
	Now     time.Time `json:"now"`
	Sources []Group   `json:"sources"`
	Crowded bool      `json:"crowded"` // there are many stations, and only the gateway's own are shown
	Partial bool      `json:"partial"` // a limit has kept some values, or the start of the curves, out
}

// Group is the values of one source. Those that have a unit and have given a number come first.
type Group struct {
	Source
	Values []Latest `json:"values"`
}

// Latest is the newest reading of one value.
type Latest struct {
	Code     string    `json:"code"`
	Name     string    `json:"name,omitempty"`
	NameZH   string    `json:"name_zh,omitempty"`
	Number   *float64  `json:"number"` // nil if it is missing, or text
	Text     string    `json:"text,omitempty"`
	Unit     string    `json:"unit,omitempty"`
	Raw      bool      `json:"raw,omitempty"`
	Quality  string    `json:"quality,omitempty"`
	Observed time.Time `json:"observed"`
	Age      int64     `json:"age_seconds"`
	Stale    bool      `json:"stale"`

	// Step is the time between readings, and Curve has the last day in slots of five minutes: for each
	// slot with a reading its place from 0 to 287, its lowest number and its highest.
	Step  int64        `json:"step_seconds"`
	Curve [][3]float32 `json:"curve,omitempty"`
}

// Current reports whether it is a number that can be relied on now.
func (l *Latest) Current() bool { return l.Number != nil && l.Quality != plugins.Wrong && !l.Stale }

// Format writes a number in full, without an exponent.
func Format(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

func (v *view) report(now time.Time, series []gaps.Series, curves int) Report {
	intervals, retired := map[Source]int64{}, map[Source]bool{}
	for _, s := range series {
		if from := (Source{s.Input, s.Station, s.Device, s.Kind}); s.Retired {
			retired[from] = true
		} else {
			intervals[from] = max(intervals[from], s.Interval)
		}
	}
	r := Report{Now: now.UTC(), Sources: []Group{}, Crowded: v.crowded, Partial: v.partial}
	for from, tracks := range v.sources {
		if _, goesOn := intervals[from]; retired[from] && !goesOn {
			continue
		}
		g := Group{Source: from}
		for i, t := range slices.SortedFunc(maps.Values(tracks), byInterest) {
			if g.Values = append(g.Values, t.latest(now.Unix(), intervals[from])); i < curves {
				g.Values[i].Curve = t.curve(now.Unix())
			}
		}
		r.Sources = append(r.Sources, g)
	}
	slices.SortFunc(r.Sources, func(a, b Group) int {
		// Going backwards by kind puts surface before radiation, and minutes before hours.
		return cmp.Or(cmp.Compare(a.Station, b.Station), cmp.Compare(a.Input, b.Input), cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Device, b.Device))
	})
	return r
}

func byInterest(a, b *track) int {
	rank := func(t *track) int {
		switch {
		case t.slots == nil:
			return 2
		case t.unit == "":
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.order, b.order), cmp.Compare(a.newest.Code, b.newest.Code))
}

func (t *track) latest(now, interval int64) Latest {
	v := t.newest
	l := Latest{
		Code: v.Code, Name: v.Name, NameZH: v.NameZH, Text: v.Text, Unit: v.Unit, Raw: v.Raw, Quality: v.Quality,
		Observed: time.Unix(t.at.observed, 0).UTC(), Age: max(0, now-t.at.time), Step: t.step(interval),
	}
	if l.Stale = l.Age > 2*l.Step+staleMargin; !math.IsNaN(v.Number) {
		l.Number = &v.Number
	} else {
		l.Unit = cmp.Or(l.Unit, t.unit) // Some instruments state no unit for a value that is missing.
	}
	return l
}
