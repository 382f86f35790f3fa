package gaps

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	// horizon is how far back a series is followed, and so the longest gap.
	horizon = 31 * 24 * time.Hour
	// maxSlots shortens the horizon of series that are faster than one a minute.
	maxSlots = int64(horizon / time.Minute)
	// longestOutage is the largest step that is taken for downtime rather than for a clock being set.
	longestOutage = 366 * 24 * 60 * 60
	// archivedHorizons is how many horizons of one outage are marked as missing.
	archivedHorizons = 12
	// nearSlots is how closely a bulletin must follow another for that one to confirm its time.
	nearSlots = 30
	// nearSeconds is how well, beyond one interval, the PC's clock must agree to confirm a time.
	nearSeconds = 10 * 60
	// pageSlots is the size of one stored value, and so of what a bulletin adds to its commit.
	pageSlots = 256
	// sparePages leave room for wrong times, so that they do not push real ones out.
	sparePages = 16
)

// mark is what is known of one slot. Its values are stored.
type mark byte

const (
	unexpected mark = iota
	live
	backfilled
	missing
	unfillable

	stateBits   mark = 0x07
	unconfirmed mark = 0x08 // received, but nothing supports its time
	oneTry      mark = 0x10
	tryBits     mark = 0x70
	wanted      mark = 0x80 // asked for by an operator, and so fetched however old it is
)

func (m mark) state() mark     { return m & stateBits }
func (m mark) received() bool  { return m.state() == live || m.state() == backfilled }
func (m mark) lacking() bool   { return m.state() == missing || m.state() == unfillable }
func (m mark) isLive() bool    { return m.state() == live }
func (m mark) confirmed() bool { return m.received() && m&unconfirmed == 0 }

// seriesName tells the series of one input apart.
type seriesName struct {
	station, device, kind string
	seconds               int64
}

type page struct {
	index int64
	marks *[pageSlots]mark
}

// series is the slots of one device, kind and interval. Readers share it, so changes are made to a draft.
type series struct {
	seriesName
	input, key string
	pages      []page // in order

	head     int64     // the slot at which the device's clock is thought to stand
	phase    int64     // seconds into its slot at which a bulletin is timed: not all count from UTC
	previous int64     // the slot of the last new live bulletin
	arrivals uint64    // counts new live bulletins, which show that the device works
	heard    time.Time // when its last bulletin came, by the monotonic clock
	rhythm   rhythm
	retired  bool  // an operator has said that it ended with rhythm.current
	upgraded int64 // the time of its head when it was taken over from a release that kept no figures

	summary func() Series
}

func newSeries(input string, n seriesName) *series {
	s := &series{seriesName: n, input: input, key: seriesKey(input, n), previous: math.MinInt64, heard: time.Now()}
	s.summary = sync.OnceValue(s.summarise)
	return s
}

