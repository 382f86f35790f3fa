package network

import (
	"cmp"
	"slices"
	"time"

	"stationgate/gateway/report"
)

// The causes of a missing slot.
const (
	NeverObserved = "never_observed" // the station has no bulletin for it
	Waiting       = "waiting"        // the station has yet to deliver it
	Lost          = "lost"           // the station has delivered it, and it has not come
	Unknown       = "unknown"        // no report has told of it
)

var causes = [...]string{NeverObserved, Waiting, Lost, Unknown}

// Counts counts slots. Expected is the sum of Arrived and the four causes.
type Counts struct {
	Expected      int64 `json:"expected"`
	Arrived       int64 `json:"arrived"`
	NeverObserved int64 `json:"never_observed"`
	Waiting       int64 `json:"waiting"`
	Lost          int64 `json:"lost"`
	Unknown       int64 `json:"unknown"`
	InTime        int64 `json:"in_time"`
	Due           int64 `json:"due"`      // the slots that have arrived, or whose deadline has passed
	Reported      int64 `json:"reported"` // the expected slots that a report has told of

	// Each rate is from 0 to 1, or nil if there is nothing to divide by.
	OutputRate  *float64 `json:"output_rate"`  // of Reported, those that the station has
	ArrivalRate *float64 `json:"arrival_rate"` // of Expected, those that have arrived
	InTimeRate  *float64 `json:"in_time_rate"` // of Due, those that came in time
}

func (c *Counts) add(other *Counts) {
	c.Expected += other.Expected
	c.Arrived += other.Arrived
	c.NeverObserved += other.NeverObserved
	c.Waiting += other.Waiting
	c.Lost += other.Lost
	c.Unknown += other.Unknown
	c.InTime += other.InTime
	c.Due += other.Due
	c.Reported += other.Reported
}

func (c *Counts) setRates() {
	rate := func(part, whole int64) *float64 {
		if whole == 0 {
			return nil
		}
		return new(float64(part) / float64(whole))
	}
	c.OutputRate, c.ArrivalRate, c.InTimeRate = rate(c.Reported-c.NeverObserved, c.Reported), rate(c.Arrived, c.Expected), rate(c.InTime, c.Due)
}

// Range is a run of slots. From and To are the times of its first and last.
type Range struct {
	From  time.Time `json:"from"`
	To    time.Time `json:"to"`
	Slots int64     `json:"slots"`
	Cause string    `json:"cause,omitempty"`
}

// tally is the slots of one series within one UTC day.
type tally struct {
	Counts
	interval, phase int64
	arrived, inTime spans
	missing         [len(causes)]spans
}

func (t *tally) missingFor(cause string) spans { return t.missing[slices.Index(causes[:], cause)] }

func (t *tally) time(slot int64) time.Time { return time.Unix(slot*t.interval+t.phase, 0).UTC() }

// slots returns the slots whose times lie within some seconds.
func (t *tally) slots(seconds span) span {
	return span{ceilDiv(seconds.From-t.phase, t.interval), ceilDiv(seconds.To-t.phase, t.interval)}
}

// seconds returns the seconds that some slots take up.
func (t *tally) seconds(slots spans) (seconds spans) {
	for _, one := range slots {
		seconds = seconds.with(span{one.From * t.interval, one.To * t.interval})
	}
	return seconds
}

// reported returns the slots of a window by what reports have said of them. own is the series' own interval.
func (t *tally) reported(s *series, came *arrivals, told *account, window span, own int64) (sent, waiting, lacking spans) {
	sent, waiting, lacking = told.slots(report.Sent, window, t.interval), told.slots(report.Waiting, window, t.interval), told.slots(report.Lacking, window, t.interval)
	if len(waiting) > 0 { // What the station no longer knows of, it will never deliver.
		known := waiting.within(span{s.KnownFrom / t.interval, window.To})
		if !s.Reported {
			known = nil
		}
		sent, waiting = union(sent, waiting.minus(known)), known
	}
	if own <= t.interval {
		return sent, waiting, lacking
	}
	// If it sends more often than its reports count, as with status, they cannot say why one bulletin is missing.
	if 0 < s.Step && s.Step < s.Interval || came.slots(t.interval, maxDelay).size() > came.slots(own, maxDelay).size() {
		return union(sent, waiting).intersect(t.arrived), nil, lacking
	}
	var its spans // The station has nothing for the slots between these.
	for at := window.From*t.interval/own*own + s.Last%own; at < window.To*t.interval; at += own {
		its = its.with(span{at / t.interval, at/t.interval + 1})
	}
	return sent.intersect(its), waiting.intersect(its), union(lacking, union(sent, waiting).minus(its))
}

