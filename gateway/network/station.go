package network

import (
	"cmp"
	"hash/crc32"
	"slices"
	"time"

	"stationgate/gateway/figures"
	"stationgate/gateway/health"
	"stationgate/gateway/report"
)

// These times are in seconds.
const (
	// lateAfter is how old a station's newest bulletin may be when it comes.
	lateAfter = 5 * 60
	// horizon is how far back a series can begin, is repaired, and for how long it is expected once it has stopped.
	horizon = int64(report.Window / time.Second)
	// A bulletin's time is believed if it is this near to the receiver's clock, or follows another bulletin's this closely.
	near = 2 * 60 * 60
)

const (
	// maxDelay stands for every delay that is longer than any deadline, in minutes.
	maxDelay = int64(figures.MaxDeadline/time.Minute) + 1
	// An interval is learnt from so many equal steps in a row. A longer one takes more, since gaps can be regular too.
	stepsToLearn, stepsToLengthen = 2, 24
)

// station is what the ledger knows of one station, other than its history. Times are Unix seconds.
type station struct {
	Province, Level string
	Sender          string `json:",omitempty"` // the station whose gateway sends its bulletins, if that is another
	Input           string
	Applied         int64 // the number of the last entry of the journal that it includes
	HeardOn         int64 // the spool's age then, in days

	FirstHeard int64         `json:",omitempty"`
	Heard      int64         // when its last bulletin came, other than a report
	Newest     int64         // the latest time of observation
	NewestAge  time.Duration // for how long its input had listened when that came
	LateSince  int64         `json:",omitempty"`
	Rhythm     health.Rhythm // by the time for which its input has listened
	Series     []*series

	Report     *report.Report `json:",omitempty"` // the newest, without its series
	ReportedAt int64          `json:",omitempty"`
	AlarmSince int64          `json:",omitempty"`

	id      string
	changed bool // since the last fold

	arrived, arrivedLate int64 // since the ledger was opened
}

// seriesID tells the series of one station apart.
type seriesID int64

func idOf(typ, device string) seriesID {
	return seriesID(crc32.ChecksumIEEE([]byte(typ + " " + device)))
}

// series is what one device gives of one Type. Times are Unix seconds.
type series struct {
	ID         seriesID
	Kind, Type string
	Device     string `json:",omitempty"`
	Interval   int64  // 0 while it is not known
	Reported   bool   `json:",omitempty"` // a report has told of it, and has given Kind and Interval
	Ended      bool   `json:",omitempty"` // the station expects no more of it
	KnownFrom  int64  `json:",omitempty"` // the station has nothing waiting from before then, as when its PC was replaced

	First, Last int64 // the times of observation between which every slot is expected
	Heard       int64 // when Last came; 0 if only reports have told of the series
	Previous    int64 // the time of the bulletin that came last
	Step, Steps int64 // from the one before that, and how many steps in a row have been alike

	pending []pending
}

// pending is the time and the delay of a bulletin that is not folded yet.
type pending int64

func (p pending) observed() int64 { return int64(p >> 16) }
func (p pending) delay() int64    { return int64(p & 0xffff) }

func (st *station) pendingDays() (days []int64) {
	for _, s := range st.Series {
		for _, p := range s.pending {
			if number := p.observed() / daySeconds; len(days) == 0 || days[len(days)-1] != number {
				days = append(days, number)
			}
		}
	}
	slices.Sort(days)
	return slices.Compact(days)
}

// seriesOf returns a series, and adds it if it is new. It returns nil if there is no room.
func (st *station) seriesOf(kind, typ, device string) *series {
	for _, s := range st.Series {
		if s.Type == typ && s.Device == device {
			return s
		}
	}
	if len(st.Series) >= maxSeries {
		return nil
	}
	st.Series = append(st.Series, &series{ID: idOf(typ, device), Kind: kind, Type: typ, Device: device})
	return st.Series[len(st.Series)-1]
}

// moveTo carries the station's rhythm over to an input that has listened for so much longer than its last.
func (st *station) moveTo(input string, longer time.Duration) {
	st.Input, st.Rhythm.LastAge, st.Rhythm.BurstAge = input, st.Rhythm.LastAge+longer, st.Rhythm.BurstAge+longer
	st.NewestAge += longer
}

