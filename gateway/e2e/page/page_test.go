//go:build servers

package page

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

const outbox = "\n[sink.outbox]\ntype = 'file'\ndir = 'out'\nformat = 'jsonl'\n"

var station = simulator.Station{ID: rig.Station}

// play writes the frames of the last minutes, but for those that skip names by their age.
func play(line *rig.Pty, now time.Time, minutes int, skip func(age int) bool) (written int64) {
	for age := minutes - 1; age >= 0; age-- {
		at := now.Add(-time.Duration(age) * time.Minute)
		for _, kind := range []string{plugins.SurfaceMinute, plugins.SurfaceHourly} {
			if station.Due(kind, at) && (kind == plugins.SurfaceHourly || !skip(age)) {
				line.WriteLine(station.Frame(kind, at))
				written++
			}
		}
	}
	return written
}

func thisMinute() time.Time { return time.Now().Truncate(time.Minute) }
func skipNone(int) bool     { return false }

func TestHealthyStationInBothLanguages(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, line.Input("aws")+"max_drift = '0'"+outbox)
	d.WaitUp()
	sent := play(line, thisMinute(), 180, skipNone)
	d.WaitStatus("delivery", func(s rig.Status) bool { return s.Sink("outbox").Delivered == sent })
	d.MustRun("command", "@ping")

	page.load("?lang=en" + daytime().query)
	page.shows("#verdict.ok", "All is well", "No alarms")
	page.shows("#inputs", "aws", fmt.Sprint(sent, " accepted"))
	page.shows("#maps", "Surface, minute", "Surface, hourly", "Complete")
	page.shows("#commands", "@ping", "Done")
	page.holds(`document.querySelector("#backlog path.line") && document.querySelector("#latency path.line")`)
	page.holds(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
	page.click("#recent details:nth-child(3) summary")
	page.shows("#recent details[open]", "BG,57494,", "TaskState", "Delivered to outbox")
	page.fits("healthy-en")

	page.click("#language")
	page.shows("#verdict.ok", "运行正常")
	page.shows("#maps", "地面分钟", "完整")
	page.fits("healthy-zh")
}

func TestOutageIsShownAndSoIsItsEnd(t *testing.T) {
	line, centre := rig.NewPty(t), rig.Loopback(rig.FreePort())
	d, page := open(t, line.Input("aws")+"max_drift = '0'\n"+fmt.Sprintf("[sink.province]\ntype = 'http'\nurls = ['http://%s/']\nretry = '200ms'\n", centre))
	d.WaitUp("aws")
	sent := play(line, thisMinute(), 40, skipNone)
	d.WaitStatus("a backlog", func(s rig.Status) bool { return s.Sink("province").Backlog == sent && !s.Healthy })

	page.load("?lang=zh")
	page.shows("#alarms", "输出 province：连接中断", "处理办法")
	page.fits("outage-zh")
	page.load("?lang=en")
	page.shows("#verdict.critical", "Data is not flowing", fmt.Sprint("Waiting on disk: ", sent))
	page.shows("#alarms", "Sink province: down", "refused", "To do:")
	page.fits("outage-en")

	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", centre)
	rig.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Listener.Close()
	server.Listener = listener
	server.Start()
	defer server.Close()
	page.shows("#verdict.ok", "Nothing is waiting")

	d.Stop()
	page.shows("#verdict.critical", "does not answer")
}

func TestMarkupInABulletinStaysText(t *testing.T) {
	const markup = `<script>document.title="ran"</script><img src=x onerror="document.title='ran'">`
	d, page := open(t, outbox+"exclude = ['other']")
	d.Run("submit", d.WriteFile("<b id=bold>name.txt", []byte(markup)), d.WriteFile("binary", []byte("BUFR\xff\x00")))
	d.Run("command", markup)

	page.load("?lang=en")
	page.shows("#verdict.warning", "Needs attention")
	page.click("#held details:nth-child(2) summary")
	page.click("#held summary")
	page.shows("#held", markup, "id=bold>name.txt", "42 55 46 52 ff 00")
	page.shows("#commands", "<script>", "Refused")
	page.holds(`!document.querySelector("main script, main img, #bold") && document.title.includes("Stationgate")`)
	page.fits("held-en")
}
