package serial

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

var (
	station = simulator.Station{ID: plugintest.StationID}
	noon    = time.Date(2027, 7, 1, 12, 0, 0, 0, simulator.Beijing)
	probe   = simulator.Address{Type: "YTMP", Number: "001"}
)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }
func frame(n int) string     { return string(station.Frame(plugins.SurfaceMinute, minute(n))) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench is a running input, and all that it has given.
type bench struct {
	plugintest.Intake
	*plugintest.Monitor
	t     *testing.T
	input plugins.Input
	stop  context.CancelFunc
	wait  func() error // for Run

	mu      sync.Mutex
	arrived []time.Time // of each bulletin
}

func start(t *testing.T, open func(plugins.Env) (plugins.Input, error)) *bench {
	t.Helper()
	env, monitor := plugintest.NewEnv()
	input, err := open(env)
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	b := &bench{Monitor: monitor, t: t, input: input, stop: stop, wait: sync.OnceValue(func() error { return <-ended })}
	go func() { ended <- input.Run(ctx, b) }()
	t.Cleanup(func() {
		stop()
		_ = b.wait()
		must(t, input.Close())
	})
	return b
}

func (b *bench) Accept(ctx context.Context, bulletins []plugins.Bulletin, positions []plugins.Position) error {
	err := b.Intake.Accept(ctx, bulletins, positions)
	if err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.arrived = append(b.arrived, slices.Repeat([]time.Time{time.Now()}, len(bulletins))...)
	}
	return err
}

// await returns the bulletins once there are n.
func (b *bench) await(n int) []plugins.Bulletin {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	got, err := b.Wait(ctx, n)
	if err != nil {
		b.t.Fatalf("%d of %d bulletins came: %v", len(got), n, err)
	}
	return got
}

func (b *bench) command(line string) (string, error) {
	reply, err := b.input.(plugins.Commander).Command(b.t.Context(), line)
	return string(reply), err
}

func (b *bench) expectAlarm(id, text string) {
	b.t.Helper()
	if alarms := b.Alarms(); !strings.Contains(alarms[id], text) {
		b.t.Errorf("no alarm %q that says %q among %q", id, text, alarms)
	}
}

func settings(t *testing.T, change func(*Config)) *Config {
	t.Helper()
	c := NewConfig()
	c.Device = "/dev/ttyUSB0"
	if change != nil {
		change(c)
	}
	must(t, c.Validate())
	return c
}

// piped runs an input in a synctest bubble, half a minute after noon, and returns the device's end.
func piped(t *testing.T, change func(*Config)) (*bench, net.Conn) {
	t.Helper()
	time.Sleep(time.Until(noon.Add(30 * time.Second)))
	ours, theirs := net.Pipe()
	return start(t, func(env plugins.Env) (plugins.Input, error) { return settings(t, change).attach(ours, env) }), theirs
}

// simulated is piped with a simulated device, which keeps to the line's speed.
func simulated(t *testing.T, opts simulator.Options, change func(*Config)) (*bench, *simulator.Line) {
	t.Helper()
	var baud int
	b, conn := piped(t, func(c *Config) {
		c.Dialect = opts.Dialect
		if opts.Dialect == simulator.Addressed {
			c.Devices = []string{simulator.Collector.String(), probe.String()}
		}
		if change != nil {
			change(c)
		}
		baud = c.Baud
	})
	opts.Station.ID, opts.Baud = station.ID, baud
	if opts.Dialect == simulator.Addressed && opts.Devices == nil {
		opts.Devices = []simulator.Address{simulator.Collector, probe}
	}
	line := simulator.NewLine(opts)
	go func() { _ = line.Serve(t.Context(), conn) }()
	return b, line
}

func count(lines []string, prefix string) (n int) {
	for _, line := range lines {
		if strings.HasPrefix(line, prefix) {
			n++
		}
	}
	return n
}
