//go:build servers

package page

import (
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func TestValuesHaveUnitsAgesAndCurves(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, "[input.old]\ntype = 'files'\ndir = 'old'\nformat = 'cma'\n"+line.Input("aws")+"max_drift = '0'"+outbox)
	var frames []byte
	now, count := thisMinute(), int64(0)
	for age := 1435; age >= 0; age -= 5 {
		if at := now.Add(-time.Duration(age) * time.Minute); age < 600 || age > 720 {
			frames, count = append(append(frames, station.DeviceFrame(simulator.Collector, false, at)...), '\n'), count+1
		}
	}
	d.WriteFile("old/day.txt", frames)
	d.WaitUp("aws")
	line.WriteLine([]byte("DMGD 57494 " + now.Add(-3*time.Hour).In(simulator.Beijing).Format("2006-01-02 15:04") +
		" 111000100000100000000000000000000000000000000 01082 270 35 9 * 286"))
	d.WaitStatus("the frames", func(s rig.Status) bool { return s.Input("old").Accepted == count && s.Input("aws").Accepted == 1 })

	const fresh, stale = `#values [data-key="AAA5"]`, `#values .old[data-key="DMGD45_2"]`
	page.inBothLanguages("values", "", func(in func(string, string) string) {
		page.shows(fresh+":not(.old)", in("Air temperature", "气温"), "°C", in(" ago", "前"))
		page.shows(stale, in("Wind speed", "风速"), "3.5 m/s", in("3 h ago", "3 小时前"), in("Stale", "已过时"), in("Doubtful", "可疑"))
		page.shows(`#values [data-key="DMGD45_7"]`, in("Missing", "缺测"))
		page.shows(`#values [data-key="DMGD45_3"]`, in("Raw", "原始值"))
		page.shows(`#values .wrong[data-key="DMGD45_13"]`, in("Wrong", "错误"))
	})
	// The curve breaks once, where two hours are lacking.
	page.holds(`((d) => d.match(/M/g).length === 2 && d.match(/L/g).length > 250)(document.querySelector('` + fresh + ` .line').getAttribute("d"))`)
	page.holds(`getComputedStyle(document.querySelector('` + stale + ` .reading')).opacity < 0.5`)
	page.holds(`!document.querySelector('#values [data-key="AB10"]')`)
	page.click("#values button")
	page.holds(`document.querySelector('#values [data-key="AB10"] .line')`)
	page.fits("values-all")
}
