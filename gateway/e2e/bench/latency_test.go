//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
)

// line is a contender that listens to a serial line of its own.
type line struct {
	contender
	*rig.Process
	t        *testing.T
	pty      *rig.Pty
	arrivals chan arrival
	sent     int
}

type arrival struct {
	body []byte
	at   time.Time
}

// lines starts the contenders side by side, and returns once each has forwarded a frame.
func lines(t *testing.T, newTarget targets, kafka bool) (list []*line) {
	for _, c := range contenders(t, kafka) {
		l, to := &line{contender: c, t: t, pty: rig.NewPty(t), arrivals: make(chan arrival, 1000)}, newTarget(t)
		to.consume(func(body []byte) { l.arrivals <- arrival{body, time.Now()} })
		device, err := filepath.EvalSymlinks(l.pty.Path)
		rig.Must(t, err)
		l.Process = c.start(t, job{source: device, serial: true, to: to})
		rig.Eventually(t, c.name+" to forward a frame", func() bool {
			_, ok := l.trip(time.Second)
			return ok
		})
		list = append(list, l)
	}
	return list
}

// withEnd returns a frame as it is written to the contender's line.
func (l *line) withEnd(body []byte) []byte {
	if l.name == "fluent-bit" {
		return append(bytes.Clone(body), serialEnd...)
	}
	return append(bytes.Clone(body), '\n')
}

// trip writes a frame, and times it until the consumer has it.
func (l *line) trip(limit time.Duration) (took time.Duration, ok bool) {
	l.sent++
	body := frame(l.sent)
	text, deadline, began := l.withEnd(body), time.After(limit), time.Now()
	for l.pty.Write(text); ; {
		select {
		case a := <-l.arrivals:
			if bytes.Equal(a.body, body) {
				return a.at.Sub(began), true
			}
		case <-deadline:
			return 0, false
		}
	}
}

func (l *line) mustTrip() time.Duration {
	took, ok := l.trip(rig.Patience)
	if !ok {
		l.t.Fatalf("%s: frame %d did not arrive intact", l.name, l.sent)
	}
	return took
}

// latency takes turns between the contenders, so that the machine's drift falls on all alike.
func latency(t *testing.T, job string, list []*line, warmUp int) {
	const trips = 400
	times := make([][]float64, len(list))
	for n := range warmUp + trips {
		for i, l := range list {
			if took := l.mustTrip(); n >= warmUp {
				times[i] = append(times[i], milliseconds(took))
				time.Sleep(5 * time.Millisecond)
			}
		}
	}
	var results []result
	for i, l := range list {
		results = append(results, result{l.name, median(times[i])})
	}
	report(t, job, "%.2f ms", results...)
}

func TestLatency(t *testing.T) {
	t.Run("amqp", func(t *testing.T) { latency(t, "serial line to AMQP consumer, median", lines(t, queues(0), false), 50) })
	t.Run("kafka", func(t *testing.T) {
		latency(t, "serial line to Kafka consumer, median", lines(t, topics(t), true), 1500)
	})
}

// TestBareCommit times what accepting a bulletin cannot do without.
func TestBareCommit(t *testing.T) {
	db, err := bolt.Open(filepath.Join(t.TempDir(), "bare"), 0o600, nil)
	rig.Must(t, err)
	defer db.Close()
	var times []float64
	for n := range 400 {
		time.Sleep(5 * time.Millisecond)
		body, began := frame(n), time.Now()
		rig.Must(t, db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("log"))
			if err != nil {
				return err
			}
			return bucket.Put(fmt.Appendf(nil, "%04d", n), body)
		}))
		times = append(times, milliseconds(time.Since(began)))
	}
	report(t, "one commit on this disk, median", "%.2f ms", result{"bare bbolt", median(times)})
}

// cpuTime is exact, where the figures in stat come in ticks of 10 ms.
func cpuTime(t *testing.T, p *rig.Process) time.Duration {
	var used unix.Timespec
	rig.Must(t, unix.ClockGettime(int32(^p.Pid()<<3|2), &used)) // the id that clock_getcpuclockid gives
	return time.Duration(used.Nano())
}

func TestIdle(t *testing.T) {
	list := lines(t, queues(0), false)
	each := func(measure func(*line) float64) (results []result) {
		for _, l := range list {
			results = append(results, result{l.name, measure(l)})
		}
		return results
	}
	change := func(measure func(*line) float64, per float64, during func()) []result {
		before := each(measure)
		during()
		after := each(measure)
		for i := range after {
			after[i].figure = (after[i].figure - before[i].figure) / per
		}
		return after
	}
	time.Sleep(5 * time.Second)
	report(t, "CPU per idle minute", "%.1f ms", change(func(l *line) float64 { return milliseconds(cpuTime(t, l.Process)) }, 1,
		func() { time.Sleep(time.Minute) })...)
	memory := func(job, field string) {
		report(t, job, "%.1f MiB", each(func(l *line) float64 { return float64(l.ProcValue(t, "status", field)) / 1024 })...)
	}
	memory("resident memory, idle", "VmRSS")
	memory("anonymous memory, idle", "RssAnon")

	const lone = 40
	for _, row := range [][2]string{{"write_bytes", "page cache dirtied"}, {"wchar", "passed to write calls"}} {
		report(t, row[1]+" per lone bulletin", "%.1f KB", change(func(l *line) float64 { return float64(l.ProcValue(t, "io", row[0])) / 1000 }, lone, func() {
			for range lone {
				for _, l := range list {
					l.mustTrip()
				}
				time.Sleep(700 * time.Millisecond) // long enough for its confirmation to be saved on its own
			}
		})...)
	}
	memory("resident memory after those bulletins", "VmRSS")
}
