package simulator

import (
	"sync"
	"time"

	"stationgate/plugins"
)

// Beijing is the zone of the times inside frames and commands.
var Beijing = time.FixedZone("UTC+8", 8*60*60)

// Kinds are the seven kinds of bulletin that a station makes.
var Kinds = []string{
	plugins.SurfaceMinute, plugins.SurfaceHourly, plugins.RadiationMinute, plugins.RadiationHourly,
	plugins.Status, plugins.AcidRain, plugins.Metadata,
}

// A product is how one kind of bulletin looks, as a frame and as a file.
type product struct {
	device   Address
	frameID  string // empty for a status frame
	frame    *form
	datadick *form // in place of frame, for that layout

	class, suffix string // of the file's name
	file          *form
}

var products = sync.OnceValue(func() map[string]product {
	const fileOverhead = len("57494 " + stampForm + "\r\n" + "=\r\nNNNN\r\n")
	sized := func(size int, elements []element, device Address, frameID, class, suffix string) product {
		return product{
			device, frameID, frameForm(elements, size-frameOverhead), datadickForm(elements, size-frameOverhead),
			class, suffix, reportForm(elements, size-fileOverhead, "\r\n"),
		}
	}
	return map[string]product{
		plugins.SurfaceMinute:   sized(500, surfaceElements, Collector, "001", "SURF", "O_AWS-MM_FTM.txt"),
		plugins.SurfaceHourly:   sized(1300, surfaceElements, Collector, "160", "SURF", "O_AWS_FTM.txt"),
		plugins.RadiationMinute: sized(360, radiationElements, Radiometer, "001", "RADI", "O_ARS-MM_FTM.txt"),
		plugins.RadiationHourly: sized(360, radiationElements, Radiometer, "160", "RADI", "O_ARS_FTM.txt"),
		plugins.Status: {
			Collector, "", healthForm(9700-58, "N,%02d,", "%s,", ",", ""), nil,
			"SURF", "R_AWS_FTM.XML", healthForm(9700-98, `<Sensor id="%02d"`, ` %s="`, `"`, "/>\r\n"),
		},
		// No device is known to send these two, so their types are made up. So is the name for metadata.
		plugins.AcidRain: sized(300, rainElements, Address{"YACR", "000"}, "083", "CAWN", "O_AR_FTM.txt"),
		plugins.Metadata: sized(500, surfaceElements, Address{"YMTA", "000"}, "000", "SURF", "R_META_FTM.txt"),
	}
})

// Station makes bulletins. Only ID is required. Methods that take a kind panic on one not in [Kinds].
type Station struct {
	ID     string
	Seed   uint64 // each seed gives different weather
	Layout Layout // of its frames
}

// Due reports whether the station makes a bulletin of the kind in the minute that holds at.
// Acid rain comes once a day at no fixed time, and metadata about once a week.
func (s Station) Due(kind string, at time.Time) bool {
	const day = 24 * 60
	minute := uint64(at.Unix() / 60)
	switch kind {
	case plugins.SurfaceHourly, plugins.RadiationHourly:
		return at.In(Beijing).Minute() == 0
	case plugins.AcidRain:
		return minute%day == mix(s.key()+minute/day)%day
	case plugins.Metadata:
		return minute%(7*day) == mix(s.key()-minute/(7*day))%(7*day)
	}
	return true
}

func (s Station) key() uint64 {
	key := mix(s.Seed)
	for i := range len(s.ID) {
		key = mix(key + uint64(s.ID[i]))
	}
	return key
}
