//go:build servers && bench

package bundles

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

var (
	days    = flag.Int("days", 30, "how many days are queued for the thin link")
	minutes = flag.Int("minutes", 6, "how long a live station is watched; from 32 on, one whose status waits is watched too")
)

func TestAMonthCrossesAMegabitInFiveMinutes(t *testing.T) {
	t.Parallel()
	v := newVhost(t, rig.SharedRabbit(t))
	link := rig.NewLink(t, v.Rabbit.Addr)
	link.Set(rig.Conditions{Refuse: true})
	var ledger rig.Ledger
	track(v, &ledger)
	d := rig.NewDaemon(t, "[input.in]\ntype = \"files\"\ndir = \"in\"\nquiet = \"100ms\"\nformat = \"cma\"\n"+rig.AMQPSink("up", v.URLVia(link.Addr))+bundled)
	d.Mkdir("in")
	n := d.Start().Record("in", rig.FirstFrame, *days, func(frame []byte) { ledger.Expect("", frame) })
	link.Set(rig.Conditions{Rate: 1_000_000 / 8, Delay: 25 * time.Millisecond})
	began := time.Now()
	ledger.Settle(t)
	took := time.Since(began)
	t.Logf("%d days, %d bulletins: %.1f MB in %v, with a peak of %d MiB resident", *days, n, float64(link.Carried(rig.Up))/1e6,
		took.Round(time.Second), d.ProcValue(t, "status", "VmHWM")>>10)
}

// ipBytes returns what a gateway's only sink has cost so far, packet headers and acknowledgements included.
func ipBytes(t *testing.T, d *rig.Daemon) int {
	var status struct {
		Sinks []struct {
			Wire struct {
				Month int `json:"month_bytes"`
			}
		}
	}
	rig.Must(t, json.Unmarshal([]byte(d.Status().JSON), &status))
	return status.Sinks[0].Wire.Month
}

// TestALiveDay watches stations with TLS and commands at their real pace, and scales that to a day. No two
// bulletins share a packet, which is the dearest case.
func TestALiveDay(t *testing.T) {
	t.Parallel()
	certs := rig.NewCerts(t)
	r := rig.StartRabbit(t, rig.RabbitOptions{TLS: certs})
	settings := map[string]string{"singly": "", "compress": "compress = true\n", "bundle": "bundle = true\n"}
	if *minutes >= 32 {
		settings["bundle_wait"] = "bundle = true\nbundle_wait = { status = \"15m\" }\n"
	}
	for name, setting := range settings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			line, url := rig.NewPty(t), strings.Replace(newVhost(t, r).URLVia(r.TLSAddr), "amqp:", "amqps:", 1)
			d := rig.NewDaemon(t, line.Input("aws")+"max_drift = \"0\"\n"+rig.AMQPSink("province", url)+setting+"commands = true\n"+
				fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\n", certs.CA, certs.ClientCert, certs.ClientKey)).Start().WaitUp()
			at, sent := time.Now().Truncate(time.Hour), 0
			cost := func(minutes int, pause time.Duration, kinds ...string) int {
				before := ipBytes(t, d)
				for range minutes {
					for _, kind := range kinds {
						line.WriteLine(simulator.Station{ID: rig.Station}.Frame(kind, at))
						sent++
						time.Sleep(pause)
					}
					at = at.Add(time.Minute)
				}
				return ipBytes(t, d) - before
			}
			everyMinute, everyHour := []string{plugins.Status, plugins.SurfaceMinute, plugins.RadiationMinute}, []string{plugins.SurfaceHourly, plugins.RadiationHourly}
			cost(1, 2*time.Second, append(everyHour, everyMinute[1:]...)...) // It has then logged in for commands, and opened its channels.
			day := cost(*minutes, 20*time.Second, everyMinute...) * 1440 / *minutes
			at = at.Truncate(time.Hour).Add(time.Hour)
			day += cost(1, 2*time.Second, everyHour...) * 24
			t.Logf("%.2f MB a day", float64(day)/1e6)
			if up := d.Status().Sink("province"); up.Delivered+up.Backlog != int64(sent) || up.Backlog > 0 && name != "bundle_wait" {
				t.Errorf("of %d bulletins, the sink has %+v", sent, up)
			}
			if strings.HasPrefix(name, "bundle") && day > 5_500_000 {
				t.Error("that is over 5.5 MB")
			}
		})
	}
}
