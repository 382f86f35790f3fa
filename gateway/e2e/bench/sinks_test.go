//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func (c *tally) arriveAsLines(t *testing.T, lines []byte) {
	for line := range bytes.Lines(lines) {
		var e plugins.Envelope
		rig.Must(t, json.Unmarshal(line, &e))
		c.arrive(e.Body)
	}
}

// TestOtherSinks times each from the daemon's start until it is owed nothing.
func TestOtherSinks(t *testing.T) {
	l := newLoad(t, 40_000, frame)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the tally
		l.arrive(body)
	}))
	defer server.Close()
	for _, sink := range []struct{ name, settings string }{
		{"a file each", "type = \"file\"\ndir = \"out\"\n"},
		{"JSON lines", "type = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n"},
		{"HTTP", fmt.Sprintf("type = \"http\"\nurls = [%q]\n", server.URL)},
		{"`tail --sink`", "type = \"pull\"\n"},
	} {
		t.Run(sink.name, func(t *testing.T) {
			l.reset()
			d := rig.NewDaemon(t, fmt.Sprintf("[input.in]\ntype = \"files\"\ndir = %q\nformat = \"cma\"\n[sink.out]\n%s", filepath.Dir(l.path), sink.settings))
			d.Mkdir("out")
			began := time.Now()
			if d.Start(); sink.name == "`tail --sink`" {
				pulled, err := os.Create(d.Path("out/pulled.jsonl"))
				rig.Must(t, err)
				defer pulled.Close()
				tail := d.Command(t.Context(), "tail", "--sink", "out")
				tail.Stdout = pulled
				rig.Must(t, tail.Start())
			}
			d.WaitStatus("delivery", func(s rig.Status) bool { return s.Sink("out").Delivered == int64(l.count) })
			report(t, "file of 40,000 to "+sink.name, "%.0f/s", ours(float64(l.count)/time.Since(began).Seconds()))
			paths, _ := filepath.Glob(d.Path("out/*.*"))
			for _, path := range paths {
				if content, _ := os.ReadFile(path); filepath.Ext(path) == ".jsonl" {
					l.arriveAsLines(t, content)
				} else if len(content) > 0 {
					l.arrive(content)
				}
			}
			l.settle(t, l.count)
		})
	}
}
