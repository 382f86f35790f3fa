//go:build bench

package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestLargestBulletinsToManySinks(t *testing.T) {
	const files = 3
	for _, sinks := range []int{10, 100} {
		t.Run(fmt.Sprint(sinks), func(t *testing.T) {
			var whole atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if n, err := io.Copy(io.Discard, r.Body); err == nil && n == plugins.MaxBulletin {
					whole.Add(1)
				}
			}))
			defer server.Close()
			config := "[input.in]\ntype = \"files\"\ndir = \"in\"\n"
			for i := range sinks {
				config += fmt.Sprintf("[sink.out%d]\ntype = \"http\"\nurls = [\"%s/%[1]d\"]\n", i, server.URL)
			}
			d, random, body := rig.NewDaemon(t, config), rand.NewChaCha8([32]byte{}), make([]byte, plugins.MaxBulletin)
			for i := range files {
				_, _ = random.Read(body) // it cannot fail
				d.WriteFile(fmt.Sprintf("in/%d.bin", i), body)
			}
			d.Start()
			rig.Eventually(t, "every sink to have every file", func() bool { return whole.Load() >= int64(files*sinks) })
			peak := float64(d.ProcValue(t, "status", "VmHWM")) / 1024
			report(t, fmt.Sprintf("three files of 8 MiB to %d sinks: peak resident memory", sinks), "%.0f MiB", ours(peak))
		})
	}
}
