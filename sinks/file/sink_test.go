package file_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/file"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConfig(t testing.TB, format string) (*file.Config, string) {
	c, dir := file.NewConfig(), filepath.Join(t.TempDir(), "outbox")
	c.Dir, c.Format = plugins.Path(dir), format
	return c, dir
}

func open(t testing.TB, c *file.Config) plugins.Sink {
	t.Helper()
	must(t, c.Validate())
	env, _ := plugintest.NewEnv()
	sink, err := c.Open(t.Context(), env)
	must(t, err)
	t.Cleanup(func() { sink.Close() })
	return sink
}

func deliver(t testing.TB, sink plugins.Sink, batch ...plugins.Envelope) []error {
	t.Helper()
	answers, err := plugintest.Deliver(t.Context(), sink, batch)
	must(t, err)
	return answers
}

func confirm(t testing.TB, sink plugins.Sink, batch ...plugins.Envelope) {
	t.Helper()
	must(t, errors.Join(deliver(t, sink, batch...)...))
}

func named(name, body string) plugins.Envelope {
	e := plugintest.Envelope(plugins.Other, []byte(body))
	e.Set(plugins.Filename, name)
	return e
}

// contents maps the name of each plain file in dir, hidden ones too, to what it holds.
func contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			body, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			must(t, err)
			files[entry.Name()] = string(body)
		}
	}
	return files
}

// readLines reads the files that were put aside, and then the open one, which is their order by name.
func readLines(dir string) (all []plugins.Envelope, err error) {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			var e plugins.Envelope
			if err := json.Unmarshal(line, &e); err != nil {
				return nil, err
			}
			all = append(all, e)
		}
	}
	return all, nil
}

func TestFilesKeepTheContract(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	plugintest.SinkSuite{Config: c, Unordered: true, ReadBack: func(context.Context) (all []plugins.Envelope, _ error) {
		for _, body := range contents(t, dir) {
			all = append(all, plugins.Envelope{Body: []byte(body)})
		}
		return all, nil
	}}.Test(t)
}

func TestLinesKeepTheContract(t *testing.T) {
	c, dir := newConfig(t, file.JSONL)
	c.Roll = 100 << 10
	plugintest.SinkSuite{Config: c, ReadBack: func(context.Context) ([]plugins.Envelope, error) { return readLines(dir) }}.Test(t)
	if n := len(contents(t, dir)); n < 3 {
		t.Errorf("%d files, so none was put aside", n)
	}
}

func TestBulletinsThatShareANameAreAllKeptOnce(t *testing.T) {
	const name = "Z_SURF_I_58342_20181121040000_O_AWS_FTM-CCA.txt"
	c, dir := newConfig(t, file.Files)
	var batch []plugins.Envelope
	for i := range 600 {
		batch = append(batch, named(name, fmt.Sprint(i%300)))
	}
	confirm(t, open(t, c), batch...)
	confirm(t, open(t, c), batch...)
	files := contents(t, dir)
	if len(files) != 300 || files[name] != "0" {
		t.Errorf("%d files, and the first holds %q", len(files), files[name])
	}
	stillTaken := regexp.MustCompile(`^Z_SURF_I_58342_20181121040000_O_AWS_FTM(_[0-9a-f]{16})?-CCA\.txt$`)
	for got := range files {
		if !stillTaken.MatchString(got) {
			t.Errorf("a clash was named %s", got)
		}
	}
}

func TestNothingThatIsThereIsOverwrittenOrFollowed(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	sink := open(t, c)
	outside := filepath.Join(t.TempDir(), "outside")
	must(t, os.WriteFile(outside, []byte("1"), 0o600))
	must(t, errors.Join(os.Symlink(outside, dir+"/link"), os.Mkdir(dir+"/folder", 0o700), syscall.Mkfifo(dir+"/pipe", 0o600)))
	batch := []plugins.Envelope{named("link", "1"), named("folder", "2"), named("pipe", "3")}
	confirm(t, sink, batch...)
	for name := range contents(t, dir) {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("edited"), 0o600))
	}
	confirm(t, sink, batch...)
	var bodies []string
	for _, body := range contents(t, dir) {
		bodies = append(bodies, body)
	}
	if slices.Sort(bodies); !slices.Equal(bodies, []string{"1", "2", "3", "edited", "edited", "edited"}) {
		t.Errorf("the folder holds %q", bodies)
	}
}

func FuzzAnyNameGivesVisibleFilesInTheFolder(f *testing.F) {
	for _, name := range []string{"", ".", "..", "../up", "/abs", `a\..\b`, "-rf", ".hidden", "nul\x00\n", "\xff", strings.Repeat("气", 200) + ".BIN"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		c, dir := newConfig(t, file.Files)
		confirm(t, open(t, c), named(name, "one"), named(name, "two"))
		files := contents(t, dir)
		for got := range files {
			if strings.ContainsAny(got[:1], ".-") || strings.ContainsAny(got, "\n\\") {
				t.Errorf("%q was named %q", name, got)
			}
		}
		if len(files) != 2 {
			t.Errorf("%q gave %q", name, files)
		}
	})
}

func TestWhatACrashLeftIsSweptAway(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	must(t, os.MkdirAll(dir, 0o700))
	for _, name := range []string{".57494.test.ABC-0.part", ".58342.test.ABC-0.part"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("half"), 0o600))
	}
	open(t, c)
	if files := contents(t, dir); len(files) != 1 || files[".58342.test.ABC-0.part"] == "" {
		t.Errorf("the folder holds %q, want only the other station's", files)
	}
}

