//go:build servers

package receiver

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/network"
)

func TestAListedStationThatWasNeverHeardCountsAgainstItsProvince(t *testing.T) {
	t.Parallel()
	d := newReceiver(t, rig.SharedRabbit(t).NewVhost(t), "list = 'stations.csv'\n")
	d.WriteFile("stations.csv", []byte("station,province,kinds\n57001,BCWH,status=1s\n"))
	d.Start().WaitUp()
	zone := fmt.Sprintf("%+03d:00", 12-time.Now().UTC().Hour()) // It is about noon there.
	missing := func() int64 {
		var r network.Report
		rig.Must(t, json.Unmarshal([]byte(d.MustRun("report", "--json", "--kind", "status", "--timezone", zone)), &r))
		return r.Total.Unknown
	}
	rig.Eventually(t, "five missing slots", func() bool { return missing() >= 5 })
	time.Sleep(2 * time.Second) // The last second before a stop counts as downtime, and must not join that of the start.
	if d.Stop(); missing() == 0 {
		t.Error("with the daemon stopped, no slot is missing")
	}
	if table := d.MustRun("report", "--timezone", zone); !strings.Contains(table, " 0.00%") {
		t.Errorf("the province has no rate:\n%s", table)
	}
}

func TestCheckAsksForNoCommandQueueAtAReceiver(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d := newReceiver(t, v, rig.AMQPSink("consumers", v.URL()))
	if out := d.MustRun("check", "--live"); !strings.Contains(out, "logged in to RabbitMQ") || strings.Contains(out, "no queue") {
		t.Errorf("check says:\n%s", out)
	}
}
