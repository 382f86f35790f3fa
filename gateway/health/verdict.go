package health

import (
	"slices"
	"strings"
)

// The verdicts, in the words of a monitoring check.
const (
	OK       = "ok"
	Warning  = "warning"  // there is an alarm, but data flows
	Critical = "critical" // data is not coming in, or not going out
)

// Verdict sums up the alarms. It is Critical if one of them is, or if one belongs to an input or a
// sink that is down. A fallback is not needed while its primary works, so its alarms are only warnings.
func (s Status) Verdict() string {
	verdict := OK
	for _, a := range s.Alarms {
		verdict = Warning
		critical := a.Critical
		switch role, name, _ := strings.Cut(a.Source, " "); role {
		case "input":
			critical = critical || slices.ContainsFunc(s.Inputs, func(in InputStatus) bool { return in.Name == name && !in.Up })
		case "sink":
			sink := s.sink(name)
			critical = (critical || !sink.Up) && sink.FallbackFor == "" && !sink.Removed
		}
		if critical {
			return Critical
		}
	}
	return verdict
}

// sink returns the sink of that name, or a zero one.
func (s Status) sink(name string) SinkStatus {
	if i := slices.IndexFunc(s.Sinks, func(sink SinkStatus) bool { return sink.Name == name }); i >= 0 {
		return s.Sinks[i]
	}
	return SinkStatus{}
}