func TestTornLastLineIsMended(t *testing.T) {
	for lost, want := range map[int]int{0: 3, 1: 3, 2: 2, 700: 2} {
		c, dir := newConfig(t, file.JSONL)
		confirm(t, open(t, c), plugintest.Envelopes(2)...)
		must(t, os.Truncate(dir+"/test.jsonl", int64(len(contents(t, dir)["test.jsonl"])-lost)))
		confirm(t, open(t, c), plugintest.Envelopes(1)...)
		if all, err := readLines(dir); err != nil || len(all) != want {
			t.Errorf("with %d bytes lost: %d lines and %v, want %d", lost, len(all), err, want)
		}
	}
}

func TestLinesFileThatWasCollectedStartsAnew(t *testing.T) {
	c, dir := newConfig(t, file.JSONL)
	sink := open(t, c)
	confirm(t, sink, plugintest.Envelopes(2)...)
	must(t, os.Remove(dir+"/test.jsonl"))
	confirm(t, sink, plugintest.Envelopes(1)...)
	if all, err := readLines(dir); err != nil || len(all) != 1 {
		t.Errorf("%d lines and %v", len(all), err)
	}
}

func wantLater(t *testing.T, answers []error, reason string) {
	t.Helper()
	for _, answer := range answers {
		if r := plugins.AsRefusal(answer); r == nil || r.Final || !strings.Contains(r.Error(), reason) {
			t.Fatalf("got %v, want a try-again that says %q", answer, reason)
		}
	}
}

func TestQuotaPausesUntilFilesAreCollected(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	c.Quota = 40 << 10
	batch := plugintest.Envelopes(15)
	answers := deliver(t, open(t, c), batch...)
	must(t, errors.Join(answers[:10]...))
	wantLater(t, answers[10:], "quota of 40 KiB")

	sink := open(t, c)
	wantLater(t, deliver(t, sink, batch[10:]...), "quota of 40 KiB")
	for name := range contents(t, dir) {
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	answers = deliver(t, sink, append(batch[10:], named("huge", strings.Repeat("x", 50<<10)))...)
	must(t, errors.Join(answers[:5]...))
	if r := plugins.AsRefusal(answers[5]); r == nil || !r.Final {
		t.Errorf("one that can never fit got %v", answers[5])
	}
}

func TestNearlyFullDiskIsLeftAlone(t *testing.T) {
	for _, format := range []string{file.Files, file.JSONL} {
		c, dir := newConfig(t, format)
		c.MinFree = 1 << 60
		wantLater(t, deliver(t, open(t, c), plugintest.Envelopes(3)...), "nearly full")
		if _, err := c.Check(t.Context(), plugins.Env{}, true); err == nil || len(contents(t, dir)) > 0 {
			t.Errorf("Check said %v, and the folder holds %q", err, contents(t, dir))
		}
	}
}

func TestCheckMakesNothingAndNamesTheProblem(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	notes, err := c.Check(t.Context(), plugins.Env{}, true)
	if _, statErr := os.Stat(dir); err != nil || statErr == nil || !strings.Contains(notes[0], "will be made") {
		t.Errorf("got %q and %v; the folder: %v", notes, err, statErr)
	}
	must(t, os.WriteFile(dir, nil, 0o600))
	if _, err := c.Check(t.Context(), plugins.Env{}, false); err == nil || !strings.HasPrefix(err.Error(), "dir: ") {
		t.Errorf("with a file in the way: %v", err)
	}
	c.CommandDir, c.Format, c.Roll, c.Quota = c.Dir+"/", "csv", 64, 2
	for _, key := range []string{"command_dir: ", "format: ", "roll: ", "quota: "} {
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want %s", err, key)
		}
	}
}

func BenchmarkSend(b *testing.B) {
	for _, format := range []string{file.Files, file.JSONL} {
		b.Run(format, func(b *testing.B) {
			c, _ := newConfig(b, format)
			sink := open(b, c)
			for b.Loop() {
				b.StopTimer()
				batch := plugintest.Envelopes(4096)
				b.StartTimer()
				confirm(b, sink, batch...)
			}
			b.ReportMetric(float64(b.N*4096)/b.Elapsed().Seconds(), "bulletins/s")
		})
	}
}

func TestEqualUntimedReadingsGetAFileEachAndRepeatsNone(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	var readings []plugins.Envelope
	for i := range 5 {
		e := named("rain.txt", "RAIN 0.0")
		e.Set(plugins.UUID, fmt.Sprint("reading ", i))
		e.Headers = append(e.Headers, plugins.Header{Name: "aux.time", Value: "arrival"})
		readings = append(readings, e)
	}
	sink := open(t, c)
	confirm(t, sink, readings...)
	if _, err := syscall.Getxattr(filepath.Join(dir, "rain.txt"), "user.stationgate.uuid", nil); errors.Is(err, errors.ErrUnsupported) {
		readings = readings[1:] // on this filesystem the first cannot find itself
	}
	confirm(t, sink, readings...)
	if got := contents(t, dir); len(got) != 5 || got["rain.txt"] != "RAIN 0.0" {
		t.Fatalf("got %q", got)
	}
}

func TestNothingIsWrittenBeneathAShareThatIsNotMounted(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	c.Dir = plugins.Path(filepath.Join(dir, "station"))
	defer func() { // once it is mounted, and so not empty
		must(t, os.WriteFile(dir+".txt", nil, 0o600))
		confirm(t, open(t, c), named("a.txt", "a"))
	}()
	env, _ := plugintest.NewEnv()
	_, opened := c.Open(t.Context(), env)
	_, checked := c.Check(t.Context(), env, false)
	for _, err := range []error{opened, checked} {
		if err == nil || !strings.Contains(err.Error(), dir+" does not exist; create it, or mount") {
			t.Errorf("got %v", err)
		}
	}
}
