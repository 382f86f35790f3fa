package commission

import (
	"bytes"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

// A standIn is a line to a device whose speed is fixed. A pseudo-terminal carries bytes at any speed, so
// this garbles them both ways while the gateway's end is set to another. It records all that the gateway writes.
type standIn struct {
	*rig.Pty
	speed uint32

	mu      sync.Mutex
	written []byte
}

func plugIn(t *testing.T, speed uint32, options simulator.Options) *standIn {
	s := &standIn{Pty: rig.NewPty(t), speed: speed}
	options.Station.ID = rig.Station
	go func() { _ = simulator.NewLine(options).Serve(t.Context(), s) }() // it ends with the test
	return s
}

func (s *standIn) garble(p []byte) {
	if speedOf(s.Pty) != s.speed {
		for i, b := range p {
			p[i] = b*167 | 0x80
		}
	}
}

func (s *standIn) Read(p []byte) (int, error) {
	n, err := s.Device.Read(p)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.written = append(s.written, p[:n]...)
	s.garble(p[:n])
	return n, err
}

func (s *standIn) Write(p []byte) (int, error) {
	p = bytes.Clone(p)
	s.garble(p)
	return s.Device.Write(p)
}

func (s *standIn) recording() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.written)
}

// notReads returns the recording from the first byte that is no part of a request that only reads.
func notReads(recording []byte) []byte {
	text := regexp.MustCompile(`^(READDATA(,Y[A-Z]{3},00\d)?|DMGD|DMRD|\?|0R0|0r0[@-\x7f]{3}|)\r\n`)
	for len(recording) > 0 {
		switch line := text.Find(recording); {
		case line != nil:
			recording = recording[len(line):]
		case len(recording) >= 8 && recording[0] != 0 && (recording[1] == 3 || recording[1] == 4): // Modbus RTU, to one unit
			recording = recording[8:]
		default:
			return recording
		}
	}
	return nil
}

// collects runs a daemon with the section that the probe printed, and waits for a sound bulletin.
func collects(t *testing.T, d *rig.Daemon, section string) {
	t.Helper()
	if strings.Contains(section, "'modbus'") {
		section += "poll = '6s'\n" // It would wait for the top of the minute.
	}
	d.WriteConfig(section + "backfill = '0'\n" + archive)
	d.Start().WaitStatus("a bulletin", func(s rig.Status) bool { return s.Input("aws").Accepted > 0 })
}

func TestProbeFindsEachDeviceAtASpeedThatItWasNotTold(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		speed   uint32
		options simulator.Options
		want    string
	}{
		"plain": {unix.B4800, simulator.Options{}, "baud = 4800\nformat = 'cma'\ndialect = 'plain'\n#"},
		"addressed": {unix.B19200, simulator.Options{Dialect: simulator.Addressed, Devices: []simulator.Address{{Type: "YTMP", Number: "000"}, {Type: "YROS", Number: "000"}}},
			"baud = 19200\nformat = 'cma'\ndialect = 'addressed'\ndevices = ['YROS,000', 'YTMP,000']\n"},
		"terminal": {unix.B115200, simulator.Options{Dialect: simulator.Terminal}, "baud = 115200\nformat = 'cma'\ndialect = 'terminal'\ndevices = ['DMGD', 'DMRD']\n"},
		"wxt":      {unix.B38400, simulator.Options{Instrument: simulator.WXT}, "baud = 38400\nformat = 'wxt'\nrequests = ['0r0']\n"},
		"nmea":     {unix.B2400, simulator.Options{Instrument: simulator.NMEA}, "baud = 2400\nformat = 'nmea'\n"},
		"modbus":   {unix.B19200, simulator.Options{Instrument: simulator.Modbus}, "baud = 19200\nunits = [{id = 1, table = 'input'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, line := rig.NewDaemon(t, archive), plugIn(t, test.speed, test.options)
			said, section, cmd := newScreen(t), newScreen(t), command(t, d, "probe", line.Path)
			cmd.Stdout, cmd.Stderr = section, said
			rig.Must(t, cmd.Run())
			recording := line.recording()
			if !strings.Contains(section.String(), test.want) || notReads(recording) != nil {
				t.Fatalf("wanted %q; it wrote %q", test.want, notReads(recording))
			}
			if wrote := len(recording) > 0; wrote == (name == "nmea") || wrote != strings.Contains(said.String(), "About to write") {
				t.Errorf("it wrote %d bytes", len(recording))
			}
			collects(t, d, section.String())
		})
	}
}

func TestProbeFindsDevicesBehindASocket(t *testing.T) {
	t.Parallel()
	for want, options := range map[string]simulator.Options{"dialect = 'plain'": {}, "protocol = 'tcp'": {Instrument: simulator.Modbus}} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			listener, err := net.Listen("tcp", rig.Loopback(0))
			rig.Must(t, err)
			options.Station.ID = rig.Station
			go func() { _ = simulator.NewLine(options).ServeListener(t.Context(), listener) }() // it ends with the test
			d := rig.NewDaemon(t, archive)
			r := d.Run("probe", "tcp://"+listener.Addr().String(), "--listen", "1s")
			expect(t, r, 0, want)
			collects(t, d, r.Stdout)
		})
	}
}

func TestProbeRefusesQuicklyWhatItCannotDo(t *testing.T) {
	t.Parallel()
	ours, shared := rig.NewPty(t), rig.NewPty(t)
	takePort(t, shared)
	d := rig.NewDaemon(t, ours.Input("aws")+archive).Start().WaitUp()
	expect(t, d.Run("probe", ours.Path), 1, "is busy", "stationgate monitor")
	expect(t, d.Run("probe", shared.Path), 1, "also open in cat (process ")
	expect(t, d.Run("probe", "ttyUBS0"), 1, "does not exist")
	expect(t, d.Run("probe", ours.Path, "--baud", "9601"), 1, "baud: 9601 is not one of")
	expect(t, d.Run("probe", ours.Path, "--address", "YTMP,000,RESTORE"), 1, "is not a CMA device")
}

func TestProbeWritesNothingWhenStoppedOrToldNotTo(t *testing.T) {
	t.Parallel()
	d, line := rig.NewDaemon(t, archive), plugIn(t, unix.B9600, simulator.Options{})
	expect(t, d.Run("probe", line.Path, "--listen-only", "--listen", "300ms"), 1, "nothing came")
	said, cmd := newScreen(t), command(t, d, "probe", line.Path, "--listen", "1h")
	cmd.Stdout, cmd.Stderr = io.Discard, said
	rig.Must(t, cmd.Start())
	said.await(t, "Listening")
	rig.Must(t, cmd.Process.Signal(os.Interrupt))
	if said.await(t, "the probe was stopped"); cmd.Wait() == nil || len(line.recording()) > 0 {
		t.Errorf("it succeeded, or wrote %q", line.recording())
	}
}
