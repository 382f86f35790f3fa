//go:build servers

package sinks

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

type lake struct{ *rig.Kafka }

func lakeSink(addr, topic string) string {
	return rig.KafkaSink("lake", addr, topic) + "retry = \"500ms\"\n"
}

func TestKafka(t *testing.T) {
	t.Parallel()
	k := lake{rig.StartKafka(t, rig.KafkaOptions{Links: 3, TLS: rig.NewCerts(t)})}
	// This one goes first and alone, as it kills the broker.
	t.Run("StreamsArriveWholeAndInOrderThroughKills", k.streamsArriveWholeAndInOrderThroughKills)
	for name, test := range map[string]func(*testing.T){
		"OversizedBulletinIsHeldAlone":             k.oversizedBulletinIsHeldAlone,
		"OutageLongerThanTheTimeoutKeepsTheOrder":  k.outageLongerThanTheTimeoutKeepsTheOrder,
		"LiveDataPassesABacklogOnAThrottledLink":   k.liveDataPassesABacklogOnAThrottledLink,
		"WrongPasswordAndMissingTopicLoseNothing":  k.wrongPasswordAndMissingTopicLoseNothing,
		"CommandsAreAnsweredOnceThroughAnyRestart": k.commandsAreAnsweredOnceThroughAnyRestart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (k lake) streamsArriveWholeAndInOrderThroughKills(t *testing.T) {
	const stations, round = 50, 20
	k.CreateTopic(t, "obs", 6)
	var ledger rig.Ledger
	link := k.Links[0]
	s := startStation(t, lakeSink(link.Addr, "obs"))
	feed := func(n int) { s.feed(expectInterleaved(&ledger, stations, n*round, round)...) }
	// With the broker's answers kept back, each kill finds records that are stored but not confirmed.
	feedUnconfirmed := func(n int) {
		s.drain()
		link.Set(rig.Conditions{Stall: rig.Down})
		before := link.Carried(rig.Up)
		feed(n)
		rig.Eventually(t, "records to be on their way", func() bool { return link.Carried(rig.Up) > before+1000 })
	}
	feed(0)
	feedUnconfirmed(1)
	k.Kill()
	link.Heal()
	link.Reset()
	feed(2)
	k.Start(t)
	feedUnconfirmed(3)
	s.Kill()
	link.Heal()
	s.start()
	feed(4)
	s.drain()

	partitions, used := map[string]int{}, map[int]bool{}
	for _, r := range k.Kcat(t, "obs") {
		if p, seen := partitions[r.Key]; seen && p != r.Partition || len(r.Headers) < 2*plugins.Fields || r.Headers[2*plugins.IIIII+1] != r.Key {
			t.Fatalf("station %s is in partitions %d and %d, with the headers %q", r.Key, p, r.Partition, r.Headers)
		}
		partitions[r.Key], used[r.Partition] = r.Partition, true
		ledger.Arrived(r.Headers[2*plugins.UUID+1], []byte(r.Payload))
	}
	rig.Must(t, ledger.Err())
	if t.Logf("%+v", ledger.Tally()); len(partitions) != stations || len(used) != 6 {
		t.Errorf("%d stations in %d partitions", len(partitions), len(used))
	}
}

func (k lake) oversizedBulletinIsHeldAlone(t *testing.T) {
	// The first is past the sink's own limit, and the second only past the topic's.
	for _, size := range []int{2 << 20, 300_000} {
		topic := fmt.Sprint("oversized", size)
		k.CreateTopic(t, topic, 6, "max.message.bytes=200000")
		var ledger rig.Ledger
		k.Track(t, topic, &ledger)
		s := startStation(t, lakeSink(rig.Loopback(rig.FreePort()), topic))
		large := make([]byte, size)
		rand.Read(large)
		s.expect(&ledger, "minutes", minutes(0, 500)...)
		s.MustRun("submit", s.WriteFile("Z_SURF_I_57494_20200101082000_O_AWS-MM_FTM.BIN", large))
		s.expect(&ledger, "minutes", minutes(500, 499)...)
		s.WriteConfig(feedInput("feed") + lakeSink(k.Addr, topic))
		s.MustRun("reload")
		ledger.Settle(t)
		if st, held := s.drain(), s.MustRun("list", "--held"); st.Spool.Held != 1 || !strings.Contains(held, "large") {
			t.Errorf("%d are held:\n%s", st.Spool.Held, held)
		}
	}
}

func (k lake) outageLongerThanTheTimeoutKeepsTheOrder(t *testing.T) {
	k.CreateTopic(t, "outage", 6)
	var ledger rig.Ledger
	k.Track(t, "outage", &ledger)
	link := k.Links[1]
	s := startStation(t, lakeSink(link.Addr, "outage")+"timeout = \"2s\"\n")
	for round, way := range []rig.Direction{rig.Down, rig.Both} {
		s.feed(expectInterleaved(&ledger, 10, round*100, 50)...)
		s.drain()
		link.Set(rig.Conditions{Swallow: way})
		s.feed(expectInterleaved(&ledger, 10, round*100+50, 50)...)
		s.WaitStatus("the sink to be given up", func(st rig.Status) bool { return !st.Sink("lake").Up })
		link.Heal()
	}
	s.drain()
	ledger.Settle(t)
}

// The backlog takes over a minute at this rate.
func (k lake) liveDataPassesABacklogOnAThrottledLink(t *testing.T) {
	k.CreateTopic(t, "throttled", 6)
	backlog, live := minutes(0, 12*24*60), minutes(12*24*60, 1)[0]
	var arrived, before atomic.Int64
	k.Consume(t, "throttled", func(r *kgo.Record) {
		if n := arrived.Add(1); bytes.Equal(r.Value, live) {
			before.Store(n)
		}
	})
	link := k.Links[2]
	link.Set(rig.Conditions{Refuse: true})
	s := startStation(t, lakeSink(link.Addr, "throttled")+"order = \"fresh-first\"\n")
	s.feed(backlog...)
	link.Set(rig.Conditions{Rate: 40_000})
	rig.Eventually(t, "the backlog to move", func() bool { return arrived.Load() > 200 })
	s.feed(live)
	rig.Eventually(t, "the live bulletin", func() bool { return before.Load() > 0 })
	link.Heal()
	rig.Eventually(t, "the rest", func() bool { return arrived.Load() > int64(len(backlog)) })
	if before.Load() > int64(len(backlog)/2) {
		t.Errorf("it came after %d of %d", before.Load(), len(backlog))
	}
}

func (k lake) wrongPasswordAndMissingTopicLoseNothing(t *testing.T) {
	var ledger rig.Ledger
	s := newStation(t, lakeSink(k.SASLAddr, "later")+fmt.Sprintf("username = %q\npassword_file = \"password\"\n", rig.KafkaUser))
	s.WriteFile("password", []byte("hunter2\n"))
	s.start().expect(&ledger, "minutes", minutes(0, 100)...)
	check := func(problem string) {
		st, live := s.waitAlarm(problem), s.Run("check", "--live")
		if st.Spool.Held > 0 || st.Sink("lake").Backlog != 100 || live.Code == 0 || !strings.Contains(live.Stdout+live.Stderr, problem) {
			t.Errorf("%s: check says %+v, and status %s", problem, live, st.JSON)
		}
		if shown := st.JSON + s.Log() + live.Stdout + live.Stderr; strings.Contains(shown, "hunter2") || strings.Contains(shown, rig.KafkaPassword) {
			t.Errorf("a password shows in:\n%s", shown)
		}
	}
	check("password")
	s.WriteFile("password", []byte(rig.KafkaPassword+"\r\n")) // which needs no reload
	check("topic later does not exist")
	k.CreateTopic(t, "later", 6)
	k.Track(t, "later", &ledger)
	ledger.Settle(t)
	s.WaitStatus("the alarms to clear", func(st rig.Status) bool { return !st.Alarmed("lake") })
}

func (k lake) commandsAreAnsweredOnceThroughAnyRestart(t *testing.T) {
	k.CreateTopic(t, "results", 1)
	s := startStation(t, lakeSink(k.Addr, "results")+"commands = true\n")
	s.waitAlarm("topic obs-ctl does not exist")
	k.CreateTopic(t, "obs-ctl", 6)
	var want []string
	for i, restart := range []func(){func() {}, s.crash, func() { s.Stop(); s.start() }} {
		restart()
		want = append(want, fmt.Sprintf("00000000-0000-4000-8000-%012d", i))
		k.Produce(t, "obs-ctl", "58342", "@ping", "UUID", "for-another-station")
		k.Produce(t, "obs-ctl", rig.Station, "@ping", "UUID", want[i])
		var got []string
		rig.Eventually(t, "the result", func() bool {
			got = nil
			uuids := map[string]bool{}
			for _, r := range k.Kcat(t, "results") {
				if id := r.Headers[2*plugins.UUID+1]; !uuids[id] {
					uuids[id], got = true, append(got, r.Headers[2*plugins.DataID+1])
				}
			}
			return len(got) > i
		})
		if !slices.Equal(got, want) {
			t.Fatalf("results for %q, want %q", got, want)
		}
	}
}
