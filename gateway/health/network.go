package health

import (
	"fmt"
	"strings"
	"time"
)

// provinceSource starts the source of each alarm that is about a province's stations, and not about the receiver.
const provinceSource = "province "

// IsAboutStations reports whether the alarm is about a province's stations.
func (a Alarm) IsAboutStations() bool { return strings.HasPrefix(a.Source, provinceSource) }

// OwnFirst orders a receiver's own alarms before those about its stations, which would otherwise crowd them out.
func OwnFirst(a, b Alarm) int {
	rank := map[bool]int{true: 1}
	return rank[a.IsAboutStations()] - rank[b.IsAboutStations()]
}

// Network is the state of a receiver's stations.
type Network struct {
	Provinces []Province `json:"provinces"`
}

// Province sums up the stations of one province. A station counts only in the first of its troubles.
type Province struct {
	Province string         `json:"province"`
	Stations int            `json:"stations"`
	Silent   Troubled       `json:"silent"`
	Late     Troubled       `json:"late"`
	InAlarm  Troubled       `json:"in_alarm"`
	Versions map[string]int `json:"versions"` // of the stations that send reports

	// These count bulletins since the daemon started.
	Arrived     int64 `json:"arrived"`
	ArrivedLate int64 `json:"arrived_late"`
}

// Troubled is the stations that have one kind of trouble.
type Troubled struct {
	Count    int       `json:"count"`
	Stations []string  `json:"stations,omitempty"` // the few whose trouble began last
	Latest   time.Time `json:"-"`                  // when that of the first of them began
}

// conditions returns one condition for each province and kind of trouble. The network may be nil.
func (n *Network) conditions(now time.Time) (all []condition) {
	if n == nil {
		return nil
	}
	for _, p := range n.Provinces {
		addTrouble := func(id string, t Troubled, trouble, advice string) {
			if t.Count == 0 {
				return
			}
			problem := fmt.Sprintf("%d of %s %s: %s", t.Count, Counted(int64(p.Stations), "station"), trouble, strings.Join(t.Stations, ", "))
			if more := t.Count - len(t.Stations); more > 0 {
				problem += fmt.Sprintf(" and %d more", more)
			}
			alarm := Alarm{Source: provinceSource + p.Province, ID: id, Problem: problem, Advice: advice, Severity: Warning, Since: now, Grown: t.Latest}
			all = append(all, condition{Alarm: alarm, holds: true})
		}
		addTrouble("stations-silent", p.Silent, "silent", "check their power, devices and links; if all are silent, check the province's broker")
		addTrouble("stations-late", p.Late, "late", "look for a backlog, a slow link or a wrong clock at each")
		addTrouble("stations-alarm", p.InAlarm, "in alarm", "`stationgate report --by station` and the page show each one's alarms")
	}
	return all
}
