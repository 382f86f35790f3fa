package serial_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var hangUp = flag.Duration("hangup", 3*time.Second, "how long the line stays unplugged while the CPU is watched")

func TestTheHalvesOfAFrameCutByAnUnplugAreNeverJoined(t *testing.T) {
	t.Parallel()
	d, p := listening(t)
	cut := rig.Frame(rig.Station, 1)
	// One write, so that the half has been read once the whole frame has arrived.
	p.Write(fmt.Appendf(nil, "%s\r\n%s", rig.Frame(rig.Station, 0), cut[:50]))
	d.awaitDelivered(1)
	p.Replug()
	p.WriteLine(cut[50:])
	p.WriteLine(rig.Frame(rig.Station, 2))

	if got := d.awaitDelivered(2); len(got) != 2 || !bytes.Equal(got[1].Body, rig.Frame(rig.Station, 2)) {
		t.Errorf("then came %q", got[1].Body)
	}
	if input := d.Status().Input("aws"); input.Held != 1 || input.Counters["noise_bytes"] != int64(len(cut)-50) {
		t.Errorf("the status says %+v", input)
	}
	if held := d.MustRun("list", "--held"); !strings.Contains(held, "cut off") {
		t.Errorf("held:\n%s", held)
	}
}

func TestAnUnpluggedLineIsClosedAndCostsNoCPU(t *testing.T) {
	t.Parallel()
	d, p := listening(t)
	if n := terminalsOpen(d); n != 1 {
		t.Fatalf("%d terminals are open", n)
	}
	p.Unplug()
	d.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("input aws") })
	if n := terminalsOpen(d); n != 0 {
		t.Errorf("%d terminals are still open", n)
	}
	before := cpuTime(t, d)
	time.Sleep(*hangUp)
	used := cpuTime(t, d) - before
	if t.Logf("%v of CPU in %v", used, *hangUp); used > *hangUp/20 {
		t.Error("the daemon is not idle")
	}
	p.Replug()
	p.WriteLine(rig.Frame(rig.Station, 0))
	d.awaitDelivered(1)
}

func terminalsOpen(d *gateway) (n int) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.Pid()))
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, "/dev/pts/") {
			n++
		}
	}
	return n
}

func cpuTime(t *testing.T, d *gateway) (sum time.Duration) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.Pid()))
	rig.Must(t, err)
	// User and system time, in hundredths of a second, counted from the end of the program's name.
	for _, field := range strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:13] {
		ticks, err := strconv.Atoi(field)
		rig.Must(t, err)
		sum += time.Duration(ticks) * 10 * time.Millisecond
	}
	return sum
}

func TestAPortThatIsNotThereIsNamedWithItsMend(t *testing.T) {
	t.Parallel()
	for device, want := range map[string]string{"COM3": "/dev/ttyS0", "ttyUSB7": "ttyUSB7 does not exist"} {
		got := newGateway(t, fmt.Sprintf("[input.aws]\ntype = 'serial'\ndevice = %q\n", device)).Run("check")
		if said := got.Stdout + got.Stderr; got.Code == 0 || !strings.Contains(said, want) || !strings.Contains(said, "found") {
			t.Errorf("%s: %+v", device, got)
		}
	}
}
