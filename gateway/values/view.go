package values

import (
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/spool"
)

// The limits that keep a look cheap, whatever is stored. docs/values.md states them.
const (
	maxStations = 16
	maxValues   = 2000
	maxPassed   = 20_000 // bulletins that one look reads and does not take; a large one counts once for each 4 KiB
	maxLookTime = 3 * time.Second

	// Of what was observed more than a day ago, a look reads only the bulletins that were accepted last,
	// and the last of a few sources that have fallen silent.
	lastAccepted = 1000
	maxSilent    = 16
)

var errLimit = errors.New("a limit is reached")

// view is the newest values and their curves, for one query under one config.
type view struct {
	chooser
	made     time.Time
	nextSeq  uint64 // records before it have been looked at
	sources  map[Source]map[string]*track
	tracks   int
	stations map[string]bool

	crowded bool // there are too many stations, so it keeps only those that the gateway serves
	partial bool // a limit has kept something out
}

func newView(cfg *config.Config, q Query) *view {
	return &view{chooser: newChooser(cfg, q), made: time.Now(), sources: map[Source]map[string]*track{}, stations: map[string]bool{}}
}

// period is a range of Unix times, with both ends included.
type period struct{ from, to int64 }

// lastHeard returns when each series and input last gave a bulletin, newest first.
func lastHeard(series []gaps.Series, inputs []health.InputStatus) (periods []period) {
	const margin = 120 // seconds, for an instrument that gives its values over several lines
	for _, s := range series {
		if !s.Retired {
			periods = append(periods, period{s.Last.Unix() - s.Interval, s.Last.Unix() + s.Interval})
		}
	}
	for _, in := range inputs {
		if !in.Last.IsZero() {
			periods = append(periods, period{in.Last.Unix() - margin, in.Last.Unix() + 1})
		}
	}
	slices.SortFunc(periods, func(a, b period) int { return int(min(max(b.to-a.to, -1), 1)) })
	return slices.Compact(periods)
}

// update reads what has been stored since the last update. It goes newest first, so a limit only shortens the curves.
func (v *view) update(sp *spool.Spool, lastHeard func() []period) error {
	if v.Station == "" && v.config.Station.ID == "" {
		return nil // A receiver that is no station has no values of its own.
	}
	now, age, end := time.Now(), sp.Age(), sp.NextSeq()
	dayAgo := now.Unix() - curveSlots*slotSeconds
	day, older := v.search(dayAgo, math.MaxInt64), v.search(math.MinInt64, dayAgo-1)
	day.FromSeq, older.FromSeq = v.nextSeq, max(v.nextSeq, end-min(end, lastAccepted))
	searches := []spool.Search{day, older}
	if v.nextSeq == 0 {
		silent := slices.DeleteFunc(lastHeard(), func(p period) bool { return p.from >= dayAgo })
		for _, p := range silent[:min(len(silent), maxSilent)] {
			searches = append(searches, v.search(p.from, p.to))
		}
	}

	passed := 0
	visit := func(item spool.Item, _ spool.Standing) error {
		// Asking for one station among many is worth the wait, so only time limits that.
		if !v.take(item, now.Add(item.Age()-age)) && v.Station == "" {
			passed += 1 + len(item.Data)>>12
		}
		if passed > maxPassed || time.Since(now) > maxLookTime {
			return errLimit
		}
		return nil
	}
	for _, search := range searches {
		search.Descending, search.BeforeSeq = true, end
		if err := sp.Walk(search, visit); errors.Is(err, errLimit) {
			v.partial = true
			break
		} else if err != nil {
			return err
		}
	}
	v.nextSeq = end
	return nil
}

// take adds a record's values, and reports whether the record is one that the view is about.
func (v *view) take(item spool.Item, stored time.Time) bool {
	b, from, chosen := v.open(item)
	if !chosen || v.crowded && !v.config.Station.Serves(from.Station) {
		return false
	}
	if v.Station == "" && !v.hasInput(from.Input) {
		return true // Nothing more is expected of an input that has left the config, so its values would only go stale.
	}
	values := v.decode(&b)
	if len(values) == 0 || !v.admit(from.Station) {
		return true
	}
	// Nothing was measured after it was accepted. So a clock that is ahead, the device's or the PC's,
	// cannot make a value look fresh, or hide those that follow it.
	at := moment{min(b.Observed, b.Sent/1000, stored.Unix()), b.Observed, item.Seq()}
	tracks := v.sources[from]
	for i := range values {
		t := tracks[values[i].Code]
		if t == nil {
			if v.tracks >= maxValues {
				v.partial = true
				continue
			}
			if tracks == nil {
				tracks = map[string]*track{}
				v.sources[from] = tracks
			}
			t = newTrack(values[i].Code, v.tracks)
			tracks[t.newest.Code] = t
			v.tracks++
		}
		t.add(&values[i], at)
	}
	return true
}

// admit reports whether there is room for a station. With one too many, all leave but the gateway's own.
func (v *view) admit(station string) bool {
	if v.stations[station] = true; len(v.stations) > maxStations && !v.crowded {
		v.crowded = true
		maps.DeleteFunc(v.sources, func(from Source, tracks map[string]*track) bool {
			if v.config.Station.Serves(from.Station) {
				return false
			}
			v.tracks -= len(tracks)
			return true
		})
	}
	return !v.crowded || v.config.Station.Serves(station)
}
