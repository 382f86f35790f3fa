//go:build servers

package page

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
)

func TestEachCauseHasItsOwnAdviceAndCriticalStandsOut(t *testing.T) {
	refuse := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	locked, untrusted := httptest.NewServer(refuse), httptest.NewUnstartedServer(refuse)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	t.Cleanup(locked.Close)
	t.Cleanup(untrusted.Close)
	config := "[input.aws]\ntype = 'serial'\ndevice = 'absent'\n"
	for name, url := range map[string]string{"locked": locked.URL, "untrusted": untrusted.URL, "closed": "http://" + rig.Loopback(rig.FreePort())} {
		config += fmt.Sprintf("[sink.%s]\ntype = 'http'\nurls = [%q]\nexclude = ['other']\n", name, url)
	}
	d, page := open(t, config)
	d.Run("submit", d.WriteFile("note", []byte("a note")))
	d.MustRun("submit", "--format", "cma", d.WriteFile("frame", rig.Frame(rig.Station, 0)))

	page.inBothLanguages("causes", "", func(in func(string, string) string) {
		page.shows(`[data-key^="sink locked"].critical`, in("the login was refused", "登录被拒绝"), in("username and password", "请核对用户名和密码"), in("Critical", "严重"))
		page.shows(`[data-key^="sink untrusted"]`, in("certificate is not trusted", "对端证书不可信"), in("x509", "ca_file"))
		page.shows(`[data-key^="sink closed"]`, in("nothing listens", "对端端口未开放"))
		page.shows(`[data-key^="input aws"]`, in("no such serial port", "串口不存在"))
		page.shows(".alarm.warning:last-child", in("bulletins held", "有报文被扣留"), in("Warning", "警告"))
		page.holds(`new Set([".critical", ".warning"].map((tone) => getComputedStyle(document.querySelector(".alarm" + tone)).backgroundColor)).size === 2`)
		page.shows("#tiles", in("0 of 3 sinks up", "输出 0/3 正常"))
		page.shows("#verdict", in("Waiting on disk: 1.", "1 份报文已存盘"))
	})
}

func TestUnknownCauseKeepsItsEnglishAndAnIDMayMeanTwoThings(t *testing.T) {
	_, page := open(t, outbox)
	page.edited(map[string]func(any) any{"/api/status": func(answer any) any {
		status := answer.(map[string]any)
		var alarms []any
		for source, id := range map[string]string{"input a": "unanswered:YTMP", "sink b": "unanswered:status", "input c": "plugin:lens", "sink d": "down", "sink e": "odd"} {
			alarms = append(alarms, map[string]any{"source": source, "id": id, "problem": "<b>it is dirty</b>", "advice": "clean it", "severity": "warning", "since": status["now"]})
		}
		status["alarms"] = alarms
		return status
	}})
	page.inBothLanguages("unknown-causes", "", func(in func(string, string) string) {
		page.shows(`[data-key^="input a"]`, in("no answer to polls", "轮询无应答"))
		page.shows(`[data-key^="sink b"]`, in("no confirmation", "对端不确认"))
		page.shows(`[data-key^="input c"]`, "<b>it is dirty</b>", "clean it")
		page.shows(`[data-key^="sink d"]`, "<b>it is dirty</b>", in("clean it", "check --live"))
		page.shows(`[data-key^="sink e"]`, "odd", "clean it")
	})
}

func TestNothingIsGreenBeforeDataFlowsOrWhenItHasStopped(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, line.Input("aws")+"max_drift = '0'"+outbox)
	page.inBothLanguages("starting", "", func(in func(string, string) string) {
		page.shows("#verdict.unknown", in("No data seen yet", "尚未确认数据传输"), in("Input aws", "输入 aws"))
		page.shows("#inputs .plain", in("No data yet", "尚无数据"))
	})
	d.Stop()
	d.WriteConfig(fmt.Sprintf("[admin]\nlisten = %q\n", page.url[len("http://"):len(page.url)-1]) + line.Input("aws") + "silence = '1s'" + outbox)
	d.Start()
	page.shows("#verdict.critical", "数据传输中断")
	page.inBothLanguages("silent", "", func(in func(string, string) string) {
		page.shows("#inputs .critical", in("Silent", "没有数据"))
		page.shows("#tiles .critical", in("0 of 1 inputs up", "输入 0/1 正常"))
	})
}

func TestTitleOfAHiddenTabTellsOfAFrozenDaemon(t *testing.T) {
	d, page := open(t, outbox)
	page.inBothLanguages("unfed", "", func(in func(string, string) string) { page.shows("#verdict.unknown", in("submit", "手动提交")) })
	d.MustRun("submit", "--format", "cma", d.WriteFile("frame.txt", rig.Frame(rig.Station, 0)))
	page.inBothLanguages("thawed", "", func(in func(string, string) string) {
		well, frozen := in("All is well", "运行正常"), in("does not answer", "网关无响应")
		page.shows("#verdict.ok", well)
		// A hidden tab gets no animation frames. No request may time out either, so that only the short wait can tell.
		page.run(`window.frame = requestAnimationFrame; requestAnimationFrame = () => {}; AbortController.prototype.abort = () => {}`)
		d.Signal(syscall.SIGSTOP)
		page.holds(fmt.Sprintf(`document.title.includes(%q) && document.querySelector("main.stale #verdict.critical")`, frozen))
		page.run(`requestAnimationFrame = frame`)
		page.fits("frozen-" + in("en", "zh"))
		d.Signal(syscall.SIGCONT)
		page.holds(fmt.Sprintf(`document.title.includes(%q) && !document.querySelector("main.stale")`, well))
	})
}
