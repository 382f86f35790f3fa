package admin

import (
	"slices"
	"strings"

	"stationgate/gateway"
)

// The verdicts, in the words of a monitoring check.
const (
	OK       = "ok"
	Warning  = "warning"  // there is an alarm, but data flows
	Critical = "critical" // data is not coming in, or not going out
)

// Report is the gateway's status, and the verdict that every view of it shows.
type Report struct {
	Verdict string `json:"verdict"`
	Version string `json:"version"`
	Page    string `json:"page,omitempty"` // its URL
	gateway.Status
}

func (s *Server) report() Report {
	r := Report{Version: s.Version, Status: s.Gateway.Status()}
	if page := s.page.Load(); page != nil {
		r.Page = page.url
		if page.alarm != nil {
			r.Alarms, r.Healthy = append(slices.Clone(r.Alarms), *page.alarm), false
		}
	}
	r.Verdict = verdict(r.Status)
	return r
}

// stoppages are the alarms under which data stands still, though everything is open.
var stoppages = []string{"silent", "noise", "refused", "blocked", "unread", "write", "folder", "folder-hung", "file-hung"}

func verdict(s gateway.Status) string {
	// What is down without an alarm is still opening.
	alarmed := func(source string) bool {
		return slices.ContainsFunc(s.Alarms, func(a gateway.Alarm) bool { return a.Source == source })
	}
	fallback := func(source string) bool {
		return slices.ContainsFunc(s.Sinks, func(out gateway.SinkStatus) bool { return out.FallbackFor != "" && "sink "+out.Name == source })
	}
	switch {
	case s.Spool.Full,
		slices.ContainsFunc(s.Alarms, func(a gateway.Alarm) bool {
			id, _, _ := strings.Cut(a.ID, ":")
			return slices.Contains(stoppages, id) && !fallback(a.Source)
		}),
		slices.ContainsFunc(s.Inputs, func(in gateway.InputStatus) bool { return !in.Up && alarmed("input "+in.Name) }),
		slices.ContainsFunc(s.Sinks, func(out gateway.SinkStatus) bool {
			return !out.Up && !out.Removed && out.FallbackFor == "" && alarmed("sink "+out.Name)
		}):
		return Critical
	case len(s.Alarms) > 0:
		return Warning
	}
	return OK
}