func floorDiv(a, b int64) int64 {
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

func (s *series) interval() time.Duration   { return time.Duration(s.seconds) * time.Second }
func (s *series) horizonSlots() int64       { return min(int64(horizon/s.interval()), maxSlots) }
func (s *series) time(slot int64) time.Time { return time.Unix(slot*s.seconds+s.phase, 0).UTC() }

// slots returns the first and last slot whose time lies from one moment to another.
func (s *series) slots(from, to time.Time) (first, last int64) {
	return floorDiv(from.Unix()-s.phase-1, s.seconds) + 1, floorDiv(to.Unix()-s.phase, s.seconds)
}

func (s *series) find(index int64) (int, bool) {
	if last := len(s.pages) - 1; last >= 0 && s.pages[last].index == index {
		return last, true
	}
	return slices.BinarySearchFunc(s.pages, index, func(p page, index int64) int { return cmp.Compare(p.index, index) })
}

func (s *series) at(slot int64) mark {
	index := floorDiv(slot, pageSlots)
	if i, ok := s.find(index); ok {
		return s.pages[i].marks[slot-index*pageSlots]
	}
	return unexpected
}

// backward visits the stored slots from last down to first.
func (s *series) backward(first, last int64, visit func(slot int64, m mark) (more bool)) {
	i, ok := s.find(floorDiv(last, pageSlots))
	if !ok {
		i--
	}
	for ; i >= 0 && (s.pages[i].index+1)*pageSlots > first; i-- {
		base := s.pages[i].index * pageSlots
		for slot := min(last, base+pageSlots-1); slot >= max(first, base); slot-- {
			if !visit(slot, s.pages[i].marks[slot-base]) {
				return
			}
		}
	}
}

// before returns the nearest slot, at most within before slot, whose mark fits.
func (s *series) before(slot, within int64, fits func(mark) bool) (nearest int64, found bool) {
	s.backward(slot-within, slot-1, func(at int64, m mark) bool {
		nearest, found = at, fits(m)
		return !found
	})
	return nearest, found
}

// draft is a copy of a series that shares the pages that it has not changed.
type draft struct {
	*series
	base    *series
	touched map[int64]bool
	changed bool   // in more than its pages
	dropped []page // for the archive
}

func (s *series) draft() *draft {
	next := *s
	next.pages = slices.Clone(s.pages)
	next.summary = sync.OnceValue(next.summarise)
	return &draft{series: &next, base: s, touched: map[int64]bool{}}
}

func (d *draft) set(slot int64, m mark) {
	index := floorDiv(slot, pageSlots)
	i, exists := d.find(index)
	switch {
	case !exists:
		d.pages = slices.Insert(d.pages, i, page{index, new([pageSlots]mark)})
		d.touched[index] = true
	case !d.touched[index]:
		d.pages[i].marks = new(*d.pages[i].marks)
		d.touched[index] = true
	}
	d.pages[i].marks[slot-index*pageSlots] = m
}

// prune drops the pages farthest from the head. It goes by their number, not their age, so that a
// clock that leaps to 2099 costs a page and not the whole record.
func (d *draft) prune() {
	here := floorDiv(d.head, pageSlots)
	for int64(len(d.pages)) > d.horizonSlots()/pageSlots+sparePages {
		i := len(d.pages) - 1
		if here-d.pages[0].index >= d.pages[i].index-here {
			i = 0
		}
		d.touched[d.pages[i].index] = true
		d.dropped = append(d.dropped, d.pages[i])
		d.pages = slices.Delete(d.pages, i, i+1)
	}
}

// receive enters a bulletin, whose time is in Unix seconds.
func (d *draft) receive(observed int64, fetched bool, now moment) {
	slot := floorDiv(observed, d.seconds)
	was := d.at(slot)
	clocksAgree := max(observed-now.wall, now.wall-observed) <= d.seconds+nearSeconds
	if len(d.pages) == 0 {
		d.moveHead(observed)
	}
	switch {
	case was.received():
	case !fetched && d.retired && observed > d.rhythm.current.observed:
		// Nothing was expected while it was retired, so no gap opens.
		d.set(slot, live)
		d.moveHead(observed)
		d.previous, d.retired = slot, false
	case !fetched:
		d.receiveLive(observed, was, clocksAgree)
	case was.lacking():
		d.set(slot, backfilled)
	default:
		d.set(slot, backfilled|unconfirmed)
	}
	if !fetched {
		d.learn(observed, now, clocksAgree)
	}
	d.prune()
}

func (d *draft) receiveLive(observed int64, was mark, clocksAgree bool) {
	slot := floorDiv(observed, d.seconds)
	within := d.confirmRange(slot)
	follows := d.previous < slot && d.previous >= slot-within
	d.previous = slot
	d.arrivals++

	_, hasNeighbour := d.before(slot, within, mark.isLive)
	if !hasNeighbour && !clocksAgree && !was.lacking() {
		d.set(slot, live|unconfirmed)
		return
	}
	d.set(slot, live)
	if start, ok := d.before(slot, longestOutage/d.seconds, mark.confirmed); ok {
		// Times that drift, as solar time does, step over a slot now and then with nothing missing.
		if drifted := start == d.head && 2*(observed-d.time(start).Unix()) < 3*d.seconds; !drifted {
			reach := d.horizonSlots()
			if clocksAgree && d.rhythm.deliveries > 0 {
				reach *= archivedHorizons // all of it was overdue, and the archive is to say so
			}
			d.expect(max(start+1, slot-reach), slot-1)
		}
	} else {
		// The series begins here, or at the first of the bulletins that confirm each other.
		for start, ok = slot, true; ok && start > slot-d.horizonSlots(); {
			var earlier int64
			if earlier, ok = d.before(start, within, mark.isLive); ok {
				start = earlier
			}
		}
		d.expect(start, slot-1)
	}

	setBack := slot < d.head-nearSlots
	if setBack && clocksAgree {
		// The device's clock was ahead, and what seemed to be missing has not happened yet.
		d.backward(slot+1, slot+d.horizonSlots(), func(at int64, m mark) bool {
			if m.lacking() {
				d.set(at, unexpected)
			}
			return true
		})
	}
	if slot > d.head || setBack && (follows || clocksAgree) {
		d.moveHead(observed)
	}
}

// confirmRange is how many slots before slot a bulletin may lie and still confirm it. That is more than
// nearSlots if the last two steps between bulletins are alike, as when a device is polled only now and then.
func (s *series) confirmRange(slot int64) int64 {
	if s.previous >= slot-nearSlots || s.previous < slot-s.horizonSlots() {
		return nearSlots
	}
	step := slot - s.previous
	if earlier, ok := s.before(s.previous, 2*step, mark.isLive); ok && s.previous-earlier >= step/2 {
		return 2 * step
	}
	return nearSlots
}

func (d *draft) moveHead(observed int64) {
	d.head = floorDiv(observed, d.seconds)
	d.phase = observed - d.head*d.seconds
}

// expect marks what has not come as missing. A slot that was given up gets its tries anew, since the
// device's clock has only now passed it.
func (d *draft) expect(first, last int64) {
	for slot := first; slot <= last; slot++ {
		switch m := d.at(slot); {
		case m.received():
			d.set(slot, m&^unconfirmed)
		case m.state() != missing:
			d.set(slot, missing)
		}
	}
}
