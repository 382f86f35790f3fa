package line

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
)

// Port is an open line. Its deadlines work, Close wakes a Read, and io.EOF means a hang-up.
type Port interface {
	io.ReadWriteCloser
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// A Wire is a real port, as opposed to a socket or a pseudo-terminal. What a device sent before it was
// opened is gone, even if that is half a line.
type Wire struct{ Port }

// ErrBusy says that a port is locked.
var ErrBusy = errors.New("another program has it open")

var errNotPort = errors.New("not a serial port")

// OpenPort opens the line for this program alone, and writes nothing to it. Its errors come with their likely mend.
func (o *Options) OpenPort(ctx context.Context, env plugins.Env) (Port, error) {
	if address, ok := o.Server(); ok {
		// A device server that loses power does not close the connection. Keep-alives notice that within a minute.
		dialer := net.Dialer{Timeout: 15 * time.Second, KeepAliveConfig: net.KeepAliveConfig{
			Enable: true, Idle: 15 * time.Second, Interval: 10 * time.Second, Count: 4,
		}}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, fmt.Errorf("%w; check that the device server is on, in TCP server mode, and has no other client", err)
		}
		return o.observe(conn, env), nil
	}
	if err := o.findPort(); err != nil {
		return nil, err
	}
	tty, err := openTTY(o)
	if err != nil {
		return nil, o.explain(err)
	}
	return o.observe(tty, env), nil
}

// CheckPort reports whether a local port exists and this user may open it, without opening it. Its notes
// suggest a steadier name. A device server always passes.
func (o *Options) CheckPort() (notes []string, err error) {
	if _, remote := o.Server(); remote {
		return nil, nil
	}
	if err := o.findPort(); err != nil {
		return nil, err
	}
	if err := mayOpen(o.Device); err != nil {
		return nil, o.explain(err)
	}
	for _, port := range Ports() {
		if device, _ := filepath.EvalSymlinks(port); device == o.Device && port != device {
			return []string{fmt.Sprintf("%s can get another number when it is plugged in again; device = %q stays the same", device, port)}, nil
		}
	}
	return nil, nil
}

// Broken explains an error from reading the open line.
func (o *Options) Broken(err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s hung up: it was unplugged, or its other end has closed", o.Device)
	}
	return fmt.Errorf("reading %s: %w", o.Device, err)
}

// findPort looks at a local device without opening it.
func (o *Options) findPort() error {
	if isWindowsName(o.Device) {
		return fmt.Errorf("%s is a Windows name; here COM1 is /dev/ttyS0, COM2 is /dev/ttyS1, and a USB adapter is /dev/ttyUSB0. %s", o.Device, portsFound())
	}
	info, err := os.Stat(o.Device)
	if err != nil {
		return o.explain(err)
	}
	if info.Mode()&fs.ModeCharDevice == 0 {
		return o.explain(errNotPort)
	}
	return nil
}

// explain adds the likely mend to an error from opening a local device.
func (o *Options) explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; plug the adapter in, or name another port. %s", o.Device, portsFound())
	case errors.Is(err, errNotPort):
		return fmt.Errorf(`%s is %w; a folder of files needs type = "files". %s`, o.Device, errNotPort, portsFound())
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s may not be opened by this user; add the user to the port's group, usually dialout", o.Device)
	case errors.Is(err, ErrBusy):
		return fmt.Errorf("%s is busy: %w, such as a second stationgate, a terminal program or ModemManager; stop that one", o.Device, ErrBusy)
	}
	return fmt.Errorf("opening %s: %w", o.Device, err)
}

func portsFound() string {
	ports := Ports()
	if len(ports) == 0 {
		return "No serial port was found on this machine"
	}
	return "Ports found: " + strings.Join(ports, ", ")
}

// Ports lists this machine's serial ports. An adapter comes first, and under the name in
// /dev/serial/by-id that it keeps when it is plugged in again.
func Ports() []string { return portsUnder("/") }

func portsUnder(root string) []string {
	var ports, devices []string
	for _, pattern := range []string{"serial/by-id/*", "ttyUSB*", "ttyACM*", "ttyAMA*", "ttyXRUSB*", "ttymxc*", "ttyS*"} {
		names, _ := filepath.Glob(filepath.Join(root, "dev", pattern)) // the patterns are well formed
		for _, name := range names {
			device, err := filepath.EvalSymlinks(name)
			if err != nil || slices.Contains(devices, device) {
				continue
			}
			// The kernel makes many ttyS nodes, and gives those with no chip behind them the type 0.
			if chip, _ := os.ReadFile(filepath.Join(root, "sys/class/tty", filepath.Base(device), "type")); string(chip) != "0\n" {
				ports, devices = append(ports, name), append(devices, device)
			}
		}
	}
	return ports
}
