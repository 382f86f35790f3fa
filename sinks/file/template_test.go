package file_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/file"
	"stationgate/sinks/internal/sinktest"
)

// tree returns the paths, from dir, of the files below it that are not hidden.
func tree(t testing.TB, dir string) (paths []string) {
	t.Helper()
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name()[0] != '.' {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func from(station, name string) plugins.Envelope {
	e := named(name, station+name)
	e.Set(plugins.IIIII, station)
	e.Minute = "202703040506" // Its batchID says otherwise, as a foreign one may.
	return e
}

func TestTemplateSortsBulletinsIntoFolders(t *testing.T) {
	for format, want := range map[string][]string{
		file.Files: {"BCWH/A1/2027/03/a", "BCWH/A1/2027/03/c", "BCWH/A2/2027/03/b"},
		file.JSONL: {"BCWH/A1/2027/03/test.jsonl", "BCWH/A2/2027/03/test.jsonl"},
	} {
		c, dir := newConfig(t, format)
		c.Dir += "/{CCCC}/{IIIII}/{yyyy}/{MM}"
		sink := open(t, c)
		confirm(t, sink, from("A1", "collected"))
		must(t, os.RemoveAll(dir+"/BCWH"))
		confirm(t, sink, from("A1", "a"), from("A2", "b"), from("A1", "c"))
		if got := tree(t, dir); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", format, got)
		}
	}
}

func TestLinesInATemplateKeepTheContract(t *testing.T) {
	c, dir := newConfig(t, file.JSONL)
	c.Dir, c.Roll = c.Dir+"/{IIIII}", 100<<10
	plugintest.SinkSuite{Config: c, ReadBack: func(context.Context) ([]plugins.Envelope, error) { return readLines(dir + "/57494") }}.Test(t)
}

func FuzzNoHeaderSteersThePath(f *testing.F) {
	for _, value := range []string{"", ".", "..", "../..", "/etc", `..\up`, "commands", "COMMANDS", "a\x00b", "{kind}", "\xff", strings.Repeat("气", 200)} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		for template, depth := range map[string]int{"/{Sender}": 1, "/{Sender}{Sender}{Sender}/{yyyy}": 2} {
			c, dir := newConfig(t, file.Files)
			c.Dir += plugins.Path(template)
			e := named("a.txt", "READDATA\n")
			e.Set(plugins.Sender, value)
			e.Set(plugins.BatchID, value)
			confirm(t, open(t, c), e)
			got := tree(t, filepath.Dir(dir))
			if len(got) != 1 || !strings.HasPrefix(got[0], "outbox/") || strings.Count(got[0], "/") != 1+depth ||
				strings.Contains(got[0], "/.") || strings.EqualFold(got[0], "outbox/commands/a.txt") {
				t.Errorf("%q in %s gave %q", value, template, got)
			}
		}
	})
}

func TestUnusableFolderHoldsUpOnlyItsOwnStream(t *testing.T) {
	c, dir := newConfig(t, file.Files)
	c.Dir += "/{IIIII}/{yyyy}"
	sink := sinktest.Withdrawing{Sink: open(t, c)}
	must(t, os.WriteFile(dir+"/A1", nil, 0o600))
	answers := deliver(t, sink, from("A1", "a"), from("A2", "b"), from("A1", "c"))
	wantLater(t, answers[:1], "A1/2027: not a directory")
	must(t, answers[1])
	wantLater(t, answers[2:], "an earlier bulletin")
}

func TestQuotaCountsTheWholeTree(t *testing.T) {
	c, _ := newConfig(t, file.Files)
	c.Dir, c.Quota = c.Dir+"/{IIIII}/{yyyy}", 8<<10
	confirm(t, open(t, c), from("A1", "a"), from("A2", "b"))
	wantLater(t, deliver(t, open(t, c), from("A3", "c")), "quota")
}

func TestBadTemplateIsNamed(t *testing.T) {
	for dir, words := range map[plugins.Path]string{"/srv/{YYYY}": "yyyy", "/srv/{IIIII": "no closing", "/{CCCC}/a": "must start with a folder"} {
		c := file.NewConfig()
		if c.Dir = dir; !strings.Contains(fmt.Sprint(c.Validate()), words) {
			t.Errorf("%s gave %v", dir, c.Validate())
		}
	}
}

// The sink is stopped after each byte count of a write in turn, as a kill would stop it, and is sent the batch again.
func TestRepeatAfterACrashAddsNoLine(t *testing.T) {
	batch := plugintest.Envelopes(4)
	for i := range batch {
		batch[i].Headers[plugins.UUID].Name = "renamed"
	}
	line := int64(len(batch[0].AppendJSON(nil)) + 1)
	for _, lost := range []int64{-1, 0, 1, 2, line, line + 9, 2*line - 9} {
		c, dir := newConfig(t, file.JSONL)
		c.Dir += "/{IIIII}"
		sink := open(t, c)
		confirm(t, sink, batch[:2]...)
		confirm(t, sink, batch[2:]...)
		if journal := contents(t, dir)[".57494.test.recent"]; lost >= 0 { // The last entry was not written.
			must(t, os.Truncate(dir+"/.57494.test.recent", int64(strings.LastIndex(journal, `{"keys"`))))
			must(t, os.Truncate(dir+"/57494/test.jsonl", int64(len(contents(t, dir+"/57494")["test.jsonl"]))-lost))
		}
		open(t, c)
		confirm(t, open(t, c), append(batch, plugintest.Envelopes(1)...)...)
		confirm(t, open(t, c), batch...)
		all, err := readLines(dir + "/57494")
		if err != nil || len(all) != 5 || !slices.EqualFunc(all[:4], batch, func(a, b plugins.Envelope) bool { return bytes.Equal(a.Body, b.Body) }) {
			t.Errorf("with %d bytes lost: %d lines, and %v", lost, len(all), err)
		}
	}
}

func TestRepeatOfACollectedLineIsLeftOutAndAResendIsNot(t *testing.T) {
	c, dir := newConfig(t, file.JSONL)
	c.Roll = 2 << 10
	batch := plugintest.Envelopes(7)
	confirm(t, open(t, c), batch...)
	for _, name := range tree(t, dir) {
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	batch[3].Set(plugins.Ticket, "0")
	confirm(t, open(t, c), batch...)
	if all, err := readLines(dir); err != nil || len(all) != 1 || all[0].Get(plugins.Ticket) != "0" {
		t.Errorf("%d lines, and %v", len(all), err)
	}
}

func BenchmarkThousandsOfStations(b *testing.B) {
	for _, format := range []string{file.Files, file.JSONL} {
		b.Run(format, func(b *testing.B) {
			c, _ := newConfig(b, format)
			c.Dir += "/{CCCC}/{IIIII}/{yyyy}/{MM}"
			sink := open(b, c)
			for round := 0; b.Loop(); round++ {
				for chunk := range 10 {
					var batch []plugins.Envelope
					for i := range 500 {
						batch = append(batch, from(fmt.Sprint("A", 500*chunk+i), fmt.Sprint(round)))
					}
					confirm(b, sink, batch...)
				}
			}
			b.ReportMetric(float64(b.N*5000)/b.Elapsed().Seconds(), "bulletins/s")
		})
	}
}
