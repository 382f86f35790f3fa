package commission

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const garbage = "\xe6\x98\x80\xf8\x86\x1e\xfe\x06"

// repeat plays a device that sends the same bytes again and again.
func repeat(t *testing.T, line *rig.Pty, data string, every time.Duration) {
	device := line.Device
	go func() {
		for ok := true; ok; ok = plugins.Sleep(t.Context(), every) {
			_, _ = device.WriteString(data) // the test may have ended
		}
	}()
}

func input(line *rig.Pty, format string) string {
	return strings.Replace(line.Input("aws"), `"cma"`, `"`+format+`"`, 1)
}

func TestLiveCheckFailsOnSlowGarbage(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ format, data, want string }{
		"no line ends":   {"cma", garbage[2:4], "baud = 9600 is probably not"},
		"NULs":           {"cma", "\x00\x00", "baud = 9600 is probably not"},
		"lines":          {"lines", garbage + "\r\n", "baud = 9600 is probably not"},
		"another format": {"cma", "T=21.5\r\n", "check that format"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			line := rig.NewPty(t)
			d := rig.NewDaemon(t, input(line, test.format)+"reply_timeout = '600ms'\n"+archive)
			repeat(t, line, test.data, 400*time.Millisecond)
			expect(t, d.Run("check", "--live"), 1, "FAILED input aws", "gives only noise", test.want)
		})
	}
}

func TestLiveCheckPassesAStrayByteBeforeAFrame(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d := rig.NewDaemon(t, line.Input("aws")+archive)
	repeat(t, line, "\xff\r\n"+string(rig.Frame(rig.Station, 0))+"\r\n", 400*time.Millisecond)
	expect(t, d.Run("check", "--live"), 0, `heard "BG,`)
}

func TestGarbageWithNoLineEndRaisesTheAlarmAtOnce(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ format, data string }{
		"cma": {"cma", garbage}, "lines": {"lines", garbage}, "gts": {"gts", garbage},
		"NULs": {"cma", "\x00\x00\x00\x00"}, "printable": {"cma", strings.Repeat("~f`x", 16)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			line := rig.NewPty(t)
			d := rig.NewDaemon(t, input(line, test.format)+archive).Start().WaitUp()
			repeat(t, line, test.data, 50*time.Millisecond)
			d.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("gives only noise") })
			expect(t, d.Run("check", "--live"), 1, "the running daemon reports", "gives only noise")
		})
	}
}

func TestABinaryFrameThatIsStillArrivingIsNoGarbage(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d := rig.NewDaemon(t, input(line, "bufr")+"idle_gap = '5m'\n"+archive).Start().WaitUp()
	s, _ := monitor(t, d, "aws")
	line.Write(append([]byte("BUFR\x00\x10\x00\x04\x00\x00\x16"), bytes.Repeat([]byte(garbage), 100)...))
	if s.await(t, "< hex 42 55 46 52"); d.Status().Alarmed("noise") {
		t.Error(d.Status().JSON)
	}
}

// takePort starts a program that has the port open, and reads it as a getty would.
func takePort(t *testing.T, line *rig.Pty) *rig.Process {
	t.Helper()
	port, err := os.OpenFile(line.Path, os.O_RDONLY|syscall.O_NOCTTY, 0)
	rig.Must(t, err)
	defer port.Close()
	rig.Must(t, syscall.SetNonblock(int(port.Fd()), false))
	cmd := exec.Command("cat")
	cmd.Stdin = port
	other, err := rig.Spawn(cmd, os.DevNull)
	rig.Must(t, err)
	t.Cleanup(other.Kill)
	return other
}

func TestAProgramThatHadThePortOpenIsNamed(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	other := takePort(t, line)
	name := fmt.Sprintf("also open in cat (process %d)", other.Pid())
	d := rig.NewDaemon(t, line.Input("aws")+archive)
	expect(t, d.Run("check"), 0, name)
	expect(t, d.Run("check", "--live"), 1, name)

	if s := d.Start().WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed(name) }); s.Healthy {
		t.Error(s.JSON)
	}
	other.Kill()
	repeat(t, line, string(rig.Frame(rig.Station, 0))+"\r\n", 100*time.Millisecond)
	d.WaitStatus("the alarm to end", func(s rig.Status) bool { return !s.Alarmed("shared") })
}

func TestSettingsThatAnotherProgramChangedArePutBack(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d := rig.NewDaemon(t, line.Input("aws")+archive).Start().WaitUp()
	rig.Must(t, exec.Command("stty", "-F", line.Path, "1200").Run())
	repeat(t, line, string(rig.Frame(rig.Station, 0))+"\r\n", 100*time.Millisecond)
	rig.Eventually(t, "the speed to be put back", func() bool { return speedOf(line) == unix.B9600 })
	rig.Eventually(t, "the log to say why", func() bool { return strings.Contains(d.Log(), "another program has changed its settings") })
}

// speedOf returns the speed that the gateway's end of the line is set to, as a constant such as unix.B9600.
func speedOf(line *rig.Pty) (speed uint32) {
	if raw, err := line.Device.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a closed line has no speed
			if modes, err := unix.IoctlGetTermios(int(fd), unix.TCGETS); err == nil {
				speed = modes.Cflag & unix.CBAUD
			}
		})
	}
	return speed
}
