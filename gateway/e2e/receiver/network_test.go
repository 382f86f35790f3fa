//go:build servers

package receiver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/network"
	"stationgate/gateway/report"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// recentHour returns the start of a recent hour, and the flags of a report on a day that holds all of it.
func recentHour() (start time.Time, day []string) {
	start = time.Now().UTC().Truncate(time.Hour).Add(-time.Hour)
	return start, []string{"report", start.Format(time.DateOnly)}
}

// missingIn lists the missing ranges that begin in the first 30 minutes from start, by their minutes.
func missingIn(t *testing.T, d *rig.Daemon, start time.Time, day []string) string {
	var r network.Report
	rig.Must(t, json.Unmarshal([]byte(d.MustRun(append(day, "--json")...)), &r))
	var ranges []string
	for _, s := range r.Series {
		for _, gap := range s.Missing {
			if gap.From.Sub(start) < 30*time.Minute {
				ranges = append(ranges, fmt.Sprintf("%d-%d %s", gap.From.Minute(), gap.To.Minute(), gap.Cause))
			}
		}
	}
	return strings.Join(ranges, ", ")
}

func countOf(d *rig.Daemon, kind string) int {
	return len(slices.DeleteFunc(d.Archived("archive"), func(e rig.Envelope) bool { return e["kind"] != kind }))
}

func TestAReceiverTellsWhyEachSlotIsMissingAndGetsBackWhatWasLost(t *testing.T) {
	t.Parallel()
	v, line := rig.SharedRabbit(t).NewVhost(t), rig.NewPty(t)
	start, day := recentHour()
	receiver := newReceiver(t, v, "").Start()
	config := line.Input("aws") + "max_drift = '0'\n" + rig.AMQPSink("province", v.URL()) + "commands = true\nreport = '1s'\n"
	station := rig.NewDaemon(t, config).Start().WaitUp()
	var sent int64
	play := func(from, to int) {
		for minute := from; minute < to; minute, sent = minute+1, sent+1 {
			line.WriteLine(simulator.Station{ID: rig.Station}.Frame(plugins.SurfaceMinute, start.Add(time.Duration(minute)*time.Minute)))
		}
		station.WaitStatus("delivery", func(s rig.Status) bool { return s.Input("aws").Accepted == sent && s.Drained() })
	}
	play(0, 10)
	rig.Eventually(t, "ten bulletins", func() bool { return countOf(receiver, plugins.SurfaceMinute) == 10 })
	receiver.Stop()
	play(13, 20)
	v.Do(func(ch *amqp.Channel) error { _, err := ch.QueuePurge(rig.Queue, false); return err })
	play(20, 30)
	receiver.Start()
	waitMissing := func(want string) {
		t.Helper()
		rig.Eventually(t, want, func() bool { return missingIn(t, receiver, start, day) == want })
	}
	waitMissing("10-12 never_observed, 13-19 lost")
	receiver.Kill()
	if got := missingIn(t, receiver, start, day); got != "10-12 never_observed, 13-19 lost" {
		t.Errorf("with the daemon killed, the report has %q", got)
	}
	table := strings.Join(strings.Fields(receiver.MustRun(append(day, "--station", rig.Station)...)), " ")
	if want := start.Add(19*time.Minute).Format("15:04") + " 7 lost"; !strings.Contains(table, want) {
		t.Errorf("the table lacks %q: %s", want, table)
	}

	receiver.WriteConfig(rig.NoStation + rig.AMQPInput("stations", v.URL()) + "repair = true\n" + archive)
	v.Do(func(ch *amqp.Channel) error { return ch.ExchangeDelete(rig.CommandExchange, false, false) })
	receiver.Start().WaitStatus("an alarm", func(s rig.Status) bool { return s.Alarmed("cannot ask for lost bulletins") })
	v.Declare(rig.CommandExchange, rig.CommandQueue, rig.CommandKey, nil)
	waitMissing("10-12 never_observed")
	receiver.WaitStatus("its end", func(s rig.Status) bool { return !s.Alarmed("cannot ask for lost bulletins") })
	rig.Eventually(t, "each bulletin in the archive once", func() bool { return countOf(receiver, plugins.SurfaceMinute) == 27 })
}

func TestOnlyTheNewestReportOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	v, line := rig.SharedRabbit(t).NewVhost(t), rig.NewPty(t)
	link := rig.NewLink(t, v.Rabbit.Addr)
	link.Set(rig.Conditions{Refuse: true})
	station := rig.NewDaemon(t, line.Input("aws")+"max_drift = '0'\n"+rig.AMQPSink("province", v.URLVia(link.Addr))+"report = '1s'\nretry = '200ms'\n"+archive).Start().WaitUp("aws")
	start, _ := recentHour()
	for minute := range 10 {
		line.WriteLine(simulator.Station{ID: rig.Station}.Frame(plugins.SurfaceMinute, start.Add(time.Duration(minute)*time.Minute)))
	}
	waitArchived(t, station, 10)
	before := station.Status().Spool.Stored
	station.WaitStatus("three more reports", func(s rig.Status) bool { return s.Spool.Stored >= before+3 })
	station.Stop()
	inbox := v.Collect(rig.Queue)
	link.Heal()
	station.WriteConfig(line.Input("aws") + rig.AMQPSink("province", v.URL()) + archive)
	station.Start().WaitStatus("delivery", func(s rig.Status) bool { return s.Drained() && s.Sink("province").Delivered > 0 })
	if n := station.Status().Sink("province").Delivered; n != 11 {
		t.Fatalf("%d bulletins were delivered, not ten and one report", n)
	}
	all := inbox.Wait(11)
	body := all[slices.IndexFunc(all, func(d amqp.Delivery) bool { return rig.Header(d, "Type") == "CTL_REPORT" })].Body
	r, err := report.Parse(body)
	rig.Must(t, err)
	t.Logf("%d bytes: %s", len(body), body)
	if r.Version == "" || r.Verdict != "critical" || r.Backlog != 10 || !strings.HasPrefix(r.Series[0].Slots, "10W") || r.Series[0].From != start.Unix() || len(body) > 1000 {
		t.Errorf("the report is %s", body)
	}
	if n := len(station.Archived("archive")); n != 10 {
		t.Errorf("a sink without the setting got %d bulletins", n)
	}
}

func TestASinkThatWaitsLongerThanTheIntervalStillSendsReports(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, archive+"report = '1s'\ndelay = '3s'\n").Start()
	rig.Eventually(t, "a report", func() bool { return countOf(d, plugins.Report) > 0 })
}

func TestTroubleIsToldAndMeasuredByProvince(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var heard string
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		heard += r.URL.Path + " " + string(body) + "\n"
	}))
	defer hook.Close()
	waitTold := func(text string) {
		t.Helper()
		rig.Eventually(t, "the message "+text, func() bool { mu.Lock(); defer mu.Unlock(); return strings.Contains(heard, text) })
	}
	v, address := rig.SharedRabbit(t).NewVhost(t), rig.Loopback(rig.FreePort())
	d := newReceiver(t, v, fmt.Sprintf("list = 'stations.csv'\n[admin]\nlisten = %q\n[notify]\nurl = %q\nalive_url = %q\nafter = '1s'\nalive_every = '1s'\n", address, hook.URL, hook.URL+"/alive"))
	d.WriteFile("stations.csv", []byte("station,province,name\n57001,BCWH,=1+1\n57002,BCWH,\n57003,BCWH,\n54001,BEPK,\n54002,BEPK,\n"))
	send := func(station string, age time.Duration) {
		e := rig.NewEnvelope("BCWH", station, time.Now().Add(-age), []byte("x"))
		v.Publish(rig.Exchange, e.Key(), e.Table(), "x")
	}
	send("57001", 0)
	send("57002", time.Hour)
	send("57003", 0)
	d.Start()
	waitTold("province BEPK: 2 of 2 stations silent: 54001, 54002")
	waitTold("province BCWH: 1 of 3 stations late: 57002")
	waitTold("/alive")
	send("57003", -10*time.Minute) // Its clock leaps ahead, and then falls behind.
	send("57003", time.Hour)
	waitTold("province BCWH: 2 of 3 stations late: 57003, 57002")

	status := d.Run("status")
	if want := "WARNING: receiver of 5 stations (2 silent, 2 late, 0 in alarm)"; !strings.HasPrefix(status.Stdout, want) {
		t.Errorf("status does not start with %q:\n%s", want, status.Stdout)
	}
	response, err := http.Get("http://" + address + "/metrics")
	rig.Must(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	if text := string(metrics); !strings.Contains(text, `stationgate_network_stations{province="BEPK",state="silent"} 2`) ||
		!strings.Contains(text, `stationgate_network_arrived_late_total{province="BCWH"} 2`) || strings.Contains(text, "57002") {
		t.Errorf("the metrics are:\n%s", text)
	}
	if text := d.MustRun("report", "--by", "station", "--province", "bcwh", "--csv"); !strings.Contains(text, "BCWH,57001,'=1+1,ok,") || strings.Contains(text, "BEPK") {
		t.Errorf("the CSV is:\n%s", text)
	}
}

func TestASitesOwnKindNamedReportIsRefusedWithItsMend(t *testing.T) {
	t.Parallel()
	result := rig.NewDaemon(t, "[kind.report]\ntype = 'A.0001.0099.R001'\n"+archive).Run("check")
	if !strings.Contains(result.Stdout+result.Stderr, "give your kind another name") {
		t.Errorf("check says: %+v", result)
	}
}