// count visits each day, within some seconds, of each series that fits. A kind that the list expects in vain
// is visited as a series with no Type. The deadline is in minutes. With asListed, an interval that the list names
// takes the place of a series' own. It needs mu.
func (l *Ledger) count(st *station, period span, deadline int64, asListed bool, fits func(*series) bool, visit func(*series, *tally)) {
	in, now := l.listeners[st.Input], time.Now().Unix()
	if in == nil {
		in = new(listener)
	}
	past, now := span{0, now + 1}, in.heardUntil(now)
	due, absent, dueBefore := l.dueKinds(st.id), l.absentKinds(st, period, now), now-deadline*60+1
	named := l.listed[st.id].Kinds != nil
	var accounts block
	var t tally
	for number := max(period.From, 0) / daySeconds; number*daySeconds < period.To; number++ {
		if accounts == nil || number%blockDays == 0 {
			accounts = decodeBlock(l.get(dayKey(lastDayOf(number), accountPart, st.id)), span{period.From - daySeconds, period.To + daySeconds})
		}
		d, seconds := l.dayOf(st, number), span{max(period.From, number*daySeconds), min(period.To, (number+1)*daySeconds)}
		counted := map[string]spans{} // seconds, by kind
		for _, s := range st.Series {
			// A series of which nothing has ever come may not be meant for this receiver, unless the list says so.
			wanted := s.Heard != 0 || due[s.Kind] != 0 && (named || st.Heard == 0)
			came := cmp.Or(d[s.ID], new(arrivals))
			own := cmp.Or(came.interval, s.Interval, int64(due[s.Kind]/time.Second))
			if !wanted || own == 0 || !fits(s) {
				continue
			}
			t = tally{interval: own}
			if asListed {
				t.interval = cmp.Or(l.listedInterval(st.id, s.Kind, number), own)
			}
			t.phase = s.Last % min(own, t.interval)
			window, told := t.slots(seconds), accounts[s.ID]
			arrived := came.slots(t.interval, maxDelay).within(window)
			t.inTime = came.slots(t.interval, deadline).within(window)
			t.arrived = arrived

			// What a station had before this receiver began is not missing here.
			sinceBegan := span{max(window.From, t.slots(span{min(in.Began, cmp.Or(s.First, in.Began)), 0}).From), window.To}
			sent, waiting, lacking := t.reported(s, came, &told, sinceBegan, own)
			lacking = lacking.within(t.slots(past)) // A station whose clock is ahead lacks slots that are still to come.
			reported := union(sent, waiting, lacking)
			assumed := spans{t.slots(l.expectedOf(st, s, cmp.Or(s.Interval, t.interval), now))}.within(window).minus(told.slots(report.Idle, window, t.interval))
			missing := union(assumed, reported).minus(arrived)

			t.Arrived, t.InTime, t.Reported = arrived.size(), t.inTime.size(), reported.size()
			t.Expected = t.Arrived + missing.size()
			t.Due = t.Arrived + missing.within(t.slots(span{0, dueBefore})).size()
			if len(missing) > 0 {
				t.missing = [...]spans{missing.intersect(lacking), missing.intersect(waiting), missing.intersect(sent), missing.minus(reported)}
				t.NeverObserved, t.Waiting, t.Lost, t.Unknown = t.missing[0].size(), t.missing[1].size(), t.missing[2].size(), t.missing[3].size()
			}
			if len(absent) > 0 {
				counted[s.Kind] = union(counted[s.Kind], t.seconds(arrived), t.seconds(missing))
			}
			visit(s, &t)
		}
		for _, a := range absent {
			if fits(&a.series) {
				t = a.tally(seconds, counted[a.Kind], dueBefore)
				visit(&a.series, &t)
			}
		}
	}
}

// expectedOf returns the seconds in which a series should have had every slot by now, whatever reports say.
// They are counted on from its newest bulletin, so a device whose clock is behind lacks nothing for that.
func (l *Ledger) expectedOf(st *station, s *series, interval, now int64) span {
	if s.First == 0 {
		return span{}
	}
	end, until := s.Last, now
	if !l.isExpected(st) {
		until = min(now, l.listedSince[leftKey(st.id)]) // It is 0 for a station that was never listed.
	}
	if !s.Ended {
		allowed := int64(st.Rhythm.UsualPause()/time.Second) + min(lateAfter, 3*interval)
		end += min(max(0, until-s.Heard-allowed), horizon)
	}
	return span{s.First, min(end, max(now, s.Heard)) + 1}
}

// isExpected reports whether a station's input is in the config, and has the station in its list if it has one.
func (l *Ledger) isExpected(st *station) bool {
	in, configured := l.inputs[st.Input]
	_, listed := l.listed[st.id]
	return l.inputs == nil || listed || configured && in.List == nil
}
