package spool

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// largeFiles gives a daemon three files of the greatest size, and n sinks. Two of the files do not
// compress. The third is text that JSON has to escape. It returns their checksums.
func largeFiles(t *testing.T, n int, sink func(name string) string) (d *rig.Daemon, sums []uint32) {
	config := "[input.in]\ntype = \"files\"\ndir = \"in\"\nquiet = \"100ms\"\n"
	for i := range n {
		config += sink(fmt.Sprint("s", i))
	}
	d = rig.NewDaemon(t, config)
	for i := range 3 {
		body := bytes.Repeat([]byte("气温 \"−3\"\r\n"), plugins.MaxBulletin/15)
		if i > 0 {
			body = make([]byte, plugins.MaxBulletin)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(body)
		}
		d.WriteFile(fmt.Sprint("in/large", i), body)
		sums = append(sums, crc32.ChecksumIEEE(body))
	}
	slices.Sort(sums)
	return d, sums
}

// deliverWithin runs the daemon until each sink has had the three files, and checks its peak resident memory.
func deliverWithin(t *testing.T, d *rig.Daemon, sinks, mebibytes int) {
	t.Helper()
	d.Start()
	for i := range sinks {
		d.WaitStatus("the files to be delivered", func(s rig.Status) bool { return s.Sink(fmt.Sprint("s", i)).Delivered == 3 })
	}
	peak := d.ProcValue(t, "status", "VmHWM") >> 10
	if t.Logf("the peak is %d MiB", peak); peak > mebibytes {
		t.Errorf("that is over %d MiB", mebibytes)
	}
}

func checkSums(t *testing.T, got, want []uint32) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(slices.Compact(got), want) {
		t.Errorf("the bodies have the checksums %x, want %x", got, want)
	}
}

func fileSink(format string) func(string) string {
	return func(name string) string {
		return fmt.Sprintf("[sink.%s]\ntype = \"file\"\ndir = %[1]q\n%s\n", name, format)
	}
}

func TestLargeFilesToFileSinksFitInMemory(t *testing.T) {
	for name, format := range map[string]string{"files": "", "lines": `format = "jsonl"`} {
		t.Run(name, func(t *testing.T) {
			d, want := largeFiles(t, 10, fileSink(format))
			deliverWithin(t, d, 10, 96)
			var got []uint32
			paths, _ := filepath.Glob(d.Path("s9/[^.]*"))
			for _, path := range paths {
				content, err := os.ReadFile(path)
				rig.Must(t, err)
				if format == "" {
					got = append(got, crc32.ChecksumIEEE(content))
					continue
				}
				for line := range bytes.Lines(content) {
					var e plugins.Envelope
					rig.Must(t, json.Unmarshal(line, &e))
					got = append(got, crc32.ChecksumIEEE(e.Body))
				}
			}
			checkSums(t, got, want)
		})
	}
}

func TestLargeFilesToHTTPSinksFitInMemory(t *testing.T) {
	for _, c := range []struct {
		sinks, mebibytes int
		compress         bool
	}{{10, 96, false}, {10, 96, true}, {100, 192, false}, {100, 192, true}} {
		t.Run(fmt.Sprintf("%d sinks, compress %v", c.sinks, c.compress), func(t *testing.T) {
			var mu sync.Mutex
			got := map[string][]uint32{}
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				body, sum := io.Reader(r.Body), crc32.NewIEEE()
				if c.compress {
					if unzipped, err := gzip.NewReader(body); err == nil {
						body = unzipped
					}
				}
				if _, err := io.Copy(sum, body); err == nil {
					mu.Lock()
					defer mu.Unlock()
					got[r.URL.Path] = append(got[r.URL.Path], sum.Sum32())
				}
			}))
			t.Cleanup(server.Close)
			d, want := largeFiles(t, c.sinks, func(name string) string {
				return fmt.Sprintf("[sink.%s]\ntype = \"http\"\nurls = [\"%s/%[1]s\"]\ncompress = %[3]v\n", name, server.URL, c.compress)
			})
			deliverWithin(t, d, c.sinks, c.mebibytes)
			mu.Lock()
			defer mu.Unlock()
			for i := range c.sinks {
				checkSums(t, got[fmt.Sprint("/s", i)], want)
			}
		})
	}
}
