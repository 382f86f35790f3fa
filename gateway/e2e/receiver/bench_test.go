//go:build servers && bench

package receiver

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

var (
	benchStations = flag.Int("stations", 5000, "how many stations send")
	benchMinutes  = flag.Int("minutes", 40, "how many minutes of theirs wait in the queue in each round")
	benchRounds   = flag.Int("rounds", 3, "how many times each consumer drains the queue; the median counts")
)

// TestRateBesideABareConsumer has a receiver, and a consumer that only acknowledges, drain equal queues in turn.
// The receiver keeps its spool from round to round, and its time ends when all is in the archive.
func TestRateBesideABareConsumer(t *testing.T) {
	v := rig.StartRabbit(t, rig.RabbitOptions{}).NewVhost(t)
	publish, n := amqpPublisher(t, v), *benchStations**benchMinutes
	start := time.Now().Truncate(time.Minute).Add(-time.Duration(*benchRounds**benchMinutes) * time.Minute)
	id := func(i int) string { return fmt.Sprint(10000 + i) }
	fill := func(round int) {
		for minute := range *benchMinutes {
			observed := start.Add(time.Duration(round**benchMinutes+minute) * time.Minute)
			publish(*benchStations, func(i int) (rig.Envelope, []byte) {
				body := simulator.Station{ID: id(i)}.AppendBenchFrame(nil, observed)
				return rig.NewEnvelope(rig.Province, id(i), observed, body), body
			})
		}
	}
	d := newReceiver(t, v, "list = \"stations.csv\"\n")
	list := []byte("station,province\n")
	for i := range *benchStations {
		list = fmt.Appendf(list, "%s,%s\n", id(i), rig.Province)
	}
	d.WriteFile("stations.csv", list)

	var bare, ours []float64
	peak := 0
	for round := range *benchRounds {
		fill(round)
		bare = append(bare, float64(n)/drainBare(v, n).Seconds())
		fill(round)
		began := time.Now()
		d.Start()
		for last := 0; last < n; {
			// Asking for the status starts a process, so it is done only once the archive has stopped growing.
			for before := int64(-1); before != archiveSize(d); time.Sleep(250 * time.Millisecond) {
				before = archiveSize(d)
			}
			last = int(d.WaitStatus("progress", func(s rig.Status) bool { return int(s.Sink("archive").Delivered) > last }).Sink("archive").Delivered)
		}
		ours = append(ours, float64(n)/lastWritten(d).Sub(began).Seconds())
		peak = max(peak, d.ProcValue(t, "status", "VmHWM"))
		t.Logf("round %d: bare %.0f/s, receiver %.0f/s, with %v of processor time for each", round+1, bare[round], ours[round], processorTime(t, d)/time.Duration(n))
		d.Stop()
		rig.Must(t, os.RemoveAll(d.Path("archive")))
	}
	median := func(rates []float64) float64 { return slices.Sorted(slices.Values(rates))[len(rates)/2] }
	t.Logf("%d stations, %d bulletins a round: bare %.0f/s, receiver %.0f/s, which is %.2f of it; peak memory %d MiB",
		*benchStations, n, median(bare), median(ours), median(ours)/median(bare), peak>>10)
}

// drainBare takes n messages as fast as the library can, with the receiver's prefetch and one acknowledgement for many.
func drainBare(v *rig.Vhost, n int) (took time.Duration) {
	v.Do(func(ch *amqp.Channel) error {
		began := time.Now()
		if err := ch.Qos(4096, 0, false); err != nil {
			return err
		}
		deliveries, err := ch.Consume(rig.Queue, "", false, false, false, false, nil)
		for i := 1; i <= n && err == nil; i++ {
			if d, open := <-deliveries; !open {
				err = amqp.ErrClosed
			} else if i%1024 == 0 || i == n {
				err = d.Ack(true)
			}
		}
		took = time.Since(began)
		return err
	})
	return took
}

func archiveFiles(d *rig.Daemon) (files []os.FileInfo) {
	paths, _ := filepath.Glob(d.Path("archive/*.jsonl")) // The pattern is valid.
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil { // It may just have been put aside.
			files = append(files, info)
		}
	}
	return files
}

func archiveSize(d *rig.Daemon) (size int64) {
	for _, info := range archiveFiles(d) {
		size += info.Size()
	}
	return size
}

func lastWritten(d *rig.Daemon) time.Time {
	return slices.MaxFunc(archiveFiles(d), func(a, b os.FileInfo) int { return a.ModTime().Compare(b.ModTime()) }).ModTime()
}

// processorTime returns the daemon's user and system time, which Linux counts in hundredths of a second.
func processorTime(t *testing.T, d *rig.Daemon) (total time.Duration) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.Pid()))
	rig.Must(t, err)
	for _, field := range strings.Fields(string(text))[13:15] {
		ticks, err := strconv.Atoi(field)
		rig.Must(t, err)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}
