package network

import "time"

// CountSeries counts the slots of one series, as a ledger would, for a caller that has no ledger and knows the
// interval. Every slot between two times, both included, is expected. The times of observation are Unix seconds.
func CountSeries(observed []int64, interval time.Duration, from, to time.Time) (counts Counts) {
	s := &series{Interval: int64(interval / time.Second), Reported: true, Ended: true}
	for _, seconds := range observed {
		s.receive(&arrival{observed: seconds}, to.Unix())
	}
	// The series is taken to go on past the end, at the same time within each slot as its newest bulletin.
	s.First, s.Last, s.Heard = from.Unix(), (to.Unix()/s.Interval+1)*s.Interval+s.Last%s.Interval, to.Unix()
	l, every := &Ledger{store: NewMemory()}, func(*series) bool { return true }
	l.count(&station{Series: []*series{s}}, span{from.Unix(), to.Unix() + 1}, 0, false, every, func(_ *series, t *tally) { counts.add(&t.Counts) })
	return counts
}
