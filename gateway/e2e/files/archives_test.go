package files

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"stationgate/gateway/e2e/rig"
)

// shell runs commands in the watched folder, once the file system's clock has moved on.
func (s station) shell(script string) {
	s.t.Helper()
	time.Sleep(20 * time.Millisecond)
	cmd := exec.CommandContext(s.t.Context(), "sh", "-ec", script)
	cmd.Dir = s.in("")
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	time.Sleep(20 * time.Millisecond)
}

func (s station) waitForAlarm(text string) {
	s.t.Helper()
	s.WaitStatus("an alarm with "+text, func(st rig.Status) bool { return strings.Contains(fmt.Sprint(st), text) })
}

const (
	renumber     = "for n in 5 4 3 2 1; do [ ! -e a.log.$n.gz ] || mv a.log.$n.gz a.log.$((n+1)).gz; done; "
	compressLast = "[ ! -e a.log.1 ] || gzip a.log.1; "
	renameLog    = "mv a.log a.log.1; : >a.log; "
	copyLog      = "cp a.log a.log.1; : >a.log; "
)

// rotations are the steps that logrotate takes with these settings.
var rotations = map[string]string{
	"compress":                    renumber + renameLog + compressLast,
	"copytruncate":                renumber + copyLog + compressLast,
	"delaycompress":               compressLast + renumber + renameLog,
	"copytruncate, delaycompress": compressLast + renumber + copyLog,
}

func TestEqualRowsThatAreRotatedAndCompressedArriveOnceEach(t *testing.T) {
	t.Parallel()
	for name, rotate := range rotations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lines+`include = ["*.log"]`)
			s.add("a.log", text(rains(2)...))
			s.Start()
			s.delivered(2)
			s.Stop()
			for range 3 {
				s.add("a.log", text(rains(3)...))
				s.shell(rotate)
			}
			s.add("a.log", text(rains(3)...))
			s.Start()
			s.expectIDs(rains(14)...)
			for n := 14; n < 18; n += 2 {
				s.shell(rotate)
				time.Sleep(lull)
				s.add("a.log", text(rains(2)...))
				s.expectIDs(rains(n + 2)...)
			}
			s.Stop()
			s.shell(rotate)
			s.Start()
			s.add("a.log", text(rain))
			s.expectIDs(rains(19)...)
		})
	}
}

func TestACompressedTableGoesOnUnderItsHeader(t *testing.T) {
	t.Parallel()
	s := newStation(t, toa5)
	s.add("a.log", header+row(0)+row(1))
	s.Start()
	s.delivered(2)
	s.Stop()
	s.add("a.log", row(2))
	s.shell(rotations["compress"])
	packer, err := zstd.NewWriter(nil)
	rig.Must(t, err)
	s.add("a.log.1.zst", string(packer.EncodeAll([]byte(header+row(3)), nil)))
	s.shell("mv a.log.1.gz a.log.2.gz")
	s.add("a.log", header+row(4))
	s.Start()
	s.expect(tableRows(5)...)
}

func TestUnreadRowsArePackedWithBzip2OrXz(t *testing.T) {
	t.Parallel()
	for name, packed := range map[string]string{ // Each holds the lines "one" and "two".
		"a.log.1.bz2": "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xa7\x14\x2b\x77\x00\x00\x02\xc1\x80\x00\x10\x02\x01\x84\x80\x20\x00\x21\x80\x0c\x02\x38\xf5\x1b\x8b\xb9\x22\x9c\x28\x48\x53\x8a\x15\xbb\x80",
		"a.log.1.xz":  "\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x16\x00\x00\x00\x74\x2f\xe5\xa3\x01\x00\x07\x6f\x6e\x65\x0a\x74\x77\x6f\x0a\x00\x51\xab\x9e\xaf\x57\x75\x70\x49\x00\x01\x20\x08\xbb\x19\xd9\xbb\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\x04\x59\x5a",
	} {
		t.Run(name, func(t *testing.T) {
			s := newStation(t, lines)
			s.add("a.log", "zero\n")
			s.Start()
			s.delivered(1)
			s.Stop()
			s.shell("rm a.log")
			s.add(name, packed)
			s.Start()
			s.expect("zero", "one", "two")
		})
	}
}

func TestAGenerationIsSentInFullIfTheArchiveBeforeItIsGone(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain, rain))
	s.Start()
	s.delivered(2)
	s.shell(rotations["compress"])
	s.expectIDs(rains(2)...)
	s.Stop()
	s.add("a.log", text(rains(3)...))
	s.shell("rm a.log.1.gz; " + rotations["compress"])
	s.Start()
	s.expectIDs(rains(5)...)
}

func TestArchivesFromBeforeTheFirstStartAreNotSent(t *testing.T) {
	t.Parallel()
	for name, upgraded := range map[string]bool{"a new spool": false, "a spool of the first release": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, want := newStation(t, lines), rains(4)
			s.shell("echo old >a.1; gzip a.1")
			if s.add("a", text(rain, rain)); upgraded {
				s.storePosition("file/a\x00", oldLines, "")
				s.setMtime("a", oldMtime)
				want = rains(2)
			}
			s.Start()
			s.add("a", text(rain))
			s.delivered(len(want) - 1)
			s.Stop()
			s.add("a", text(rain))
			s.shell("mv a.1.gz a.2.gz; mv a a.1; gzip a.1; echo other | gzip >unrelated.tar.gz")
			s.Start()
			s.expectIDs(want...)
		})
	}
}

func TestAFileThatIgnoreOlderLeftOutStaysOutWhenItIsCompressed(t *testing.T) {
	t.Parallel()
	s := newStation(t, lastWeek+"\nformat = \"lines\"")
	s.add("a.log", "old\n")
	s.setMtime("a.log", longAgo)
	s.add("b.log", text(rain))
	s.Start()
	s.delivered(1)
	s.Stop()
	s.shell(rotations["compress"])
	s.add("a.log", text(rain))
	s.Start()
	s.expectIDs(rain, rain)
}

func TestAHalfWrittenArchiveWaitsAndABadOneRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain))
	s.Start()
	s.delivered(1)
	s.shell("echo whole | gzip >../whole; head -c -4 ../whole >a.log.1.gz")
	s.expectIDs(rain)
	if st := fmt.Sprint(s.Status()); strings.Contains(st, "a.log.1.gz") {
		t.Fatalf("a half-written archive raised an alarm: %s", st)
	}
	s.shell("tail -c 4 ../whole >>a.log.1.gz")
	s.expectIDs(rain, "whole")

	s.shell("(seq 100 | gzip | head -c -8; echo 1234567) >a.log.2.gz; head -c 8388608 /dev/zero | gzip >../zeros")
	s.waitForAlarm("invalid checksum")
	zeros, err := os.ReadFile(s.Path("zeros"))
	rig.Must(t, err)
	s.WriteFile("in/a.log.3.gz", bytes.Repeat(zeros, 129))
	s.waitForAlarm("unpacks to over")
	s.add("a.log", text(rain))
	s.expectIDs(rain, "whole", rain)
}
