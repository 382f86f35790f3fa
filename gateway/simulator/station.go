package simulator

import (
	"time"

	"stationgate/plugins"
)

// Beijing is the zone of the times inside frames and commands, unless a Station has another.
var Beijing = time.FixedZone("UTC+8", 8*60*60)

// Kinds are the seven kinds of bulletin that a station makes.
var Kinds = []string{
	plugins.SurfaceMinute, plugins.SurfaceHourly, plugins.RadiationMinute, plugins.RadiationHourly,
	plugins.Status, plugins.AcidRain, plugins.Metadata,
}

// Station makes bulletins. Only ID is required. Methods that take a kind panic on one not in [Kinds].
type Station struct {
	ID     string
	Seed   uint64         // each seed gives different weather
	Layout Layout         // of its frames
	Zone   *time.Location // of the times in its frames; nil is Beijing
}

// Due reports whether the station makes a bulletin of the kind in the minute that holds at.
// Acid rain comes once a day at no fixed time, and metadata about once a week.
func (s Station) Due(kind string, at time.Time) bool {
	const day = 24 * 60
	minute := uint64(at.Unix() / 60)
	switch kind {
	case plugins.SurfaceHourly, plugins.RadiationHourly:
		return at.In(s.zone()).Minute() == 0
	case plugins.AcidRain:
		return minute%day == mix(s.key()+minute/day)%day
	case plugins.Metadata:
		return minute%(7*day) == mix(s.key()-minute/(7*day))%(7*day)
	}
	return true
}

func (s Station) zone() *time.Location {
	if s.Zone == nil {
		return Beijing
	}
	return s.Zone
}

func (s Station) key() uint64 {
	key := mix(s.Seed)
	for i := range len(s.ID) {
		key = mix(key + uint64(s.ID[i]))
	}
	return key
}

func (s Station) weather(at time.Time) weather { return weatherAt(s.key(), at) }
