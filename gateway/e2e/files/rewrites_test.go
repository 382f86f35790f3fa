package files

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

const (
	rain       = "RAIN 0.2"
	lines      = "format = \"lines\"\nrescan = \"200ms\"\n"
	timedLines = lines + "pattern = '^(?P<time>\\d{14}) '\ntimezone = \"UTC\"\n"
	reportName = "Z_SURF_I_57494_20261230060000_O_AWS_FTM.txt"

	// lull is long enough for the gateway to send what it should not.
	lull = 700 * time.Millisecond
)

func rains(n int) []string { return slices.Repeat([]string{rain}, n) }

func text(rows ...string) string { return strings.Join(rows, "\n") + "\n" }

// overwrite truncates a file and writes it again, so that it keeps its inode.
func (s station) overwrite(name, content string) {
	s.t.Helper()
	rig.Must(s.t, os.WriteFile(s.in(name), []byte(content), 0o600))
}

func (s station) setMtime(name string, mtime time.Time) {
	s.t.Helper()
	rig.Must(s.t, os.Chtimes(s.in(name), mtime, mtime))
}

// expectIDs checks that just these bodies arrived, in this order, and returns their DataIDs, which must all differ.
func (s station) expectIDs(want ...string) (ids []string) {
	s.t.Helper()
	s.delivered(len(want))
	time.Sleep(lull)
	var got []string
	for _, e := range s.delivered(len(want)) {
		got, ids = append(got, string(e.Body)), append(ids, e.Get(plugins.DataID))
	}
	if !slices.Equal(got, want) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
		s.t.Fatalf("arrived: %q\nwant: %q\nDataIDs: %q", got, want, ids)
	}
	return ids
}

// runningAndStopped runs a test twice. Its change is made under the running gateway, and then between a stop and a start.
func runningAndStopped(t *testing.T, name, settings string, test func(s station, while func(change func()))) {
	t.Helper()
	for _, stopped := range []bool{false, true} {
		t.Run(fmt.Sprintf("%s, stopped=%v", name, stopped), func(t *testing.T) {
			t.Parallel()
			s := newStation(t, settings)
			test(s, func(change func()) {
				if time.Sleep(200 * time.Millisecond); stopped { // changes within a moment count as one write
					s.Stop()
					defer s.Start()
				}
				change()
			})
		})
	}
}

func TestAFileMadeAgainWithEqualReadingsIsSentAgain(t *testing.T) {
	t.Parallel()
	remake := func(s station) {
		rig.Must(s.t, os.RemoveAll(s.in("a.log")))
		s.add("a.log", text(rain))
	}
	for name, write := range map[string]func(s station){
		"deleted":    remake,
		"same inode": func(s station) { s.overwrite("a.log", text(rain)) },
		"renamed in": func(s station) { s.WriteFile("in/a.log", []byte(text(rain))) },
		"same wrong mtime": func(s station) {
			remake(s)
			s.setMtime("a.log", time.Unix(86400, 0))
		},
	} {
		runningAndStopped(t, name, lines, func(s station, while func(func())) {
			write(s)
			s.Start()
			for n := 1; n < 5; n++ {
				s.delivered(n)
				while(func() { write(s) })
			}
			s.expectIDs(rains(5)...)
		})
	}
}

func TestAFileThatBeginsAsItsPredecessorDidIsSentInFull(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, "deleted", lines, func(s station, while func(func())) {
		s.add("a.log", text(rain))
		s.Start()
		s.delivered(1)
		while(func() {
			rig.Must(s.t, os.Remove(s.in("a.log")))
			s.add("a.log", text(rain, "RAIN 0.4"))
		})
		s.expectIDs(rain, rain, "RAIN 0.4")
	})
	runningAndStopped(t, "truncated", lines, func(s station, while func(func())) {
		s.add("a.log", text(rains(3)...))
		s.Start()
		s.delivered(3)
		while(func() { s.overwrite("a.log", text(rains(2)...)) })
		s.expectIDs(rains(5)...)
	})
}

func TestAFileCopiedTruncatedAndRefilledDuringAStopLosesNothing(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain))
	s.Start()
	s.delivered(1)
	s.Stop()
	s.add("a.log", text(rain))
	s.add("a.log.1", text(rain, rain))
	s.overwrite("a.log", text(rain, rain))
	s.Start()
	s.expectIDs(rains(4)...)
	s.add("a.log", text(rain))
	s.expectIDs(rains(5)...)
}

