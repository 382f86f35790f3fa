//go:build bench

package bench

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"stationgate/gateway/bundle"
	"stationgate/gateway/e2e/rig"
)

// These rows are not the peers' job: whoever reads a bundle has to unpack it.

var bundledFrames = flag.Int("bundled", 400_000, "how many frames are sent in bundles")

// inBundles is ours, sending bundles. prepare points the target at where they arrive.
func inBundles(name string, prepare func(t *testing.T, to *target)) contender {
	return contender{name: name, start: func(t *testing.T, j job) *rig.Process {
		prepare(t, j.to)
		j.to.sink += "bundle = true\n"
		return stationgate(name, nil).start(t, j)
	}}
}

func TestBundlesToKafka(t *testing.T) {
	k := rig.StartKafka(t, rig.KafkaOptions{Tuned: true})
	newTopic, l := topicsOf(k), newLoad(t, *bundledFrames, frame)
	ours := inBundles("stationgate, in bundles", func(t *testing.T, to *target) {
		topic := to.name + ".bundles"
		k.CreateTopic(t, topic, 6)
		// Offsets count bundles, so a consumer adds up the count that each starts with.
		var count atomic.Int64
		k.Consume(t, topic, func(r *kgo.Record) {
			n, _ := binary.Uvarint(r.Value[len("SGB\x01"):])
			count.Add(int64(n))
		})
		to.count = func() int { return int(count.Load()) }
		to.consume = func(visit func([]byte)) {
			var reader bundle.Reader
			k.Consume(t, topic, func(r *kgo.Record) {
				bulletins, err := reader.Read(r.Value)
				if err != nil {
					t.Error(err)
				}
				for _, b := range bulletins {
					visit(b.Body)
				}
			})
		}
	})
	list := append([]contender{ours}, contenders(t, true)...)
	for _, c := range list[:2] {
		t.Run("warm up the JVM", func(t *testing.T) { l.run(t, c, newTopic(t)) })
	}
	report(t, "peak resident memory meanwhile", "%.0f MiB", l.race(t, fmt.Sprintf("file of %d to Kafka, as bundles", l.count), newTopic, list...)...)
}

// TestBundlesThroughAReceiver times a station, RabbitMQ and a receiver together, up to the receiver's JSON lines.
// The others are timed only up to the broker's queue, and on a tenth of the frames.
func TestBundlesThroughAReceiver(t *testing.T) {
	ours := inBundles("stationgate, in bundles", func(t *testing.T, to *target) {
		url, addr := "amqp://"+to.addr+"/"+to.name, rig.Loopback(rig.FreePort())
		to.vhost.Declare(rig.Exchange+".BUNDLES", rig.Queue, "#", nil)
		receiver := rig.NewDaemon(t, rig.NoStation+rig.AMQPInput("stations", url)+
			fmt.Sprintf("[sink.archive]\ntype = \"file\"\nformat = \"jsonl\"\ndir = \"archive\"\n[admin]\nlisten = %q\n", addr)).Start().WaitUp()
		to.count = func() int { return deliveredAt(t, addr) }
		to.consume = func(visit func([]byte)) { readBodies(t, receiver.Path("archive"), visit) }
	})
	l, tenth, rates := newLoad(t, *bundledFrames, frame), newLoad(t, *bundledFrames/10, frame), map[string][]float64{}
	list := append([]contender{ours}, contenders(t, false)...)
	for range *rounds {
		for _, c := range list {
			t.Run(c.name, func(t *testing.T) {
				load := map[bool]*load{true: l, false: tenth}[c.name == ours.name]
				rate, _ := load.run(t, c, queues(0)(t))
				rates[c.name] = append(rates[c.name], rate)
			})
		}
	}
	if t.Failed() {
		return
	}
	var results []result
	for _, c := range list {
		results = append(results, result{c.name, median(rates[c.name])})
	}
	report(t, "file to RabbitMQ, as bundles to the far side of a receiver", "%.0f/s", results...)
}

// deliveredAt asks a daemon's metrics how many bulletins its only sink has confirmed.
func deliveredAt(t *testing.T, addr string) (n int) {
	reply, err := (&http.Client{Timeout: time.Minute}).Get("http://" + addr + "/metrics")
	rig.Must(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	rig.Must(t, err)
	_, value, _ := strings.Cut(string(text), "\nstationgate_sink_delivered_total{sink=\"archive\"} ")
	var count float64
	_, err = fmt.Sscan(value, &count)
	rig.Must(t, err)
	return int(count)
}

func readBodies(t *testing.T, dir string, visit func([]byte)) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl")) // The pattern is valid.
	for _, path := range paths {
		file, err := os.Open(path)
		rig.Must(t, err)
		for lines := json.NewDecoder(file); lines.More(); {
			var e struct{ Body string }
			rig.Must(t, lines.Decode(&e))
			visit([]byte(e.Body))
		}
		file.Close()
	}
}
