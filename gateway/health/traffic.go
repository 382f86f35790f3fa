package health

import (
	"maps"
	"time"

	"stationgate/plugins"
)

// Traffic is a sink's bytes on the wire, in both directions. Days and months are those of the PC's time zone.
type Traffic struct {
	Day   string `json:"day"`
	Today int64  `json:"today_bytes"`
	Month int64  `json:"month_bytes"`
}

// at returns the traffic as it stands at a later time. A clock that is not set ends no day.
func (t Traffic) at(now time.Time) Traffic {
	const month = len("2006-01")
	switch day := now.Format(time.DateOnly); {
	case day == t.Day || !plugins.ClockIsSet(now):
	case t.Day == "":
		t.Day = day
	case len(t.Day) > month && t.Day[:month] == day[:month]:
		t.Day, t.Today = day, 0
	default:
		t = Traffic{Day: day}
	}
	return t
}

func (a *Alarms) addTraffic(source string, n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.traffic == nil {
		a.traffic = map[string]Traffic{}
	}
	t := a.traffic[source].at(time.Now())
	t.Today, t.Month = t.Today+n, t.Month+n
	a.traffic[source] = t
}

// trafficAt returns the traffic of each source that has ever had any.
func (a *Alarms) trafficAt(now time.Time) map[string]Traffic {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := maps.Clone(a.traffic)
	for source, t := range all {
		all[source] = t.at(now)
	}
	return all
}
