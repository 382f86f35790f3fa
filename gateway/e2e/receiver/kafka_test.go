//go:build servers

package receiver

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
)

func TestWithKafka(t *testing.T) {
	t.Parallel()
	k := rig.StartKafka(t, rig.KafkaOptions{Links: 1})
	for name, test := range map[string]func(*testing.T, *rig.Kafka){
		"envelopes pass unchanged, and a restart goes on where it was": envelopesPassThroughKafka,
		"a bridge from RabbitMQ keeps each station's order":            aBridgeKeepsEachStationsOrder,
		"two receivers in a group share the stations":                  aGroupSharesTheStations,
		"a command goes down to a station":                             aCommandGoesDownThroughKafka,
		"a missing topic and a dead link are named":                    kafkaFaultsAreNamed,
		"the ledger tells what was lost, and repair gets it back":      repairWorksThroughKafka,
		"bundles arrive once, though both ends are killed":             bundlesSurviveKills,
		"records that were deleted unread raise an alarm":              deletedRecordsAreCounted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

func recordOf(topic string, e rig.Envelope, body []byte) *kgo.Record {
	record := &kgo.Record{Topic: topic, Key: []byte(e["IIIII"]), Value: body}
	for name, value := range e {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return record
}

func envelopesPassThroughKafka(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "plain", 3)
	k.CreateTopic(t, "added", 1)
	k.Produce(t, "plain", rig.Station, "a bare record")
	k.Produce(t, "added", rig.Station, "another")
	mislabelled := recordOf("plain", rig.NewEnvelope("BCWH", "57461", time.Now(), nil), nil)
	mislabelled.Key = []byte(rig.Station)
	rig.Must(t, k.Client(t).ProduceSync(t.Context(), mislabelled).FirstErr())
	station := rig.NewDaemon(t, rig.KafkaSink("lake", k.Addr, "plain")+archive).Start()
	config := rig.NoStation + rig.KafkaInput("stations", k.Addr, "plain") + archive
	d := rig.NewDaemon(t, config)
	expect(t, d.Run("check", "--live"), 0, "topic plain has 3 partitions", "of group stationgate.stations")
	submitFrames(station, 0, 10)
	waitArchived(t, d.Start(), 10)
	d.Stop()

	submitFrames(station, 10, 10)
	d.WriteConfig(strings.Replace(config, `"plain"`, `"plain", "added"`, 1))
	sent, got := waitArchived(t, station, 20), waitArchived(t, d.Start(), 20)
	for i := range sent {
		sameEnvelope(t, got[i], sent[i])
	}
	s := d.WaitStatus("the added topic to be read", func(s rig.Status) bool { return s.Spool.Held == 3 })
	if in := s.Input("stations"); in.Accepted != 10 || in.Repeats != 0 {
		t.Errorf("after a clean stop it read %+v", in)
	}
	expect(t, d.Run("list", "--held"), 0, "has no envelope", "names station 57461")
}

// numbered returns the nth bulletin of a network of so many stations, which each send one a minute.
func numbered(n, stations int, start time.Time) (e rig.Envelope, body []byte) {
	station := fmt.Sprint(50000 + n%stations)
	body = rig.Frame(station, n/stations)
	return rig.NewEnvelope(rig.Province, station, start.Add(time.Duration(n/stations)*time.Minute), body), body
}

func aBridgeKeepsEachStationsOrder(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "bridged", 3)
	v, ledger := rig.SharedRabbit(t).NewVhost(t), new(rig.Ledger)
	k.Track(t, "bridged", ledger)
	d := rig.NewDaemon(t, rig.NoStation+rig.AMQPInput("stations", v.URL())+rig.KafkaSink("lake", k.Addr, "bridged")).Start()
	publish, start := amqpPublisher(t, v), time.Now()
	for round := range 3 {
		publish(600, func(i int) (rig.Envelope, []byte) {
			e, body := numbered(600*round+i, 20, start)
			ledger.Expect(e["IIIII"], body)
			return e, body
		})
		d.Kill()
		d.Start()
	}
	ledger.Settle(t)
}

func aGroupSharesTheStations(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "shared", 4)
	config := rig.NoStation + rig.KafkaInput("stations", k.Addr, "shared") + "group = \"pair\"\n" + archive
	a, b := rig.NewDaemon(t, config).Start(), rig.NewDaemon(t, config).Start()
	rig.Eventually(t, "each to have two partitions", func() bool {
		groups, err := k.Admin().DescribeGroups(t.Context(), "pair")
		settled := err == nil && groups["pair"].State == "Stable" && len(groups["pair"].Members) == 2
		for _, member := range groups["pair"].Members {
			given, ok := member.Assigned.AsConsumer()
			settled = settled && ok && len(given.Topics) == 1 && len(given.Topics[0].Partitions) == 2
		}
		return settled
	})
	const n = 200
	start := time.Now()
	kafkaPublisher(t, k, "shared")(n, func(i int) (rig.Envelope, []byte) { return numbered(i, 40, start) })
	rig.Eventually(t, "both archives", func() bool { return len(a.Archived("archive"))+len(b.Archived("archive")) >= n })
	if inA, inB := len(a.Archived("archive")), len(b.Archived("archive")); inA == 0 || inB == 0 || inA+inB != n {
		t.Errorf("one has %d and the other %d, of %d", inA, inB, n)
	}
}

