//go:build servers

package receiver

import (
	"maps"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

const archive = "\n[sink.archive]\ntype = \"file\"\nformat = \"jsonl\"\ndir = \"archive\"\n"

// newReceiver starts nothing. The settings follow those of its input, which is named stations.
func newReceiver(t *testing.T, v *rig.Vhost, settings string) *rig.Daemon {
	t.Helper()
	return rig.NewDaemon(t, rig.NoStation+rig.AMQPInput("stations", v.URL())+settings+archive)
}

func waitArchived(t *testing.T, d *rig.Daemon, n int) (lines []rig.Envelope) {
	t.Helper()
	rig.Eventually(t, "the archive to fill", func() bool { lines = d.Archived("archive"); return len(lines) >= n })
	return lines
}

// sameEnvelope compares all but what belongs to one hop.
func sameEnvelope(t *testing.T, got, want rig.Envelope) {
	t.Helper()
	got, want = maps.Clone(got), maps.Clone(want)
	for _, name := range []string{"MQ_SendTime", "input"} {
		delete(got, name)
		delete(want, name)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the envelope changed on its way:\n got %v\nwant %v", got, want)
	}
}

func TestEnvelopesPassUnchangedFromAStationToTheArchive(t *testing.T) {
	t.Parallel()
	v, line := rig.SharedRabbit(t).NewVhost(t), rig.NewPty(t)
	receiver := newReceiver(t, v, "").Start()
	station := rig.NewDaemon(t, line.Input("aws")+"aux = { mast = \"north\" }\n"+rig.AMQPSink("province", v.URL())+"compress = true\n"+archive).Start().WaitUp()
	const n = 20
	for i := range n {
		line.WriteLine(rig.Frame(rig.Station, i))
	}
	sent, got := waitArchived(t, station, n), waitArchived(t, receiver, n)
	for i := range sent {
		sameEnvelope(t, got[i], sent[i])
	}
	receiver.WaitStatus("the verdict ok", func(s rig.Status) bool { return s.Healthy && s.Input("stations").Accepted == n })
	if receiver.Stop(); v.Depth(rig.Queue) != 0 {
		t.Error("messages were left unacknowledged")
	}
}

func TestWhatIsWrongIsHeldAndBlocksNothing(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d := newReceiver(t, v, "list = \"stations.csv\"\n")
	d.WriteFile("stations.csv", []byte("station,province\n57494,BCWH\n54511,BEPK\n"))
	d.Start()
	of := func(province, station string) rig.Envelope {
		return rig.NewEnvelope(province, station, time.Now(), []byte("body"))
	}
	good := of("BCWH", "57494")
	v.Publish(rig.Exchange, good.Key(), nil, "a bare message")
	v.Publish(rig.Exchange, good.Key(), good.Table(), "bodY")
	v.Publish(rig.Exchange, good.Key(), of("BCWH", "57461").Table(), "body")
	v.Publish(rig.Exchange, of("BCWH", "54511").Key(), of("BCWH", "54511").Table(), "body")
	v.Publish(rig.Exchange, of("BCWH", "54511").Key(), of("BEPK", "54511").Table(), "body")
	v.Publish(rig.Exchange, good.Key(), good.Table(), "body")
	if lines := waitArchived(t, d, 1); len(lines) != 1 || lines[0]["UUID"] != good["UUID"] || lines[0]["body"] != "body" {
		t.Errorf("the archive has %v", lines)
	}
	held := d.MustRun("list", "--held")
	for _, reason := range []string{"has no envelope", "its MD5 is", "names station 57461", "the list has station 54511 in BEPK", "names province BEPK"} {
		if !strings.Contains(held, reason) {
			t.Errorf("nothing is held with %q:\n%s", reason, held)
		}
	}
	if d.Stop(); v.Depth(rig.Queue) != 0 {
		t.Error("messages were left unacknowledged")
	}
}
