//go:build bench

package report

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/envelope"
	"stationgate/gateway/figures"
	"stationgate/plugins"
	"stationgate/spool"
)

const devices = 10

// storeAYear lives through 2026 as a station whose devices each deliver their minutes about once an
// hour, lose one in a thousand, and have them confirmed by two sinks.
func storeAYear(t *testing.T, dir string) {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	time.Sleep(time.Until(start))
	sp, err := spool.Open(dir, spool.Limits{Keep: time.Hour})
	rig.Must(t, err)
	f, err := figures.Open(sp.Scope(""), sp.Age)
	rig.Must(t, err)
	for next := start; next.Year() == 2026; {
		time.Sleep(time.Duration(50+random.IntN(20)) * time.Minute)
		var batch []plugins.Bulletin
		for device := range devices {
			b := plugins.Bulletin{Station: rig.Station, Device: fmt.Sprint("YTMP,00", device), Kind: plugins.SurfaceMinute, Interval: time.Minute}
			for b.Observed = next; b.Observed.Before(time.Now()); b.Observed = b.Observed.Add(time.Minute) {
				if random.IntN(1000) > 0 {
					batch = append(batch, b)
				}
			}
		}
		next = time.Now().Truncate(time.Minute).UTC()
		rig.Must(t, f.Ledger.Record("aws", batch, func(changes map[string][]byte) error { return f.With(changes, sp.Scope("").Set) }))
		for _, sink := range []string{"archive", "centre"} {
			f.Confirmed(sink, func(yield func(*envelope.Sealed) bool) {
				s := envelope.Sealed{Kind: plugins.SurfaceMinute, Labels: envelope.Labels{Input: "aws", Station: rig.Station, Aux: []plugins.Header{{Name: "device"}}}}
				for _, b := range batch {
					s.Observed, s.Aux[0].Value = b.Observed.Unix(), b.Device
					yield(&s)
				}
			})
		}
	}
	rig.Must(t, errors.Join(f.Close(), sp.Close()))
}

func TestReportWithAYearStored(t *testing.T) {
	d := rig.NewDaemon(t, `
[input.aws]
type = "files"
dir = "in"
[sink.archive]
type = "file"
dir = "archive"
[sink.centre]
type = "file"
dir = "centre"
`)
	d.Mkdir("in")
	synctest.Test(t, func(t *testing.T) { storeAYear(t, d.Mkdir("spool")) })
	state, err := os.Stat(d.Path("spool/state.db"))
	rig.Must(t, err)
	t.Logf("state.db is %s with a year of %d series of minutes and two sinks", plugins.Size(state.Size()), devices)

	measure := func(how string) {
		var took []time.Duration
		for month := 1; month <= 12; month++ {
			began := time.Now()
			r := report(t, d, fmt.Sprintf("2026-%02d", month), "--timezone", "Asia/Shanghai", "--deadline", "30m")
			took = append(took, time.Since(began))
			if len(r.Series) != devices || r.Series[0].Live < 27*1440 || r.Series[0].To("centre").Delivered != r.Series[0].Live {
				t.Fatalf("got %+v", r)
			}
		}
		slices.Sort(took)
		t.Logf("a month's report, %s: median %v, longest %v (the target is 200 ms)", how, took[6].Round(time.Millisecond), took[11].Round(time.Millisecond))
	}
	measure("daemon stopped")
	d.Start()
	measure("daemon running")
}
