//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/values"
)

// TestValues times the values with two days stored, and then a year. The first look follows a restart, so
// the daemon has neither the values nor an index of the day's segments in memory.
func TestValues(t *testing.T) {
	for _, stored := range []int{2, *days} {
		page, label := rig.Loopback(rig.FreePort()), fmt.Sprintf("%d d stored: ", stored)
		d := rig.NewDaemon(t, fmt.Sprintf("[admin]\nlisten = %q\n[input.in]\ntype = 'files'\ndir = 'in'\nformat = 'cma'\n[sink.out]\ntype = 'pull'\n", page))
		d.Mkdir("in")
		d.Start().Record("in", time.Now().Truncate(time.Minute).AddDate(0, 0, -stored), stored, func([]byte) {})
		curves := func() {
			response, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + page + "/api/values?curves=1000")
			rig.Must(t, err)
			defer response.Body.Close()
			var r values.Report
			rig.Must(t, json.NewDecoder(response.Body).Decode(&r))
			if r.Partial || len(r.Sources) != 4 || len(r.Sources[0].Values[0].Curve) < 280 {
				t.Fatalf("less than a day: %.2000s", fmt.Sprintf("%+v", r))
			}
		}
		var first []float64
		for range *rounds {
			d.Stop()
			d.Start().WaitStatus("the page", func(s rig.Status) bool { return strings.Contains(s.JSON, page) })
			began := time.Now()
			curves()
			first = append(first, milliseconds(time.Since(began)))
		}
		report(t, label+"all of a day's curves, first look", "%.0f ms", ours(median(first)))
		report(t, label+"all of a day's curves, later looks", "%.0f ms", ours(timed(curves)))
		report(t, label+"values of an hour as CSV", "%.0f ms", ours(timed(func() {
			if rows := strings.Count(d.MustRun("values", "--from", "13h", "--to", "12h"), "\n"); rows < 60*40 {
				t.Fatalf("%d rows", rows)
			}
		})))
		d.Stop()
	}
}
