package health

import (
	"slices"
	"time"
)

// The verdicts, in the words of a monitoring check. Warning and Critical are also the severities of alarms.
const (
	OK       = "ok"       // data is seen to come in and go out, and there is no alarm
	Warning  = "warning"  // there is an alarm that stops no data
	Critical = "critical" // data is not coming in, or not going out
	Unknown  = "unknown"  // there is no alarm, but no evidence yet that data flows
)

// Verdict sums up the status.
func (s Status) Verdict() string {
	switch {
	case slices.ContainsFunc(s.Alarms, func(a Alarm) bool { return a.Severity == Critical }):
		return Critical
	case len(s.Alarms) > 0:
		return Warning
	case len(s.Unknown) > 0:
		return Unknown
	}
	return OK
}

// judge gives each input and sink its state, and the alarms their final severity.
func (s *Status) judge(flows map[string]flow) {
	s.Unknown = []string{}
	for i := range s.Inputs {
		in := &s.Inputs[i]
		in.State = s.judgePart("input "+in.Name, in.Up, flows, Silent, true)
	}
	// With no input to vouch for it, only a delivery shows that what is submitted gets through.
	if len(s.Inputs) == 0 && !slices.ContainsFunc(s.Sinks, func(sink SinkStatus) bool { return !sink.Last.IsZero() }) {
		s.Unknown = append(s.Unknown, "submit")
	}
	longest := map[string]int64{}
	for i := range s.Sinks {
		sink := &s.Sinks[i]
		// A fallback is not needed while its primary works, so nothing stands still for want of it.
		needed := sink.FallbackFor == "" && !sink.Removed
		sink.State = s.judgePart("sink "+sink.Name, sink.Up, flows, Stalled, needed)
		for kind, n := range sink.ByKind {
			longest[kind] = max(longest[kind], n)
		}
	}
	for _, n := range longest {
		s.Waiting += n
	}
	s.LastDelivered = s.lastDelivered()
	s.Healthy = s.Verdict() == OK
}

// judgePart returns the state of one input or sink. Any alarm of one that is not open is critical, if it is needed.
func (s *Status) judgePart(source string, open bool, flows map[string]flow, stopped string, needed bool) (state string) {
	switch critical := s.alarmed(source, Critical); {
	case !open && (critical || s.alarmed(source, Warning)):
		state = Down
	case critical:
		state = stopped
	case open && flows[source].seen:
		return Up
	default:
		if needed {
			s.Unknown = append(s.Unknown, source)
		}
		return Starting
	}
	for i := range s.Alarms {
		if a := &s.Alarms[i]; a.Source == source && !needed {
			a.Severity = Warning
		} else if a.Source == source && !open && a.ID != "lost" {
			a.Severity = Critical
		}
	}
	return state
}

// lastDelivered is when the sink that is furthest behind last confirmed a bulletin. A local archive
// that keeps up must not hide a centre that does not.
func (s *Status) lastDelivered() (last time.Time) {
	behind := false
	for _, sink := range s.Sinks {
		switch {
		case sink.FallbackFor != "" || sink.Removed:
		case sink.Backlog > 0 || sink.State != Up:
			if !behind || sink.Last.Before(last) {
				last, behind = sink.Last, true
			}
		case !behind && sink.Last.After(last):
			last = sink.Last
		}
	}
	return last
}
