//go:build servers

package receiver

import (
	"errors"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func repairWorksThroughKafka(t *testing.T, k *rig.Kafka) {
	for _, topic := range []string{"repaired", "repaired.bundles"} {
		k.CreateTopic(t, topic, 3)
	}
	const commands = "command_topic = 'repairs'\n"
	config := rig.NoStation + strings.Replace(rig.KafkaInput("repaired", k.Addr, "repaired"), `"repaired"]`, `"repaired", "repaired.bundles"]`, 1) + commands
	receiver, line := rig.NewDaemon(t, config+archive).Start(), rig.NewPty(t)
	start, day := recentHour()
	station := rig.NewDaemon(t, line.Input("aws")+"max_drift = '0'\n"+rig.KafkaSink("repaired", k.Addr, "repaired")+commands+"commands = true\nreport = '1s'\nbundle = true\n").Start().WaitUp("aws")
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
	ends, err := k.Admin().ListEndOffsets(t.Context(), "repaired.bundles")
	rig.Must(t, err)
	deleted, err := k.Admin().DeleteRecords(t.Context(), ends.Offsets()) // as retention does
	rig.Must(t, errors.Join(err, deleted.Error()))
	play(20, 30)
	receiver.Start()
	waitMissing := func(want string) {
		t.Helper()
		rig.Eventually(t, want, func() bool { return missingIn(t, receiver, start, day) == want })
	}
	waitMissing("10-12 never_observed, 13-19 lost")

	receiver.WriteConfig(config + "repair = true\n" + archive)
	expect(t, receiver.Run("check", "--live"), 1, "topic repairs does not exist")
	receiver.MustRun("reload")
	receiver.WaitStatus("an alarm", func(s rig.Status) bool { return s.Alarmed("cannot ask for lost bulletins") })
	k.CreateTopic(t, "repairs", 2)
	waitMissing("10-12 never_observed")
	receiver.WaitStatus("its end", func(s rig.Status) bool { return !s.Alarmed("cannot ask for lost bulletins") })
	rig.Eventually(t, "each bulletin in the archive once", func() bool { return countOf(receiver, plugins.SurfaceMinute) == 27 })
}

func bundlesSurviveKills(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "killed", 1)
	k.CreateTopic(t, "killed.bundles", 3)
	station := rig.NewDaemon(t, rig.KafkaSink("up", k.Addr, "killed")+"bundle = true\n").Start()
	receiver := rig.NewDaemon(t, rig.NoStation+rig.KafkaInput("killed", k.Addr, "killed.bundles")+archive).Start()
	const rounds, each = 4, 300
	for round := range rounds {
		submitFrames(station, round*each, each)
		station.Kill()
		station.Start()
		waitArchived(t, receiver, round*each+1)
		receiver.Kill() // Its group's position is saved only once a second, so bundles come again.
		receiver.Start()
	}
	submitFrames(station, rounds*each, 1) // It follows every repeat.
	var lines []rig.Envelope
	rig.Eventually(t, "the last bulletin", func() bool {
		lines = receiver.Archived("archive")
		return strings.Contains(lines[len(lines)-1]["body"], strings.TrimSpace(string(rig.Frame(rig.Station, rounds*each))))
	})
	for i, line := range lines {
		if want := rig.FirstFrame.Add(time.Duration(i) * time.Minute).UTC().Format(time.DateTime); line["OBSTime"] != want {
			t.Fatalf("line %d of %d is of %s, not of %s", i, len(lines), line["OBSTime"], want)
		}
	}
}
