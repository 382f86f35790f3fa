package bulletin

import (
	"math"
	"sort"
	"time"

	"stationgate/plugins"
)

// A GTS heading gives a day, an hour and a minute. This file finds its month.

const (
	oneDay = 24 * time.Hour
	// mostAhead is how far a heading may be ahead of the clock that wrote it, which may keep the wrong zone.
	mostAhead = oneDay
	// mostDisorder is how far apart the neighbours in a file may be, and still count as one sequence.
	mostDisorder = 10 * oneDay
)

// dayTime is a heading's YYGGgg.
type dayTime [len("YYGGgg")]byte

func (d dayTime) in(year, month int) (time.Time, bool) {
	two := func(i int) int { return int(d[i]-'0')*10 + int(d[i+1]-'0') }
	return date(year, month, two(0), two(2), two(4), 0)
}

func (d dayTime) valid() bool {
	_, ok := d.in(2000, 1)
	return ok
}

// latest returns the last time with this day, hour and minute that is not after limit, or zero if there is none.
func (d dayTime) latest(limit time.Time) time.Time {
	year, month, _ := limit.UTC().Date()
	for back := range 3 {
		months := year*12 + int(month) - 1 - back
		if t, ok := d.in(months/12, months%12+1); ok && !t.After(limit) {
			return t
		}
	}
	return time.Time{}
}

// isPlausible reports whether a file's mtime can be when it was written. Old files are welcome, but
// a clock that was reset starts in 1970, 1980 or 2000, and no file is written in the future.
func isPlausible(mtime time.Time) bool {
	year, month, _ := mtime.UTC().Add(oneDay).Date()
	if now := time.Now(); plugins.ClockIsSet(now) && mtime.After(now.Add(mostAhead)) {
		return false
	}
	return year > 1980 && year < 2090 && (year != 2000 || month != time.January)
}

// dayRun is a run of a file's headings that have the same day.
type dayRun struct {
	offset int64
	first  dayTime
	limit  int64 // its headings get the latest date that is not after this Unix time
	sure   int64 // a heading after this Unix time could as well be a month older, and gets no date
}

// dateHeading returns the time of the current frame's heading, or zero where that would be a guess.
func (s *gtsScanner) dateHeading(c *Cutter, d dayTime) time.Time {
	named := c.fromName.Observed
	if !named.IsZero() {
		if t := d.latest(named.Add(mostAhead)); named.Sub(t) < mostDisorder {
			return t
		}
	}
	if !c.source.isFile() {
		// A heading that is more than half a month old is as likely to show that the PC's clock is slow.
		now := time.Now()
		if t := d.latest(now.Add(mostAhead)); plugins.ClockIsSet(now) && now.Sub(t) < 15*oneDay {
			return t
		}
		return time.Time{}
	}
	if !isPlausible(c.source.Time) {
		return time.Time{}
	}
	if s.runs == nil {
		s.runs = dateRuns(findRuns(c), c.source.Time)
	}
	run := s.runs[max(sort.Search(len(s.runs), func(i int) bool { return s.runs[i].offset > c.offset })-1, 0)]
	t := d.latest(time.Unix(run.limit, 0))
	if t.Unix() > run.sure || !named.IsZero() && t.Sub(named).Abs() > 31*oneDay {
		return time.Time{}
	}
	return t
}

// findRuns reads ahead, from the current frame to the end of the file. It returns nil if the source cannot
// be read ahead.
func findRuns(c *Cutter) (runs []dayRun) {
	const mostRuns = 1 << 18
	if c.source.Content == nil {
		return nil
	}
	ahead := c.fork(time.Time{})
	ahead.scanner = &gtsScanner{found: func(d dayTime) {
		if n := len(runs); n == 0 || [2]byte(runs[n-1].first[:]) != [2]byte(d[:]) {
			runs = append(runs, dayRun{offset: ahead.offset, first: d})
		}
	}}
	if !ahead.readAhead(c.source.Content, func(Piece) bool { return len(runs) <= mostRuns }) {
		return []dayRun{{sure: math.MinInt64}} // With this run, no heading gets a date.
	}
	return runs
}

// dateRuns goes back through a file from its mtime, and dates each run by those that follow it.
// A stale heading among fresh ones does not move the others.
func dateRuns(runs []dayRun, mtime time.Time) []dayRun {
	limit := mtime.Add(mostAhead)
	if len(runs) == 0 {
		// The rest of the file is unknown. A heading with tomorrow's day may then be nearly a month old.
		return []dayRun{{limit: limit.Unix(), sure: mtime.Add(10 * time.Minute).Unix()}}
	}
	reached, farDays := mtime, 0
	var next time.Time
	for i := len(runs) - 1; i >= 0; i-- {
		run := &runs[i]
		run.limit = min(limit.Unix(), reached.Add(mostDisorder).Unix())
		run.sure = run.limit
		t := run.first.latest(time.Unix(run.limit, 0))
		if t.After(mtime) && !next.IsZero() && next.Before(t) {
			// It is ahead of both the mtime and the heading after it.
			if run.sure = mtime.Add(time.Hour).Unix(); t.Sub(next) > 2*oneDay {
				run.limit, t = mtime.Unix(), run.first.latest(mtime)
			}
		}
		if farDays++; reached.Sub(t) < mostDisorder || farDays >= 3 && t.Before(next) {
			reached, farDays = t, 0
		}
		next = t
	}
	return runs
}
