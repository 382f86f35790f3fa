//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// load is a file of frames.
type load struct {
	path  string
	count int
	tally
}

func newLoad(t *testing.T, count int, nth func(int) []byte) *load {
	l := &load{path: filepath.Join(t.TempDir(), "frames.txt"), count: count}
	file, err := os.Create(l.path)
	rig.Must(t, err)
	out := bufio.NewWriter(file)
	for n := range count {
		body := nth(n)
		l.send(body)
		_, _ = out.Write(append(body, '\n')) // Flush reports it
	}
	rig.Must(t, errors.Join(out.Flush(), file.Sync(), file.Close()))
	return l
}

// slowPeer is how long a peer is timed for, if it has not finished by then.
const slowPeer = 12 * time.Second

func (c contender) isOurs() bool { return strings.HasPrefix(c.name, "stationgate") }

// run does one job. It returns the bulletins a second from the first arrival to the last, and the
// contender's peak resident memory in MiB, which is 0 if it has no process of its own.
func (l *load) run(t *testing.T, c contender, to *target) (rate, peak float64) {
	l.reset()
	sample := frame(0)
	p := c.start(t, job{source: l.path, to: to})
	var first, last int
	var began, ended time.Time
	for launched := time.Now(); last < l.count && (first == 0 || time.Since(began) < slowPeer || c.isOurs()); {
		time.Sleep(nextLook(last-first, l.count-last, ended.Sub(began)))
		if n := to.count(); n > last {
			if last, ended = n, time.Now(); first == 0 {
				first, began = last, ended
			}
		}
		if time.Since(launched) > 2*rig.Patience {
			t.Fatalf("%s has delivered %d of %d", c.name, last, l.count)
		}
	}
	if p != nil {
		peak = float64(p.ProcValue(t, "status", "VmHWM")) / 1024
	}
	p.Kill()
	to.consume(func(body []byte) {
		if !c.wraps {
			l.arrive(body)
		} else if at := bytes.Index(body, sample[:8]); at >= 0 { // Sarracenia ends with a message about the folder itself.
			l.arrive(body[at:min(len(body), at+len(sample))])
		}
	})
	l.settle(t, min(to.count(), l.count))
	return float64(last-first) / ended.Sub(began).Seconds(), peak
}

// nextLook is the time until the broker is next asked for its count. Asking takes a millisecond of CPU from
// the contender, so it is done often only at the start, and when the end is near.
func nextLook(done, left int, took time.Duration) time.Duration {
	const often, seldom = 10 * time.Millisecond, 250 * time.Millisecond
	return max(often, min(took/time.Duration(max(done, 1))*time.Duration(left)/3, took, seldom))
}

// race takes turns between the contenders, and reports each one's median rate. It returns their median peaks of memory.
func (l *load) race(t *testing.T, job string, newTarget targets, list ...contender) (memory []result) {
	rates, peaks := make([][]float64, len(list)), make([][]float64, len(list))
	for range *rounds {
		for i, c := range list {
			if !c.isOurs() && len(rates[i]) > 0 && rates[i][0] < float64(l.count)/slowPeer.Seconds() {
				continue // once is enough for a peer that is far behind
			}
			if !t.Run(c.name, func(t *testing.T) {
				rate, peak := l.run(t, c, newTarget(t))
				rates[i], peaks[i] = append(rates[i], rate), append(peaks[i], peak)
			}) {
				t.FailNow()
			}
		}
	}
	var results []result
	for i, c := range list {
		t.Logf("%s: %.0f", c.name, rates[i])
		results = append(results, result{c.name, median(rates[i])})
		memory = append(memory, result{c.name, median(peaks[i])})
	}
	report(t, job, "%.0f/s", results...)
	return memory
}

// bareClient is the limit for RabbitMQ: it publishes with confirms, from memory, and does nothing else.
var bareClient = contender{name: "bare client", start: func(t *testing.T, j job) *rig.Process {
	frames, err := os.ReadFile(j.source)
	rig.Must(t, err)
	headers := amqp.Table{}
	for pair := range strings.Lines(fixedHeaders("%s=%s\n")) {
		name, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		headers[name] = value
	}
	conn, err := amqp.Dial("amqp://" + j.to.addr + "/" + j.to.name)
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	rig.Must(t, err)
	rig.Must(t, ch.Confirm(false))
	go func() {
		for body := range bytes.Lines(frames) {
			message := amqp.Publishing{Headers: headers, Body: body[:len(body)-1], DeliveryMode: amqp.Persistent}
			if _, err := ch.PublishWithDeferredConfirm(rig.Exchange, routingKey, true, false, message); err != nil {
				return // the count falls short
			}
		}
	}()
	return nil
}}

func TestRabbitMQ(t *testing.T) {
	l := newLoad(t, 40_000, frame)
	l.race(t, "file of 40,000 to RabbitMQ", queues(0), append(contenders(t, false), bareClient, stationgate("stationgate, 20 ms syncs", slowDisk), asPlugin(t))...)
	l.race(t, "the same over a 600 ms round trip", queues(600*time.Millisecond), contenders(t, false)...)
}

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	l := &load{path: filepath.Join(dir, "0.txt"), count: 20_000}
	for n := range l.count {
		body := frame(n)
		l.send(body)
		rig.Must(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(n, ".txt")), body, 0o600))
	}
	time.Sleep(6 * time.Second) // until no file looks as if it is still being written
	whole := contender{name: "stationgate", start: func(t *testing.T, j job) *rig.Process {
		d := rig.NewDaemon(t, fmt.Sprintf("[input.in]\ntype = \"files\"\ndir = %q\n", dir)+j.to.sink)
		d.Launch()
		return d.Process
	}}
	l.race(t, "folder of 20,000 files to RabbitMQ", queues(0), append([]contender{whole}, installed(t, contender{name: "sr3", wraps: true, start: sarracenia})...)...)
}

func TestKafka(t *testing.T) {
	newTopic, l := topics(t), newLoad(t, 400_000, frame)
	list := append(contenders(t, true), installed(t, contender{name: "fluent-bit with an envelope", wraps: true, start: fluentBit(true)})...)
	list = append(list, stationgate("stationgate, 20 ms syncs", slowDisk), asPlugin(t))
	for range 3 {
		t.Run("warm up the JVM", func(t *testing.T) { l.run(t, list[0], newTopic(t)) })
	}
	peaks := l.race(t, "file of 400,000 to Kafka", newTopic, list...)
	report(t, "peak resident memory meanwhile", "%.0f MiB", peaks[:len(list)-1]...) // The last has a second process, the plugin.

	kinds := []string{plugins.SurfaceMinute, plugins.RadiationMinute, plugins.Status}
	mixed := newLoad(t, 60_000, func(n int) []byte {
		const stations = 500
		at := newYear.Add(time.Duration(n/len(kinds)/stations) * time.Minute)
		return simulator.Station{ID: fmt.Sprint(50000 + n/len(kinds)%stations)}.Frame(kinds[n%len(kinds)], at)
	})
	mixed.race(t, "60,000 of mixed kinds from 500 stations, to Kafka", newTopic, append(contenders(t, true),
		stationgate("stationgate, with two more sinks", func(d *rig.Daemon, j job) string {
			return j.to.sink + "\n[sink.file]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n" + rig.AMQPSink("amqp", rig.SharedRabbit(t).NewVhost(t).URL())
		}))...)
}
