package health

import (
	"slices"
	"time"
)

const (
	leastSilence = 5 * time.Minute
	// UnknownSilence is for an input whose rhythm is not known, which may be one that gives a bulletin a day, at no fixed time.
	UnknownSilence = 49 * time.Hour

	shortestPause = 90 * time.Second // bulletins that are closer than this belong to one burst
	longestBurst  = 3 * time.Minute  // a burst that lasts longer is a steady flow
	pausesKept    = 6
)

// Rhythm is how an input's, or a station's, new bulletins arrive. Its ages are by the spool's clock, which cannot jump.
type Rhythm struct {
	Last     time.Time       `json:"last,omitzero"`
	LastAge  time.Duration   `json:"last_age"` // of the input's first start, until it gives a bulletin
	BurstAge time.Duration   `json:"burst_age"`
	Pauses   []time.Duration `json:"pauses"` // between the latest bursts
	Steady   bool            `json:"steady"` // it has been a steady flow since before those pauses
	Interval time.Duration   `json:"interval"`

	// The first and last time of observation in the latest burst.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
}

// Arrival is a batch of new bulletins.
type Arrival struct {
	Age      time.Duration // the spool's
	Interval time.Duration // the shortest that they state, or 0
	From, To time.Time     // the first and last time of observation of those that state one
}

// Add enters an arrival.
func (r *Rhythm) Add(a Arrival) {
	switch pause := a.Age - r.LastAge; {
	case r.Last.IsZero():
		r.BurstAge = a.Age
	case pause >= shortestPause:
		r.Pauses = append(slices.Clone(r.Pauses[max(0, len(r.Pauses)-pausesKept+1):]), pause)
		r.BurstAge, r.From, r.To = a.Age, time.Time{}, time.Time{}
	case a.Age-r.BurstAge >= longestBurst && a.Age-r.BurstAge > r.UsualPause()/4:
		r.Pauses, r.Steady = nil, true
	}
	r.Last, r.LastAge = time.Now(), a.Age
	if a.Interval == 0 {
		return
	}
	if r.Interval == 0 || a.Interval < r.Interval {
		r.Interval = a.Interval
	}
	if r.From.IsZero() || a.From.Before(r.From) {
		r.From = a.From
	}
	if a.To.After(r.To) {
		r.To = a.To
	}
}

// UsualPause is the second longest of the latest pauses, since one of them may have been an outage.
func (r *Rhythm) UsualPause() time.Duration {
	if len(r.Pauses) < 2 {
		return 0
	}
	return slices.Sorted(slices.Values(r.Pauses))[len(r.Pauses)-2]
}

// Silence returns for how long it may give nothing, or 0 if that is not known yet.
func (r *Rhythm) Silence() time.Duration {
	limit := max(leastSilence, 3*r.Interval, 3*r.UsualPause())
	switch {
	case r.Steady || len(r.Pauses) >= 3:
		return limit
	case r.Interval == 0:
		return 0
	}
	// A logger that gives an hour of minutes at once is likely to give the next in an hour.
	return max(limit, min(r.To.Sub(r.From), time.Hour)+leastSilence)
}

// Arrived notes that an input has given new, sound bulletins.
func (r *Reporter) Arrived(a Arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The next regular save may come too late: after a crash, a slow input would seem to have missed its turn.
	if r.rhythm.Last.IsZero() || a.Age-r.rhythm.LastAge >= saveEvery {
		r.alarms.signal()
	}
	r.rhythm.Add(a)
	r.gave = true
}

// Silence returns for how long the input's rhythm lets it give nothing, or 0 if that is not known yet.
func (r *Reporter) Silence() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rhythm.Silence()
}
