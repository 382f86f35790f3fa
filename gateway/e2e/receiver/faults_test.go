//go:build servers && root

package receiver

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"stationgate/gateway/e2e/rig"
)

var (
	full  = flag.Bool("full", false, "strike for about three minutes")
	seed  = flag.Uint64("seed", 1, "decides the order and the timing of the faults")
	parts = flag.String("parts", "receiver", "the parts of the fault run, with commas between them; this one is named receiver")
)

// A receiver is killed, loses power and fills its disk, while stations send without pause and now and then
// repeat themselves. Its two archives, which share the disk with the spool, must end with every bulletin once.
func TestAReceiverLosesAndRepeatsNothing(t *testing.T) {
	if !slices.Contains(strings.Split(*parts, ","), "receiver") {
		t.Logf("-parts %s does not ask for the part receiver", *parts)
		return
	}
	t.Parallel()
	t.Run("behind RabbitMQ", func(t *testing.T) {
		t.Parallel()
		v := rig.SharedRabbit(t).NewVhost(t)
		d := runFaults(t, rig.AMQPInput("stations", v.URL()), amqpPublisher(t, v))
		if d.Stop(); v.Depth(rig.Queue) > 0 {
			t.Errorf("%d messages are left in the queue", v.Depth(rig.Queue))
		}
	})
	t.Run("behind Kafka", func(t *testing.T) {
		t.Parallel()
		k := rig.StartKafka(t, rig.KafkaOptions{})
		k.CreateTopic(t, "obs", 3)
		runFaults(t, rig.KafkaInput("stations", k.Addr, "obs"), kafkaPublisher(t, k, "obs")).Stop()
	})
}

const faultStations = 25

// faultRun is a receiver on a disk of its own, and the account of what the broker has stored for it.
type faultRun struct {
	*rig.Daemon
	t       *testing.T
	disk    *rig.Disk
	random  *rand.Rand
	ledger  rig.Ledger
	uuids   []string // of each bulletin, by number
	sent    atomic.Int64
	repeats int
}

func runFaults(t *testing.T, input string, publish publisher) *rig.Daemon {
	r := &faultRun{t: t, disk: rig.NewDisk(t, 256<<20), random: rand.New(rand.NewPCG(*seed, 0))}
	// Files cost a sync each, so only one station's bulletins become files.
	r.Daemon = rig.NewDaemon(t, rig.NoStation+input+fmt.Sprintf(`
[spool]
dir = "%[1]s/spool"
[sink.lines]
type = "file"
format = "jsonl"
dir = "%[1]s/lines"
roll = "1MiB"
retry = "200ms"
[sink.files]
type = "file"
dir = "%[1]s/files"
match = ["station:50000"]
retry = "200ms"
`, r.disk.Dir))
	r.Start()
	stop := make(chan struct{})
	var traffic sync.WaitGroup
	traffic.Go(func() { r.send(publish, stop) })
	stopTraffic := sync.OnceFunc(func() { close(stop); traffic.Wait() })
	defer stopTraffic()

	strikes, counts := r.strikes(), map[string]int{}
	for start, i := time.Now(), 0; i < len(strikes) || *full && time.Since(start) < 3*time.Minute; i++ {
		if i%len(strikes) == 0 {
			r.random.Shuffle(len(strikes), func(i, j int) { strikes[i], strikes[j] = strikes[j], strikes[i] })
		}
		r.WaitStatus("a new bulletin", func(s rig.Status) bool { return s.Input("stations").Accepted > 0 && !s.Spool.Full })
		r.pause(200 * time.Millisecond)
		s := strikes[i%len(strikes)]
		s.strike()
		counts[s.name]++
	}
	stopTraffic()
	r.check()
	t.Logf("seed %d: %d bulletins and %d repeats of them; strikes: %v", *seed, r.sent.Load(), r.repeats, counts)
	return r.Daemon
}