func TestARotatedFileGoesOnFromItsOwnPositionAndNotFromAnEarlierOne(t *testing.T) {
	t.Parallel()
	for name, rotate := range map[string]func(s station){
		"renamed": func(s station) { rig.Must(s.t, os.Rename(s.in("a.log"), s.in("a.log.1"))) },
		"copied": func(s station) {
			s.add("a.log.1", text(rains(5)...))
			s.overwrite("a.log", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lines)
			s.add("a.log", text(rains(4)...))
			s.Start()
			s.delivered(4)
			s.overwrite("a.log", text(rains(2)...))
			s.delivered(6)
			s.Stop()
			s.add("a.log", text(rains(3)...))
			rotate(s)
			s.setMtime("a.log.1", longAgo) // so that it is read first
			s.Start()
			s.expectIDs(rains(9)...)
		})
	}
}

func TestABackupBesideAGrowingFileRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain, rain))
	s.Start()
	s.delivered(2)
	s.WriteFile("in/a.log.bak", []byte(text(rain, rain)))
	time.Sleep(6 * time.Second) // longer than a truncation may take
	s.add("a.log", text(rain))
	s.expectIDs(rains(3)...)
}

func TestATruncationThatIsNotSeenLosesNoEqualRow(t *testing.T) {
	t.Parallel()
	for name, lag := range map[string]time.Duration{"a.log.bak": 0, "a.log.1": 6 * time.Second, "a.log-20270101": 6 * time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lines)
			s.add("a.log", text(rain, rain))
			s.Start()
			s.delivered(2)
			s.WriteFile("in/"+name, []byte(text(rain, rain)))
			time.Sleep(1500 * time.Millisecond)
			s.Signal(syscall.SIGSTOP) // It does not see the file while that is empty.
			rig.Must(t, os.Truncate(s.Path("in/a.log"), 0))
			time.Sleep(lag)
			s.add("a.log", text(rain, rain, rain))
			s.Signal(syscall.SIGCONT)
			s.expectIDs(rains(5)...)
		})
	}
}

func TestACopyMadeInTheTickOfTheLastWriteLosesNoEqualRow(t *testing.T) {
	t.Parallel()
	for name, earlier := range map[string]int{"the first file": 0, "a file in another's place": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lines)
			if earlier > 0 {
				s.add("a.log", text(rain))
				s.Start()
				s.delivered(earlier)
				s.Stop()
				rig.Must(t, os.Rename(s.in("a.log"), s.Path("aside")))
			}
			ctime := func(name string) syscall.Timespec {
				var st syscall.Stat_t
				rig.Must(t, syscall.Stat(s.in(name), &st))
				return st.Ctim
			}
			rig.Eventually(t, "a file and its copy to share a ctime", func() bool {
				// Linux gives a finer time to the first write after a stat, so each is written twice.
				for _, name := range []string{"a.log", "a.log.1", "a.log", "a.log.1"} {
					rig.Must(t, os.WriteFile(s.in(name), []byte(text(rain, rain)), 0o644))
				}
				return ctime("a.log") == ctime("a.log.1")
			})
			s.Start()
			s.delivered(earlier + 2)
			time.Sleep(1500 * time.Millisecond) // It reads the copy too, and may take that for a file of its own.
			before := len(s.delivered(earlier + 2))
			s.Stop()
			rig.Must(t, os.Truncate(s.in("a.log"), 0))
			s.add("a.log", text(rain, rain, rain))
			s.Start()
			s.expectIDs(rains(before + 3)...)
		})
	}
}

func TestARotationFoundAfterItsSuccessorIsNotTakenForACopyOfIt(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain))
	s.Start()
	s.delivered(1)
	s.Stop()
	s.add("a.log", text(rain))
	rig.Must(t, os.Rename(s.in("a.log"), s.Path("aside")))
	s.add("a.log", text(rain, rain))
	s.Start()
	s.delivered(3)
	rig.Must(t, os.Rename(s.Path("aside"), s.in("a.log.1")))
	s.expectIDs(rains(4)...)
}

func TestALongerCopyRenamedOverAFileSendsOnlyItsNewTimedRows(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, "as rsync does", toa5, func(s station, while func(func())) {
		content := header + row(0)
		s.add("t.dat", content)
		s.Start()
		for n := 1; n < 4; n++ {
			s.delivered(n)
			content += row(n)
			while(func() { s.WriteFile("in/t.dat", []byte(content)) })
		}
		s.expect(tableRows(4)...)
	})
}

func TestARestoredFolderAndSpoolSendOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain, rain))
	s.Start()
	s.delivered(2)
	s.Stop()
	info, err := os.Stat(s.in("a.log"))
	rig.Must(t, err)
	for _, dir := range []string{"in", "spool"} {
		rig.Must(t, os.RemoveAll(s.Socket))
		rig.Must(t, os.Rename(s.Path(dir), s.Path(dir+".old")))
		rig.Must(t, os.CopyFS(s.Path(dir), os.DirFS(s.Path(dir+".old"))))
	}
	s.setMtime("a.log", info.ModTime())
	s.Start()
	s.add("b.log", "next\n")
	s.expectIDs(rain, rain, "next")
	s.add("a.log", text(rain))
	s.expectIDs(rain, rain, "next", rain)
}

func TestAVersionThatIsPutBackArrivesWithANewDataID(t *testing.T) {
	t.Parallel()
	const first, second = "20261230060000 1.0", "20261230060100 "
	for _, c := range []struct {
		what, settings, name, a, b string
		want                       []string
	}{
		{"a whole file", "", reportName, "57494 1" + ending, "57494 2" + ending, []string{"57494 1" + ending, "57494 2" + ending, "57494 1" + ending}},
		{"a row", timedLines, "a.log", text(first, second+"1"), text(first, second+"2"), []string{first, second + "1", second + "2", second + "1"}},
	} {
		runningAndStopped(t, c.what, c.settings, func(s station, while func(func())) {
			s.add(c.name, c.a)
			s.Start()
			for n, version := range []string{c.b, c.a} {
				s.delivered(len(c.want) - 2 + n)
				while(func() { s.overwrite(c.name, version) })
			}
			s.expectIDs(c.want...)
		})
	}
}

func TestEqualTimedRowsAreSeparateReadings(t *testing.T) {
	t.Parallel()
	const tip = "20261230060000 0.2"
	t.Run("in two gauges", func(t *testing.T) {
		t.Parallel()
		s := newStation(t, timedLines+`names = [{ pattern = '^(?P<device>north|south)', kind = 'other' }]`)
		var rows []string
		for minute := range 10 {
			rows = append(rows, fmt.Sprintf("20261230060%d00 0.0", minute))
		}
		s.add("north.csv", text(rows...))
		s.add("south.csv", text(rows...))
		s.Start()
		s.expectIDs(slices.Repeat(rows, 2)...)
	})
	for before := 1; before <= 3; before++ {
		runningAndStopped(t, fmt.Sprint(before, " of 3 in one file first"), timedLines, func(s station, while func(func())) {
			s.add("a.log", strings.Repeat(text(tip), before))
			s.Start()
			s.delivered(before)
			while(func() { s.add("a.log", strings.Repeat(text(tip), 3-before)) })
			s.expectIDs(tip, tip, tip)
		})
	}
}

func TestAnUnfinishedRowIsHeldAndArrivesWholeIfItIsFinished(t *testing.T) {
	t.Parallel()
	cut := len(row(1)) - len("4.25\r\n")
	runningAndStopped(t, "cut inside a number", toa5+"quiet = \"100ms\"\npatience = \"300ms\"", func(s station, while func(func())) {
		s.add("t.dat", header+row(0))
		s.Start()
		s.delivered(1)
		while(func() { s.add("t.dat", row(1)[:cut]) })
		s.WaitStatus("the row to be held", func(st rig.Status) bool { return st.Spool.Stored == 2 })
		s.expect(tableRows(1)...)
		contains(s.t, s.MustRun("export", "--held"), "cut off")
		while(func() { s.add("t.dat", row(1)[cut:]+row(2)) })
		s.expect(tableRows(3)...)
	})
}

func TestAFinishedFileThatLacksItsLastLineEndIsRead(t *testing.T) {
	t.Parallel()
	s := newStation(t, toa5+"quiet = \"100ms\"\npatience = \"300ms\"")
	s.Start()
	s.WriteFile("in/t.dat", []byte(header+row(0)+strings.TrimSpace(row(1))))
	got := s.delivered(2)
	if last := strings.TrimSpace(string(got[1].Body)); last != strings.TrimSpace(header+row(1)) || s.Status().Spool.Held > 0 {
		t.Fatalf("the last row arrived as %q, and %d are held", last, s.Status().Spool.Held)
	}
}
