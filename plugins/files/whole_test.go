package files

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
)

func hourly(hour int, correction string) string {
	return fmt.Sprintf("Z_SURF_I_57494_20260314%02d0000_O_AWS_FTM%s.txt", hour, correction)
}

func TestKeepsTheContract(t *testing.T) {
	s, n := newStation(t, ""), 0
	plugintest.InputSuite{Config: s.Config, Resumes: true, Feed: func(context.Context) ([]byte, error) {
		n++
		body := fmt.Appendf(nil, "%d%s", n, ending)
		return body, os.WriteFile(s.full(fmt.Sprint(n)), body, 0o600)
	}}.Test(t)
}

func TestOldFilesComeInTheOrderOfTheirTimesWhateverTheirFolder(t *testing.T) {
	s := newStation(t, "")
	s.write("a/"+hourly(3, ""), "3"+ending)
	s.write("b/"+hourly(1, ""), "1"+ending)
	s.write("b/"+hourly(1, "-CCA"), "1a"+ending)
	s.write("c/unmarked", "2")
	s.must(os.Chtimes(s.full("c/unmarked"), time.Time{}, time.Date(2026, 3, 14, 2, 0, 0, 0, time.UTC)))
	s.start()
	s.expect("1", "1a", "2", "3")
	if b := s.intake.Bulletins()[1]; b.Filename != hourly(1, "-CCA") || b.Path != "b/"+b.Filename || b.Correction != "CCA" {
		t.Fatalf("got %+v", b)
	}
}

func TestAFileIsSentAgainOnlyIfItsContentChanges(t *testing.T) {
	s := newStation(t, "")
	s.start()
	s.write("new/deep/a", "one")
	s.expect("one")
	s.write("new/deep/a", "two")
	s.expect("one", "two")
	s.stop()
	s.must(os.Chmod(s.full("new/deep/a"), 0o640))
	s.start()
	s.write("b", "three")
	s.expect("one", "two", "three")
}

func TestAFileWithoutItsEndMarkerIsHeldInTheEndAndSentOnceItIsWhole(t *testing.T) {
	s := newStation(t, "")
	s.Patience, s.After = plugins.Duration(time.Second), Delete
	s.write(hourly(1, ""), "57494 half")
	s.start()
	s.expect("57494 half")
	s.add(hourly(1, ""), " and half"+ending)
	s.expect("57494 half", "57494 half and half")
	if b := s.intake.Bulletins(); !strings.Contains(b[0].Fault, "NNNN") || b[1].Fault != "" {
		t.Fatalf("faults %q and %q", b[0].Fault, b[1].Fault)
	}
}

func TestOnlyWantedNamesAreRead(t *testing.T) {
	s := newStation(t, "")
	s.Include, s.Exclude = []string{"*.TXT", `raw\**`, "*.t*"}, []string{"old", "*_draft.*"}
	for _, name := range []string{".a.txt", "~a.txt", "a.tmp", "a.dat", "a_draft.txt", "old/a.txt", ".git/a.txt", "x/raw/a"} {
		s.write(name, name+ending)
	}
	s.must(syscall.Mkfifo(s.full("pipe.txt"), 0o600))
	s.start()
	s.write("raw/b/c", "deep"+ending)
	s.expect("deep")
	s.rename("a.tmp", "a.txt")
	s.expect("deep", "a.tmp")
}

func TestIgnoreOlderCountsFromTheFirstStart(t *testing.T) {
	s := newStation(t, "")
	s.IgnoreOlder = plugins.Duration(time.Hour)
	s.write("old", "old")
	s.age("old", 49*time.Hour+time.Minute)
	s.write("during the outage", "wanted")
	s.age("during the outage", 24*time.Hour)
	firstStart := time.Now().Add(-48 * time.Hour).Format(time.RFC3339)
	s.must(s.intake.Accept(t.Context(), nil, []plugins.Position{{Key: sinceKey, Value: []byte(firstStart)}}))
	s.start()
	s.expect("wanted")
}

