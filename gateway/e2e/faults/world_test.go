//go:build servers

package faults

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var (
	full   = flag.Bool("full", false, "strike as often as the full run does")
	seed   = flag.Uint64("seed", 1, "decides the order and the timing of the faults, and the traffic")
	chosen = flag.String("parts", "", "the parts to run beside the base, with commas between them; by default all")
)

func TestMain(m *testing.M) { rig.Main(m) }

// part is one thing that can go wrong, or one more sink to hold to the promise.
type part struct {
	config string
	faults []fault
	finish func() // runs once all has healed and drained
}

type fault struct {
	name        string
	short, full int    // how often it strikes in each run
	strike      func() // breaks something and mends it
}

var registry = map[string]func(*world) part{}

// elsewhere names the parts of `make faults` that are packages of their own, and are given the same flags.
var elsewhere = []string{"cluster", "readings", "receiver"}

// register adds a part. build runs once, before the daemon starts.
func register(name string, build func(*world) part) bool {
	registry[name] = build
	return true
}

// world is a gateway and all that surrounds it.
type world struct {
	t      *testing.T
	random *rand.Rand // for strikes, which run one at a time
	daemon *rig.Daemon
	config string
	vhost  *rig.Vhost
	link   *rig.Link // between the daemon and the broker

	province *rig.Ledger
	ledgers  map[string]*rig.Ledger // by sink
	kills    int
	quiet    atomic.Bool // holds the traffic back
}

// window is the AMQP sink's. It is small so that the bound on repeats says something.
const window = 64

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{t: t, random: rand.New(rand.NewPCG(*seed, 0)), ledgers: map[string]*rig.Ledger{}}
	w.vhost = rig.StartRabbit(t, rig.RabbitOptions{}).NewVhost(t)
	w.link, w.daemon, w.province = rig.NewLink(t, w.vhost.Rabbit.Addr), rig.NewDaemon(t, ""), w.newLedger("province")
	// Results of commands, which a part may cause, are not in the ledgers.
	w.vhost.Unbind("#")
	for _, dataType := range []string{"A.#", "D.#", "STATUS"} {
		w.vhost.Bind("R.OBS.*.*.*." + dataType)
	}
	w.vhost.Declare(rig.Exchange, "results", "#.CTL_RESULT", nil)
	w.vhost.Track(w.province)
	// Short waits let a run of minutes hold a thousand faults.
	w.config = rig.AMQPSink("province", w.vhost.URLVia(w.link.Addr)) +
		fmt.Sprintf("window = %d\nretry = \"200ms\"\ntimeout = \"2s\"\nheartbeat = \"2s\"\n", window)
	return w
}

// newLedger returns a ledger that learns of every bulletin that is handed in.
func (w *world) newLedger(sink string) *rig.Ledger {
	w.ledgers[sink] = &rig.Ledger{}
	return w.ledgers[sink]
}

func (w *world) offer(stream string, body []byte) {
	for _, l := range w.ledgers {
		l.Offer(stream, body)
	}
}

func (w *world) expect(stream string, body []byte) {
	for _, l := range w.ledgers {
		l.Expect(stream, body)
	}
}

// flow lets traffic run for between half of d and all of it.
func (w *world) flow(d time.Duration) {
	time.Sleep(d/2 + time.Duration(w.random.Int64N(int64(d/2)+1)))
}

func (w *world) kill() {
	w.t.Helper()
	if !w.daemon.Running() {
		w.t.Fatalf("the daemon exited by itself: %v", w.daemon.Wait())
	}
	w.daemon.Kill()
	w.kills++
}