func (r *faultRun) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// send publishes a minute of the network at a time, and then an earlier bulletin again, under its own UUID or a new one.
func (r *faultRun) send(publish publisher, stop <-chan struct{}) {
	start, random := time.Now().AddDate(0, 0, -20), rand.New(rand.NewPCG(*seed, 1))
	for {
		select {
		case <-stop:
			return
		case <-time.After(50 * time.Millisecond):
		}
		publish(faultStations, func(int) (rig.Envelope, []byte) {
			e, body := numbered(len(r.uuids), faultStations, start)
			r.uuids = append(r.uuids, e["UUID"])
			r.ledger.Expect(e["IIIII"], body)
			return e, body
		})
		n := len(r.uuids) - 1 - random.IntN(min(len(r.uuids), 2000))
		e, body := numbered(n, faultStations, start)
		e["UUID"], r.repeats = []string{r.uuids[n], uuid.NewString()}[r.repeats%2], r.repeats+1
		publish(1, func(int) (rig.Envelope, []byte) { return e, body })
		r.sent.Store(int64(len(r.uuids)))
	}
}

type strike struct {
	name   string
	strike func()
}

func (r *faultRun) strikes() []strike {
	kill := func() {
		if !r.Running() {
			r.t.Fatalf("the receiver exited by itself: %v", r.Wait())
		}
		r.Kill()
	}
	crash := func() { kill(); r.Start() }
	cutPower := func() { kill(); r.disk.CutPower(); r.Start() }
	onFullDisk := func(then func()) func() {
		return func() {
			r.disk.Fill()
			r.WaitStatus("the spool to be full", func(s rig.Status) bool { return s.Spool.Full })
			then()
			r.pause(300 * time.Millisecond)
			r.disk.Free()
		}
	}
	return []strike{
		{"kill -9", crash}, {"kill -9", crash}, {"power cut", cutPower}, {"power cut", cutPower},
		{"kill -9, and again as it starts", func() { kill(); r.Launch(); r.pause(100 * time.Millisecond); crash() }},
		{"clean restart", func() { r.Stop(); r.Start() }},
		{"disk full", onFullDisk(func() {})},
		{"power cut on a full disk", onFullDisk(cutPower)},
	}
}

// check waits for the receiver to catch up, and compares its archives with what the broker stored.
func (r *faultRun) check() {
	t, sent := r.t, int(r.sent.Load())
	var lines []rig.Envelope
	for deadline := time.Now().Add(rig.Patience); len(lines) < sent && time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		lines = r.Archived(r.disk.Dir + "/lines")
	}
	s := r.WaitStatus("the backlog and the alarms to go by themselves", func(s rig.Status) bool {
		// The stations' bulletins are days old, for which their province rightly has an alarm.
		return s.Drained() && !slices.ContainsFunc(s.Alarms, func(a rig.Alarm) bool { return !strings.HasPrefix(a.Source, "province ") })
	})
	for _, line := range r.Archived(r.disk.Dir + "/lines") {
		r.ledger.Arrived(line["UUID"], []byte(line["body"]))
	}
	if tally := r.ledger.Tally(); r.ledger.Err() != nil || tally.Repeats > 0 || s.Spool.Damaged+s.Spool.Dropped+s.Spool.Held > 0 {
		t.Errorf("the JSON lines: %+v, %v; the spool: %+v", tally, r.ledger.Err(), s.Spool)
	}

	files := map[string]int{}
	rig.Must(t, filepath.WalkDir(r.disk.Dir+"/files", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			return err
		}
		body, err := os.ReadFile(path)
		files[string(body)]++
		return err
	}))
	for minute := range sent / faultStations {
		if n := files[string(rig.Frame("50000", minute))]; n != 1 {
			t.Fatalf("minute %d is in %d files", minute, n)
		}
	}
	if len(files) != sent/faultStations {
		t.Errorf("there are %d different files, for %d bulletins", len(files), sent/faultStations)
	}
}