func TestSourcesGoOnlyAfterAcceptance(t *testing.T) {
	for _, after := range []string{Move, Delete} {
		t.Run(after, func(t *testing.T) {
			s := newStation(t, "")
			if s.After = after; after == Move {
				s.MoveTo = plugins.Path(s.full("sent"))
			}
			s.intake.SetFull(true)
			s.write("m/a.txt", "1"+ending)
			s.start()
			s.must(s.intake.WaitForCalls(t.Context(), 1))
			if s.stop(); !s.exists("m/a.txt") {
				t.Fatal("the source went before it was accepted")
			}
			s.intake.SetFull(false)
			s.start()
			s.eventually("the source to go", func() bool { return !s.exists("m/a.txt") && s.positions("") == 0 })
			s.write("m/a.txt", "1"+ending)
			s.expect("1", "1")
			s.eventually("both to be kept", func() bool { return after == Delete || s.exists("sent/m/a.txt") && s.exists("sent/m/a.2.txt") })
		})
	}
}

func TestARemovalThatWasCutShortIsFinishedWithoutARepeat(t *testing.T) {
	s := newStation(t, "")
	s.write("a", "1"+ending)
	s.start()
	s.expect("1")
	s.After = Delete
	s.start()
	s.eventually("the source to go", func() bool { return !s.exists("a") })
	s.expect("1")
}

func TestWhatCannotBeTakenRaisesAnAlarmAndStays(t *testing.T) {
	s := newStation(t, "")
	s.MaxSize, s.After = 1024, Delete
	s.write("big", strings.Repeat("x", 1025))
	secret := filepath.Join(t.TempDir(), "secret")
	s.must(os.WriteFile(secret, []byte("secret"+ending), 0o600))
	s.must(os.Symlink(secret, s.full("link")))
	s.write("next", "next"+ending)
	s.start()
	s.alarmed(tooLarge, `big" has 1025 bytes, which is over the limit of 1 KiB`)
	s.alarmed(unreadable, "symbolic link")
	if s.expect("next"); !s.exists("big") {
		t.Fatal("the source is gone")
	}
	s.must(os.Remove(s.full("link")))
	s.write("big", "smaller")
	s.calm()
	s.expect("next", "smaller")
}

func TestDeletedFilesAreForgottenButAVanishedShareIsNot(t *testing.T) {
	s := newStation(t, "")
	for _, name := range []string{"a", "b", "gone/c"} {
		s.write(name, "x"+ending)
	}
	s.start()
	s.expect("x", "x", "x")

	s.rename(".", "../away")
	s.alarmed("folder", "no such file")
	s.must(os.Mkdir(string(s.Dir), 0o700))
	s.alarmed("folder", "is empty")
	s.write("stray", "stray"+ending)
	s.expect("x", "x", "x", "stray")
	time.Sleep(2 * time.Second) // several sweeps
	s.stop()
	s.rename(".", "../beneath")
	s.rename("../away", ".")
	s.start()
	s.write("d", "d"+ending)
	s.expect("x", "x", "x", "stray", "d")
	s.calm()

	s.must(os.Remove(s.full("a")))
	s.must(os.RemoveAll(s.full("gone")))
	s.eventually("the positions to go", func() bool { return s.positions(fileKey("a"))+s.positions(fileKey("gone/c")) == 0 })
	if s.positions(fileKey("b")) != 1 {
		t.Fatal("a file that is there was forgotten")
	}
}

