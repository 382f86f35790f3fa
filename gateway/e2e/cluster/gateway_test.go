//go:build servers

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// bindings are the routing keys of each kind, for any station.
var bindings = map[string]string{
	plugins.SurfaceHourly:   "#.A.0001.0044.R001",
	plugins.SurfaceMinute:   "#.A.0001.0043.R001",
	plugins.RadiationMinute: "#.D.0001.0006.R001",
}

// gateway is a daemon that reads frames from a growing file. Each frame in the file must arrive,
// even if the daemon is killed before it has read it.
type gateway struct {
	*rig.Daemon
	t       *testing.T
	feed    *os.File
	written map[string]int // by stream
}

func startGateway(t *testing.T, sinks string) *gateway {
	t.Helper()
	const input = "[input.feed]\ntype = \"files\"\ndir = \"feed\"\nmode = \"append\"\nformat = \"cma\"\n"
	g := &gateway{Daemon: rig.NewDaemon(t, input+sinks), t: t, written: map[string]int{}}
	var err error
	g.feed, err = os.Create(g.Mkdir("feed") + "/frames.log")
	rig.Must(t, err)
	t.Cleanup(func() { g.feed.Close() })
	g.Start().WaitUp()
	return g
}

// write hands in the next frame of a stream, and has the ledgers expect it.
func (g *gateway) write(station, kind string, ledgers ...*rig.Ledger) {
	stream, step := station+" "+kind, time.Minute
	if kind == plugins.SurfaceHourly {
		step = time.Hour
	}
	frame := simulator.Station{ID: station}.Frame(kind, rig.FirstFrame.Add(time.Duration(g.written[stream])*step))
	g.written[stream]++
	for _, ledger := range ledgers {
		ledger.Expect(stream, frame)
	}
	if _, err := fmt.Fprintf(g.feed, "%s\r\n", frame); err != nil {
		g.t.Error(err)
	}
}

// report is what one run of the status command says.
type report struct {
	rig.Status
	critical bool                 // by its exit status
	oldest   map[string]time.Time // by sink, when the oldest bulletin that it is owed was accepted
}

func (g *gateway) report() report {
	g.t.Helper()
	result := g.Run("status", "--json")
	r := report{Status: rig.Status{JSON: result.Stdout}, critical: result.Code == 2, oldest: map[string]time.Time{}}
	var ages struct {
		Sinks []struct {
			Name   string
			Oldest time.Time
		}
	}
	for _, into := range []any{&r.Status, &ages} {
		if err := json.Unmarshal([]byte(result.Stdout), into); err != nil {
			g.t.Fatalf("status --json: %v\n%s", err, result.Stderr)
		}
	}
	for _, sink := range ages.Sinks {
		r.oldest[sink.Name] = sink.Oldest
	}
	return r
}

// stuck reports whether the status is critical, with an alarm that one of the kinds is not reaching a sink.
func (r report) stuck(sink string, kinds ...string) bool {
	return r.critical && slices.ContainsFunc(r.Alarms, func(a rig.Alarm) bool {
		cause, kind, _ := strings.Cut(a.ID, ":")
		return a.Source == "sink "+sink && (cause == "refused" || cause == "unanswered") && slices.Contains(kinds, kind)
	})
}

// waitHealed waits until all is delivered and the sinks' alarms have ended. Nothing may have been given up.
func (g *gateway) waitHealed() {
	g.t.Helper()
	status := g.WaitStatus("the backlog and the alarms to go by themselves", func(s rig.Status) bool {
		return s.Drained() && !slices.ContainsFunc(s.Alarms, func(a rig.Alarm) bool { return strings.HasPrefix(a.Source, "sink ") })
	})
	if spool := status.Spool; spool.Held+spool.Dropped+spool.Damaged > 0 {
		g.t.Errorf("the spool has %+v:\n%s", spool, g.Run("list", "--held").Stdout)
	}
	if r := g.report(); r.critical {
		g.t.Errorf("all is delivered, and the status is still critical:\n%s", r.JSON)
	}
}
