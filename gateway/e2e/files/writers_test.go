package files

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	_ "time/tzdata"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestAFileWrittenInBurstsArrivesOnceAndWhole(t *testing.T) {
	t.Parallel()
	const report = "Z_SURF_I_57494_20260314040000_O_AWS_FTM.txt"
	for _, c := range []struct {
		what, settings, name string
		pause                time.Duration
		bursts               []string
	}{
		{"by its end marker", `quiet = "100ms"`, report, 600 * time.Millisecond, []string{"57494 1", "23=\r\nNN", "NN\r\n"}},
		{"by the quiet time", "", "table.dat", 300 * time.Millisecond, []string{header, row(0)[:9], row(0)[9:]}},
		{"by its line end", toa5 + `quiet = "100ms"`, "table.dat", 600 * time.Millisecond, []string{header[:70], header[70:] + row(0)[:27], row(0)[27:]}},
	} {
		t.Run(c.what, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, c.settings)
			s.Start().WaitUp()
			for _, burst := range c.bursts {
				time.Sleep(c.pause)
				s.add(c.name, burst)
			}
			s.expect(strings.Join(c.bursts, ""))
			if held := s.Status().Spool.Held; held > 0 {
				t.Fatalf("%d parts were held", held)
			}
		})
	}
}

func TestOnlyWhatCameDuringAStopArrivesAfterIt(t *testing.T) {
	t.Parallel()
	for settings, end := range map[string]string{"": ending, `format = "lines"`: "\n"} {
		s := newStation(t, settings)
		s.add("a", "1"+end)
		s.add("b", "2"+end)
		s.Start()
		s.delivered(2)
		s.Stop()
		s.add("b", "3"+end)
		s.Mkdir("in/202701")
		s.add("202701/c", "4"+end)
		if s.Start(); settings == "" {
			s.expect("1"+end, "2"+end, "2"+end+"3"+end, "4"+end)
		} else {
			s.expect("1", "2", "3", "4")
		}
	}
}

func TestFilesArriveThoughTheirNotificationsOverflowed(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	rig.Must(t, err)
	queue, err := strconv.Atoi(strings.TrimSpace(string(text)))
	rig.Must(t, err)
	s := newStation(t, `rescan = "1h"`)
	s.add("first", "first"+ending)
	s.Start()
	s.delivered(1)

	s.Signal(syscall.SIGSTOP)
	for n := range queue + 1 { // the kernel would merge two equal events in a row
		s.add(fmt.Sprintf("%d.tmp", n%2), "x")
	}
	const files = 2000
	for n := range files {
		s.add(fmt.Sprint(n), fmt.Sprint(n, ending))
	}
	s.Signal(syscall.SIGCONT)
	bodies := map[string]bool{}
	all := s.delivered(1 + files)
	for _, e := range all {
		bodies[string(e.Body)] = true
	}
	if len(all) != 1+files || len(bodies) != len(all) {
		t.Fatalf("%d bulletins, %d distinct, of %d files", len(all), len(bodies), 1+files)
	}
	contains(t, s.Log(), "notifications were lost")
}

func TestRotationLeavesNoGapAndNoRepeat(t *testing.T) {
	t.Parallel()
	for name, rotate := range map[string]func(s station, unread string){
		"rename": func(s station, unread string) {
			s.add("t.dat", unread)
			rig.Must(s.t, os.Rename(s.in("t.dat"), s.in("t.dat.1.backup")))
		},
		"copy and truncate": func(s station, unread string) {
			old, err := os.ReadFile(s.in("t.dat"))
			rig.Must(s.t, err)
			s.add("t.dat.1", string(old)+unread)
			rig.Must(s.t, os.Truncate(s.in("t.dat"), 0))
		},
		"delete": func(s station, unread string) {
			s.add("other.dat", header+unread)
			rig.Must(s.t, os.Remove(s.in("t.dat")))
		},
	} {
		for _, stopped := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, stopped=%v", name, stopped), func(t *testing.T) {
				t.Parallel()
				s := newStation(t, toa5+`include = ["*.dat"]`)
				s.add("t.dat", header+row(0)+row(1))
				s.Start()
				if s.delivered(2); stopped {
					s.Stop()
				}
				rotate(s, row(2))
				if !stopped {
					s.delivered(3)
				}
				// The new file is longer than the old, so its size gives nothing away.
				time.Sleep(20 * time.Millisecond)
				if s.add("t.dat", header+row(3)+row(4)+row(5)+row(6)); stopped {
					s.Start()
				}
				s.expect(tableRows(7)...)
			})
		}
	}
}