// crash is kill -9 and a new start.
func (w *world) crash() {
	w.t.Helper()
	w.kill()
	w.daemon.Start()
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

// progress waits until a bulletin has been accepted, and one has reached the broker.
func (w *world) progress(after string) {
	w.t.Helper()
	before := w.province.Tally()
	rig.Eventually(w.t, "progress after "+after, func() bool {
		now := w.province.Tally()
		return now.Accepted > before.Accepted && now.Arrived > before.Arrived
	})
}

// build sets up the chosen parts, and returns them with their strikes in the order of the seed.
func (w *world) build() (parts []part, strikes []fault) {
	names := slices.Sorted(maps.Keys(registry))
	if *chosen != "" {
		names = slices.Compact(slices.Sorted(strings.SplitSeq("base,"+*chosen, ",")))
	}
	for _, name := range names {
		if slices.Contains(elsewhere, name) {
			continue
		}
		if registry[name] == nil {
			w.t.Fatalf("-parts: %q is not one of %v", name, append(slices.Sorted(maps.Keys(registry)), elsewhere...))
		}
		p := registry[name](w)
		parts, w.config = append(parts, p), w.config+"\n"+p.config
		for _, f := range p.faults {
			times := f.short
			if *full {
				times = f.full
			}
			strikes = append(strikes, slices.Repeat([]fault{f}, times)...)
		}
	}
	w.random.Shuffle(len(strikes), func(i, j int) { strikes[i], strikes[j] = strikes[j], strikes[i] })
	return parts, strikes
}

func TestNothingAcceptedIsLost(t *testing.T) {
	w := newWorld(t)
	line := rig.NewPty(t)
	w.config += line.Input("line") + "max_drift = \"0\"\n" +
		"\n[input.folder]\ntype = \"files\"\ndir = \"" + w.daemon.Mkdir("folder") + "\"\nafter = \"delete\"\nquiet = \"200ms\"\n"
	parts, strikes := w.build()
	w.daemon.WriteConfig(w.config)
	t.Cleanup(func() { w.daemon.Kill() }) // before the parts take their servers and disks away
	w.daemon.Start()
	stopTraffic := w.startTraffic(line)
	w.progress("the start")

	start, counts, spent := time.Now(), map[string]int{}, map[string]time.Duration{}
	for i, f := range strikes {
		began := time.Now()
		f.strike()
		w.progress(fmt.Sprintf("strike %d, %s", i+1, f.name))
		counts[f.name]++
		spent[f.name] += time.Since(began)
		if (i+1)%100 == 0 {
			t.Logf("%d of %d strikes: %+v", i+1, len(strikes), w.province.Tally())
		}
	}
	stopTraffic()
	t.Logf("seed %d, RabbitMQ %s: %d strikes and %d kills of the daemon in %v", *seed,
		w.vhost.Rabbit.Eval(t, "rabbit_misc:version()."), len(strikes), w.kills, time.Since(start).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%6d  %-28s %v", counts[name], name, spent[name].Round(100*time.Millisecond))
	}
	w.check(len(strikes))
	for _, p := range parts {
		if p.finish != nil {
			p.finish()
		}
	}
	w.daemon.Stop()
}

// check holds the gateway to its promise, once the faults are over.
func (w *world) check(strikes int) {
	for _, sink := range slices.Sorted(maps.Keys(w.ledgers)) {
		w.t.Logf("sink %s: %+v", sink, w.ledgers[sink].Settle(w.t))
	}
	status := w.daemon.WaitStatus("the backlog and the alarms to go by themselves", func(s rig.Status) bool {
		return s.Drained() && !slices.ContainsFunc(s.Alarms, func(a rig.Alarm) bool {
			// A frame that a kill cut in two is rightly held, and the line's gaps stay gaps. How many days
			// the spool's room would last at this pace depends on the machine's disk.
			return a.ID != "held" && a.ID != "low" && !strings.HasPrefix(a.Source, "input ")
		})
	})
	if status.Spool.Damaged+status.Spool.Dropped > 0 {
		w.t.Errorf("the spool reports losses: %+v", status.Spool)
	}
	// Each break can repeat a window in flight, and one that was confirmed but not yet struck off on disk.
	if repeats, most := w.province.Tally().Repeats, 2*window*(strikes+w.kills); repeats > most {
		w.t.Errorf("%d repeats, where the faults account for %d", repeats, most)
	}
}
