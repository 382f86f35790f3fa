package readings

import (
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"stationgate/gateway/e2e/rig"
)

// idleGap is the pause after which the gateway gives up a frame on a port.
const idleGap = 200 * time.Millisecond

// device sends readings on a pseudo-terminal, or from behind a device server.
type device struct {
	*source
	line   io.WriteCloser
	server *net.TCPListener // nil on a pseudo-terminal
	next   func() string

	stalled string // the reading that is partly sent
	sent    int    // how much of it
	resume  time.Time
	broken  bool // the connection has closed since
}

func (s *station) addDevice(input, address, format string) *device {
	s.config += fmt.Sprintf("\n[input.%s]\ntype = 'serial'\ndevice = %q\nformat = %q\nidle_gap = '%v'\nmax_drift = '0'\n", input, address, format, idleGap)
	d := &device{source: s.newSource(input, "centre")}
	d.next = func() string { return d.value("1013.%d") }
	s.devices = append(s.devices, d)
	return d
}

func (s *station) addDevices() {
	pty := rig.NewPty(s.t)
	barometer := s.addDevice("barometer", pty.Path, "lines")
	barometer.line = pty.Device
	barometer.act = inTurn(barometer.random, barometer.send, barometer.send, barometer.send, barometer.pause)

	pty = rig.NewPty(s.t)
	aws, minute := s.addDevice("aws", pty.Path, "cma"), 0
	aws.line, aws.next = pty.Device, func() string { minute++; return string(rig.Frame(rig.Station, minute)) }
	aws.act = inTurn(aws.random, aws.send, aws.send, aws.repeat, aws.repeat, aws.pause)

	server, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	rig.Must(s.t, err)
	s.t.Cleanup(func() { server.Close() })
	remote := s.addDevice("remote", "tcp://"+server.Addr().String(), "lines")
	remote.server = server
	action := inTurn(remote.random, remote.send, remote.send, remote.stall, remote.stall, remote.stall, remote.hangUp)
	remote.act = func() { remote.endStall(); action() }
}

// reopened takes the gateway's new connection.
func (d *device) reopened() {
	if t := d.station.t; d.server != nil {
		rig.Must(t, d.server.SetDeadline(time.Now().Add(rig.Patience)))
		conn, err := d.server.Accept()
		rig.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		d.line, d.broken = conn, true
	}
}

func (d *device) write(text string) {
	d.step("send %q", text)
	_, err := io.WriteString(d.line, text)
	rig.Must(d.station.t, err)
}

// readings counts a few new readings, and returns their text.
func (d *device) readings() (text string) {
	for range 1 + d.random.IntN(3) {
		reading := d.next()
		d.of(reading).written++
		text += reading + "\r\n"
	}
	return text
}

func (d *device) send() { d.write(d.readings()) }

// repeat sends frames twice, which are still one reading each.
func (d *device) repeat() {
	text := d.readings()
	d.write(text + text)
}

// stall stops inside a reading. It is one write, so the part has been read once the readings before it have arrived.
func (d *device) stall() {
	before := d.readings()
	d.stalled = d.next()
	d.sent, d.resume, d.broken = len(d.stalled)-1-d.random.IntN(5), time.Now().Add(3*idleGap), false
	d.write(before + d.stalled[:d.sent])
}

// endStall sends the rest. On the same connection nothing was lost, so the reading must arrive whole.
func (d *device) endStall() {
	if d.stalled == "" {
		return
	}
	if d.broken {
		d.held[d.stalled[d.sent:]]++
	} else {
		time.Sleep(time.Until(d.resume))
		d.of(d.stalled).written++
	}
	d.write(d.stalled[d.sent:] + "\r\n")
	d.stalled = ""
}

// hangUp closes the connection inside a reading, and sends its tail on the next.
func (d *device) hangUp() {
	d.stall()
	d.step("hang up")
	d.held[d.stalled[:d.sent]]++
	rig.Must(d.station.t, d.line.Close())
	d.reopened()
	d.endStall()
	d.send()
}

// pause stops inside a reading until the gateway has given it up.
func (d *device) pause() {
	d.stall()
	d.held[d.stalled[:d.sent]]++
	d.station.awaitHeld()
	// The tail of 1013.1 is held too, and must not be taken for the start of a later reading that has been given up.
	if tail := d.stalled[d.sent:]; strings.HasPrefix(d.stalled, tail) {
		d.held[tail]++
	}
	d.write(d.stalled[d.sent:] + "\r\n" + d.readings())
}
