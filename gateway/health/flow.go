package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"stationgate/gateway/config"
)

// The states of an input or a sink.
const (
	Up       = "up"       // data is seen to flow
	Starting = "starting" // nothing is known to be wrong, but no data has been seen to flow yet
	Silent   = "silent"   // an input that is open and gives nothing new
	Stalled  = "stalled"  // a sink that is connected and does not get everything through
	Down     = "down"
)

// settleTime is how long a plugin is given, once it works, to raise again what it raised before it was restarted.
const settleTime = 10 * time.Second

// flow is what is known of data passing through one input or sink.
type flow struct {
	seen    bool // there is evidence that it flows
	settled bool // the alarms from before its restart no longer count
}

// inputFlow judges an input by its rhythm, and returns the condition of its being silent.
func (h *Health) inputFlow(in *InputStatus, now time.Time) (flow, condition) {
	source := "input " + in.Name
	r := h.Of(source).snapshot()
	limit := cmp.Or(h.parts.Config().Inputs[in.Name].Silence.Std(), r.rhythm.Silence(), UnknownSilence)
	quiet, running := max(0, h.spool.Age()-r.rhythm.LastAge), now.Sub(r.started)
	in.Last = r.rhythm.Last

	// The spool's clock stands while the PC is off, so only the PC's shows that a bulletin from before then is old.
	seen := !in.Last.IsZero() && quiet < limit && (r.gave || now.Sub(in.Last).Abs() < limit)
	seen = seen || limit == config.NeverSilent.Std()
	problem := "no new bulletin for " + limit.Round(time.Second).String()
	if in.Last.IsZero() {
		problem = "no bulletin yet, after " + limit.Round(time.Second).String()
	}
	if in.Stale > 0 {
		problem += fmt.Sprintf("; the %s since were repeats, or had to be held", Counted(in.Stale, "bulletin"))
	}
	return flow{seen, r.gave || seen && running >= settleTime}, condition{
		Alarm: Alarm{
			Source: source, ID: "silent", Severity: Critical, Since: now.Add(limit - quiet), Problem: problem,
			Advice: "check the device, or the program that writes the files; if such pauses are usual, raise the input's `silence`",
		},
		// What was not listened to has a moment to speak, unless it was silent already.
		holds: quiet >= limit && (running >= min(limit, leastSilence) || h.found.Of(source).Knows("silent")),
		due:   max(limit-quiet, min(limit, leastSilence)-running),
	}
}

// sinkFlow judges a sink by its connections.
func (h *Health) sinkFlow(sink *SinkStatus, now time.Time) flow {
	r := h.Of("sink " + sink.Name).snapshot()
	if sink.Last.IsZero() {
		sink.Last = r.rhythm.Last
	}
	// A missing answer is only reported after the timeout.
	settling := settleTime + h.parts.Config().Sinks[sink.Name].Timeout.Std()
	seen := !sink.WorksSince.IsZero()
	return flow{seen, seen && (sink.Backlog == 0 || now.Sub(sink.WorksSince) >= settling)}
}

// assess returns the alarms and the conditions of a status that observe has given, and fills in what follows from them.
func (h *Health) assess(s *Status) (conditions []condition, flows map[string]flow) {
	flows = map[string]flow{}
	for i := range s.Inputs {
		f, silent := h.inputFlow(&s.Inputs[i], s.Now)
		flows[silent.Source], conditions = f, append(conditions, silent)
	}
	for i := range s.Sinks {
		flows["sink "+s.Sinks[i].Name] = h.sinkFlow(&s.Sinks[i], s.Now)
	}
	s.Alarms = h.list(func(a Alarm) bool {
		f, isPart := flows[a.Source]
		return isPart && !f.settled || a.Source == "spool" && a.Severity == Critical
	})
	s.Spool.Full = slices.ContainsFunc(s.Alarms, func(a Alarm) bool { return a.Source == "spool" && a.ID == "full" })
	for i := range conditions {
		// Another alarm that stops the input names the cause better.
		c, in := &conditions[i], s.Inputs[i]
		c.holds = c.holds && (in.Up || !s.alarmed(c.Source, Warning)) && !s.alarmed(c.Source, Critical) && !s.alarmed("spool", Critical)
	}
	conditions = append(conditions, h.conditions(*s, conditions)...)
	for _, c := range conditions {
		if c.holds {
			s.Alarms = append(s.Alarms, h.found.Of(c.Source).dated(c.Alarm))
		}
	}
	slices.SortFunc(s.Alarms, func(a, b Alarm) int {
		return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Source, b.Source), cmp.Compare(a.ID, b.ID))
	})
	s.judge(flows)
	return conditions, flows
}

func (s *Status) alarmed(source, severity string) bool {
	return slices.ContainsFunc(s.Alarms, func(a Alarm) bool { return a.Source == source && a.Severity == severity })
}
