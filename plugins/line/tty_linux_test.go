package line

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins/plugintest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onPty(t *testing.T, o Options) (Port, *rig.Pty) {
	t.Helper()
	p := rig.NewPty(t)
	o.Device = p.Path
	env, _ := plugintest.NewEnv()
	port, err := o.OpenPort(t.Context(), env)
	must(t, err)
	t.Cleanup(func() { must(t, port.Close()) })
	return port, p
}

// A pseudo-terminal keeps every setting but the data bits and PARENB, which its driver resets.
func TestLineSettingsReachThePort(t *testing.T) {
	const framing = unix.CSTOPB | unix.PARODD | unix.CMSPAR | unix.CRTSCTS
	for _, test := range []struct {
		baud, stopBits int
		parity, flow   string
		cflag, iflag   uint32
	}{
		{9600, 1, "none", "none", 0, 0},
		{1200, 2, "Odd", "rtscts", unix.CSTOPB | unix.PARODD | unix.CRTSCTS, 0},
		{14400, 1, "mark", "xonxoff", unix.PARODD | unix.CMSPAR, unix.IXON | unix.IXOFF},
		{28800, 1, "space", "none", unix.CMSPAR, 0},
		{115200, 1, "even", "none", 0, 0},
	} {
		_, p := onPty(t, Options{Baud: test.baud, DataBits: 8, StopBits: test.stopBits, Parity: test.parity, FlowControl: test.flow})
		var got *unix.Termios
		must(t, control(p.Device, func(fd int) (err error) {
			got, err = unix.IoctlGetTermios(fd, unix.TCGETS2)
			return err
		}))
		if int(got.Ospeed) != test.baud || got.Cflag&framing != test.cflag || got.Iflag != test.iflag|unix.INPCK || got.Lflag != 0 || got.Oflag != 0 {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}

func TestPortsAreListedOnceUnderTheirSteadyNames(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	for name, content := range map[string]string{
		"dev/ttyUSB0": "", "dev/ttyUSB1": "", "dev/ttyS0": "", "dev/ttyS1": "", "dev/tty1": "",
		"sys/class/tty/ttyS0/type": "4\n", "sys/class/tty/ttyS1/type": "0\n",
	} {
		must(t, os.MkdirAll(filepath.Dir(at(name)), 0o700))
		must(t, os.WriteFile(at(name), []byte(content), 0o600))
	}
	must(t, os.MkdirAll(at("dev/serial/by-id"), 0o700))
	must(t, os.Symlink("../../ttyUSB1", at("dev/serial/by-id/usb-adapter")))
	if got := portsUnder(root); !slices.Equal(got, []string{at("dev/serial/by-id/usb-adapter"), at("dev/ttyUSB0"), at("dev/ttyS0")}) {
		t.Errorf("got %q", got)
	}
}

func TestOneReadTakesABurstLargerThanTheKernelsBuffer(t *testing.T) {
	line, p := onPty(t, Defaults())
	burst, got := strings.Repeat("0123456789", 1000), make([]byte, 32<<10)
	_, err := p.Device.WriteString(burst)
	must(t, errors.Join(err, line.SetReadDeadline(time.Now().Add(rig.Patience))))
	// The kernel fills its buffer in the background, and a read before that would get only the start.
	rig.Eventually(t, "a full buffer", func() (full bool) {
		must(t, control(line.(*guarded).File, func(fd int) error {
			n, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
			full = n >= ttyBuffer
			return err
		}))
		return full
	})
	n, err := line.Read(got)
	if must(t, err); n <= ttyBuffer || !strings.HasPrefix(burst, string(got[:n])) {
		t.Fatalf("got %d of %d bytes", n, len(burst))
	}
}
