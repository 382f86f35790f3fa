package readings

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var (
	full  = flag.Bool("full", false, "run longer, and with several seeds")
	seed  = flag.Uint64("seed", 1, "decides what the sources do, and when the gateway is interrupted")
	parts = flag.String("parts", "", "the parts of the fault run, with commas between them; this one is named readings")
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// patience is how long a reading may take to arrive. The gateway's own waits are all under a second here.
const patience = 20 * time.Second

const config = `
[sink.centre]
type = "file"
dir = "out/centre"
format = "jsonl"
min_free = "1MiB"
exclude = ["input:bench"]

[sink.lab]
type = "file"
dir = "out/lab"
format = "jsonl"
min_free = "1MiB"
match = ["input:bench"]
`

func TestEveryReadingIsAccountedFor(t *testing.T) {
	if *parts != "" && !slices.Contains(strings.Split(*parts, ","), "readings") {
		t.Log("-parts leaves the readings out")
		return
	}
	seeds, rounds := uint64(1), 24
	if *full {
		seeds, rounds = 4, 150
	}
	for n := range seeds {
		t.Run(fmt.Sprint("seed ", *seed+n), func(t *testing.T) {
			t.Parallel()
			newStation(t, *seed+n).run(rounds)
		})
	}
}

// station is a gateway, and all that gives it readings.
type station struct {
	*ledger
	seed    uint64
	config  string
	devices []*device
	writers []*source
	round   string
}

// source is a line or a file. It has its own random numbers, so that a change to one leaves the steps of the others alone.
type source struct {
	*account
	station *station
	random  *rand.Rand
	act     func() // plays one round
}

func (s *station) newSource(name, sink string) *source {
	return &source{account: s.open(name, sink), station: s, random: rand.New(rand.NewPCG(s.seed, uint64(len(s.accounts))))}
}

func (s *source) step(format string, args ...any) {
	s.steps = append(s.steps, s.station.round+": "+fmt.Sprintf(format, args...))
}

// value returns the usual value four times in five.
func (s *source) value(layout string) string {
	if s.random.IntN(5) > 0 {
		return fmt.Sprintf(layout, 2)
	}
	return fmt.Sprintf(layout, s.random.IntN(10))
}

// inTurn returns a function that calls one of the actions. Each comes once, in random order, before any comes again.
func inTurn(random *rand.Rand, actions ...func()) func() {
	var order []int
	return func() {
		if len(order) == 0 {
			order = random.Perm(len(actions))
		}
		next := actions[order[0]]
		order = order[1:]
		next()
	}
}

func newStation(t *testing.T, seed uint64) *station {
	s := &station{seed: seed, config: config, round: "at the start", ledger: &ledger{
		t: t, daemon: rig.NewDaemon(t, ""), accounts: map[string]*account{}, offsets: map[string]int{}, seen: map[string]bool{},
	}}
	s.addGrowingFiles()
	s.addWholeFiles()
	s.addDevices()
	s.daemon.WriteConfig(s.config)
	s.start()
	s.balance()
	return s
}

func (s *station) start() {
	s.daemon.Start().WaitUp()
	for _, d := range s.devices {
		d.reopened()
	}
}

func (s *station) run(rounds int) {
	random, d := rand.New(rand.NewPCG(s.seed, 0)), s.daemon
	write := func(when string) {
		s.round += ", " + when
		for _, w := range s.writers {
			w.act()
		}
	}
	interrupt := inTurn(random,
		func() { write("running") },
		func() { write("running"); time.Sleep(2 * writersPatience) },
		func() { d.Stop(); write("stopped"); s.start() },
		func() { d.Kill(); write("killed"); s.start() },
		func() { d.Signal(syscall.SIGSTOP); write("frozen"); time.Sleep(2 * idleGap); d.Signal(syscall.SIGCONT) },
		func() {
			write("running and then killed")
			time.Sleep(time.Duration(random.IntN(1<<random.IntN(9))) * time.Millisecond)
			d.Kill()
			s.start()
		},
	)
	for n := range rounds {
		s.round = fmt.Sprint("round ", n+1)
		for _, device := range s.devices {
			device.act()
		}
		// A line has no acknowledgements, so no gateway could answer for what it is reading as it dies.
		s.balance()
		interrupt()
		s.balance()
	}
	s.finish()
}

// finish looks for what comes late: after the gateway's own waits, or after one more start.
func (s *station) finish() {
	s.awaitHeld()
	s.daemon.Stop()
	s.start()
	time.Sleep(3 * writersPatience)
	s.daemon.WaitStatus("the sinks to have everything", rig.Status.Drained)
	s.balance()
	written, copies, held := s.closeRound()
	s.t.Logf("%d readings were written whole, %d were cut, and %d copies were sent", written, held, copies)
	if copies > written/4 {
		s.t.Error("more than a quarter of the readings were sent again")
	}
}

// balance waits for every reading that has been written, and then checks that nothing else has come.
func (s *station) balance() {
	await(10*time.Millisecond, func() bool { s.consume(); return s.passes((*account).missing) })
	s.report(func(a *account) []string { return append(a.missing(), a.excess()...) })
	s.closeRound()
}

func (s *station) awaitHeld() {
	await(idleGap/2, func() bool { return s.passes(s.unheld()) })
	s.report(s.unheld())
}

func await(every time.Duration, done func() bool) {
	for end := time.Now().Add(patience); !done() && time.Now().Before(end); {
		time.Sleep(every)
	}
}
