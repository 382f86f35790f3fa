//go:build servers

package receiver

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// submitFrames hands a station n of its own frames.
func submitFrames(d *rig.Daemon, first, n int) {
	var frames []byte
	for i := range n {
		frames = append(append(frames, rig.Frame(rig.Station, first+i)...), "\r\n"...)
	}
	d.MustRun("submit", "--format", "cma", d.WriteFile("capture.txt", frames))
}

// cutOff returns a station whose link is down, and the export of the n bulletins that it owes.
func cutOff(t *testing.T, v *rig.Vhost, n int) (station *rig.Daemon, link *rig.Link, stick string) {
	t.Helper()
	link = rig.NewLink(t, v.Rabbit.Addr)
	link.Set(rig.Conditions{Refuse: true})
	station = rig.NewDaemon(t, rig.AMQPSink("province", v.URLVia(link.Addr))+"retry = \"200ms\"\n").Start()
	submitFrames(station, 10, n)
	station.MustRun("export", "--owed", "--output", "stick.jsonl")
	return station, link, station.Path("stick.jsonl")
}

func expect(t *testing.T, r rig.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if r.Code != code || !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Errorf("want exit status %d and %q, got %+v", code, text, r)
		}
	}
}

func TestACarriedExportIsArchivedOnceThoughTheLinkReturns(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	station, link, stick := cutOff(t, v, 30)
	d := newReceiver(t, v, "list = \"stations.csv\"\n")
	d.WriteFile("stations.csv", []byte("station,province\n57494,BCWH\n"))
	d.Start().WaitUp()
	expect(t, d.Run("submit", stick), 0, "30 accepted")
	if waitArchived(t, d, 30); !d.Status().Alarmed("stations-silent") {
		t.Error("a station that is still cut off no longer counts as silent")
	}
	expect(t, d.Run("submit", stick), 0, "30 already here")
	expect(t, d.Run("submit", d.WriteFile("note.txt", []byte("a note"))), 1, "takes only exports")

	link.Heal()
	submitFrames(station, 40, 1)
	if lines := waitArchived(t, d, 31); len(lines) != 31 || d.Status().Input("stations").Repeats != 30 {
		t.Errorf("the archive has %d lines, and the input %+v", len(lines), d.Status().Input("stations"))
	}
}

func TestSubmitSaysWhenTheBrokerRefusesANeighboursExport(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	_, _, stick := cutOff(t, v, 30)
	v.AddUser("57461", "secret")
	v.PermitKeys("57461", `^R\.OBS\.BCWH\.N\.57461\.`)
	sink := strings.NewReplacer(`username = "guest"`, `username = "57461"`, `password = "guest"`, `password = "secret"`).Replace(rig.AMQPSink("province", v.URL()))
	neighbour := rig.NewDaemon(t, "[station]\nid = \"57461\"\nprovince = \"BCWH\"\n"+sink).Start().WaitUp()
	for _, receipt := range []string{"30 accepted", "0 accepted"} {
		expect(t, neighbour.Run("submit", stick), 1, receipt, "sink province is refusing", "topic permissions forbid", "drop nothing")
	}

	v.Unbind("#")
	unbound := rig.NewDaemon(t, rig.AMQPSink("province", v.URL())).Start().WaitUp()
	expect(t, unbound.Run("submit", stick), 1, "sink province is refusing bulletins, which stay owed")
}

func TestDropGivesUpOnlyWhatAnExportHolds(t *testing.T) {
	t.Parallel()
	station, _, stick := cutOff(t, rig.SharedRabbit(t).NewVhost(t), 30)
	submitFrames(station, 0, 5) // These are older, as backfilled minutes are.
	whole, err := os.ReadFile(stick)
	rig.Must(t, err)
	damaged := station.WriteFile("damaged.jsonl", bytes.Replace(whole, []byte(`"body":"B`), []byte(`"body":"b`), 1))
	expect(t, station.Run("drop", "--owed", "--yes", "--exported", damaged), 1, "nothing was dropped", "lacks 1 of these")
	expect(t, station.Run("drop", "--owed", "--yes", "--exported", stick), 0, "Dropped 30 bulletins")
	if owed := station.Status().Sink("province").Backlog; owed != 5 {
		t.Errorf("%d are still owed, of the 5 that came after the export", owed)
	}
}
