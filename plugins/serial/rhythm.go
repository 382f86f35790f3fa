package serial

import "time"

// rhythm is how often a device sends. It outlasts an opening, or a slow device would never be learnt.
type rhythm struct {
	interval time.Duration // the shortest that its bulletins state
	pause    time.Duration // between arrivals: the shorter of the last two, since one may be an outage

	last, resumed time.Time // of the last bulletin, and of the last that ended a pause
	lastPause     time.Duration
}

func (r *rhythm) period() time.Duration { return max(r.interval, r.pause) }

func (r *rhythm) arrive(now time.Time) {
	// Shorter gaps are those within a burst, or of a device that the least patience suits.
	const shortestPause = 90 * time.Second
	switch gap := now.Sub(r.last); {
	case r.last.IsZero():
	case gap >= shortestPause:
		r.pause, r.lastPause, r.resumed = min(gap, r.lastPause), gap, now
	case now.Sub(r.resumed) > leastPatience:
		r.pause, r.lastPause = 0, 0
	}
	r.last = now
}
