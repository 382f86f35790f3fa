//go:build servers

package commands

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func TestACommandFromTheNationalBrokerReachesOneDeviceAndIsAnswered(t *testing.T) {
	t.Parallel()
	r, neighbour := newRemote(t).listen(), newRemote(t).listen()
	r.Start()
	neighbour.Start()
	r.ask("READDATA").is(t, "done", "BG,"+r.id)
	r.ask(setClock).is(t, "done", "<T>")
	neighbour.ask("@ping").is(t, "done", "pong")
	r.wrote("READDATA", setClock)
	neighbour.wrote()
}

func TestACommandFromKafkaReachesOneDeviceAndIsAnswered(t *testing.T) {
	t.Parallel()
	kafka := rig.StartKafka(t, rig.KafkaOptions{})
	kafka.CreateTopic(t, "obs", 1)
	kafka.CreateTopic(t, "orders", 3)
	var got results
	kafka.Consume(t, "obs", func(record *kgo.Record) {
		h := map[string]string{}
		for _, header := range record.Headers {
			h[header.Key] = string(header.Value)
		}
		got.add(result{h["UUID"], h["DataID"], h["TaskState"], h["Type"], h["IIIII"], string(record.Value)})
	})
	s := newStation(t, rig.Station, rig.KafkaSink("lake", kafka.Addr, "obs")+"commands = true\ncommand_topic = \"orders\"\n")
	kafka.Produce(t, "orders", "54511", "ID", "UUID", "for another")
	kafka.Produce(t, "orders", rig.Station, setClock, "UUID", "set", "SendTime", stamp(time.Now()))
	s.Start()
	got.of(t, "set").is(t, "done", "<T>")
	s.Kill()
	s.Start()
	kafka.Produce(t, "orders", rig.Station, "QZ", "UUID", "read")
	got.of(t, "read").is(t, "done", "<57494>")
	got.of(t, "set").is(t, "done", "<T>")
	s.wrote(setClock, "QZ")
}

func TestAChangeThatWaitedOutAnOutageExpires(t *testing.T) {
	t.Parallel()
	r := newRemote(t).listen()
	r.Start().WaitUp()
	r.link.Set(rig.Conditions{Refuse: true})
	r.link.Reset()
	stale, patient := r.send(setClock, "lifeCycle", "1"), r.send("QZ")
	time.Sleep(1100 * time.Millisecond)
	r.link.Heal()
	r.of(t, stale).is(t, "expired", "valid for 1s")
	r.of(t, patient).is(t, "done", r.id)
	r.wrote("QZ")
}

func TestWhatIsNotPermittedIsRefusedAndNeverReachesTheLine(t *testing.T) {
	t.Parallel()
	r := newRemote(t).listen()
	r.Start()
	r.ask("SETCOM,1200,8,N,1").is(t, "refused", "SETCOM is not in the allow list")
	r.ask("RESTORE").is(t, "refused", "RESTORE is not in the allow list")
	r.ask("DATETIME,"+strings.Repeat("1", 1<<20)).is(t, "refused", "1024 bytes")
	r.ask("READDATA", "IIIII", "54511").is(t, "refused", "for station 54511")
	r.ask("READDATA\r\nRESTORE").is(t, "refused", "line break")
	r.ask(setClock, "SendTime", "").is(t, "refused", "needs a SendTime")
	r.ask(setClock, "SendTime", stamp(time.Now().AddDate(57, 0, 0))).is(t, "refused", "ahead of this PC's clock")

	province, wrongKey := network(t).Vhost(t, rig.Province), "R.OBS_CTL.BCWH.N.59999.CMD"
	province.Declare(rig.CommandExchange, "Q.OBS_CTL.BCWH."+r.id, wrongKey, nil)
	province.Publish(rig.CommandExchange, wrongKey, map[string]any{"UUID": "astray"}, "READDATA")
	r.of(t, "astray").is(t, "refused", "for station 59999")

	r.ask("QZ").is(t, "done", r.id)
	r.wrote("QZ")
}

func TestAKillAfterTheWriteGivesUnknownAndOneBeforeItLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRemote(t).listen()
	r.edit(`poll = "0"`, "poll = \"0\"\nreply_timeout = \"1m\"")
	r.device.SetFaults(simulator.Faults{Mute: true})
	r.Start()
	caught, waiting := r.send(setClock), r.send("ID")
	rig.Eventually(t, "one to be written, and the other journalled", func() bool {
		return slices.Contains(r.device.Commands(), setClock) && strings.Contains(r.MustRun("list", "--commands"), "waiting")
	})
	r.Kill()
	r.device.SetFaults(simulator.Faults{})
	r.send(setClock, "UUID", caught)
	r.send("ID", "UUID", waiting)
	r.Start()
	r.ask("@ping").is(t, "done", "pong")
	r.of(t, caught).is(t, "unknown", "not run again")
	r.of(t, waiting).is(t, "done", "")
	r.wrote(setClock, "ID")
}

func TestCommandsAreAnsweredAfterABrokenConnectionAndANewQueue(t *testing.T) {
	t.Parallel()
	r := newRemote(t).listen()
	r.Start()
	r.ask("QZ").is(t, "done", r.id)
	r.link.Reset()
	r.ask("ID").is(t, "done", "")

	province, queue := network(t).Vhost(t, rig.Province), "Q.OBS_CTL.BCWH."+r.id
	province.DeleteQueue(queue)
	r.WaitStatus("an alarm", func(s rig.Status) bool { return s.Alarmed(queue) })
	province.Declare(rig.CommandExchange, queue, r.key(), nil)
	r.ask("DI").is(t, "done", "")
	r.WaitStatus("the alarm to clear", func(s rig.Status) bool { return !s.Alarmed(queue) })
	r.wrote("QZ", "ID", "DI")
}
