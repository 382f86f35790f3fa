package simulator_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// client is the gateway's end of a line, inside a synctest bubble.
type client struct {
	net.Conn
	*simulator.Line
	clock *simulator.Clock
}

func connect(t *testing.T, opts simulator.Options) *client {
	t.Helper()
	opts.Station, opts.Clock = station, simulator.NewClock(noon, 0)
	c := &client{Line: simulator.NewLine(opts), clock: opts.Clock}
	c.reopen(t)
	return c
}

func (c *client) reopen(t *testing.T) {
	var port net.Conn
	c.Conn, port = net.Pipe()
	go func() { _ = c.Serve(t.Context(), port) }()
	synctest.Wait()
}

// ask sends the lines, and returns all that comes within a minute.
func (c *client) ask(lines ...string) string {
	for _, line := range lines {
		fmt.Fprintf(c, "%s\r\n", line)
	}
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	got, _ := io.ReadAll(c)
	return string(got)
}

func minute(n int) string {
	return string(station.Frame(plugins.SurfaceMinute, noon.Add(time.Duration(n)*time.Minute))) + "\r\n"
}

func hour(n int) string {
	return string(station.Frame(plugins.SurfaceHourly, noon.Add(time.Duration(n)*time.Hour))) + "\r\n"
}

func TestDevicesAnswerInTheirDialect(t *testing.T) {
	probe := simulator.Address{Type: "YTMP", Number: "001"}
	terminal := func(command string, n int) string {
		return string(station.TerminalLine(command, noon.Add(time.Duration(n)*time.Minute))) + "\r\n"
	}
	for dialect, talk := range map[string][][2]string{
		simulator.Plain: {
			{"READDATA", minute(0)},
			{"READDATA,160", hour(0)},
			{"DOWN,2026-07-01,11:57:30,2026-07-01,12:30:00", minute(-2) + minute(-1) + minute(0)},
			{"DOWN,2026-07-01,10:10:00,2026-07-01,12:00:00,160", hour(-1) + hour(0)},
			{"DOWN,2020-07-01,10:10:00,2020-07-01,12:00:00", ""},
			{"DOWN,2026-02-30,10:10:00,2026-07-01,12:00:00", "<F>\r\n"},
			{"SETCOM,4800,8,N,1", "<T>\r\n"},
			{"SETCOM", "<4800,8,N,1>\r\n"},
			{"RESTORE", "<T>\r\n"},
			{"SETCOM", "<9600,8,N,1>\r\n"},
			{"TIME,25:00:00", "<F>\r\n"},
			{"TIME,12:05:00", "<T>\r\n"},
			{"DATETIME", "<2026-07-01,12:05:00>\r\n"},
			{"READDATA", minute(5)},
			{"RESET", ""},
			{"FLY", "BAD COMMAND.\r\n"},
		},
		simulator.Addressed: {
			{"READDATA,YTMP,001", string(station.DeviceFrame(probe, false, noon)) + "\r\n"},
			{"DOWN,YACS,000,2026-07-01,11:59:00,2026-07-01,11:59:00", minute(-1)},
			{"QZ,YTMP,001,A1135", "<YTMP,001,T>\r\n"},
			{"QZ,YACS,000", "<YACS,000,57494>\r\n"},
			{"FLY,YTMP,001", "<YTMP,001,BADCOMMAND>\r\n"},
			{"READDATA,YTMP,002", ""},
		},
		simulator.Terminal: {
			{"DMRD", terminal("DMRD", 0)},
			{"DMGD 2026-07-01 11:58 2026-07-01 11:59", terminal("DMGD", -2) + terminal("DMGD", -1)},
			{"DATETIME 2026-07-02 01:02:03", "<T>\r\n"},
			{"DATETIME", "<2026-07-02 01:02:03>\r\n"},
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := connect(t, simulator.Options{Dialect: dialect, Devices: []simulator.Address{simulator.Collector, probe}})
			for i, step := range talk {
				if got := c.ask(step[0]); got != step[1] || c.Commands()[i] != step[0] {
					t.Errorf("%s: %s: got %q, want %q; logged %q", dialect, step[0], got, step[1], c.Commands())
				}
			}
		})
	}
}

func TestPushFollowsTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, simulator.Options{})
		expect := func(want string, lines ...string) {
			t.Helper()
			if got := c.ask(lines...); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		c.clock.Step(time.Minute)
		expect("")
		expect("<T>\r\n", "SETCOMWAY,1")
		c.clock.Set(noon.Add(58 * time.Minute))
		expect("")
		c.clock.Step(2 * time.Minute)
		expect(minute(59) + minute(60) + hour(1))
		c.clock.SetSpeed(2.5)
		expect(minute(61) + minute(62))
	})
}

func TestFaultsShowOnTheWire(t *testing.T) {
	const down = "DOWN,2026-07-01,11:58:00,2026-07-01,12:00:00"
	a, b, c := minute(-2), minute(-1), minute(0)
	is := func(want string) func(string) bool { return func(got string) bool { return got == want } }
	ends := func(end string) func(string) bool { return is(strings.ReplaceAll(a+b+c, "\r\n", end)) }
	for name, test := range map[string]struct {
		faults simulator.Faults
		send   []string
		holds  func(string) bool
	}{
		"lone CR":      {simulator.Faults{LineEnd: "\r"}, []string{down}, ends("\r")},
		"padding":      {simulator.Faults{Padding: true}, []string{down}, ends("    \r\n")},
		"heartbeats":   {simulator.Faults{Heartbeats: true}, []string{down}, ends("\r\nXT,57494,001,ED\r\n")},
		"cut off":      {simulator.Faults{CutOff: 2}, []string{down}, is(a + b[:250] + c)},
		"stale":        {simulator.Faults{Stale: 2}, []string{down}, is(a + b + a + c)},
		"out of order": {simulator.Faults{OutOfOrder: 2}, []string{down}, is(a + c + b)},
		"limit":        {simulator.Faults{HistoryLimit: 2}, []string{down}, is(a + b)},
		"holes":        {simulator.Faults{Missing: noon.Equal}, []string{down}, is(a + b)},
		"no record":    {simulator.Faults{Missing: noon.Equal}, []string{"READDATA"}, is("<F>\r\n")},
		"strict range": {simulator.Faults{StrictRange: true}, []string{"DOWN,2026-07-01,11:58:00,2026-07-01,11:58:00"}, is("")},
		"fast clock":   {simulator.Faults{ClockError: 5 * time.Minute}, []string{"READDATA"}, is(minute(5))},
		"interrupt":    {simulator.Faults{Interrupt: true}, []string{"QZ"}, is(c + "<57494>\r\n")},
		"mute":         {simulator.Faults{Mute: true}, []string{"QZ"}, is("")},
		"downing": {simulator.Faults{SaysDowning: true}, []string{"DOWN,2026-07-01,08:00:00,2026-07-01,12:00:00", down}, func(got string) bool {
			return strings.Contains(got, "downing!!!!\r\n") && strings.Count(got, "BG,") == 241
		}},
		"bad checksum": {simulator.Faults{BadChecksum: 2}, []string{down}, func(got string) bool {
			frames := strings.Fields(got)
			return checksumHolds(frames[0]) && !checksumHolds(frames[1]) && checksumHolds(frames[2])
		}},
		"unset position": {simulator.Faults{UnsetPosition: true}, []string{"READDATA"}, func(got string) bool {
			return strings.Count(got, "\xff") == 18 && checksumHolds(strings.TrimSpace(got))
		}},
		"unreduced sum": {simulator.Faults{UnreducedSum: true}, []string{"READDATA"}, func(got string) bool {
			return len(got) == len(c)+1 && got[494:] == c[493:]
		}},
		"garbled": {simulator.Faults{Garbled: true}, []string{"READDATA"}, func(got string) bool {
			return len(got) == len(c) && !strings.ContainsAny(got, "BG,\r\n")
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			if got := connect(t, simulator.Options{Faults: test.faults}).ask(test.send...); !test.holds(got) {
				t.Errorf("%s: got %q", name, got)
			}
		})
	}
}

func TestReopeningCuresAStuckDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, simulator.Options{Faults: simulator.Faults{MuteUntilReopened: true}})
		before := c.ask("QZ")
		c.reopen(t)
		if after := c.ask("QZ"); before != "" || after != "<57494>\r\n" {
			t.Errorf("before %q, after %q", before, after)
		}
	})
}

func TestBaudPacesTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := connect(t, simulator.Options{Baud: 1200}).ask("DOWN,2026-07-01,08:00:00,2026-07-01,12:00:00")
		if len(got) < 7190 || len(got) > 7210 {
			t.Errorf("%d bytes in a minute, want 7200", len(got))
		}
	})
}

func run(dir string) simulator.Run {
	return simulator.Run{Station: "57494", Speed: 1, Dialect: simulator.Plain, Layout: "position", Port: filepath.Join(dir, "aws")}
}

func TestPseudoTerminalServesOneClientAfterAnother(t *testing.T) {
	r := run(t.TempDir())
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.Serve(ctx, io.Discard) }()

	ask := func() string {
		port, err := os.OpenFile(r.Port, os.O_RDWR|syscall.O_NOCTTY, 0)
		if err != nil {
			return err.Error()
		}
		defer port.Close()
		_ = port.SetDeadline(time.Now().Add(10 * time.Second))
		fmt.Fprint(port, "QZ\r\n")
		reply, _ := bufio.NewReader(port).ReadString('\n')
		return reply
	}
	for answered, deadline := 0, time.Now().Add(time.Minute); answered < 3; time.Sleep(20 * time.Millisecond) {
		if reply := ask(); reply == "<57494>\r\n" {
			answered++
		} else if time.Now().After(deadline) {
			t.Fatalf("client %d got %q", answered+1, reply)
		}
	}
	stop()
	if err := <-done; err != nil {
		t.Error(err)
	}
	if _, err := os.Lstat(r.Port); err == nil {
		t.Error("the link outlived the simulator")
	}
}

func TestTCPServesOneClientAfterAnother(t *testing.T) {
	r := run("")
	r.Port = "tcp://127.0.0.1:0"
	notes, said := io.Pipe()
	go func() { said.CloseWithError(r.Serve(t.Context(), said)) }()
	note, err := bufio.NewReader(notes).ReadString(',')
	if err != nil {
		t.Fatal(err)
	}
	_, address, _ := strings.Cut(strings.TrimSuffix(note, ","), "tcp://")
	for range 2 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		fmt.Fprint(conn, "QZ\r\n")
		if reply, err := bufio.NewReader(conn).ReadString('\n'); reply != "<57494>\r\n" {
			t.Fatalf("got %q, %v", reply, err)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	dir := t.TempDir()
	precious := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(precious, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*simulator.Run){
		"--port, --dir":        func(r *simulator.Run) { r.Port = "" },
		"--station":            func(r *simulator.Run) { r.Station = "../up" },
		"--speed":              func(r *simulator.Run) { r.Speed = 0 },
		"--start":              func(r *simulator.Run) { r.Start = "noon" },
		"--dialect":            func(r *simulator.Run) { r.Dialect = "morse" },
		"--device":             func(r *simulator.Run) { r.Devices = []string{"YTMP"} },
		"--kind":               func(r *simulator.Run) { r.Kinds = []string{"upper-air"} },
		"one of bad-checksum,": func(r *simulator.Run) { r.Faults = []string{"fire"} },
		"is not a link":        func(r *simulator.Run) { r.Port = precious },
	} {
		r := run(dir)
		spoil(&r)
		if err := r.Serve(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if kept, _ := os.ReadFile(precious); string(kept) != "mine" {
		t.Error("a file at the port's path was replaced")
	}
}

func FuzzCommand(f *testing.F) {
	for _, seed := range []string{"READDATA,160", "DOWN,YACS,000,2026-07-01,11:58:00,2026-07-01,12:00:00", "DATETIME 2026-07-02 01:02", "TIME,1,2,3", "\u00a0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		for _, dialect := range []string{simulator.Plain, simulator.Addressed, simulator.Terminal} {
			synctest.Test(t, func(t *testing.T) {
				got := connect(t, simulator.Options{Dialect: dialect, Since: noon.Add(-time.Hour)}).ask(command[:min(len(command), 1024)])
				if got != "" && !strings.HasSuffix(got, "\r\n") {
					t.Errorf("the reply has no line end: %q", got)
				}
			})
		}
	})
}
