package simulator_test

import (
	"math"
	"testing"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/plugins/decode"
)

func TestEveryLayoutDecodesToTheSameWeather(t *testing.T) {
	decoder := decode.New(nil, nil)
	first := func(body []byte, unit string) float64 {
		for _, v := range decoder(body) {
			if v.Unit == unit && v.Name != "Vapour pressure" {
				return v.Number
			}
		}
		t.Fatalf("no value in %s: %s", unit, body)
		return 0
	}
	datadick := simulator.Station{ID: station.ID, Layout: simulator.Datadick}
	for hours := 0; hours < 365*24; hours += 37 {
		at := noon.Add(time.Duration(hours) * time.Hour)
		bg := station.Frame(plugins.SurfaceMinute, at)
		if c, hPa := first(bg, "°C"), first(bg, "hPa"); c < -10 || c > 42 || hPa < 990 || hPa > 1035 {
			t.Fatalf("%v °C and %v hPa in %s", c, hPa, bg)
		}
		// Each sensor has noise of its own.
		for _, other := range [][]byte{datadick.Frame(plugins.SurfaceMinute, at), station.TerminalLine("DMGD", at)} {
			for unit, noise := range map[string]float64{"°C": 0.6, "%": 4, "hPa": 0.4, "m/s": 2} {
				if want, got := first(bg, unit), first(other, unit); math.Abs(got-want) > noise {
					t.Fatalf("%v %s, and BG has %v: %s", got, unit, want, other)
				}
			}
		}
		if volts := first(station.Frame(plugins.Status, at), "V"); volts < 8 || volts > 18 {
			t.Fatalf("the board has %v V", volts)
		}
	}
	for _, body := range [][]byte{datadick.Frame(plugins.RadiationMinute, noon), station.TerminalLine("DMRD", noon)} {
		if sun := first(body, "W/m²"); sun < 300 || sun > 1300 {
			t.Errorf("%v W/m² at noon in July: %s", sun, body)
		}
	}
}

func TestOtherLayoutsKeepTheirSizes(t *testing.T) {
	datadick := simulator.Station{ID: station.ID, Layout: simulator.Datadick}
	for size, body := range map[int][]byte{
		489: datadick.Frame(plugins.SurfaceMinute, noon), 1289: datadick.Frame(plugins.SurfaceHourly, noon),
		222: station.TerminalLine("DMGD", noon), 88: station.TerminalLine("DMRD", noon),
	} {
		if len(body) != size {
			t.Errorf("%d bytes, want %d: %s", len(body), size, body)
		}
	}
}
