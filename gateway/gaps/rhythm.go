package gaps

import (
	"slices"
	"time"

	"stationgate/plugins"
)

// All times in this file are in seconds.
const (
	// longestWait is the longest pause between deliveries that is learnt as usual.
	longestWait = 24 * 60 * 60
	// A series has stopped once it is overdue by at least stoppedSlots and stoppedSeconds.
	stoppedSlots, stoppedSeconds = 3, 5 * 60
)

// moment is a reading of the PC's two clocks: Unix time, and the spool's age, which never jumps.
type moment struct{ wall, age int64 }

// arrival is a bulletin's own time, and the spool's age when it came.
type arrival struct{ observed, age int64 }

// rhythm is how a series' live bulletins come. It compares lengths of time, and so holds whatever
// the device's clock and the PC's say. Bulletins that come less than half an interval apart are one delivery.
type rhythm struct {
	// The latest bulletin that was current, as opposed to imported. The next ones are expected from it.
	current     arrival
	currentWall int64
	deliveries  int64    // how many have been current; with none, nothing is expected
	waits       [8]int64 // before each of the latest of them, newest first
	waitFrom    int64    // the time of the bulletin that waits[0] counts from

	// The latest two deliveries, current or not, each by its newest bulletin.
	latest, earlier arrival
	latestFrom      int64 // the time of the first bulletin of the latest
	earlierInStep   int64 // 1 if the earlier one kept step with the one before it
}

// fields lists what is stored, in order.
func (r *rhythm) fields() []*int64 {
	fields := []*int64{
		&r.current.observed, &r.current.age, &r.currentWall, &r.deliveries, &r.waitFrom,
		&r.latest.observed, &r.latest.age, &r.earlier.observed, &r.earlier.age, &r.latestFrom, &r.earlierInStep,
	}
	for i := range r.waits {
		fields = append(fields, &r.waits[i])
	}
	return fields
}

// inStep reports whether the bulletins' times moved about as far as real time did between the latest
// two deliveries. Those of a device do, however wrong its clock is, and those of an import do not.
func (r *rhythm) inStep() bool {
	moved, passed := r.latest.observed-r.earlier.observed, r.latest.age-r.earlier.age
	return passed > 0 && 2*moved >= passed && moved <= 2*passed
}

// learn enters a live bulletin, after its slot has been marked.
func (d *draft) learn(observed int64, now moment, clocksAgree bool) {
	r, apart := &d.rhythm, (d.seconds+1)/2
	switch {
	case observed == r.latest.observed:
		return
	case r.latest == arrival{} || now.age-r.latest.age >= apart:
		if r.earlierInStep = 0; r.inStep() {
			r.earlierInStep = 1
		}
		r.earlier, r.latest, r.latestFrom = r.latest, arrival{observed, now.age}, observed
	default:
		r.latest = arrival{max(observed, r.latest.observed), now.age}
	}
	d.changed = true

	punctual := r.deliveries > 0 && observed > r.current.observed &&
		observed-r.current.observed >= now.age-r.current.age-d.usualWait()-nearSeconds
	isHead := floorDiv(observed, d.seconds) == d.head && observed != r.current.observed
	keepsStep := observed == r.latest.observed && r.earlierInStep == 1 && r.inStep()
	if !keepsStep && (!isHead || !punctual && !clocksAgree) {
		return
	}
	switch passed := now.age - r.current.age; {
	case r.deliveries == 0:
		// Until there is a wait to measure, the first delivery's length stands in for one.
		r.deliveries, r.waits, r.waitFrom = 1, [len(r.waits)]int64{}, r.latestFrom-d.seconds
	case passed >= apart:
		if r.deliveries++; r.deliveries > 2 {
			copy(r.waits[1:], r.waits[:])
		}
		r.waits[0], r.waitFrom = passed, r.current.observed
	}
	r.waits[0] = max(r.waits[0], observed-r.waitFrom)
	r.current, r.currentWall, d.retired = arrival{observed, now.age}, now.wall, false
}

// usualWait is how long the series takes from one delivery to the next. Once there are enough waits the
// longest is left out, so that an outage teaches nothing.
func (s *series) usualWait() int64 {
	waits := s.rhythm.waits
	slices.Sort(waits[:])
	wait := waits[len(waits)-1]
	if s.rhythm.deliveries > 3 {
		wait = waits[len(waits)-2]
	}
	return max(s.seconds, min(wait, longestWait))
}

// overdue is the slots after a series' newest bulletin that should have come. There are none if last is newest.
type overdue struct {
	newest, last int64
	stopped      bool
}

// overdue works out what is overdue now, in a ledger that was opened at the given age.
func (s *series) overdue(now moment, opened int64) overdue {
	r := &s.rhythm
	current := floorDiv(r.current.observed, s.seconds)
	if s.retired {
		return overdue{newest: current, last: current}
	} else if r.deliveries == 0 {
		return overdue{newest: s.head, last: s.head}
	}
	// Slots also pass while the PC is off, which only its clock can tell. That time raises no alarm.
	silent := now.age - r.current.age
	passed := silent
	if r.current.age <= opened {
		passed = max(silent, r.wallSince(now))
	}
	usual := s.usualWait()
	allowed := usual + max(usual/4, min(60, 10*s.seconds))
	o := overdue{newest: current, last: current + max(0, floorDiv(passed-allowed, s.seconds)+1)}
	reach := max(o.last, current+passed/s.seconds)
	if later, ok := s.before(reach+1, reach-current, mark.received); ok {
		o.newest, o.last = later, max(o.last, later)
	}
	o.stopped = o.last-o.newest >= stoppedSlots && silent-allowed >= max((stoppedSlots-1)*s.seconds, stoppedSeconds, usual)
	return o
}

// wallSince is the time since the current bulletin by the PC's clock, or 0 if that cannot tell.
func (r *rhythm) wallSince(now moment) int64 {
	if !plugins.ClockIsSet(time.Unix(r.currentWall, 0)) || !plugins.ClockIsSet(time.Unix(now.wall, 0)) {
		return 0
	}
	return max(0, now.wall-r.currentWall)
}

// rebase mends ages that lie ahead, as they do once the ledger has moved to a younger spool.
func (r *rhythm) rebase(now moment) {
	if r.current.age > now.age {
		r.current.age = now.age - r.wallSince(now)
	}
	if r.latest.age > now.age {
		r.latest, r.earlier = arrival{}, arrival{}
	}
}