func tableRows(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, header+row(i))
	}
	return bodies
}

func TestFilesWithTheSameHeaderAreToldApart(t *testing.T) {
	t.Parallel()
	s := newStation(t, toa5)
	s.Start()
	for day := range 5 {
		s.add(fmt.Sprintf("day%d.dat", day), header)
	}
	for day := range 5 {
		s.add(fmt.Sprintf("day%d.dat", day), row(day))
		s.delivered(day + 1)
	}
	s.expect(tableRows(5)...)
}

func TestASmallFileWithoutALineEndArrives(t *testing.T) {
	t.Parallel()
	small := strings.Repeat("12345 ", 50)
	for settings, body := range map[string]string{"": small, `format = "lines"`: small, `format = "cma"`: string(rig.Frame(rig.Station, 0))} {
		s := newStation(t, "quiet = \"300ms\"\n"+settings)
		s.Start()
		s.WriteFile("in/small", []byte(body))
		s.expect(body)
		if kind := s.delivered(1)[0].Kind; settings == "" && kind != plugins.Other {
			t.Fatalf("a file with an unknown name has the kind %s", kind)
		}
	}
}

func TestAFileRewrittenInPlaceGivesEachFrameOnce(t *testing.T) {
	t.Parallel()
	s := newStation(t, `format = "cma"`)
	const slot = 1024
	day := []byte(strings.Repeat(strings.Repeat("-", slot-2)+"\r\n", 10))
	s.Start()
	var want []string
	for _, minute := range []int{0, 1, 5, 3} {
		frame := rig.Frame(rig.Station, minute)
		copy(day[minute*slot:], fmt.Sprintf("%-*s", slot-2, frame))
		f, err := os.OpenFile(s.in("day"), os.O_WRONLY|os.O_CREATE, 0o600)
		rig.Must(t, err)
		_, err = f.Write(day)
		rig.Must(t, err)
		rig.Must(t, f.Close())
		want = append(want, string(frame))
		if got := s.delivered(len(want)); len(got) != len(want) || string(got[len(got)-1].Body) != string(frame) {
			t.Fatalf("after minute %d, %d bulletins have arrived", minute, len(got))
		}
	}
}

func TestALoggerInLocalTimeGivesEachUTCSlotOnce(t *testing.T) {
	t.Parallel()
	berlin, err := time.LoadLocation("Europe/Berlin")
	rig.Must(t, err)
	s := newStation(t, "format = \"toa5\"\ntimezone = \"Europe/Berlin\"")
	s.add("t.dat", header)
	s.Start()
	var want, got []string
	for _, change := range []time.Time{time.Date(2025, 3, 30, 1, 0, 0, 0, time.UTC), time.Date(2025, 10, 26, 1, 0, 0, 0, time.UTC)} {
		for slot := change.Add(-2 * time.Hour); slot.Before(change.Add(2 * time.Hour)); slot = slot.Add(10 * time.Minute) {
			if slot.Equal(change) || slot.Equal(change.Add(30*time.Minute)) {
				s.delivered(len(want))
				s.Stop()
				s.Start()
			}
			s.add("t.dat", fmt.Sprintf("%q,%d,1\r\n", slot.In(berlin).Format(time.DateTime), len(want)))
			want = append(want, slot.Format(time.DateTime))
		}
	}
	for _, e := range s.delivered(len(want)) {
		got = append(got, e.Get(plugins.OBSTime))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("slots: %q\nwant: %q", got, want)
	}
}
