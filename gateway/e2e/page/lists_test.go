//go:build servers

package page

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const gbk = "\xce\xe4\xba\xba" // 武汉

func TestTextIsShownByItsInputsEncodingAndKeepsItsBytes(t *testing.T) {
	aws, logger := rig.NewPty(t), rig.NewPty(t)
	d, page := open(t, aws.Input("aws")+"dialect = 'plain'\npoll = '0'\nbackfill = '0'\nmax_drift = '0'\nallow = ['NAME']\n"+
		strings.Replace(logger.Input("logger"), `"cma"`, `"lines"`, 1)+"encoding = 'GBK'"+outbox+"commands = true")
	d.WaitUp()
	go func() {
		for lines := bufio.NewScanner(aws.Device); lines.Scan(); {
			fmt.Fprint(aws.Device, "<"+gbk+">\r\n")
		}
	}()
	if got := d.MustRun("command", "--input", "aws", "NAME"); !strings.Contains(got, "<武汉>") {
		t.Errorf("the terminal shows %q", got)
	}
	d.Stop()
	d.Start().WaitUp()
	if got := d.MustRun("list", "--commands", "--json"); !strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("<"+gbk+">"))) {
		t.Errorf("the journal lacks the reply's bytes: %s", got)
	}
	logger.WriteLine([]byte("site " + gbk + " 21.5"))
	logger.WriteLine([]byte("site " + gbk + " 21.6"))
	aws.WriteLine(bytes.Replace(rig.Frame(rig.Station, 0), []byte("AAA"), []byte("A\xffA"), 1))
	d.WriteFile("out/commands/name.txt", []byte("NAME")) // whose result is a bulletin
	d.WaitStatus("all three", func(s rig.Status) bool { return s.Sink("outbox").Delivered == 3 && s.Spool.Held == 1 })

	page.inBothLanguages("text", "", func(in func(string, string) string) {
		page.shows("#commands", "<武汉>")
		page.run(`for (const row of document.querySelectorAll("details")) row.open = true`)
		page.shows("#recent", "site 武汉 21.5", "<武汉>", "ce e4 ba", in("Shown as GBK", "按 GBK 显示"))
		page.shows("#held", "BG,57494,", "A\ufffdA", "gb18030", " ff ")
		page.holds(`[...document.querySelectorAll("dt")].filter((name) => name.innerText.includes("SendTime")).every((name) => name.innerText === "SendTime")`)
		page.shows("#held dl", "SendTime")
	})
}

func TestHeldListSaysHowManyAndWhetherToResendOrDrop(t *testing.T) {
	line := rig.NewPty(t)
	centre := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) }))
	t.Cleanup(centre.Close)
	d, page := open(t, line.Input("aws")+fmt.Sprintf("max_drift = '0'\n[sink.centre]\ntype = 'http'\nurls = [%q]\nexclude = ['other']", centre.URL))
	d.WaitUp()
	for n := range 33 {
		line.WriteLine(bytes.Replace(rig.Frame(rig.Station, n), []byte("AAA"), []byte("AAB"), 1))
	}
	line.WriteLine(rig.Frame(rig.Station, 40))
	d.WaitStatus("a refusal", func(s rig.Status) bool { return s.Spool.Held == 34 })
	d.Run("submit", d.WriteFile("note", []byte("a note")))

	page.inBothLanguages("held-advice", "", func(in func(string, string) string) {
		page.shows("#held-count", in("The newest 30 of 35", "共 35 份"), "list --held")
		page.run(`for (const row of document.querySelectorAll("#held details:nth-child(-n+3)")) row.open = true`)
		page.shows("#held :nth-child(1 of details)", in("No sink matches it", "没有匹配的输出"), in("Resend it", "应重发"))
		page.shows("#held :nth-child(2 of details)", in("too large", "超过对端的大小限制"), in("Resend it", "应重发"), "resend --held --sink centre")
		page.shows("#held :nth-child(3 of details)", in("Wrong checksum", "校验和错误"), in("Drop it", "应放弃"), "drop --damaged")
	})
	d.MustRun("drop", "--damaged", "--yes")
	if held := d.Status().Spool.Held; held != 2 {
		t.Errorf("after the advised drop %d are held, want the 2 sound ones", held)
	}
}

func TestListKeepsTheFocusAndSaysWhenItIsPaused(t *testing.T) {
	line := rig.NewPty(t)
	d, page := open(t, line.Input("aws")+"max_drift = '0'"+outbox)
	d.WaitUp()
	next := 0
	write := func(n int) (newest string) {
		for range n {
			next++
			line.WriteLine(rig.Frame(rig.Station, next))
		}
		return fmt.Sprintf("2020-01-01 %02d:%02d", next/60, next%60)
	}
	page.inBothLanguages("resumed", "", func(in func(string, string) string) {
		page.shows("#recent summary", write(2))
		page.run(`(window.focused = document.querySelector("#recent summary")).focus()`)
		page.shows("#recent summary", write(31)) // which pushes the focused row off the list
		page.holds(`document.activeElement === focused && !document.querySelector(".card:has(#recent) .paused").checkVisibility()`)

		page.click("#recent summary")
		page.holds(`document.querySelector(".card:has(#recent) .paused").checkVisibility()`)
		page.shows(".card:has(#recent) .paused", in("paused", "已暂停"))
		page.fits("paused-" + in("en", "zh"))
		newest := write(1)
		page.click(".card:has(#recent) .paused button")
		page.shows("#recent summary", newest)
		page.holds(`document.querySelectorAll("#recent details").length === 30`)
	})
}
