package network

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"stationgate/gateway/health"
	"stationgate/gateway/report"
)

// The states of a station, of which it has the first that fits.
const (
	Retired = "retired" // it is silent, and no longer expected
	Silent  = "silent"
	Late    = "late"
	InAlarm = "alarm"
	OK      = "ok"
)

// namedStations is how many of a province's stations a status names for each trouble.
const namedStations = 10

// Station is how one station is doing now.
type Station struct {
	Listed
	State  string    `json:"state"`
	Heard  time.Time `json:"heard,omitzero"`  // when its last bulletin came, other than a report or a result
	Newest time.Time `json:"newest,omitzero"` // its latest time of observation

	// These are from its newest report, if it sends any.
	ReportedAt time.Time      `json:"reported_at,omitzero"`
	Version    string         `json:"version,omitempty"`
	Verdict    string         `json:"verdict,omitempty"`
	Backlog    int64          `json:"backlog,omitempty"`
	Alarms     []report.Alarm `json:"alarms,omitempty"`

	since time.Time // when it came into its state
}

func unixOrZero(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// ids returns the stations that have been heard or are listed, in no order.
func (l *Ledger) ids() []string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	ids := slices.AppendSeq(make([]string, 0, len(l.stations)), maps.Keys(l.stations))
	for id := range l.listed {
		if l.stations[id] == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// describe needs mu.
func (l *Ledger) describe(id string) Station {
	st := l.stations[id]
	entry, isListed := l.listed[id]
	listed := entry.Listed
	if st == nil {
		return Station{Listed: listed, State: Silent}
	}
	if !isListed {
		listed = Listed{ID: id, Province: st.Province, Level: st.Level}
	}
	s := Station{Listed: listed, State: OK, Heard: unixOrZero(st.Heard), Newest: unixOrZero(st.Newest)}
	gateway := l.gatewayOf(st)
	if r := gateway.Report; r != nil {
		s.ReportedAt, s.Version, s.Verdict, s.Backlog, s.Alarms = unixOrZero(gateway.ReportedAt), r.Version, r.Verdict, r.Backlog, r.Alarms
		// Its reports have been turned off, so none will end these alarms. A bundle may keep one back for a day.
		if st.Heard-gateway.ReportedAt > 3*r.Every+daySeconds {
			s.Verdict, s.Backlog, s.Alarms = "", 0, nil
		}
	}
	var quiet time.Duration
	in, configured := l.listeners[st.Input], l.inputs == nil || l.inputs[st.Input].Listening != nil
	if in != nil {
		quiet = in.Listened - st.Rhythm.LastAge
	}
	limit := st.silence()
	switch silent := st.Heard == 0 || quiet >= limit || !configured; {
	case silent && !isListed && (!l.isExpected(st) || quiet > report.Window):
		s.State = Retired
	case silent:
		s.State, s.since = Silent, time.Unix(st.Heard, 0).Add(limit)
	case st.LateSince != 0:
		s.State, s.since = Late, time.Unix(st.LateSince, 0)
	case len(s.Alarms) > 0:
		s.State, s.since = InAlarm, time.Unix(gateway.AlarmSince, 0)
	}
	return s
}

// Status sums up the stations by province. It reads nothing from the store, and is nil unless an input receives.
func (l *Ledger) Status() *health.Network {
	if !l.IsReceiver() {
		return nil
	}
	type trouble struct {
		id    string
		since time.Time
	}
	provinces, troubles := map[string]*health.Province{}, map[*health.Troubled][]trouble{}
	ids := l.ids()
	l.mu.RLock()
	for _, id := range ids {
		s := l.describe(id)
		p := provinces[s.Province]
		if p == nil {
			p = &health.Province{Province: s.Province, Versions: map[string]int{}}
			provinces[s.Province] = p
		}
		if st := l.stations[id]; st != nil {
			p.Arrived, p.ArrivedLate = p.Arrived+st.arrived, p.ArrivedLate+st.arrivedLate
		}
		if s.State == Retired {
			continue
		}
		if p.Stations++; s.Version != "" {
			p.Versions[s.Version]++
		}
		if t := troubleOf(p, s.State); t != nil {
			troubles[t] = append(troubles[t], trouble{id, s.since})
		}
	}
	l.mu.RUnlock()
	for t, list := range troubles {
		slices.SortFunc(list, func(a, b trouble) int { return cmp.Or(b.since.Compare(a.since), cmp.Compare(a.id, b.id)) })
		t.Count, t.Latest = len(list), list[0].since
		for _, one := range list[:min(len(list), namedStations)] {
			t.Stations = append(t.Stations, one.id)
		}
	}
	status := &health.Network{Provinces: []health.Province{}}
	for _, code := range slices.Sorted(maps.Keys(provinces)) {
		status.Provinces = append(status.Provinces, *provinces[code])
	}
	return status
}

func troubleOf(p *health.Province, state string) *health.Troubled {
	switch state {
	case Silent:
		return &p.Silent
	case Late:
		return &p.Late
	case InAlarm:
		return &p.InAlarm
	}
	return nil
}