func (st *station) receive(a *arrival, e *entry) {
	st.Sender = a.sender
	came := health.Arrival{Age: e.listened}
	if s := st.seriesOf(a.kind, a.typ, a.device); s != nil && a.observed >= 0 {
		s.receive(a, e.at)
		came.Interval, came.From = time.Duration(s.Interval)*time.Second, time.Unix(a.observed, 0)
		came.To = came.From
	}
	if e.input == carried {
		return
	}
	st.FirstHeard, st.Heard, st.arrived = cmp.Or(st.FirstHeard, e.at), e.at, st.arrived+1
	if st.Rhythm.Add(came); a.delay*60 > lateAfter {
		st.arrivedLate++
	}
	switch {
	case a.observed < 0:
		return
	case isNewer(a.observed, st.Newest, e.at):
		st.Newest, st.NewestAge = a.observed, e.listened
	case e.listened-st.NewestAge < st.silence():
		return // An old time counts only once no new one has come for so long, as when a clock was set back.
	}
	if a.delay*60 > lateAfter {
		st.LateSince = cmp.Or(st.LateSince, e.at)
	} else {
		st.LateSince = 0
	}
}

// silence returns for how long the station may send nothing.
func (st *station) silence() time.Duration { return cmp.Or(st.Rhythm.Silence(), health.UnknownSilence) }

// isNewer reports whether a time takes the place of the newest so far. One that lies in the future keeps no place.
func isNewer(observed, newest, now int64) bool { return observed > newest || newest > now+lateAfter }

func (s *series) receive(a *arrival, now int64) {
	s.pending = append(s.pending, pending(a.observed<<16|a.delay))
	step := a.observed - s.Previous
	if step == 0 {
		return
	}
	if step != s.Step {
		s.Step, s.Steps = step, 0
	}
	s.Steps++
	learnt := s.Steps >= stepsToLengthen || s.Steps >= stepsToLearn && (s.Interval == 0 || step < s.Interval)
	if learnt && !s.Reported && step > 0 && step <= horizon {
		s.Interval = step
	}

	// A single wrong time must not open a gap of weeks.
	begin := a.observed
	if follows := step > 0 && step <= max(near, s.Interval); follows {
		begin = s.Previous
	}
	if believed := begin != a.observed || now-begin <= near; believed && begin >= now-horizon && (s.First == 0 || begin < s.First) {
		s.First = begin
	}
	if s.Previous = a.observed; s.Heard == 0 || isNewer(a.observed, s.Last, now) {
		s.Last, s.Heard = a.observed, now
	}
}

// hasNewerReport reports whether a report was overtaken by the one that the station has. An older one is
// believed once that is stale, since the station's clock may have been set back. The station may be nil.
func (st *station) hasNewerReport(r *report.Report, now int64) bool {
	return st != nil && st.Report != nil && r.Made < st.Report.Made && now-st.ReportedAt < 3*r.Every
}

// applyReport takes what a report says of its station, and of the stations whose bulletins that sends.
func (l *Ledger) applyReport(st *station, a *arrival, e *entry) {
	summary := *a.report
	summary.Series = nil
	isNew := func(alarm report.Alarm) bool {
		return st.Report == nil || !slices.ContainsFunc(st.Report.Alarms, func(b report.Alarm) bool { return b.Source == alarm.Source && b.ID == alarm.ID })
	}
	if slices.ContainsFunc(summary.Alarms, isNew) {
		st.AlarmSince = e.at
	}
	if st.Report, st.ReportedAt = &summary, e.at; st.Heard == 0 && st.Rhythm.LastAge == 0 {
		st.Rhythm.LastAge = e.listened
	}

	told := map[*station]bool{}
	for _, one := range a.report.Series {
		id := cmp.Or(one.Station, st.id)
		of := l.stations[id]
		if !l.speaksFor(a, id) || !of.changed && of.Applied >= e.number {
			continue
		}
		if !told[of] {
			told[of], of.changed, of.Applied = true, true, e.number
			for _, s := range of.Series {
				s.Ended, s.Reported = s.Ended || s.Reported, false // One that this report leaves out has left the station's config.
			}
			l.examineSoon(of, summary.Every)
		}
		for _, typ := range one.Types {
			// Of several series that look alike from here, the fastest counts.
			if s := of.seriesOf(one.Kind, typ, one.Device); s != nil && (!s.Reported || s.Ended || !one.Ended && one.Interval < s.Interval) {
				s.Kind, s.Interval, s.Reported, s.Ended = one.Kind, one.Interval, true, one.Ended
				if one.From < s.KnownFrom || one.NothingWaitsBefore() {
					s.KnownFrom = one.From
				}
			}
		}
	}
}

// gatewayOf returns the station whose reports tell of this one.
func (l *Ledger) gatewayOf(st *station) *station {
	if host := l.stations[st.Sender]; host != nil && host.Province == st.Province && host.ReportedAt > st.ReportedAt {
		return host
	}
	return st
}
