// Package serial_test runs the built binary against devices on pseudo-terminals.
package serial_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/gaps"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

const outbox = `
[sink.out]
type = "file"
dir = "out"
format = "jsonl"
`

// delivered returns what has reached the outbox, but for the results of commands.
func delivered(t *testing.T, d *rig.Daemon) (all []plugins.Envelope) {
	t.Helper()
	names, err := filepath.Glob(d.Path("out/*.jsonl"))
	rig.Must(t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		rig.Must(t, err)
		for line := range bytes.Lines(content) {
			if bytes.HasSuffix(line, []byte("\n")) {
				var e plugins.Envelope
				rig.Must(t, json.Unmarshal(line, &e))
				if e.Kind != plugins.Result {
					all = append(all, e)
				}
			}
		}
	}
	return all
}

func awaitDelivered(t *testing.T, d *rig.Daemon, n int) (all []plugins.Envelope) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(n, " bulletins in the outbox"), func() bool {
		all = delivered(t, d)
		return len(all) >= n
	})
	return all
}

// slots adds up the series in a status.
func slots(t *testing.T, s rig.Status) (sum gaps.Series) {
	t.Helper()
	var status struct{ Series []gaps.Series }
	rig.Must(t, json.Unmarshal([]byte(s.JSON), &status))
	for _, series := range status.Series {
		sum.Backfilled += series.Backfilled
		sum.Missing += series.Missing
		sum.Unfillable += series.Unfillable
	}
	return sum
}

var (
	station = simulator.Station{ID: rig.Station}
	// The simulated day crosses midnight in the device's zone.
	first = time.Date(2020, 3, 1, 22, 0, 0, 0, simulator.Beijing)
)

// site is a daemon that polls a simulated line, whose clock stands until a test moves it.
type site struct {
	*rig.Daemon
	t       *testing.T
	line    *simulator.Line
	clock   *simulator.Clock
	dialect string
	devices []simulator.Address
	unplug  func()
}

// newSite returns once the first two minutes have arrived. Settings go into the input's table.
func newSite(t *testing.T, opts simulator.Options, settings string) *site {
	t.Helper()
	s := &site{t: t, clock: simulator.NewClock(first, 0), dialect: opts.Dialect, devices: []simulator.Address{simulator.Collector}}
	switch s.dialect {
	case simulator.Addressed:
		s.devices, settings = append(s.devices, simulator.Radiometer), settings+"\ndevices = ['YACS,000', 'YROS,000']"
	case simulator.Terminal:
		s.devices, settings = append(s.devices, simulator.Radiometer), settings+"\ndevices = ['DMGD', 'DMRD']"
	}
	opts.Station, opts.Clock, opts.Devices = station, s.clock, s.devices
	s.line = simulator.NewLine(opts)
	s.Daemon = rig.NewDaemon(t, outbox+fmt.Sprintf(`
[input.aws]
type = "serial"
device = "tty"
baud = 921600
dialect = %q
poll = "100ms"
max_drift = "0"
%s`, s.dialect, settings))
	s.plug()
	t.Cleanup(func() { s.unplug() })
	s.Start()
	s.awaitAllUpTo(0, nil)
	s.clock.Step(time.Minute)
	s.awaitAllUpTo(1, nil)
	return s
}

func (s *site) plug() {
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := s.line.ServePty(ctx, s.Path("tty")); err != nil {
			s.t.Error(err)
		}
	})
	s.unplug = func() {
		cancel()
		serving.Wait()
	}
}

func minute(n int) time.Time { return first.Add(time.Duration(n) * time.Minute) }

// records returns the frames that the devices make at a minute.
func (s *site) records(n int) (frames []string) {
	for i, device := range s.devices {
		for _, hourly := range []bool{false, true} {
			switch {
			case hourly && n%60 != 0:
			case s.dialect != simulator.Terminal:
				frames = append(frames, string(station.DeviceFrame(device, hourly, minute(n))))
			case hourly:
				frames = append(frames, string(station.TerminalLine([]string{"DHGD", "DHRD"}[i], minute(n))))
			default:
				frames = append(frames, string(station.TerminalLine([]string{"DMGD", "DMRD"}[i], minute(n))))
			}
		}
	}
	return frames
}

// awaitAllUpTo waits for every record from the first minute to the last, but for those to skip. It
// fails on a record that came under two UUIDs, and on a body that no device made.
func (s *site) awaitAllUpTo(last int, skip func(time.Time) bool) {
	s.t.Helper()
	var want []string
	for n := 0; n <= last; n++ {
		if skip == nil || !skip(minute(n)) {
			want = append(want, s.records(n)...)
		}
	}
	var got map[string]string
	rig.Eventually(s.t, fmt.Sprint("every record up to minute ", last), func() bool {
		time.Sleep(50 * time.Millisecond) // reading the outbox is not cheap
		got = map[string]string{}
		for _, e := range delivered(s.t, s.Daemon) {
			body, _, _ := bytes.Cut(e.Body, []byte(" *")) // a terminal's checksum
			if uuid, seen := got[string(body)]; seen && uuid != e.Get(plugins.UUID) {
				s.t.Fatalf("%s came twice", body)
			}
			got[string(body)] = e.Get(plugins.UUID)
		}
		for _, body := range want {
			if got[body] == "" {
				return false
			}
		}
		return true
	})
	for n, now := -60, s.line.Now(); !minute(n).After(now); n++ {
		for _, body := range s.records(n) {
			delete(got, body)
		}
	}
	for body := range got {
		s.t.Fatalf("no device made %q", body)
	}
}

// runUntil lets the device's time run, five minutes a second, until the records up to last are in.
func (s *site) runUntil(last int) {
	s.t.Helper()
	s.clock.SetSpeed(300)
	s.awaitAllUpTo(last, nil)
}
