package commission

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func monitor(t *testing.T, d *rig.Daemon, args ...string) (*screen, *exec.Cmd) {
	t.Helper()
	s, cmd := newScreen(t), command(t, d, append([]string{"monitor"}, args...)...)
	cmd.Stdout, cmd.Stderr = s, s
	rig.Must(t, cmd.Start())
	s.await(t, "= watching")
	return s, cmd
}

func TestMonitorShowsBothWaysAndWhatBecameOfTheBytes(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	input := line.Input("aws") + "dialect = 'plain'\npoll = '0'\nbackfill = '0'\nreply_timeout = '60s'\n"
	d := rig.NewDaemon(t, input+archive).Start().WaitUp()
	expect(t, d.Run("monitor", "asw"), 1, `there is no input "asw"; did you mean "aws"?`)
	s, cmd := monitor(t, d, "aws")

	frame := rig.Frame(rig.Station, 0)
	line.WriteLine(frame)
	s.await(t, "= accepted for archive: surface-minute YTMP,000, 69 B, observed 2020-01-01T00:00:00Z")
	if !regexp.MustCompile(`(?m)^\d\d:\d\d:\d\d\.\d{3} < ` + string(frame) + `\\r\\n$`).MatchString(s.String()) {
		t.Error("the frame is not shown with its time")
	}
	line.WriteLine(frame)
	line.WriteLine(bytes.Replace(rig.Frame(rig.Station, 1), []byte("AAA"), []byte("AAB"), 1))
	s.await(t, "= a repeat, not sent again", "= held: ", "bad checksum")
	line.WriteLine([]byte("title \x1b]0;changed\x07 and a \\r of its own"))
	s.await(t, `< title \x1b]0;changed\a and a \\r of its own\r\n`, "= noise: ")
	line.WriteLine([]byte("\x9b\xfe\x00\x80"))
	s.await(t, "< hex 9b fe 00 80 0d 0a")

	asking := command(t, d, "command", "QZ")
	rig.Must(t, asking.Start())
	s.await(t, `> QZ\r\n`)
	line.WriteLine([]byte("<57494>"))
	s.await(t, `< <57494>\r\n`, "= a reply")
	rig.Must(t, asking.Wait())

	d.WriteConfig(input + "baud = 4800\n" + archive)
	d.MustRun("reload")
	s.await(t, "= closed", "= opened")
	if strings.ContainsFunc(s.String(), func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }) {
		t.Error("a control byte was printed")
	}
	rig.Must(t, cmd.Process.Signal(os.Interrupt))
	rig.Must(t, cmd.Wait())

	s, cmd = monitor(t, d, "aws")
	d.WriteConfig(archive)
	d.MustRun("reload")
	if s.await(t, "input aws has stopped"); cmd.Wait() == nil {
		t.Error("the exit status is 0")
	}
}

func TestMonitorShowsModbusInHex(t *testing.T) {
	t.Parallel()
	line := plugIn(t, unix.B9600, simulator.Options{Instrument: simulator.Modbus})
	d := rig.NewDaemon(t, "[input.mast]\ntype = 'modbus'\ndevice = '"+line.Path+"'\npoll = '3s'\n"+
		"units = [{id = 1, table = 'input', type = 'int16', values = [{name = 't', register = 31}]}]\n"+archive).Start().WaitUp()
	s, _ := monitor(t, d, "mast")
	s.await(t, "> hex 01 04 00 1f 00 01 00 0c", "< hex 01 04 02 ", "= accepted for archive")
	line.Pty.Write([]byte(garbage))
	s.await(t, "= noise: ")
}

func TestAWatcherThatReadsNothingDoesNotHoldUpTheLine(t *testing.T) {
	t.Parallel()
	line := rig.NewPty(t)
	d := rig.NewDaemon(t, line.Input("aws")+archive).Start().WaitUp()
	cmd := command(t, d, "monitor", "aws")
	pipe, err := cmd.StdoutPipe()
	rig.Must(t, err)
	rig.Must(t, cmd.Start())
	shown := bufio.NewScanner(pipe)
	shown.Buffer(nil, 1<<20)
	shown.Scan()

	const frames = 200 // With their padding they are more than every buffer on the way holds.
	for n := range frames {
		line.WriteLine(append(rig.Frame(rig.Station, n), bytes.Repeat([]byte(" "), 16<<10)...))
	}
	d.WaitStatus("every frame", func(s rig.Status) bool { return s.Input("aws").Accepted == frames })
	for !strings.Contains(shown.Text(), "events are not shown") {
		if !shown.Scan() {
			t.Fatal("the watcher was not told what it missed")
		}
	}
	d.Stop()
}
