//go:build servers

package receiver

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/network"
)

func TestATypoInTheListLosesNothing(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d := newReceiver(t, v, "list = \"stations.csv\"\n")
	d.WriteFile("stations.csv", []byte("station,province\n57494,BEPK\n54511,BEPK\n"))
	d.Start()
	start, day := recentHour()
	send := func(e rig.Envelope) rig.Envelope {
		v.Publish(rig.Exchange, e.Key(), e.Table(), "21.5")
		return e
	}
	minute := func(station string, n int) rig.Envelope {
		return rig.NewEnvelope("BCWH", station, start.Add(time.Duration(n)*time.Minute), []byte("21.5"))
	}
	first, second, third := send(minute("57494", 1)), send(minute("57494", 2)), minute("57494", 3)
	third["UUID"] = second["UUID"] // Another maker's sender may do that.
	send(third)
	send(minute("54511", 1)) // The list is right about this one.
	d.WaitStatus("all to be held", func(s rig.Status) bool { return s.Spool.Held == 4 })
	expect(t, d.Run("resend", "--held"), 0, "Queued 0", "Still held: 4 bulletins whose station the list has in another province")
	d.Run("drop", "--damaged", "--yes")

	d.WriteFile("stations.csv", []byte("station,province\n57494,BCWH\n54511,BEPK\n"))
	d.MustRun("reload")
	send(first) // The station sends one again before the release, and one after it.
	waitArchived(t, d, 1)
	expect(t, d.Run("resend", "--held"), 0, "Still held: 1 bulletin ")
	var r network.Report
	rig.Must(t, json.Unmarshal([]byte(d.MustRun(append(day, "--json")...)), &r))
	if r.Total.Arrived != 3 {
		t.Errorf("the network's figures are %+v", r.Total)
	}
	send(second)
	send(minute("57494", 4))
	got := map[string]int{}
	for _, line := range waitArchived(t, d, 4) {
		got[line["IIIII"]+line["OBSTime"][13:16]+line["aux.damaged"]]++
	}
	if want := map[string]int{"57494:01": 1, "57494:02": 1, "57494:03": 1, "57494:04": 1}; !maps.Equal(got, want) {
		t.Errorf("the archive has %v", got)
	}
}
