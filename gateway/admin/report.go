package admin

import "stationgate/gateway/health"

// Report is the gateway's status, and the verdict that every view of it shows.
type Report struct {
	Verdict string `json:"verdict"`
	Version string `json:"version"`
	Page    string `json:"page,omitempty"` // its URL
	health.Status
}

// Report returns what `status --json` prints.
func (s *Server) Report() Report {
	status := s.Health.Status()
	page, _ := s.pageURL.Load().(string)
	return Report{status.Verdict(), s.Version, page, status}
}
