//go:build servers

package page

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

type zone struct {
	*time.Location
	query string
}

var (
	utc     = zone{time.UTC, ""}
	beijing = zone{time.FixedZone("UTC+08:00", 8*3600), "&zone=station"}
)

// daytime returns a zone in which the last six hours and the next one lie in one calendar day.
func daytime() zone {
	if hour := time.Now().UTC().Hour(); hour >= 6 && hour < 23 {
		return utc
	}
	return beijing
}

func TestMissingAndBackfilledMinutesAreListedAsRanges(t *testing.T) {
	port := rig.NewPty(t)
	d, page := open(t, port.Input("aws")+"max_drift = '0'\ndialect = 'plain'\npoll = '0'\nreply_timeout = '300ms'\nbackfill = '3h'"+outbox)
	d.WaitUp()
	now, z := thisMinute(), daytime()
	age := func(at time.Time) int { return int(now.Sub(at) / time.Minute) }
	at := func(age int, z zone) time.Time { return now.Add(-time.Duration(age) * time.Minute).In(z.Location) }
	// The device has the minutes of the recent gap. The old gap is beyond the reach of backfill.
	sent := play(port, now, 300, func(age int) bool { return age >= 250 && age < 257 || age >= 20 && age < 45 })
	device := simulator.NewLine(simulator.Options{Station: station, Faults: simulator.Faults{Missing: func(at time.Time) bool { return age(at) >= 250 }}})
	go device.Serve(t.Context(), port.Device) //nolint:errcheck // it ends with the test
	d.WaitStatus("backfill", func(s rig.Status) bool { return s.Input("aws").Accepted >= sent+25 })

	span := func(from, to int) string {
		return at(from, z).Format("2006-01-02 15:04–") + at(to, z).Format("15:04 MST ")
	}
	page.inBothLanguages("gaps", z.query, func(in func(string, string) string) {
		page.holds(`[...document.querySelectorAll("svg.minutes rect.B")].reduce((n, r) => n + r.height.baseVal.value, 0) === 25`)
		page.holds(`[...document.querySelectorAll("svg.minutes rect:is(.M, .U)")].reduce((n, r) => n + r.height.baseVal.value, 0) === 7`)
		page.shows("#maps", in("7 missing", "缺 7 份"))
		// The old gap is within reach while the frames are played, so the device may have been asked for it.
		lacking := in("(Missing|Not on the device)", "(缺报|设备无此数据)")
		ranges := regexp.QuoteMeta(span(256, 250)) + lacking + ` \(7\)\n` + regexp.QuoteMeta(span(44, 20)+in("Backfilled", "已补调")+" (25)")
		page.run(`document.oncopy = () => { window.copied = getSelection().toString() }`)
		page.click(".ranges button")
		page.holds(fmt.Sprintf("/%s/.test(copied)", ranges))
		page.holds(`scrollY > 0 && document.querySelector("#zone").getBoundingClientRect().top >= 0`)
		page.shows("#zone", z.String())
	})
	page.click("#earlier")
	page.shows("#day", at(24*60, z).Format("2006-01-02 MST"))
	page.shows("#maps", "没有定时报文")

	other := map[zone]zone{utc: beijing, beijing: utc}[z]
	page.click("#zone")
	page.holds(fmt.Sprintf(`document.querySelector("#day").innerText.endsWith(%q)`, other))
	if at(256, other).Day() != time.Now().In(other.Location).Day() {
		page.click("#earlier")
	}
	page.shows(".ranges", at(256, other).Format("2006-01-02 15:04"), other.String())
}

func TestDaysFollowDaylightSavingInTheStationsZone(t *testing.T) {
	_, page := open(t, rig.NewPty(t).Input("aws")+"timezone = 'Europe/Berlin'"+outbox)
	page.load("?zone=station")
	page.run(`import("./time.js").then(({midnight, zoneAt, hour}) => {
		const [start, end] = [0, 1].map((days) => midnight(Date.parse("2026-10-25T12:00Z"), days));
		window.day = [new Date(start).toISOString(), (end - start) / hour, zoneAt(start), zoneAt(end)].join();
	})`)
	page.holds(`window.day === "2026-10-24T22:00:00.000Z,25,UTC+02:00,UTC+01:00"`)
}

