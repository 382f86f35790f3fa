//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/gateway/values"
)

// TestValues times the values with two days stored, and then a year. The last day comes over a line, with a commit
// for each bulletin, as at a station. The first look follows a restart, so the daemon has neither the values nor an
// index of the day's segments in memory.
func TestValues(t *testing.T) {
	for _, stored := range []int{2, *days} {
		page, label := rig.Loopback(rig.FreePort()), fmt.Sprintf("%d d stored: ", stored)
		pty, now := rig.NewPty(t), time.Now().Truncate(time.Minute)
		d := rig.NewDaemon(t, pty.Input("line")+fmt.Sprintf("[admin]\nlisten = %q\n[input.in]\ntype = 'files'\ndir = 'in'\nformat = 'cma'\n[sink.out]\ntype = 'pull'\n", page))
		d.Mkdir("in")
		d.Start().Record("in", now.AddDate(0, 0, -stored), stored-1, func([]byte) {})
		playDay(d.WaitUp("line"), pty, now.AddDate(0, 0, -1))
		curves := func() {
			response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + page + "/api/values?curves=1000")
			rig.Must(t, err)
			defer response.Body.Close()
			var r values.Report
			rig.Must(t, json.NewDecoder(response.Body).Decode(&r))
			if r.Partial || !slices.ContainsFunc(r.Sources, func(g values.Group) bool { return len(g.Values[0].Curve) > 280 }) {
				t.Fatalf("less than a day: %.2000s", fmt.Sprintf("%+v", r))
			}
		}
		var first, cpu []float64
		for range *rounds {
			d.Stop()
			d.Start().WaitStatus("the page", func(s rig.Status) bool { return strings.Contains(s.JSON, page) })
			began, used := time.Now(), cpuTime(t, d.Process)
			curves()
			first, cpu = append(first, milliseconds(time.Since(began))), append(cpu, milliseconds(cpuTime(t, d.Process)-used))
		}
		report(t, label+"all of a day's curves, first look", "%.0f ms", ours(median(first)))
		report(t, label+"the daemon's CPU for that", "%.0f ms", ours(median(cpu)))
		report(t, label+"all of a day's curves, later looks", "%.0f ms", ours(timed(curves)))
		report(t, label+"values of an hour as CSV", "%.0f ms", ours(timed(func() {
			if rows := strings.Count(d.MustRun("values", "--from", "13h", "--to", "12h"), "\n"); rows < 60*40 {
				t.Fatalf("%d rows", rows)
			}
		})))
		d.Stop()
	}
}

func playDay(d *rig.Daemon, pty *rig.Pty, from time.Time) {
	station, count := simulator.Station{ID: rig.Station}, int64(0)
	for minute := range 1440 {
		for _, kind := range simulator.Kinds {
			if at := from.Add(time.Duration(minute) * time.Minute); station.Due(kind, at) {
				pty.WriteLine(station.Frame(kind, at))
				count++
				time.Sleep(3 * time.Millisecond)
			}
		}
	}
	d.WaitStatus("a day", func(s rig.Status) bool { return s.Input("line").Accepted == count })
}
