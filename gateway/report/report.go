// Package report is the bulletin that a gateway makes about itself, where a sink has the setting report: its
// version, verdict, alarms and backlog, and for each series what it has and lacks. A [Reporter] makes them at
// a station, and [Parse] reads them at a receiver.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"stationgate/plugins"
)

// The limits of one report.
const (
	maxBytes, maxSeries, maxAlarms, maxText = 1 << 20, 1024, 8, 200

	// Window is how far back a report goes.
	Window = 31 * 24 * time.Hour
	// A report also covers this much of the future, for a device whose clock is ahead.
	ahead = 24 * time.Hour
)

// The states of a slot, as letters of Series.Slots.
const (
	Sent    = 'S' // the station has its bulletin, and the sink is no longer owed it
	Waiting = 'W' // the sink has not confirmed it yet
	Lacking = 'N' // the station has no bulletin for it
	Idle    = '.' // none was expected

	// States has them all.
	States = "SWN."
)

// Report is the body of the bulletin, which is JSON. Times are Unix seconds.
type Report struct {
	Made    int64    `json:"made"`
	Every   int64    `json:"every"` // seconds until the next
	Version string   `json:"version"`
	Verdict string   `json:"verdict"`
	Backlog int64    `json:"backlog"`          // of the sink that carries the report
	Alarms  []Alarm  `json:"alarms,omitempty"` // the worst few
	Series  []Series `json:"series,omitempty"`
}

// Alarm is one of the station's alarms.
type Alarm struct {
	Source   string `json:"source"`
	ID       string `json:"id"`
	Severity string `json:"severity"`
	Problem  string `json:"problem"`
}

// Series says what became of each slot of one series.
type Series struct {
	Station  string   `json:"station,omitempty"` // if it is not the gateway's own
	Kind     string   `json:"kind"`
	Types    []string `json:"types"` // under which that kind is sent
	Device   string   `json:"device,omitempty"`
	Interval int64    `json:"interval"`
	From     int64    `json:"from"`            // the time of the first slot
	Slots    string   `json:"slots"`           // runs of one state, such as "1440S3N10W"
	Ended    bool     `json:"ended,omitempty"` // no further slot is expected
}

// Run is a number of slots in one state.
type Run struct {
	Slots int64
	State byte
}

// Runs returns the runs of Slots, or nil if they are malformed or longer than a report can cover.
func (s *Series) Runs() (runs []Run) {
	left := int64((Window+ahead)/time.Second)/s.Interval + 1
	for rest := s.Slots; rest != ""; {
		end := strings.IndexAny(rest, States)
		slots, err := strconv.ParseInt(rest[:max(end, 0)], 10, 32)
		if left -= slots; err != nil || slots < 1 || left < 0 {
			return nil
		}
		runs, rest = append(runs, Run{slots, rest[end]}), rest[end+1:]
	}
	return runs
}

// NothingWaitsBefore reports whether the station has no bulletin left to deliver from before From. That is
// not known if older runs may have been left out, or if the oldest slot is itself waiting.
func (s *Series) NothingWaitsBefore() bool {
	runs := s.Runs()
	return len(runs) > 0 && len(runs) != fewRuns && len(runs) != manyRuns && runs[0].State != Waiting
}

// Parse reads a report. It trusts nothing in it, shortens long texts, and ignores fields that it does not know.
func Parse(body []byte) (*Report, error) {
	if len(body) > maxBytes {
		return nil, fmt.Errorf("the report is over the limit of %s", plugins.Size(maxBytes))
	}
	r, longest := new(Report), int64(Window/time.Second)
	if err := json.Unmarshal(body, r); err != nil {
		return nil, fmt.Errorf("the report is not the JSON that a gateway writes: %w", err)
	}
	if r.Every < 1 || r.Every > longest || len(r.Series) > maxSeries {
		return nil, fmt.Errorf("the report does not say how often it is made, or has more than %d series", maxSeries)
	}
	for i := range r.Series {
		s := &r.Series[i]
		switch {
		case !plugins.IsName(s.Kind) || s.Station != "" && !plugins.IsName(s.Station) || len(s.Types) > 2:
			return nil, errors.New("a series of the report has a bad kind, station or types")
		case s.Interval < 1 || s.Interval > longest || s.From < 0 || s.From > 1<<37 || s.Runs() == nil:
			return nil, fmt.Errorf("the report's slots of %s are malformed, or cover more than 32 days", s.Kind)
		}
	}
	r.shorten()
	return r, nil
}

func (r *Report) shorten() {
	cut := func(texts ...*string) {
		for _, text := range texts {
			if len(*text) > maxText {
				*text = strings.ToValidUTF8((*text)[:maxText-len("…")], "") + "…"
			}
		}
	}
	cut(&r.Version, &r.Verdict)
	r.Alarms = append([]Alarm(nil), r.Alarms[:min(len(r.Alarms), maxAlarms)]...)
	for i := range r.Alarms {
		a := &r.Alarms[i]
		cut(&a.Source, &a.ID, &a.Severity, &a.Problem)
	}
}
