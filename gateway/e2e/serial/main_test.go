// Package serial_test runs the built binary against devices on pseudo-terminals.
package serial_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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

// gateway is a daemon whose one sink is an outbox of JSON lines.
type gateway struct {
	*rig.Daemon
	t    *testing.T
	read map[string]int // how much of each file
	got  []plugins.Envelope
}

func newGateway(t *testing.T, input string) *gateway {
	t.Helper()
	return &gateway{Daemon: rig.NewDaemon(t, outbox+input), t: t, read: map[string]int{}}
}

// listening starts a gateway on a line where the test plays the device.
func listening(t *testing.T) (*gateway, *rig.Pty) {
	t.Helper()
	p := rig.NewPty(t)
	g := newGateway(t, p.Input("aws"))
	g.Start().WaitUp()
	return g, p
}

// delivered returns what has reached the outbox, but for the results of commands.
func (g *gateway) delivered() []plugins.Envelope {
	g.t.Helper()
	names, err := filepath.Glob(g.Path("out/*.jsonl"))
	rig.Must(g.t, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		rig.Must(g.t, err)
		for line := range bytes.Lines(content[g.read[name] : bytes.LastIndexByte(content, '\n')+1]) {
			var e plugins.Envelope
			rig.Must(g.t, json.Unmarshal(line, &e))
			if g.read[name] += len(line); e.Kind != plugins.Result {
				g.got = append(g.got, e)
			}
		}
	}
	return g.got
}

func (g *gateway) awaitDelivered(n int) []plugins.Envelope {
	g.t.Helper()
	rig.Eventually(g.t, fmt.Sprint(n, " bulletins in the outbox"), func() bool { return len(g.delivered()) >= n })
	return g.got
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
	*gateway
	line    *simulator.Line
	clock   *simulator.Clock
	dialect string
	devices []simulator.Address
	unplug  func()
	ticking bool // see tick
	ticked  int
}

// newSite returns once the first two minutes have arrived. Settings go into the input's table.
func newSite(t *testing.T, opts simulator.Options, settings string) *site {
	t.Helper()
	s := &site{clock: simulator.NewClock(first, 0), dialect: opts.Dialect, devices: []simulator.Address{simulator.Collector}}
	switch s.dialect {
	case simulator.Addressed:
		s.devices, settings = append(s.devices, simulator.Radiometer), settings+"\ndevices = ['YACS,000', 'YROS,000']"
	case simulator.Terminal:
		s.devices, settings = append(s.devices, simulator.Radiometer), settings+"\ndevices = ['DMGD', 'DMRD']"
	}
	opts.Station, opts.Clock, opts.Devices = station, s.clock, s.devices
	s.line = simulator.NewLine(opts)
	s.gateway = newGateway(t, fmt.Sprintf(`
[input.aws]
type = "serial"
device = "tty"
baud = 921600
dialect = %q
poll = "250ms"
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
		_ = os.Remove(s.Path("tty")) // first, since another terminal may get the number that it leads to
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
	got := map[string]string{}
	for progress, seen := time.Now(), 0; len(want) > 0; s.tick() {
		for _, e := range s.delivered()[seen:] {
			body, _, _ := bytes.Cut(e.Body, []byte(" *")) // a terminal's checksum
			if uuid, known := got[string(body)]; known && uuid != e.Get(plugins.UUID) {
				s.t.Fatalf("%s came twice", body)
			}
			got[string(body)] = e.Get(plugins.UUID)
			seen++
		}
		owed := len(want)
		if want = slices.DeleteFunc(want, func(body string) bool { return got[body] != "" }); len(want) < owed {
			progress = time.Now()
		} else if time.Since(progress) > rig.Patience {
			s.t.Fatalf("%d records never came, such as %.70s; the status is\n%s", owed, want[0], s.Status().JSON)
		}
	}
	for n, now := -60, s.line.Now(); !minute(n).After(now); n++ {
		for _, body := range s.records(n) {
			delete(got, body)
		}
	}
	for body := range got {
		s.t.Fatalf("no device made %q", body)
	}
}

// tick moves a ticking clock on by a minute, once the devices have been polled since it last did.
// A clock that ran by itself would open gaps faster than a busy machine can fill them.
func (s *site) tick() {
	time.Sleep(100 * time.Millisecond)
	polls := 0
	for _, line := range s.line.Commands() {
		if line == "READDATA" || line == "READDATA,YACS,000" || line == "DMGD" {
			polls++
		}
	}
	if s.ticking && polls > s.ticked {
		s.ticked = polls
		s.clock.Step(time.Minute)
	}
}

// runUntil lets the device's time pass, until the records up to last are in.
func (s *site) runUntil(last int) {
	s.t.Helper()
	s.ticking = true
	s.awaitAllUpTo(last, nil)
}
