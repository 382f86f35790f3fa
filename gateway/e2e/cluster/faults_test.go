//go:build servers && bench

package cluster

import (
	"cmp"
	"context"
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var (
	full   = flag.Bool("full", false, "strike as often as the full run does, and not once with each fault")
	seed   = flag.Uint64("seed", 1, "decides the order and the timing of the faults, and the traffic")
	chosen = flag.String("parts", "cluster", "the parts of the fault run, with commas between them; this one is cluster")
)

var (
	stations = []string{rig.Station, "54511", "58362", "59287", "A1001"}
	kinds    = slices.Sorted(maps.Keys(bindings))
)

const (
	// Short waits let a run of minutes hold dozens of faults.
	quickSink = "retry = \"1s\"\ntimeout = \"3s\"\n"
	// A sink whose oldest bulletin stays the same for this long must have raised its alarm.
	alarmDue = 15 * time.Second
	// The alarm ends with the first answers, and the oldest bulletin's own may come this much later.
	answerLag = 2 * time.Second
)

// world is a gateway that sends all its bulletins to both clusters.
type world struct {
	*gateway
	random *rand.Rand // for strikes, which run one at a time
	kills  int
	heads  map[string]head // by sink, since the daemon last started
}

// head is the oldest bulletin that a sink is owed.
type head struct{ accepted, firstSeen, lastAlarmed time.Time }

// node is one server of a cluster.
type node interface {
	Kill()
	Freeze()
	Thaw()
}

// brokers is a cluster of either sort, with a queue or a topic for each kind.
type brokers struct {
	sink    string
	nodes   []node
	restart func()                    // starts the nodes that were killed
	lead    func(kind string, to int) // moves a kind's leaders to a node
	ledger  rig.Ledger
}

type fault struct {
	name   string
	full   int    // how often it strikes in the full run
	strike func() // breaks something and mends it
}

func TestNothingAcceptedIsLostOnClusters(t *testing.T) {
	if !slices.Contains(strings.Split(cmp.Or(*chosen, "cluster"), ","), "cluster") {
		t.Logf("-parts %s does not ask for the part cluster", *chosen)
		return
	}
	rabbits, kafkas := rig.StartRabbitCluster(t, rig.RabbitOptions{Prefix: newerRabbit(t)}), rig.StartKafkaCluster(t)
	v := rabbits.Nodes[0].EmptyVhost(t)
	rabbit := &brokers{sink: "rabbit", restart: func() { rabbits.Start(t) }, lead: func(kind string, to int) { rabbits.MoveLeader(v, kind, to) }}
	kafka := &brokers{sink: "kafka", restart: func() { kafkas.Start(t) }, lead: func(kind string, to int) { kafkas.MoveLeaders(t, kind, to) }}
	for i := range rabbits.Nodes {
		rabbit.nodes, kafka.nodes = append(rabbit.nodes, rabbits.Nodes[i]), append(kafka.nodes, kafkas.Nodes[i])
	}
	for _, kind := range kinds {
		v.DeclareQuorum(kind, bindings[kind], 3)
		kafkas.Nodes[0].CreateTopic(t, kind, 3, "min.insync.replicas=2")
	}
	w := &world{random: rand.New(rand.NewPCG(*seed, 0)), heads: map[string]head{}}
	w.gateway = startGateway(t, rabbits.Sink("rabbit", v)+quickSink+"heartbeat = \"3s\"\n"+kafkas.Sink("kafka", "{kind}")+quickSink)

	stopTraffic := w.startTraffic(&rabbit.ledger, &kafka.ledger)
	t.Logf("seed %d, RabbitMQ %s", *seed, rabbits.Nodes[0].Eval(t, "rabbit_misc:version()."))
	w.strike(slices.Concat(w.faults(rabbit), w.faults(kafka), []fault{{"daemon killed", 12, func() {
		w.flow(500 * time.Millisecond)
		w.crash()
	}}}))
	stopTraffic()

	// The queues are read only now. A consumer that lived through the faults could itself get them out of order.
	for _, kind := range kinds {
		v.TrackQueue(kind, &rabbit.ledger)
		kafkas.Nodes[0].Track(t, kind, &kafka.ledger)
	}
	for _, b := range []*brokers{rabbit, kafka} {
		t.Logf("sink %s: %+v", b.sink, b.ledger.Settle(t))
	}
	w.waitHealed()
	w.Stop()
}

// newerRabbit returns the installation of RabbitMQ that the run uses.
func newerRabbit(t *testing.T) string {
	t.Helper()
	prefix := cmp.Or(os.Getenv("STATIONGATE_RABBITMQ"), filepath.Join(rig.Root(), ".cache", "rabbitmq-4.2"))
	if _, err := os.Stat(filepath.Join(prefix, "lib", "rabbitmq")); err != nil {
		t.Fatalf("this run needs RabbitMQ 4.2: run `.ci/install clusters`, or set STATIONGATE_RABBITMQ: %v", err)
	}
	return prefix
}

// faults returns what a cluster can suffer.
func (w *world) faults(b *brokers) []fault {
	// pick returns so many nodes. The first leads a kind, so that its loss forces an election.
	pick := func(count int, fail func(node)) (picked []node) {
		order := w.random.Perm(len(b.nodes))[:count]
		b.lead(kinds[w.random.IntN(len(kinds))], order[0])
		for _, i := range order {
			fail(b.nodes[i])
			picked = append(picked, b.nodes[i])
		}
		return picked
	}
	thaw := func(nodes []node) {
		for _, n := range nodes {
			n.Thaw()
		}
	}
	return []fault{
		{b.sink + " leaders moved", 6, func() {
			for _, kind := range kinds {
				b.lead(kind, w.random.IntN(len(b.nodes)))
			}
		}},
		{b.sink + " node killed", 2, func() {
			pick(1, node.Kill)
			w.suffer(time.Second)
			w.catchUp("while one node is dead")
			w.restart(b)
		}},
		{b.sink + " node frozen", 2, func() {
			defer thaw(pick(1, node.Freeze))
			w.suffer(8 * time.Second)
		}},
		{b.sink + " two nodes killed", 2, func() {
			pick(2, node.Kill)
			w.withoutQuorum(b.sink)
			w.restart(b)
		}},
		{b.sink + " two nodes frozen", 1, func() {
			defer thaw(pick(2, node.Freeze))
			w.withoutQuorum(b.sink)
		}},
	}
}

// strike runs the faults in the order of the seed. Both sinks must catch up after each.
func (w *world) strike(faults []fault) {
	var strikes []fault
	for _, f := range faults {
		if strikes = append(strikes, f); *full {
			strikes = append(strikes, slices.Repeat([]fault{f}, f.full-1)...)
		}
	}
	w.random.Shuffle(len(strikes), func(i, j int) { strikes[i], strikes[j] = strikes[j], strikes[i] })
	start := time.Now()
	for i, f := range strikes {
		began := time.Now()
		f.strike()
		w.catchUp("after " + f.name)
		w.t.Logf("%3d  %-24s %v", i+1, f.name, time.Since(began).Round(100*time.Millisecond))
	}
	w.t.Logf("%d strikes and %d kills of the daemon in %v", len(strikes), w.kills, time.Since(start).Round(time.Second))
}

// startTraffic writes about 50 frames a second, each to a stream that is chosen by chance.
func (w *world) startTraffic(ledgers ...*rig.Ledger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var feeder sync.WaitGroup
	feeder.Go(func() {
		for random := rand.New(rand.NewPCG(*seed, 1)); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			for range 1 + random.IntN(9) {
				w.write(stations[random.IntN(len(stations))], kinds[random.IntN(len(kinds))], ledgers...)
			}
		}
	})
	stop = func() {
		cancel()
		feeder.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

// alarmed reports whether the status is critical because of a sink: for a kind, for want of a quorum,
// or because it can reach no node.
func (r report) alarmed(sink string) bool {
	source := "sink " + sink
	return r.stuck(sink, kinds...) || r.critical && (r.Alarmed(source+" quorum") || !r.Sink(sink).Up && r.Alarmed(source+" down"))
}

// look returns the status. Whatever the fault, it fails the test if a sink stands still without an alarm.
func (w *world) look() report {
	w.t.Helper()
	asked, r := time.Now(), w.report()
	for sink, oldest := range r.oldest {
		if h := w.heads[sink]; oldest.IsZero() || oldest.Sub(h.accepted).Abs() > 50*time.Millisecond {
			w.heads[sink] = head{accepted: oldest, firstSeen: time.Now()}
		} else if r.alarmed(sink) {
			w.heads[sink] = head{h.accepted, h.firstSeen, time.Now()}
		} else if waited := asked.Sub(h.firstSeen); waited > alarmDue && asked.Sub(h.lastAlarmed) > answerLag {
			w.t.Fatalf("a bulletin for %s has been stuck for %v, and there is no critical alarm:\n%s", sink, waited, r.JSON)
		}
	}
	return r
}

// watch looks at the status until done returns true.
func (w *world) watch(what string, done func(report) bool) {
	w.t.Helper()
	for began := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		if r := w.look(); done(r) {
			return
		} else if time.Since(began) > rig.Patience {
			w.t.Fatalf("waited %v for %s:\n%s", rig.Patience, what, r.JSON)
		}
	}
}

// restart starts a cluster's killed nodes. That takes seconds, and it looks at the status
// meanwhile, or an alarm that stood through them would seem to have ended before them.
func (w *world) restart(b *brokers) {
	w.t.Helper()
	var started atomic.Bool
	var starter sync.WaitGroup
	defer starter.Wait()
	starter.Go(func() {
		defer started.Store(true)
		b.restart()
	})
	w.watch("the nodes of "+b.sink+" to start", func(report) bool { return started.Load() })
}

// catchUp waits until both sinks have confirmed all that has been accepted so far.
func (w *world) catchUp(when string) {
	w.t.Helper()
	now := time.Now()
	w.watch("the sinks to catch up "+when, func(r report) bool {
		for sink, oldest := range r.oldest {
			if r.Sink(sink).Delivered == 0 || !oldest.IsZero() && oldest.Before(now) {
				return false
			}
		}
		return true
	})
}

// flow lets traffic run for between half of d and all of it.
func (w *world) flow(d time.Duration) {
	w.t.Helper()
	end := time.Now().Add(d/2 + time.Duration(w.random.Int64N(int64(d/2)+1)))
	w.watch("time to pass", func(report) bool { return time.Now().After(end) })
}

// crash is kill -9 and a new start.
func (w *world) crash() {
	w.t.Helper()
	if !w.Running() {
		w.t.Fatalf("the daemon exited by itself: %v", w.Wait())
	}
	w.Kill()
	w.kills++
	clear(w.heads)
	w.Start()
}

// suffer lets traffic run into a fault, and sometimes crashes the daemon in the middle of it.
func (w *world) suffer(d time.Duration) {
	w.t.Helper()
	w.flow(d / 2)
	if w.random.IntN(3) == 0 {
		w.crash()
	}
	w.flow(d / 2)
}

// withoutQuorum checks that a sink's alarm is raised, and then stands through two timeouts and retries.
// The other sink must go on meanwhile.
func (w *world) withoutQuorum(sink string) {
	w.t.Helper()
	w.suffer(4 * time.Second)
	w.watch("a critical alarm for "+sink, func(r report) bool { return r.alarmed(sink) })
	raised, other := time.Now(), map[string]string{"rabbit": "kafka", "kafka": "rabbit"}[sink]
	w.watch(other+" to go on", func(r report) bool {
		if !r.alarmed(sink) {
			w.t.Fatalf("%s still has no quorum, and its critical alarm has ended:\n%s", sink, r.JSON)
		}
		return time.Since(raised) > 8*time.Second && (r.oldest[other].IsZero() || r.oldest[other].After(raised))
	})
}
