package simulator

import (
	"math"
	"time"
)

// shape is how an element's raw signal becomes a reading.
type shape uint8

const (
	signed   shape = iota
	positive       // cut off at zero: wind speed, and rain, whose mean lies below zero
	percent
	bearing
	sunlit
)

// element is one measured quantity, in the whole units that the device reports.
type element struct {
	name   string
	width  int
	shape  shape
	mean   float64
	yearly float64 // amplitude over the seasons
	daily  float64 // amplitude from night to afternoon
	swing  float64 // amplitude of weather systems, over hours and days
	jitter float64 // amplitude from one minute to the next
	// Elements with the same driver rise and fall together, as air and ground temperature do.
	driver uint64
}

const drivers = 8

const (
	heat = iota
	moisture
	pressure
	wind
	veer
	cloud
	soil
	supply
)

var surfaceElements = []element{
	{"AAA5", 4, signed, 165, 120, 45, 60, 2, heat},
	{"ADA5", 3, percent, 70, 4, -16, 22, 1.5, moisture},
	{"AGA", 5, signed, 10130, -90, -9, 80, 1, pressure},
	{"AEA", 3, bearing, 120, 40, 15, 200, 35, veer},
	{"AFA", 3, positive, 24, 0, 8, 26, 9, wind},
	{"AEB", 3, bearing, 120, 40, 15, 200, 18, veer},
	{"AFB", 3, positive, 24, 0, 8, 26, 5, wind},
	{"AEC", 3, bearing, 120, 40, 15, 200, 10, veer},
	{"AFC", 3, positive, 24, 0, 8, 26, 3, wind},
	{"AED", 3, bearing, 120, 40, 15, 200, 4, veer},
	{"AFD", 3, positive, 24, 0, 8, 26, 1, wind},
	{"AEF", 3, bearing, 120, 40, 15, 200, 40, veer},
	{"AFF", 3, positive, 41, 0, 12, 40, 12, wind},
	{"AHA", 3, positive, -9, 1, 0, 16, 2, moisture},
	{"AHC", 3, positive, -9, 1, 0, 16, 2, moisture},
	{"ADB", 4, signed, 110, 115, 8, 50, 3, moisture},
	{"ADC", 3, positive, 160, 100, 8, 50, 2, moisture},
	{"AGB", 5, signed, 10162, -92, -9, 80, 1, pressure},
	{"ABB", 4, signed, 180, 135, 110, 70, 5, heat},
	{"ABA", 4, signed, 170, 130, 90, 70, 6, heat},
	{"AB5", 4, signed, 178, 120, 40, 35, 1, soil},
	{"AB10", 4, signed, 178, 115, 26, 30, 0.7, soil},
	{"AB15", 4, signed, 178, 110, 16, 25, 0.6, soil},
	{"AB20", 4, signed, 178, 105, 10, 20, 0.6, soil},
	{"AB40", 4, signed, 180, 95, 2, 10, 0.5, soil},
	{"AB80", 4, signed, 181, 75, 0, 4, 0.5, soil},
	{"AB160", 4, signed, 182, 50, 0, 1, 0.3, soil},
	{"AB320", 4, signed, 183, 22, 0, 0, 0.3, soil},
	{"AMA", 5, positive, 15000, 0, 3000, -11000, 700, moisture},
	{"AMB", 5, positive, 15000, 0, 3000, -11000, 150, moisture},
	{"AIA", 4, positive, 600, 0, 3, 90, 1, soil},
	{"ALA", 5, positive, 2600, 0, 300, 2200, 120, cloud},
}

var radiationElements = []element{
	{"AJA", 4, sunlit, 640, 170, 0, 380, 45, cloud},
	{"AJB", 4, sunlit, 400, 120, 0, 260, 30, cloud},
	{"AJC", 4, sunlit, 450, 90, 0, 520, 70, cloud},
	{"AJD", 4, sunlit, 210, 50, 0, -90, 12, cloud},
	{"AJE", 4, sunlit, 130, 35, 0, 75, 9, cloud},
	{"AJF", 4, sunlit, 350, 110, 0, 170, 16, cloud},
	{"AJG", 4, positive, 340, 60, 14, -45, 3, cloud},
	{"AJH", 4, positive, 410, 70, 55, 35, 3, heat},
	{"AJI", 4, sunlit, 1300, 340, 0, 760, 90, cloud},
	{"AJJ", 4, signed, 175, 120, 60, 60, 2, heat},
}

var ultraviolet = element{"UV", 3, sunlit, 350, 110, 0, 170, 16, cloud}

var rainElements = []element{
	{"PH", 3, positive, 540, 20, 0, 70, 40, moisture},
	{"K", 5, positive, 420, -90, 0, 250, 140, wind},
	{"TW", 3, positive, 220, 40, 0, 20, 15, heat},
	{"R", 4, positive, 70, 50, 0, 110, 60, moisture},
	{"FF", 3, positive, 24, 0, 8, 26, 9, wind},
	{"DD", 3, bearing, 120, 40, 15, 200, 35, veer},
}

// healthElements are what each sensor reports of itself, beside its flags.
var healthElements = []element{
	{"tFA", 3, signed, -62, 0, 0, 6, 2, supply},
	{"wA", 4, signed, 250, 110, 60, 55, 2, heat},
	{"xE", 4, positive, 126, 0, 4, 3, 0.8, supply},
	{"xF", 2, positive, 37, 0, 1, 3, 1.5, supply},
}

// weather is the conditions at one station in one minute.
type weather struct {
	key         uint64
	season, day float64 // from -1 to 1
	sun         float64 // from 0 to 1
	systems     [drivers]float64
}

func (s Station) weather(at time.Time) weather {
	key, minute := s.key(), at.Unix()/60
	local := float64(minute + 8*60)
	const day, year = 24 * 60, 365.2425 * 24 * 60
	w := weather{
		key:    mix(key ^ mix(uint64(minute))),
		season: -math.Cos(2 * math.Pi * (local - 20*day) / year),
		day:    math.Cos(2 * math.Pi * (local - 14*60) / day),
		sun:    max(0, math.Cos(2*math.Pi*(local-12*60)/day)),
	}
	for d := range w.systems {
		k := mix(key + uint64(d))
		w.systems[d] = 0.7*smoothNoise(k, minute, 2311) + 0.22*smoothNoise(k+1, minute, 257) + 0.08*smoothNoise(k+2, minute, 19)
	}
	return w
}

// read gives the element's value. Each sensor has noise of its own.
func (w *weather) read(e *element, sensor int) int {
	v := e.mean + e.yearly*w.season + e.daily*w.day + e.swing*w.systems[e.driver] + e.jitter*noise(w.key+uint64(sensor))
	switch e.shape {
	case signed:
	case positive:
		v = max(v, 0)
	case percent:
		v = min(max(v, 0), 100)
	case bearing:
		return (int(v) + 720) % 360
	case sunlit:
		v = max(v, 0) * w.sun
	}
	return int(math.Round(v))
}

// smoothNoise moves smoothly between random values that lie period minutes apart.
func smoothNoise(key uint64, minute, period int64) float64 {
	step := uint64(minute / period)
	t := float64(minute%period) / float64(period)
	from, to := noise(mix(key)+step), noise(mix(key)+step+1)
	return from + (to-from)*t*t*(3-2*t)
}

// noise is evenly spread from -1 to 1.
func noise(key uint64) float64 { return float64(int64(mix(key))) / (1 << 63) }

// mix is the SplitMix64 finaliser. Hashing, not a generator's state, lets any minute be made first.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
