package line

import (
	"errors"
	"fmt"
	"os"
	"strings"

	tarm "github.com/tarm/serial"
	"golang.org/x/sys/unix"
)

// tty is a local port. All I/O goes through a non-blocking file of our own, because tarm/serial's
// cannot tell a timeout from an unplug, and its Close waits for a Read.
type tty struct{ *os.File }

func openTTY(o *Options) (Port, error) {
	file, err := os.OpenFile(o.Device, os.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK, 0)
	if err == nil {
		pseudo := isPseudo(file)
		switch err = control(file, func(fd int) error { return setUp(fd, o, pseudo) }); {
		case err != nil:
			err = errors.Join(err, file.Close())
		case pseudo:
			return tty{file}, nil
		default:
			return Wire{tty{file}}, nil
		}
	}
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EWOULDBLOCK):
		return nil, ErrBusy
	case errors.Is(err, unix.ENOTTY):
		return nil, errNotPort
	}
	return nil, err
}

// control calls f with the descriptor. File.Fd would make the file blocking.
func control(file *os.File, f func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = f(int(fd)) })
	return errors.Join(err, failure)
}

func setUp(fd int, o *Options, pseudo bool) error {
	if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil {
		return err
	}
	if err := unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	if err := setRaw(o); err != nil {
		return err
	}
	if err := setRest(fd, o); err != nil {
		return fmt.Errorf("setting the line up: %w", err)
	}
	if pseudo {
		return nil // After a crash, a pseudo-terminal would stay exclusive for as long as its other end is open.
	}
	// Exclusive mode comes last, since it would keep tarm/serial from opening the port too.
	return unix.IoctlSetInt(fd, unix.TIOCEXCL, 0)
}

func isPseudo(file *os.File) bool {
	var info unix.Stat_t
	err := control(file, func(fd int) error { return unix.Fstat(fd, &info) })
	major := unix.Major(uint64(info.Rdev)) //nolint:unconvert // it has 32 bits on some machines
	return err == nil && major >= 136 && major <= 143
}

// oddSpeed reports whether Linux has no constant for the speed, and tarm/serial so refuses it.
func oddSpeed(baud int) bool { return baud == 14400 || baud == 28800 }

// setRaw has tarm/serial set raw mode, the speed and the framing, which outlast its own descriptor.
func setRaw(o *Options) error {
	settings := tarm.Config{Name: o.Device, Baud: o.Baud, Size: byte(o.DataBits), StopBits: tarm.StopBits(o.StopBits)}
	if oddSpeed(o.Baud) {
		settings.Baud = 9600
	}
	switch strings.ToLower(o.Parity) {
	case "odd", "mark":
		settings.Parity = tarm.ParityOdd
	case "even", "space":
		settings.Parity = tarm.ParityEven
	}
	p, err := tarm.OpenPort(&settings)
	if err != nil {
		return err
	}
	return p.Close()
}

// setRest sets what tarm/serial cannot.
func setRest(fd int, o *Options) error {
	// Only an odd speed needs the newer calls, which qemu-user lacks.
	var get, set uint = unix.TCGETS, unix.TCSETS
	if oddSpeed(o.Baud) {
		get, set = unix.TCGETS2, unix.TCSETS2
	}
	t, err := unix.IoctlGetTermios(fd, get)
	if err != nil {
		return err
	}
	// A byte with a parity or framing error then reads as NUL. Dropped or passed, it could turn
	// one number into another in a format that has no checksum.
	t.Iflag = t.Iflag&^unix.IGNPAR | unix.INPCK
	if parity := strings.ToLower(o.Parity); parity == "mark" || parity == "space" {
		t.Cflag |= unix.CMSPAR
	}
	switch strings.ToLower(o.FlowControl) {
	case "rtscts":
		t.Cflag |= unix.CRTSCTS
	case "xonxoff":
		t.Iflag |= unix.IXON | unix.IXOFF
		t.Cc[unix.VSTART], t.Cc[unix.VSTOP] = 0x11, 0x13
	}
	if oddSpeed(o.Baud) {
		t.Cflag = t.Cflag&^unix.CBAUD | unix.BOTHER
		t.Ispeed, t.Ospeed = uint32(o.Baud), uint32(o.Baud)
	}
	return unix.IoctlSetTermios(fd, set, t)
}

// Close gives the port up. Both calls fail on a line that was hung up, where neither is needed.
func (t tty) Close() error {
	_ = control(t.File, func(fd int) error {
		// The kernel would wait 30 s for output that flow control is holding back.
		if unsent, _ := unix.IoctlGetInt(fd, unix.TIOCOUTQ); unsent > 0 {
			_ = unix.IoctlSetInt(fd, unix.TCFLSH, unix.TCOFLUSH)
		}
		return unix.IoctlSetInt(fd, unix.TIOCNXCL, 0)
	})
	return t.File.Close()
}

// mayOpen reports whether this user could open the device.
func mayOpen(device string) error { return unix.Access(device, unix.R_OK|unix.W_OK) }

// ttyBuffer is the most that the kernel gives in one read.
const ttyBuffer = 4095

// Read takes all that has come, so that a burst costs one commit.
func (t tty) Read(p []byte) (int, error) {
	n, err := t.File.Read(p)
	for last := n; last >= ttyBuffer && n < len(p); n += max(last, 0) {
		last = 0
		_ = control(t.File, func(fd int) (err error) { // the next Read meets the error again
			last, err = unix.Read(fd, p[n:])
			return err
		})
	}
	return n, err
}
