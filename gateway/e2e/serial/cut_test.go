package serial_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// device plays the far end of a pseudo-terminal or of a tcp:// link.
type device struct {
	*gateway
	pty    *rig.Pty
	server *net.TCPListener
	conn   net.Conn
}

func newDevice(t *testing.T, link, settings string) *device {
	t.Helper()
	d := &device{}
	var address string
	if link == "tcp" {
		server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		rig.Must(t, err)
		t.Cleanup(func() { server.Close() })
		d.server, address = server, "tcp://"+server.Addr().String()
	} else {
		d.pty = rig.NewPty(t)
		address = d.pty.Path
	}
	d.gateway = newGateway(t, fmt.Sprintf("[input.aws]\ntype = 'serial'\ndevice = %q\n%s\n", address, settings))
	d.Start()
	d.awaitOpening()
	return d
}

func (d *device) awaitOpening() {
	d.t.Helper()
	if d.server == nil {
		d.WaitUp()
		return
	}
	rig.Must(d.t, d.server.SetDeadline(time.Now().Add(rig.Patience)))
	conn, err := d.server.Accept()
	rig.Must(d.t, err)
	d.t.Cleanup(func() { conn.Close() })
	d.conn = conn
}

func (d *device) send(text string) {
	d.t.Helper()
	if d.server == nil {
		d.pty.Write([]byte(text))
		return
	}
	_, err := io.WriteString(d.conn, text)
	rig.Must(d.t, err)
}

func (d *device) reconnect() {
	d.t.Helper()
	if d.server == nil {
		d.pty.Unplug()
		d.WaitStatus("the hang-up", func(s rig.Status) bool { return !s.Input("aws").Up })
		d.pty.Replug()
	} else {
		d.conn.Close()
	}
	d.awaitOpening()
}

func (d *device) awaitHeld(n int64) {
	d.t.Helper()
	d.WaitStatus("a frame to be held", func(s rig.Status) bool { return s.Spool.Held >= n })
}

// expect waits for the last body, and fails unless exactly these have come.
func (d *device) expect(want ...string) {
	d.t.Helper()
	var got []string
	rig.Eventually(d.t, "the last bulletin", func() bool {
		got = nil
		seen := map[string]bool{} // a crash may repeat a bulletin under its UUID
		for _, e := range d.delivered() {
			if uuid := e.Get(plugins.UUID); !seen[uuid] {
				got, seen[uuid] = append(got, string(e.Body)), true
			}
		}
		return slices.Contains(got, want[len(want)-1])
	})
	if !slices.Equal(got, want) {
		d.t.Errorf("got  %q\nwant %q\nheld:\n%s", got, want, d.MustRun("list", "--held"))
	}
}

func (d *device) expectHeld(want ...string) {
	d.t.Helper()
	var got []string
	for line := range strings.Lines(d.MustRun("export", "--held")) {
		var e struct{ Body string }
		rig.Must(d.t, json.Unmarshal([]byte(line), &e))
		got = append(got, e.Body)
	}
	if !slices.Equal(got, want) {
		d.t.Errorf("held %q, want %q", got, want)
	}
}

// framing is a format, and how a device wraps its nth reading in it.
type framing struct {
	settings string
	preamble string
	frame    func(n int) (wire, body string)
	cutAfter string // where the frame is cut
}

const toa5Header = "\"TOA5\",\"s\",\"CR1000\",\"1\",\"os\",\"p\",\"1\",\"Min\"\r\n\"TIMESTAMP\",\"P\"\r\n\"TS\",\"hPa\"\r\n\"\",\"Smp\"\r\n"

func wrapped(before, layout, after string) func(int) (string, string) {
	return func(n int) (string, string) {
		body := fmt.Sprintf(layout, n)
		return before + body + after, body
	}
}

