package simulator

import (
	"strings"
	"time"
)

// series is one device's minute or hourly records.
type series struct {
	device *device
	hourly bool
}

// download is what is left of a request for history.
type download struct {
	series
	next, last time.Time
	sent       int
}

func (s series) step() time.Duration {
	if s.hourly {
		return time.Hour
	}
	return time.Minute
}

// slot returns the start of the slot that holds at.
func (s series) slot(at time.Time) time.Time {
	return at.Truncate(s.step()) // Beijing time is whole hours from UTC.
}

func (l *Line) recorded(at time.Time) bool {
	missing := l.opts.Faults.Missing
	return !at.Before(l.opts.Since) && (missing == nil || !missing(at))
}

// record returns a record as it goes on the wire, or nothing if the device has none for the slot.
func (l *Line) record(of series, at time.Time) []byte {
	if !l.recorded(at) {
		return nil
	}
	station, faults := l.opts.Station, &l.opts.Faults
	station.ID = of.device.settings["QZ"]
	if l.opts.Dialect == Terminal {
		return l.faultState.apply(faults, station.ID, station.TerminalLine(of.terminalCommand(), at))
	}
	where := position
	if faults.UnsetPosition {
		where = unsetPosition
	}
	return l.faultState.apply(faults, station.ID, station.appendFrame(nil, productOf(of.device.address, of.hourly), at, where))
}

func (s series) terminalCommand() string {
	command := []byte("DMGD")
	if s.hourly {
		command[1] = 'H'
	}
	if s.device.address.radiation() {
		command[2] = 'R'
	}
	return string(command)
}

func (s *session) newest(of series) []byte {
	at := of.slot(s.now())
	if !s.recorded(at) {
		return s.reply(of.device, "F")
	}
	return s.record(of, at)
}

// startHistory begins to answer a request whose range is written as two dates, each with its time.
func (s *session) startHistory(of series, fields []string) []byte {
	from, errFrom := parseTime(fields[0], fields[1])
	to, errTo := parseTime(fields[2], fields[3])
	switch {
	case errFrom != nil || errTo != nil:
		return s.reply(of.device, "F")
	case s.history != nil && s.opts.Faults.SaysDowning:
		return s.textLine("downing!!!!")
	case s.history != nil, s.opts.Faults.StrictRange && !to.After(from):
		return nil
	}
	if from.Before(s.opts.Since) {
		from = s.opts.Since.In(from.Location())
	}
	if now := s.now(); to.After(now) {
		to = now
	}
	s.history = &download{series: of, next: of.slot(from.Add(of.step() - 1)), last: to}
	return nil
}

func (s *session) nextOfHistory() (out []byte) {
	h := s.history
	if h == nil {
		return nil
	}
	if !h.next.After(h.last) && s.recorded(h.next) {
		out = s.record(h.series, h.next)
		h.sent++
	}
	h.next = h.next.Add(h.step())
	if limit := s.opts.Faults.HistoryLimit; h.next.After(h.last) || limit > 0 && h.sent >= limit {
		s.history = nil
	}
	return out
}

// parseTime reads the device's local time. Seconds may be left out.
func parseTime(date, clock string) (time.Time, error) {
	if strings.Count(clock, ":") == 1 {
		clock += ":00"
	}
	return time.ParseInLocation(time.DateTime, date+" "+clock, Beijing)
}
