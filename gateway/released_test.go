package gateway

import (
	"archive/zip"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"stationgate/gateway/stored"
	"stationgate/plugins"
)

var newSample = flag.String("new-spool-sample", "", "write testdata/spool-`VERSION`.zip, once for each format that is released")

// Every sample has the same story: a sink got 3 hourly bulletins, went down, and is owed 200 minutes. One is held.
func TestASpoolOfEachReleasedFormatOpensWhole(t *testing.T) {
	if *newSample != "" {
		t.Run("write", func(t *testing.T) { simulate(t, writeSample) })
		return
	}
	samples, _ := filepath.Glob("testdata/spool-*.zip") // the pattern is valid
	if len(samples) == 0 {
		t.Fatal("there is no sample")
	}
	for _, path := range samples {
		t.Run(filepath.Base(path), func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				sample, err := zip.OpenReader(path)
				must(t, err)
				must(t, errors.Join(os.CopyFS(dir, sample), sample.Close()))
				far := &farSide{}
				s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
				pass(time.Minute)
				var owed []string
				for n := range 200 {
					owed = append(owed, fmt.Sprint(minute, "#", 4+n))
				}
				expect(t, far, owed)
				e, held := far.arrivals()[0], s.list(stored.Selection{Held: true})
				if len(e.Body) != 500 || e.Get(plugins.OBSTime) != "2023-11-14 22:17:20" || e.Get(plugins.Type) != "A.0001.0043.R001" || e.Get(plugins.Priority) != "5" {
					t.Errorf("%v", e.Headers)
				}
				if all := s.list(stored.Selection{}); len(all) != 204 || len(held) != 1 || held[0].Held != "checksum" || s.health.Status().Spool.Damaged > 0 {
					t.Errorf("%d stored, held %+v, %+v", len(all), held, s.health.Status().Spool)
				}
			})
		})
	}
}

func writeSample(t *testing.T, dir string) {
	t.Cleanup(func() { // runs after the gateway has stopped
		must(t, os.RemoveAll(filepath.Join(dir, "ballast")))
		file, err := os.OpenFile("testdata/spool-"+*newSample+".zip", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		must(t, err)
		sample := zip.NewWriter(file)
		must(t, errors.Join(sample.AddFS(os.DirFS(dir)), sample.Close(), file.Close()))
	})
	far := &farSide{}
	s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
	s.submit(hourly, 3, 100)
	pass(time.Second)
	far.change(func() { far.down = map[int]bool{0: true} })
	s.submit(minute, 200, 500)
	_, err := s.writer.Submit([]plugins.Bulletin{{Body: []byte("bad"), Fault: "checksum"}})
	must(t, err)
}