var framings = map[string]framing{
	"lines":      {settings: "format = 'lines'", frame: wrapped("", "1013.%d", "\r\n"), cutAfter: "10"},
	"end":        {settings: "format = 'custom'\nend = ';'", frame: wrapped("", "1013.%d;", ""), cutAfter: "10"},
	"two marks":  {settings: "format = 'custom'\nstart = '<<'\nend = '>'", frame: wrapped("", "<<1013.%d>", ""), cutAfter: "10"},
	"equal mark": {settings: "format = 'custom'\nstart = '~'\nend = '~'", frame: wrapped("", "~1013.%d~", ""), cutAfter: "10"},
	"gts": {
		settings: "format = 'gts'", cutAfter: "001\r\n",
		frame: wrapped("", "ZCZC 001\r\nSMCI01 BABJ 010%d00\r\nAAXX 01001 57494 10134=\r\nNNNN", "\r\n"),
	},
	"cma": {settings: "format = 'cma'", cutAfter: "AAA,0", frame: func(n int) (string, string) {
		return string(rig.Frame(rig.Station, n)) + "\r\n", string(rig.Frame(rig.Station, n))
	}},
	"toa5": {settings: "format = 'toa5'\ntimezone = 'UTC'", preamble: toa5Header, cutAfter: ",10", frame: func(n int) (string, string) {
		row := fmt.Sprintf("\"2020-01-01 00:0%d:00\",1013.%[1]d\r\n", n)
		return row, toa5Header + row
	}},
}

// script returns what is sent before and after a cut in the second of three frames, and their bodies.
func (f framing) script() (before, tail, last string, bodies [3]string) {
	var wires [3]string
	for n := range wires {
		wires[n], bodies[n] = f.frame(n)
	}
	at := strings.Index(wires[1], f.cutAfter) + len(f.cutAfter)
	return f.preamble + wires[0] + wires[1][:at], wires[1][at:], wires[2], bodies
}

func TestAFrameArrivesWholeThroughAStallOfTCP(t *testing.T) {
	t.Parallel()
	all := map[string]framing{"start": {settings: "format = 'custom'\nstart = '$'", frame: wrapped("", "$1013.%d", ""), cutAfter: "10"}}
	for name, f := range framings {
		all[name] = f
	}
	for name, f := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t, "tcp", f.settings)
			before, tail, last, bodies := f.script()
			d.send(before)
			time.Sleep(7 * time.Second)
			d.send(tail + last + last[:1])
			d.expect(bodies[:]...)
			d.expectHeld()
		})
	}
}

func TestTheTailOfAFrameThatWasGivenUpIsNeverABulletin(t *testing.T) {
	t.Parallel()
	for _, cause := range []struct {
		name, link, settings string
		giveUp               func(*device)
	}{
		{"idle gap", "pty", "idle_gap = '300ms'", func(d *device) { d.awaitHeld(1) }},
		{"unplug", "pty", "", (*device).reconnect},
		{"reconnect", "tcp", "", (*device).reconnect},
		{"silence", "tcp", "silence = '2s'", (*device).awaitOpening},
		{"restart", "pty", "", func(d *device) { d.Stop(); d.Start().WaitUp() }},
	} {
		for name, f := range framings {
			t.Run(cause.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				d := newDevice(t, cause.link, f.settings+"\n"+cause.settings)
				before, tail, last, bodies := f.script()
				d.send(before) // one write, so that the half has been read once the first frame has arrived
				d.awaitDelivered(1)
				cause.giveUp(d)
				time.Sleep(600 * time.Millisecond) // so that the time of its arrival does not give the tail away
				d.send(tail + f.preamble + last)
				d.expect(bodies[0], bodies[2])
			})
		}
	}
}

func TestATailIsHeldAfterACrashInMidLine(t *testing.T) {
	t.Parallel()
	for _, link := range []string{"pty", "tcp"} {
		t.Run(link, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t, link, "format = 'lines'")
			d.send("1013.0\r\n1013.1\r\n10")
			d.awaitDelivered(2)
			d.Kill()
			d.Start()
			d.awaitOpening()
			time.Sleep(600 * time.Millisecond)
			d.send("13.4\r\n1013.5\r\n")
			d.expect("1013.0", "1013.1", "1013.5")
		})
	}
}

func TestAConnectionThatOpensInsideTheFirstNumberSendsNoTail(t *testing.T) {
	t.Parallel()
	d := newDevice(t, "tcp", "format = 'lines'")
	d.send("13.4,60\r\n1013.5,60\r\n")
	d.awaitDelivered(1)
	d.reconnect()
	d.send("013.6,60\r\n") // no line follows soon, so the earlier ones must tell
	d.awaitHeld(2)
	d.reconnect()
	d.send("1013.7,60\r\n")
	d.expect("1013.5,60", "1013.7,60")
	d.expectHeld("13.4,60", "013.6,60")
}

