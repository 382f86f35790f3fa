package config

import "time"

func (l *loader) validateReport(key string, s *Sink) {
	switch every := s.Report.Std(); {
	case every == 0:
	case every < time.Second || every > 24*time.Hour:
		l.fault(key+"report", `must be from a second to a day, such as "10m"`)
	case s.FallbackFor != "":
		l.fault(key+"report", "what a fallback confirms is not recorded, so it cannot be reported; set this on %s", s.FallbackFor)
	case l.config.Station.ID == "":
		l.fault(key+"report", "a report is about the gateway's own station; give [station] an id, or remove the setting")
	}
}