func kafkaFaultsAreNamed(t *testing.T, k *rig.Kafka) {
	link := k.Links[0]
	d := rig.NewDaemon(t, rig.NoStation+rig.KafkaInput("late", link.Addr, "late")+archive).Start()
	expect(t, d.Run("check", "--live"), 1, "topic late does not exist")
	d.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("topic late does not exist") })
	k.CreateTopic(t, "late", 1)
	publish, start := kafkaPublisher(t, k, "late"), time.Now()
	publish(1, func(int) (rig.Envelope, []byte) { return numbered(0, 1, start) })
	d.WaitStatus("the verdict ok", func(s rig.Status) bool { return s.Healthy })
	link.Set(rig.Conditions{Swallow: rig.Up}) // The fetch that is under way is answered, and its position is never saved.
	publish(1, func(int) (rig.Envelope, []byte) { return numbered(1, 1, start) })
	d.WaitStatus("the input to be down", func(s rig.Status) bool { return s.Alarmed("input late down") })
	link.Heal()
	link.Reset()
	publish(1, func(int) (rig.Envelope, []byte) { return numbered(2, 1, start) })
	waitArchived(t, d, 3)
}

func deletedRecordsAreCounted(t *testing.T, k *rig.Kafka) {
	k.CreateTopic(t, "brief", 1)
	publish, start, end := kafkaPublisher(t, k, "brief"), time.Now(), 0
	// Each call adds n records, and deletes the oldest of them with all before, as retention does.
	addAndDelete := func(n, deleted int) {
		publish(n, func(i int) (rig.Envelope, []byte) { return numbered(end+i, 1, start) })
		var upTo kadm.Offsets
		upTo.AddOffset("brief", 0, int64(end+deleted), -1)
		results, err := k.Admin().DeleteRecords(t.Context(), upTo)
		rig.Must(t, errors.Join(err, results.Error()))
		end += n
	}
	d := rig.NewDaemon(t, rig.NoStation+rig.KafkaInput("brief", k.Addr, "brief")+archive)
	for i, deleted := range []int{2, 0} { // What went before the group began, and what it has read, is no loss.
		addAndDelete(deleted+3, deleted)
		if waitArchived(t, d.Start(), 3*(i+1)); d.Status().Alarmed("messages lost") {
			t.Errorf("a false alarm: %+v", d.Status())
		}
		d.Stop()
	}
	addAndDelete(10, 7)
	d.Start().WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("7 messages lost: the broker deleted them") })
	d.MustRun("acknowledge")
	d.Stop()

	// Kafka forgets a group that has been away for long.
	_, err := k.Admin().LeaveGroup(t.Context(), kadm.LeaveGroup("stationgate.brief").InstanceIDs(instanceOf(t, k, "stationgate.brief")))
	rig.Must(t, err)
	forgotten, err := k.Admin().DeleteGroup(t.Context(), "stationgate.brief")
	rig.Must(t, errors.Join(err, forgotten.Err))
	addAndDelete(5, 4)
	d.Start().WaitStatus("the second alarm", func(s rig.Status) bool { return s.Alarmed("4 messages lost") })
}

func instanceOf(t *testing.T, k *rig.Kafka, group string) string {
	groups, err := k.Admin().DescribeGroups(t.Context(), group)
	if err != nil || len(groups[group].Members) != 1 {
		t.Fatal(groups, err)
	}
	return *groups[group].Members[0].InstanceID
}
