//go:build servers

package page

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/envelope"
	"stationgate/gateway/network"
	"stationgate/gateway/report"
	"stationgate/plugins"
	"stationgate/spool"
)

const minuteType = "A.0001.0043.R001"

func arrival(province, station, kind, typ string, at time.Time) envelope.Sealed {
	return envelope.Sealed{
		Kind: kind, Observed: at.Unix(), Sent: at.UnixMilli(),
		Labels: envelope.Labels{Type: typ, Station: station, Sender: station, Province: province, Level: "N"},
	}
}

func reportFrom(province, station string, r report.Report) envelope.Sealed {
	s := arrival(province, station, plugins.Report, "CTL_REPORT", time.Now())
	r.Made, r.Every = time.Now().Unix(), 600
	s.Body, _ = json.Marshal(r)
	return s
}

func TestAReceiversPageFindsAStationAndShowsItsMap(t *testing.T) {
	const name, problem = `=HYPERLINK("x")<img src=x onerror=alert(1)>`, `<script>alert(2)</script>;@SUM(A1)`
	// Nothing listens at the input's address. The ledger is filled while the daemon is stopped.
	input := rig.NoStation + rig.AMQPInput("stations", "amqp://"+rig.Loopback(rig.FreePort()))
	d, page := open(t, input+outbox)
	d.Stop()
	list := "station,province,name\n57494,BCWH,武汉\n57495,BCWH,\"=HYPERLINK(\"\"x\"\")<img src=x onerror=alert(1)>\"\n"
	for n := range 150 {
		list += fmt.Sprintf("%d,BEPK,\n", 54000+n)
	}
	d.WriteFile("stations.csv", []byte(list))
	d.WriteConfig(fmt.Sprintf("[admin]\nlisten = %q\n", page.url[len("http://"):len(page.url)-1]) + input + "list = 'stations.csv'\n" + outbox)

	start, z := thisMinute().Add(-59*time.Minute), daytime()
	var bulletins []envelope.Sealed
	for minute := range 60 {
		at := start.Add(time.Duration(minute) * time.Minute)
		if bulletins = append(bulletins, arrival("BCWH", "57495", plugins.SurfaceMinute, minuteType, at)); minute < 10 || minute >= 25 {
			bulletins = append(bulletins, arrival("BCWH", "57494", plugins.SurfaceMinute, minuteType, at))
		}
	}
	series := report.Series{Kind: plugins.SurfaceMinute, Types: []string{minuteType}, Interval: 60, From: start.Unix(), Slots: "10S3N5S7W35S"}
	bulletins = append(bulletins, reportFrom("BCWH", "57494", report.Report{Version: "1.2.3", Series: []report.Series{series}}),
		reportFrom("BCWH", "57495", report.Report{Version: "<b>9</b>", Alarms: []report.Alarm{{Source: "=spool", ID: "low", Severity: "warning", Problem: problem}}}))
	sp, err := spool.Open(d.Path("spool"), spool.Limits{Keep: time.Hour})
	rig.Must(t, err)
	ledger, err := network.Open(sp.Scope(""), sp.Age)
	rig.Must(t, err)
	rig.Must(t, ledger.Record("stations", bulletins, sp.Scope("").Set))
	rig.Must(t, sp.Close())
	d.Start().WaitStatus("the page", func(s rig.Status) bool { return s.Alarmed("down") })

	const rows, first = `document.querySelectorAll("tr.station").length`, "tr.station:first-child"
	page.inBothLanguages("network", z.query, func(in func(english, chinese string) string) {
		page.shows("h1", in("Receiver", "接收中心"))
		page.shows("#alarms", in("Province BEPK: stations are silent", "省份 BEPK：台站无数据"))
		page.shows("#tiles", in("Silent stations", "无数据台站"), "150")
		page.shows("#provinces", "BCWH", "BEPK", "87.50%")
		page.shows("#kinds", in("Surface, minute", "地面分钟"))
		page.shows(first, "54000", in("Silent", "无数据"))
		page.holds(rows + " === 100")
		page.click(`[data-choose="more"]`)
		page.holds(rows + " === 152")

		page.click(`[data-value="arrival_rate"]`)
		page.shows(first, "57494", "武汉", "1.2.3", "95.00%", "75.00%")
		page.click(first + " td:nth-child(2)")
		page.shows(".opened .ranges", in("Never observed (3)", "未观测 (3)"), in("Lost on the way (5)", "传输丢失 (5)"), in("Waiting at the station (7)", "台站待发 (7)"))
		page.holds(`["T", "D", "N", "W", "X"].every((letter) => document.querySelector(".opened rect." + letter))`)
		page.click(`[data-choose="province"][data-value="BCWH"]`)
		page.holds(rows + " === 2")
		page.fits("network-map-" + in("en", "zh"))

		page.run(`const box = document.querySelector("#search"); box.value = "ALERT(2)"; box.dispatchEvent(new Event("input"))`)
		page.holds(rows + " === 1")
		page.click(first + " button")
		page.shows(".opened", problem)
		page.holds(fmt.Sprintf(`document.querySelector(%q).textContent.includes(%q)`, first, name))
		page.holds(`!document.querySelector("#network :is(img, script, b)")`)
		page.run(`fetch(document.querySelector("#csv").href).then((r) => r.text()).then((text) => (window.csv = text))`)
		page.holds(`window.csv?.includes('57495,"\'=HYPERLINK(') && csv.includes("'=spool: <script>alert(2)</script>;'@SUM") && !csv.includes("57494")`)

		page.click(`[data-choose="unit"][data-value="month"]`)
		page.holds(`/\d{4}-\d\d UTC/.test(document.querySelector("#period").innerText)`)
		page.shows(first, "100.00%")
		page.click(`#period [data-choose="earlier"]`)
		page.holds(`!document.querySelector("#stations").innerText.includes("100.00%")`)
	})
}
