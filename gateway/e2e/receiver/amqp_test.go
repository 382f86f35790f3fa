//go:build servers

package receiver

import (
	"maps"
	"math/rand/v2"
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
	receiver.WaitStatus("all to be counted", func(s rig.Status) bool { return s.Drained() && s.Input("stations").Accepted == n })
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

func TestRepeatsGoByUUIDAndByDataIDAcrossARestart(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d, noon := newReceiver(t, v, "").Start(), time.Now().Truncate(time.Hour)
	send := func(e rig.Envelope) { v.Publish(rig.Exchange, e.Key(), e.Table(), "21.5") }
	first := rig.NewEnvelope("BCWH", "57494", noon, []byte("21.5"))
	send(first)
	waitArchived(t, d, 1)
	d.Stop()
	send(first)
	send(rig.NewEnvelope("BCWH", "57494", noon, []byte("21.5"))) // as from a PC that was replaced

	// Another maker's sender may give numbers and times their own types.
	other := rig.NewEnvelope("BCWH", "57461", noon, []byte("21.5"))
	table := other.Table()
	table["Length"], table["Priority"], table["OBSTime"], table["DataID"], table["BBB"] = int32(4), int64(5), noon, []byte(first["DataID"]), nil
	v.Publish(rig.Exchange, other.Key(), table, "21.5")
	lines := waitArchived(t, d.Start(), 2)
	if in := d.Status().Input("stations"); len(lines) != 2 || lines[1]["OBSTime"] != other["OBSTime"] || in.Repeats != 2 || in.Held != 0 {
		t.Errorf("the input has %+v, and the archive %v", in, lines)
	}
}

func TestAReceiverSaysWhyItCannotReadAndHealsByItself(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	d := rig.NewDaemon(t, strings.Replace(rig.AMQPInput("stations", v.URL()), "urls = [", `urls = ["`+v.URLVia(rig.Loopback(rig.FreePort()))+`", `, 1)+rig.NoStation+archive)
	d.Start().WaitUp()
	v.DeleteQueue(rig.Queue)
	d.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("correct its name, or have the centre declare it") })
	if r := d.Run("status"); r.Code != 2 || !strings.HasPrefix(r.Stdout, "CRITICAL: receiver") {
		t.Errorf("%+v", r)
	}
	v.Declare(rig.Exchange, rig.Queue, "#", nil)
	e := rig.NewEnvelope("BCWH", "57494", time.Now(), nil)
	v.Publish(rig.Exchange, e.Key(), e.Table(), "")
	d.WaitStatus("the verdict ok", func(s rig.Status) bool { return s.Healthy })
}

func TestALiveCheckTriesTheQueueAndTakesNothing(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	v.Publish(rig.Exchange, "key", nil, "waits")
	d := newReceiver(t, v, "")
	if out := d.MustRun("check", "--live"); !strings.Contains(out, "messages waiting: 1;") || !strings.Contains(out, "good: a receiver") {
		t.Error(out)
	}
	if m := v.Collect(rig.Queue).Wait(1)[0]; m.Redelivered {
		t.Error("the check was given the message")
	}
	v.Rabbit.Eval(t, `ok = rabbit_auth_backend_internal:set_permissions(<<"guest">>, <<%q>>, <<>>, <<>>, <<>>, <<"rig">>).`, v.Name)
	if r := d.Run("check", "--live"); r.Code == 0 || !strings.Contains(r.Stderr, "read permission") {
		t.Errorf("%+v", r)
	}
	d.WriteConfig(rig.NoStation + rig.AMQPInput("stations", v.URL()) + "list = \"absent.csv\"\n" + rig.NewPty(t).Input("aws") + archive)
	if r := d.Run("check"); !strings.Contains(r.Stderr, "input.stations.list") || !strings.Contains(r.Stderr, "station.id: required") {
		t.Errorf("%+v", r)
	}
}

func TestLargeMessagesWaitAtTheBrokerWhileTheSpoolIsFull(t *testing.T) {
	t.Parallel()
	v := rig.SharedRabbit(t).NewVhost(t)
	const count, size = 48, 2 << 20
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for i := range count {
		e := rig.NewEnvelope("BCWH", "57494", time.Now().Add(time.Duration(i)*time.Minute), body)
		v.Publish(rig.Exchange, e.Key(), e.Table(), string(body))
	}
	config := rig.NoStation + rig.AMQPInput("stations", v.URL()) + "[sink.reader]\ntype = \"pull\"\n[spool]\ndir = \"spool\"\n"
	d := rig.NewDaemon(t, config+"quota = \"8MiB\"\n").Start()
	d.WaitStatus("the spool to fill", func(s rig.Status) bool { return s.Spool.Full })
	read := 0
	for before := -size; read-before >= size; time.Sleep(500 * time.Millisecond) {
		before, read = read, d.ProcValue(t, "io", "rchar")
	}
	if read > count*size*2/3 {
		t.Errorf("it has read %d MiB, with room for 8", read>>20)
	}
	d.WriteConfig(config)
	d.MustRun("reload")
	d.WaitStatus("the rest", func(s rig.Status) bool { return s.Input("stations").Accepted == count })
}
