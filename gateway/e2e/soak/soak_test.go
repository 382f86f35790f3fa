//go:build bench

package soak

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

var minutes = flag.Int("minutes", 30, "how long to run; at least 6")

func TestMain(m *testing.M) { rig.Main(m) }

// Each minute brings 30 simulated hours on a serial line, 600 files, six reloads and an outage of 20 s.
func TestMemoryDescriptorsAndDiskStayFlat(t *testing.T) {
	vhost := rig.SharedRabbit(t).NewVhost(t)
	link, pty, station := rig.NewLink(t, vhost.Rabbit.Addr), rig.NewPty(t), simulator.Station{ID: rig.Station}
	config := func(version int) string {
		return rig.AMQPSink("province", vhost.URLVia(link.Addr)) + fmt.Sprintf("window = %d\n", 8000+version) + pty.Input("aws") +
			"[input.isos]\ntype = \"files\"\ndir = \"in\"\nafter = \"delete\"\n[spool]\ndir = \"spool\"\nkeep = \"1m\"\n"
	}
	d := rig.NewDaemon(t, config(0))
	d.Mkdir("in")
	d.Start().WaitUp("aws", "isos", "province")
	var ledger rig.Ledger
	vhost.Track(&ledger)

	// The peaks of each third of the run: the first warms up, and the last must be like the second.
	var peaks [3]struct{ memory, descriptors, disk int }
	const ticks = 600 // a minute
	at, tick := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), time.NewTicker(time.Minute/ticks)
	for n := range *minutes * ticks {
		<-tick.C
		for range 3 {
			at = at.Add(time.Minute)
			for _, kind := range []string{plugins.SurfaceMinute, plugins.RadiationMinute} {
				frame := station.Frame(kind, at)
				ledger.Expect(kind, frame)
				pty.WriteLine(frame)
			}
		}
		name, body := station.File(plugins.Status, at)
		ledger.Expect(name, body)
		d.WriteFile("in/"+name, body)
		switch n % ticks {
		case 100:
			link.Set(rig.Conditions{Swallow: rig.Both})
		case 300:
			link.Heal()
			link.Reset()
		}
		if n%100 == 50 {
			d.WriteConfig(config(n / 100))
			d.MustRun("reload")
		}
		if n%50 == 0 {
			peak := &peaks[3*n/(*minutes*ticks)]
			descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", d.Pid()))
			rig.Must(t, err)
			peak.memory, peak.descriptors = max(peak.memory, d.ProcValue(t, "status", "RssAnon")), max(peak.descriptors, len(descriptors))
			peak.disk = max(peak.disk, int(d.Status().Spool.Bytes>>10))
		}
	}
	t.Logf("%+v; peaks of each third, in KiB: %+v", ledger.Settle(t), peaks)
	if was, is := peaks[1], peaks[2]; is.memory > was.memory*5/4 || is.descriptors > was.descriptors+3 || is.disk > was.disk+(17<<10) {
		t.Fatal("something grows")
	}
}
