package network

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sort"

	"stationgate/spool/wire"
)

const daySeconds = 24 * 60 * 60

// run is bulletins whose times are evenly spaced, and whose delays change evenly. A day on which all went
// well is one run, and so is an hour of minutes that came together. Times are in seconds, and delays in minutes.
type run struct{ first, count, step, delay, slope int64 }

func (r *run) last() int64 { return r.first + (r.count-1)*r.step }

// arrivals is what has come of one series on one UTC day. It has times rather than slots, since the
// interval may become known only later.
type arrivals struct {
	interval int64 // the series', on that day; 0 if it was not known
	runs     []run // in order
}

// add enters a bulletin, unless one of that time has come before.
func (a *arrivals) add(observed, delay int64) {
	i := sort.Search(len(a.runs), func(i int) bool { return a.runs[i].first > observed })
	if i > 0 {
		switch r := &a.runs[i-1]; {
		case observed <= r.last():
			if (observed-r.first)%r.step == 0 {
				return
			}
			before := (observed-r.first)/r.step + 1
			rest := run{r.first + before*r.step, r.count - before, r.step, r.delay + before*r.slope, r.slope}
			r.count = before
			a.runs = slices.Insert(a.runs, i, rest)
		case r.count == 1:
			r.count, r.step, r.slope = 2, observed-r.first, delay-r.delay
			return
		case observed == r.last()+r.step && delay == r.delay+r.count*r.slope:
			r.count++
			return
		}
	}
	a.runs = slices.Insert(a.runs, i, run{observed, 1, 1, delay, 0})
}

// slots returns the slots that have a bulletin with a delay of at most so many minutes.
func (a *arrivals) slots(interval, limit int64) (found spans) {
	for _, r := range a.runs {
		from, to := int64(0), r.count
		switch {
		case r.slope > 0:
			to = min(to, ceilDiv(limit+1-r.delay, r.slope))
		case r.slope < 0:
			from = max(from, ceilDiv(r.delay-limit, -r.slope))
		case r.delay > limit:
			continue
		}
		slot := func(i int64) int64 { return (r.first + i*r.step) / interval }
		if r.step <= interval && from < to {
			found = found.with(span{slot(from), slot(to-1) + 1})
			continue
		}
		for i := from; i < to; i++ {
			found = found.with(span{slot(i), slot(i) + 1})
		}
	}
	return found
}

// day is one station's arrivals on one UTC day.
type day map[seriesID]*arrivals

func (d day) of(id seriesID) *arrivals {
	if d[id] == nil {
		d[id] = new(arrivals)
	}
	return d[id]
}

func (d day) encode(number int64) (p []byte) {
	for _, id := range slices.Sorted(maps.Keys(d)) {
		a, end := d[id], number*daySeconds
		p = binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(p, int64(id)), a.interval), uint64(len(a.runs)))
		for _, r := range a.runs {
			for _, field := range [...]int64{r.first - end, r.count, r.step, r.delay, r.slope} {
				p = binary.AppendVarint(p, field)
			}
			end = r.last()
		}
	}
	return p
}

// decodeDay reads what encode wrote. The spool has checked its CRC.
func decodeDay(number int64, p []byte) day {
	d := day{}
	for r := (wire.Reader{Rest: p}); len(r.Rest) > 0; {
		a, end := d.of(seriesID(r.Int())), number*daySeconds
		a.interval = r.Int()
		a.runs = make([]run, r.Count())
		for i := range a.runs {
			a.runs[i] = run{end + r.Int(), r.Int(), cmp.Or(r.Int(), 1), r.Int(), r.Int()}
			end = a.runs[i].last()
		}
	}
	return d
}