func TestCheckSaysWhatToMendAndWhatWouldBeSent(t *testing.T) {
	s := newStation(t, "")
	s.IgnoreOlder = plugins.Duration(time.Hour)
	for _, name := range []string{"m/" + hourly(1, ""), "odd", "old", "a.tmp"} {
		s.write(name, "12345")
	}
	s.age("old", 2*time.Hour)
	notes, err := s.Check(t.Context(), plugins.Env{}, true)
	for _, want := range []string{"would send 2 files (10 B)", "1 file would be left out", `1 file would go up as kind "other"`} {
		if err != nil || !strings.Contains(strings.Join(notes, "\n"), want) {
			t.Errorf("got %q, %v; want %q", notes, err, want)
		}
	}
	s.Dir += "-typo"
	if _, err := s.Check(t.Context(), plugins.Env{}, false); err == nil || !strings.HasPrefix(err.Error(), "dir: the folder "+string(s.Dir)+" does not exist") {
		t.Errorf("got %v", err)
	}
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"dir: required":      func(c *Config) { c.Dir = "" },
		"mode:":              func(c *Config) { c.Mode = "tail" },
		"format: required":   func(c *Config) { c.Mode = Append },
		"format: has no use": func(c *Config) { c.Mode, c.Format = Whole, "cma" },
		"after: a file that": func(c *Config) { c.After, c.Format = Delete, "cma" },
		"move_to: required":  func(c *Config) { c.After = Move },
		"move_to: is the":    func(c *Config) { c.After, c.MoveTo = Move, c.Dir },
		"include:":           func(c *Config) { c.Include = []string{"["} },
		"max_size:":          func(c *Config) { c.MaxSize *= 2 },
		"timezone: required": func(c *Config) { c.Format = "toa5" },
	} {
		c := NewConfig()
		c.Dir = "/srv/data"
		change(c)
		if err := c.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWithoutNotificationsChangesAreFoundBetweenSweeps(t *testing.T) {
	s := newStation(t, "")
	s.write("m/a", "1"+ending)
	env, _ := plugintest.NewEnv()
	w := &watch{Config: s.Config, env: env, filter: newFilter(s.Config), index: newIndex(), mailbox: newMailbox()}
	scan := newScanner(w, map[uint64]bool{})
	scan.watchdog = newWatchdog(t.Context(), w, "hung")
	defer scan.watchdog.disarm()
	scan.sweep(t.Context())

	s.add("m/a", "more")
	s.write("m/b", "2")
	s.write("new/deep/c", "3")
	scan.checkFolders(t.Context(), nil, false)
	hints, _ := w.mailbox.takeForReader()
	if got := slices.Sorted(maps.Keys(hints)); !slices.Equal(got, []string{"m/a", "m/b", "new/deep/c"}) {
		t.Fatalf("found %q", got)
	}
}

func TestARestartOverManyFilesSendsJustTheNewAndTheChanged(t *testing.T) {
	s := newStation(t, "")
	for n := range maxHints + 1 {
		s.write(fmt.Sprint("m/", n), "old"+ending)
	}
	s.start()
	want := slices.Repeat([]string{"old"}, maxHints+1)
	s.expect(want...)
	s.stop()
	s.write("m/"+hourly(2, ""), "2"+ending)
	s.write("n/"+hourly(1, ""), "1"+ending)
	s.write("m/7", "changed"+ending)
	s.start()
	s.eventually("three more", func() bool { return len(s.bodies()) >= len(want)+3 })
	got := s.bodies()[len(want):]
	if at := slices.Index(got, "changed"); at < 0 || !slices.Equal(slices.Delete(slices.Clone(got), at, at+1), []string{"1", "2"}) {
		t.Fatalf("got %q", got)
	}
}

func TestAnEndMarkerDoesNotHaveAFileRemovedUnderItsWriter(t *testing.T) {
	s := newStation(t, "")
	s.After, s.Quiet = Delete, never
	s.write("a", "1"+ending)
	s.write("b", "2"+ending)
	s.start()
	s.expect("1", "2")
	s.add("a", "3"+ending)
	s.expect("1", "2", "1"+ending+"3")
}

func TestAFileThatNeverRestsRaisesAnAlarm(t *testing.T) {
	s := newStation(t, "")
	s.Quiet, s.Patience = plugins.Duration(time.Second), plugins.Duration(time.Second)
	s.start()
	s.eventually("the alarm", func() bool {
		s.add("log", "more\n")
		return strings.Contains(s.monitor.Alarms()[neverQuiet], "kept changing")
	})
	s.calm()
}
