package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

const lastWeek = "ignore_older = \"7d\"\nrescan = \"200ms\"\n"

var longAgo = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)

// putOld makes a report appear with an mtime of long ago. Its body is its name.
func (s station) putOld(name string) {
	s.t.Helper()
	draft := s.WriteFile("next", []byte(name+ending))
	rig.Must(s.t, os.Chtimes(draft, longAgo, longAgo))
	s.Mkdir(filepath.Dir(name))
	rig.Must(s.t, os.Rename(draft, s.Path(name)))
}

func TestWhatIncludeNamesOutrightIsRead(t *testing.T) {
	t.Parallel()
	s := newStation(t, `include = ["*.temp", ".hidden/*.txt", "*.dat*"]`)
	for _, name := range []string{"b.dat.part", ".b.temp", ".other/c.txt", "air.temp", ".hidden/c.txt"} {
		s.WriteFile("in/"+name, []byte(name+ending))
		time.Sleep(20 * time.Millisecond)
	}
	s.Start()
	s.expectIDs("air.temp"+ending, ".hidden/c.txt"+ending)
}

func TestNamingTheGatewaysOwnFilesOutrightDoesNotSendThem(t *testing.T) {
	t.Parallel()
	input := "[input.folder]\ntype = \"files\"\ndir = \".\"\nquiet = \"50ms\"\ninclude = [\"stationgate.toml\", \"spool/*\", \"out/*\", \"*.temp\"%s]\n"
	sinks := outSink + sinkWithToken(t, ".token")
	s := station{rig.NewDaemon(t, sinks+fmt.Sprintf(input, "")), t}
	s.WriteFile(".token", []byte("secret"))
	s.WriteFile("air.temp", []byte("14.2"))
	s.Start()
	s.expectIDs("14.2")
	s.WriteConfig(sinks + fmt.Sprintf(input, `, ".token"`))
	contains(t, s.Run("reload").Stderr, `holds the password or certificate file ".token"`)
}

func TestIgnoreOlderSkipsNoNewFileWhoseWritersClockHasReset(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, "misdated", lastWeek, func(s station, while func(func())) {
		s.putOld("in/archive")
		s.add("recent", "recent"+ending)
		s.Start()
		s.delivered(1)
		while(func() { s.putOld("in/202701/new") })
		s.expectIDs("recent"+ending, "in/202701/new"+ending)
	})
}

func TestIgnoreOlderWaitsForTheFolderToCome(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, "in place of an empty one", lastWeek, func(s station, while func(func())) {
		s.putOld("share/archive")
		s.WriteFile("share/recent", []byte("recent"+ending))
		s.Start().WaitUp()
		while(func() {
			rig.Must(s.t, os.Rename(s.Path("in"), s.Path("bare")))
			rig.Must(s.t, os.Rename(s.Path("share"), s.Path("in")))
		})
		s.delivered(1)
		s.putOld("in/new")
		s.expectIDs("recent"+ending, "in/new"+ending)
	})
}

func TestIgnoreOlderOutlastsAFirstSweepThatIsCutShort(t *testing.T) {
	t.Parallel()
	s := newStation(t, lastWeek)
	s.putOld("in/archive")
	for n := range 20_000 { // several batches of positions
		rig.Must(t, os.Link(s.in("archive"), s.in(fmt.Sprint(n))))
	}
	s.Launch()
	rig.Eventually(t, "the first old files to be noted", func() bool {
		segments, err := filepath.Glob(s.Path("spool/*.seg"))
		rig.Must(t, err)
		return slices.ContainsFunc(segments, func(name string) bool {
			content, _ := os.ReadFile(name) // the next round tries again
			return bytes.Contains(content, []byte("ignored/"))
		})
	})
	s.Kill()
	time.Sleep(50 * time.Millisecond) // the file system's clock moves in steps
	s.putOld("in/new")
	s.Start()
	s.expectIDs("in/new" + ending)
}

// withClock builds a gateway whose ignore_older reads its clock from the variable CLOCK.
// The machine's own clock is not a test's to set.
func withClock(t *testing.T) (binary string) {
	t.Helper()
	dir, original := t.TempDir(), filepath.Join(rig.Root(), "plugins/files/ignore.go")
	source, err := os.ReadFile(original)
	rig.Must(t, err)
	contains(t, string(source), "time.Now()")
	changed := strings.ReplaceAll(string(source), "time.Now()", "clock()") +
		"\nfunc clock() time.Time { t, _ := time.Parse(time.DateOnly, os.Getenv(\"CLOCK\")); return t }\n"
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{original: dir + "/ignore.go"}})
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(dir+"/ignore.go", []byte(changed), 0o600))
	rig.Must(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
	rig.Must(t, rig.Build(dir+"/stationgate", "-overlay", dir+"/overlay.json"))
	return dir + "/stationgate"
}

func TestIgnoreOlderOutlastsAWrongClock(t *testing.T) {
	t.Parallel()
	wrong := withClock(t)
	run := func(name string, test func(s station, startAt func(date string))) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lastWeek)
			s.putOld("in/archive")
			s.add("recent", "recent"+ending)
			test(s, func(date string) {
				right := s.Binary
				s.Binary, s.Env = wrong, []string{"CLOCK=" + date}
				s.Start().WaitUp()
				s.Binary = right
			})
		})
	}
	run("ahead at the first start", func(s station, startAt func(string)) {
		startAt("2080-01-01")
		time.Sleep(lull)
		s.add("new", "new"+ending)
		s.expectIDs("new" + ending)
		s.Stop()
		s.Start()
		s.expectIDs("new"+ending, "recent"+ending)
	})
	run("1970 at the first start", func(s station, startAt func(string)) {
		startAt("1970-01-01")
		s.delivered(1)
		s.putOld("in/new")
		s.expectIDs("recent"+ending, "in/new"+ending)
	})
	run("1970 at a later start", func(s station, startAt func(string)) {
		s.Start()
		s.delivered(1)
		s.Stop()
		s.putOld("in/new")
		startAt("1970-01-01")
		s.expectIDs("recent"+ending, "in/new"+ending)
	})
}

func TestAnIgnoredFileThatGrowsSendsOnlyItsNewRows(t *testing.T) {
	t.Parallel()
	runningAndStopped(t, "a table", toa5+lastWeek, func(s station, while func(func())) {
		s.add("old.dat", header+row(0))
		s.setMtime("old.dat", longAgo)
		s.add("recent.dat", header+row(1))
		s.Start()
		s.delivered(1)
		while(func() { s.add("old.dat", row(2)) })
		s.expectIDs(header+row(1), header+row(2))
	})
}
