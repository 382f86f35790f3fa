package rig

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// Pty is a serial line on which the test plays the device.
type Pty struct {
	Path   string   // for the config's device: a symlink, as in /dev/serial/by-id
	Device *os.File // the device's end, with working deadlines; Replug replaces it

	port *os.File // kept open, so that the line stays raw and up while no gateway has it
	t    testing.TB
}

// NewPty opens a pseudo-terminal that lasts as long as the test.
func NewPty(t testing.TB) *Pty {
	t.Helper()
	p := &Pty{Path: filepath.Join(t.TempDir(), "tty"), t: t}
	p.Replug()
	t.Cleanup(p.Unplug)
	return p
}

// Unplug hangs the line up, and removes Path.
func (p *Pty) Unplug() {
	os.Remove(p.Path)
	p.Device.Close()
	p.port.Close()
}

// Replug puts a new pseudo-terminal at Path.
func (p *Pty) Replug() {
	p.t.Helper()
	p.Unplug()
	device, port, err := pty.Open()
	Must(p.t, err)
	defer device.Close()
	_, err = term.MakeRaw(int(port.Fd()))
	Must(p.t, err)
	// The library's file blocks, and so ignores deadlines and Close.
	fd, _, errno := syscall.Syscall(syscall.SYS_FCNTL, device.Fd(), syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		p.t.Fatal(errno)
	}
	Must(p.t, syscall.SetNonblock(int(fd), true))
	p.Device, p.port = os.NewFile(fd, "pty"), port
	Must(p.t, os.Symlink(port.Name(), p.Path))
}

// Input returns the config of an input that listens to the line for cma frames. Further settings can follow it.
func (p *Pty) Input(name string) string {
	return fmt.Sprintf("\n[input.%s]\ntype = \"serial\"\ndevice = %q\nformat = \"cma\"\n", name, p.Path)
}

// Write sends bytes to the gateway.
func (p *Pty) Write(data []byte) {
	p.t.Helper()
	Must(p.t, p.Device.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := p.Device.Write(data)
	Must(p.t, err)
}

// WriteLine sends a frame and a line end.
func (p *Pty) WriteLine(frame []byte) {
	p.t.Helper()
	p.Write(fmt.Appendf(nil, "%s\r\n", frame))
}

// WritePieces sends bytes in pieces of 1 to 64, whose sizes follow from the seed.
func (p *Pty) WritePieces(data []byte, seed uint64) {
	p.t.Helper()
	for random := rand.New(rand.NewPCG(seed, 0)); len(data) > 0; time.Sleep(200 * time.Microsecond) {
		n := min(len(data), 1+random.IntN(64))
		p.Write(data[:n])
		data = data[n:]
	}
}

// FirstFrame is when Frame 0 was observed.
var FirstFrame = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// Frame returns a station's BG minute frame for n minutes after FirstFrame, without a line end.
func Frame(station string, n int) []byte {
	beijing := FirstFrame.Add(8*time.Hour + time.Duration(n)*time.Minute)
	frame := fmt.Appendf(nil, "BG,%s,01,YTMP,000,%s,001,001,01,AAA,%04d,0,z,0,", station, beijing.Format("20060102150405"), n%400)
	sum := 0
	for _, b := range frame {
		sum += int(b)
	}
	return fmt.Appendf(frame, "%04d,ED", sum%10000)
}