func TestOldBulletinsNeitherMoveTheMapNorLookLikeAFault(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, line.Input("aws")+"max_drift = '0'"+outbox)
	d.WaitUp()
	z, last := daytime(), thisMinute().Add(-3*time.Hour) // as in the demo
	play(line, last, 10, skipNone)
	line.WriteLine(rig.Frame(rig.Station, 0))
	page.inBothLanguages("replay", z.query, func(in func(string, string) string) {
		page.shows("#verdict.ok", in("All is well", "运行正常"))
		page.shows("#day", time.Now().In(z.Location).Format(time.DateOnly))
		page.shows("#maps", in("Up to ", "截至 ")+last.In(z.Location).Format("15:04"), in("Up to ", "截至 ")+"2020-01-01")
		page.holds(`!document.querySelector("#maps :is(.warning, .critical, .ok)")`)
	})
}

func TestOverdueSlotsAreShownAsMissing(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, strings.Replace(line.Input("wind"), `"cma"`, `"lines"`, 1)+
		"timezone = '+08:00'\ninterval = '1s'\npattern = '^(?P<time>[0-9]{14}),'\ntime_layout = 'yyyyMMddHHmmss'"+outbox)
	d.WaitUp()
	z, last := daytime(), time.Now().Truncate(time.Second)
	for _, at := range []time.Time{last.Add(-2 * time.Second), last.Add(-time.Second), last} {
		line.WriteLine([]byte(at.In(beijing.Location).Format("20060102150405") + ",3.5"))
	}
	page.inBothLanguages("overdue", z.query, func(in func(string, string) string) {
		page.shows(".ranges", last.Add(time.Second).In(z.Location).Format(time.DateTime), in("Missing", "缺报"))
	})
}

func TestStoppedSensorStaysInSightAmongManyWithMoreMissing(t *testing.T) {
	_, page := open(t, outbox)
	var series, slots []any
	for i := range 20 {
		one := map[string]any{"input": "aws", "station": rig.Station, "device": fmt.Sprint("YTMP,", i), "kind": "surface-minute", "interval_seconds": 60}
		of := maps.Clone(one)
		maps.Copy(one, map[string]any{"last": thisMinute().Add(-10 * time.Minute), "stopped": i == 19, "missing": 9, "unfillable": 0, "backfilled": 0})
		maps.Copy(of, map[string]any{"from": thisMinute().Add(-time.Hour), "slots": strings.Repeat("L", 31+i) + strings.Repeat("M", 28-i)})
		series, slots = append(series, one), append(slots, of)
	}
	page.edited(map[string]func(any) any{
		"/api/completeness": func(any) any { return slots },
		"/api/status":       func(s any) any { s.(map[string]any)["series"] = series; return s },
	})
	page.inBothLanguages("stopped", daytime().query, func(in func(string, string) string) {
		page.shows(".map:has(.critical)", "YTMP,19", in("None since", "后无报文"))
		page.shows("#maps", in("And 4 more", "另有 4 个"))
		page.click("[data-action=allSeries]")
		page.holds(`document.querySelectorAll(".map").length === 20`)
	})
}

func TestBacklogChartShowsAnOutageBetweenTwoSamples(t *testing.T) {
	_, page := open(t, outbox)
	history := make([]map[string]any, 24*60)
	for i := range history {
		history[i] = map[string]any{"time": thisMinute().Add(time.Duration(i-len(history)) * time.Minute), "sink": "outbox", "backlog": 0, "peak": 0}
	}
	history[700]["peak"] = 40
	page.edited(map[string]func(any) any{"/api/history": func(any) any { return history }})
	page.inBothLanguages("peak", "", func(in func(string, string) string) {
		page.holds(`document.querySelector("#backlog path.line").getBBox().height === 100`)
		page.shows("#backlog", in("Largest: 40", "峰值：40"), history[700]["time"].(time.Time).UTC().Format("01-02 15:04"))
	})
}
