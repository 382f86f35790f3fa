//go:build bench

package sinks

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const liveSamples = 10

var (
	backlogDays  = flag.Int("days", 30, "how many days are queued")
	crawlMinutes = flag.Int("minutes", 2, "how long the slowest link is watched")
)

var (
	everyMinute = []string{plugins.SurfaceMinute, plugins.RadiationMinute, plugins.Status}
	everyHour   = []string{plugins.SurfaceHourly, plugins.RadiationHourly}

	megabit = rig.Conditions{Rate: 1_000_000 / 8}
	crawl   = rig.Conditions{Rate: 9600 / 8, Delay: 300 * time.Millisecond}
)

// A trial is one sink behind a link of its own, and what came out at the far side.
type trial struct {
	name, protocol string
	link           *rig.Link

	mu      sync.Mutex
	arrived map[string]time.Time // by body
	bytes   int
}

func (tr *trial) note(body []byte) {
	if zipped, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
		body, _ = io.ReadAll(zipped) // a damaged one is not among those waited for
	}
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.arrived[string(body)].IsZero() {
		tr.arrived[string(body)], tr.bytes = time.Now(), tr.bytes+len(body)
	}
}

// last waits for all the frames, and returns when the last of them came.
func (tr *trial) last(t *testing.T, frames [][]byte) (last time.Time) {
	rig.Eventually(t, tr.name+" to get them", func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return !slices.ContainsFunc(frames, func(frame []byte) bool {
			at := tr.arrived[string(frame)]
			if at.After(last) {
				last = at
			}
			return at.IsZero()
		})
	})
	return last
}

// newTrials returns a trial for each protocol and each of its settings, with their links down, and their config.
func newTrials(t *testing.T, settings map[string][]string) (rows [][]*trial, config string) {
	k := rig.StartKafka(t, rig.KafkaOptions{Links: len(settings["kafka"])})
	for _, protocol := range []string{"amqp", "kafka", "http"} {
		var row []*trial
		for i, setting := range settings[protocol] {
			tr := &trial{name: fmt.Sprint(protocol, i), protocol: protocol, arrived: map[string]time.Time{}}
			switch protocol {
			case "amqp":
				v := rig.SharedRabbit(t).NewVhost(t)
				v.Consume(rig.Queue, func(d amqp.Delivery) { tr.note(d.Body) })
				tr.link = rig.NewLink(t, v.Rabbit.Addr)
				config += rig.AMQPSink(tr.name, v.URLVia(tr.link.Addr)) + "retry = \"200ms\"\n"
			case "kafka":
				k.CreateTopic(t, tr.name, 6)
				k.Consume(t, tr.name, func(r *kgo.Record) { tr.note(r.Value) })
				tr.link = k.Links[i]
				config += rig.KafkaSink(tr.name, tr.link.Addr, tr.name) + "retry = \"200ms\"\n"
			default:
				r := newReceiver(t, nil, func(_ http.ResponseWriter, a arrival) int { tr.note(a.body); return http.StatusNoContent })
				tr.link = r.Link
				config += httpSink(tr.name, r) + "connections = 1\n" // a Link's rate is for each connection
			}
			tr.link.Set(rig.Conditions{Refuse: true})
			row, config = append(row, tr), config+setting+"\n"
		}
		rows = append(rows, row)
	}
	return rows, config
}

func framesOf(kinds []string, from, n int) (all [][]byte) {
	for i := range n {
		for _, kind := range kinds {
			all = append(all, frames(rig.Station, kind, from+i, 1)...)
		}
	}
	return all
}

// TestBacklog prints how a month's backlog drains over slow links. Times count from the link's
// return, and so include connecting.
func TestBacklog(t *testing.T) {
	policies := []string{"", `order = "fresh-first"`, "", `match = ["status"]`}
	rows, config := newTrials(t, map[string][]string{"amqp": policies, "kafka": policies, "http": policies})
	s := startStation(t, config)
	const day = 24 * 60
	for d := range *backlogDays {
		s.feed(slices.Concat(framesOf(everyMinute, d*day, day), framesOf(everyHour, d*24, 24))...)
	}
	minute := *backlogDays * day
	cells := make([][]any, len(rows))
	open := func(c rig.Conditions, columns ...int) time.Time {
		for _, row := range rows {
			for i, tr := range row {
				if slices.Contains(columns, i) {
					tr.link.Set(c)
				} else {
					tr.link.Set(rig.Conditions{Refuse: true})
					tr.link.Reset()
				}
			}
		}
		return time.Now()
	}

	hourly := framesOf(everyHour, 0, *backlogDays*24)
	start := open(megabit, 0, 1)
	for i, row := range rows {
		cells[i] = []any{row[0].protocol, row[0].last(t, hourly).Sub(start).Seconds()}
	}
	waits := make([][]float64, len(rows))
	for range liveSamples {
		live, sent := framesOf(everyMinute, minute, 1), time.Now()
		s.feed(live...)
		t.Logf("accepted within %v", time.Since(sent).Round(time.Millisecond))
		for i, row := range rows {
			waits[i] = append(waits[i], row[1].last(t, live).Sub(sent).Seconds())
		}
		minute++
		time.Sleep(time.Second)
	}

	open(crawl, 2, 3)
	intake := 0
	for range *crawlMinutes {
		live := framesOf(everyMinute, minute, 1)
		s.write("feed", live...)
		minute, intake = minute+1, intake+len(slices.Concat(live...))
		time.Sleep(time.Minute)
	}
	s.Kill()

	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%d days queued\t1 Mbit/s: all hourly in\tfresh-first: live, median\tslowest\t9.6 kbit/s, 600 ms: bytes out / in\tstatus alone\n", *backlogDays)
	for i, row := range rows {
		t.Logf("%s, live: %.2f s", cells[i][0], waits[i])
		slices.Sort(waits[i])
		cells[i] = append(cells[i], waits[i][liveSamples/2], waits[i][liveSamples-1])
		for _, tr := range row[2:] {
			tr.mu.Lock()
			cells[i] = append(cells[i], float64(tr.bytes)/float64(intake))
			tr.mu.Unlock()
		}
		fmt.Fprintf(out, "%s\t%.1f s\t%.2f s\t%.2f s\t%.1fx\t%.1fx\n", cells[i]...)
	}
	rig.Must(t, out.Flush())
}

// TestCompression prints how long six hours' backlog takes over 1 Mbit/s, with and without compression.
func TestCompression(t *testing.T) {
	const hours = 6
	gzipped := []string{"compress = false", "compress = true"}
	settings := map[string][]string{"amqp": gzipped, "http": gzipped, "kafka": {`codec = "none"`, `codec = "snappy"`, `codec = "zstd"`}}
	rows, config := newTrials(t, settings)
	all := slices.Concat(framesOf(everyMinute, 0, hours*60), framesOf(everyHour, 0, hours))
	startStation(t, config).feed(all...)
	start := time.Now()
	for _, tr := range slices.Concat(rows...) {
		tr.link.Set(megabit)
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		plain := row[0].last(t, all).Sub(start).Seconds()
		for i, tr := range row {
			took := tr.last(t, all).Sub(start).Seconds()
			fmt.Fprintf(out, "%s\t%s\t%.1f s\t%.1fx sooner\n", tr.protocol, settings[tr.protocol][i], took, plain/took)
		}
	}
	rig.Must(t, out.Flush())
}