func TestALineThatADeviceAbandonsIsNotJoinedToItsNext(t *testing.T) {
	t.Parallel()
	d := newDevice(t, "tcp", "format = 'lines'\nidle_gap = '200ms'")
	d.send("1013.0\r\n1013.1\r\n10")
	d.awaitDelivered(2)
	time.Sleep(2 * time.Second)
	d.send("1013.3\r\n1013.4\r\n")
	d.expect("1013.0", "1013.1", "1013.4")
	d.expectHeld("101013.3")
}

func TestAFrameThatOnlyAPauseEndsIsHeldIfTheLineClosesFirst(t *testing.T) {
	t.Parallel()
	d := newDevice(t, "tcp", "format = 'custom'\nstart = '$'")
	d.send("$1013.0$10")
	d.reconnect()
	d.send("13.1$1013.2$")
	d.expect("$1013.0", "$1013.2")
	d.expectHeld("$10", "13.1")
}

func TestTheTailOfAnOverlongFrameIsNeverABulletin(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("7", 400)
	const next = "ZCZC 002\r\nSMCI01 BABJ 010300\r\nAAXX=\r\nNNNN"
	for name, c := range map[string]struct{ format, before, after, want string }{
		"pause":   {"lines", long, "13.4\r\n1013.5\r\n", "1013.5"},
		"NUL":     {"lines", long[:64] + "\x00" + long[:300] + "\r\n", "1013.5\r\n", "1013.5"},
		"heading": {"gts", "ZCZC 001\r\n" + long + "\r\nSMCI01 BABJ 010000\r\nAAXX=\r\nNNNN\r\n", next + "\r\n", next},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t, "pty", fmt.Sprintf("format = %q\nmax_frame = '64B'\nidle_gap = '200ms'", c.format))
			d.send(c.before)
			d.awaitHeld(1)
			time.Sleep(time.Second)
			d.send(c.after)
			d.expect(c.want)
		})
	}
}

func TestALineWhoseFirstByteWasDamagedIsHeld(t *testing.T) {
	t.Parallel()
	d := newDevice(t, "pty", "format = 'lines'")
	d.send("1013.0\r\n\x00013.1\r\n\x001013.2\r\n")
	d.expect("1013.0", "1013.2")
	d.expectHeld("013.1")
}

func TestAnAnswerThatTimedOutIsNotJoinedToTheNextReply(t *testing.T) {
	t.Parallel()
	for _, link := range []string{"pty", "tcp"} {
		t.Run(link, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t, link, "dialect = 'terminal'\ndevices = ['DMGD', 'DMRD']\nreply_timeout = '1s'\nhourly = false\nbackfill = '0'")
			var requests io.Reader = d.conn
			if d.pty != nil {
				requests = d.pty.Device
			}
			await := func(word string) {
				defer time.AfterFunc(rig.Patience, func() { requests.(io.Closer).Close() }).Stop()
				for heard := ""; heard != word; {
					_, err := fmt.Fscanln(requests, &heard)
					rig.Must(t, err)
				}
			}
			const next = "DMGD 57494 2020-01-01 08:01 11 235 10134"
			await("DMGD")
			d.send("DMGD 57494 2020-01-01 08:00 11 235 10")
			await("DMRD")
			d.send("BAD COMMAND\r\n" + next + "\r\n")
			d.expect(next)
		})
	}
}

func TestADeviceThatRepeatsAFrameIsSentOnce(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]framing{"cma": framings["cma"], "toa5": framings["toa5"], "lines": {
		settings: "format = 'lines'\npattern = '^(?P<time>\\d{14}) '\ntimezone = 'UTC'", frame: wrapped("", "20200101000%d00 0.2", "\r\n"),
	}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevice(t, "tcp", f.settings)
			again, first := f.frame(0)
			next, second := f.frame(1)
			d.send(f.preamble + again + again)
			d.awaitDelivered(1)
			d.reconnect()
			d.send(f.preamble + again + next)
			d.expect(first, second)
		})
	}
}
