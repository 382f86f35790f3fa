//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// timed returns the median of a few runs, in milliseconds.
func timed(do func()) float64 {
	var times []float64
	for range 5 {
		began := time.Now()
		do()
		times = append(times, milliseconds(time.Since(began)))
	}
	return median(times)
}

// TestStored times the operator's commands with a day, and then a year, queued behind an outage, and
// drains each under a limit of 128 MiB.
func TestStored(t *testing.T) {
	newTopic := topics(t)
	for _, stored := range []int{1, *days} {
		t.Run(fmt.Sprint(stored, " days"), func(t *testing.T) { storedDays(t, stored, newTopic(t)) })
	}
}

// TestLive stores a day as a station does, with a commit for each bulletin.
func TestLive(t *testing.T) {
	pty, station := rig.NewPty(t), simulator.Station{ID: rig.Station}
	d := rig.NewDaemon(t, pty.Input("line")+"[sink.out]\ntype = \"pull\"\n").Start().WaitUp("line")
	bytes, count := 0, int64(0)
	for minute := range 1440 {
		for _, kind := range []string{plugins.SurfaceMinute, plugins.RadiationMinute, plugins.Status} {
			frame := station.Frame(kind, newYear.Add(time.Duration(minute)*time.Minute))
			pty.WriteLine(frame)
			bytes, count = bytes+len(frame), count+1
			time.Sleep(3 * time.Millisecond)
		}
	}
	status := d.WaitStatus("a day", func(s rig.Status) bool { return s.Input("line").Accepted == count })
	report(t, "a day, one bulletin at a time: spool over bulletins", "%.3f", ours(float64(status.Spool.Bytes)/float64(bytes)))
}

func storedDays(t *testing.T, days int, to *target) {
	page, pty, label := rig.Loopback(rig.FreePort()), rig.NewPty(t), fmt.Sprintf("%d d stored: ", days)
	rest := fmt.Sprintf("\n[admin]\nlisten = %q\n[input.in]\ntype = \"files\"\ndir = \"in\"\nformat = \"cma\"\n%s", page, pty.Input("line"))
	d := rig.NewDaemon(t, rig.KafkaSink("out", rig.Loopback(rig.FreePort()), to.name)+rest)
	d.Mkdir("in")
	var sent tally
	bytes, end := 0, time.Now().Truncate(time.Hour)
	count := d.Start().Record("in", end.AddDate(0, 0, -days), days, func(frame []byte) {
		sent.send(frame)
		bytes += len(frame)
	})
	report(t, label+"spool over bulletins, in bytes", "%.3f", ours(float64(d.Status().Spool.Bytes)/float64(bytes)))

	restart := func() float64 {
		count++
		body := frame(count)
		sent.send(body)
		began := time.Now()
		d.Start().WaitUp("line")
		pty.WriteLine(body)
		d.WaitStatus("a frame to be accepted", func(s rig.Status) bool { return s.Input("line").Accepted == 1 })
		return milliseconds(time.Since(began))
	}
	d.Kill()
	report(t, label+"start to first accepted bulletin", "%.0f ms", ours(restart()))

	middle := end.Add(-time.Duration(days) * 12 * time.Hour).UTC()
	hour := []string{"--from", middle.Format(time.RFC3339), "--to", middle.Add(time.Hour).Format(time.RFC3339)}
	for _, command := range [][]string{{"status"}, {"reload"}, {"list", "--held"}, append([]string{"list"}, hour...), append([]string{"export"}, hour...), append([]string{"resend"}, hour...)} {
		name := command[0] + map[int]string{2: " --held", 5: " of an hour"}[len(command)]
		report(t, label+name, "%.0f ms", ours(timed(func() {
			if r := d.Run(command...); r.Code != 0 && r.Stdout == "" && name != "resend of an hour" {
				t.Fatalf("%s: %+v", name, r)
			}
		})))
	}
	report(t, label+"the page and all its data", "%.0f ms", ours(timed(func() {
		for _, path := range []string{"", "api/status", "api/history", "api/completeness", "api/bulletins", "api/commands"} {
			response, err := http.Get("http://" + page + "/" + path)
			rig.Must(t, err)
			_, err = io.Copy(io.Discard, response.Body)
			if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
				t.Fatalf("/%s: %s, %v", path, response.Status, err)
			}
		}
	})))

	d.Stop()
	d.WriteConfig(to.sink + rest)
	d.LimitMemory(128 << 20)
	began, peak := time.Now(), 0
	for restart(); to.count() < count; time.Sleep(50 * time.Millisecond) {
		if peak = max(peak, d.ProcValue(t, "status", "RssAnon")); time.Since(began) > 20*time.Minute {
			t.Fatalf("%d of %d have arrived", to.count(), count)
		}
	}
	report(t, label+"draining to Kafka within 128 MiB", "%.0f/s", ours(float64(count)/time.Since(began).Seconds()))
	report(t, label+"peak anonymous memory meanwhile", "%.0f MiB", ours(float64(max(peak, d.ProcValue(t, "status", "RssAnon")))/1024))
	to.consume(sent.arrive)
	sent.settle(t, count)
}
