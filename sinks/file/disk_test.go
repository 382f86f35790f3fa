//go:build root

package file_test

import (
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
	"stationgate/plugins/plugintest"
	"stationgate/sinks/file"
)

func TestMain(m *testing.M) { rig.Main(m) }

func onDisk(disk *rig.Disk, format string) (*file.Config, string) {
	c, dir := file.NewConfig(), filepath.Join(disk.Dir, format, "outbox")
	c.Dir, c.Format = plugins.Path(dir), format
	return c, dir
}

func TestWhatWasConfirmedSurvivesAPowerCut(t *testing.T) {
	disk, batch := rig.NewDisk(t, 32<<20), plugintest.Envelopes(300)

	c, dir := onDisk(disk, file.Files)
	confirm(t, open(t, c), batch...)
	disk.CutPower()
	files := contents(t, dir)
	for _, e := range batch {
		if name := e.Get(plugins.Filename); files[name] != string(e.Body) {
			t.Fatalf("%s holds %.40q", name, files[name])
		}
	}

	c, dir = onDisk(disk, file.JSONL)
	c.Roll = 100 << 10
	confirm(t, open(t, c), batch...)
	disk.CutPower()
	if lines, err := readLines(dir); err != nil || len(lines) != len(batch) {
		t.Errorf("%d lines are left, and %v", len(lines), err)
	}
}

func TestNewFoldersAndTheJournalSurviveAPowerCut(t *testing.T) {
	disk := rig.NewDisk(t, 32<<20)
	var batch []plugins.Envelope
	for i := range 100 {
		batch = append(batch, from(strconv.Itoa(i), "a"))
	}
	for _, format := range []string{file.Files, file.JSONL} {
		c, dir := onDisk(disk, format)
		c.Dir += "/{IIIII}/{yyyy}"
		confirm(t, open(t, c), batch...)
		disk.CutPower()
		survived := len(tree(t, dir))
		confirm(t, open(t, c), batch...)
		lines, err := readLines(dir + "/*/*")
		if again := len(tree(t, dir)); survived != 100 || again != 100 || err != nil || format == file.JSONL && len(lines) != 100 {
			t.Errorf("%s: %d files survived; after a repeat there are %d, with %d lines (%v)", format, survived, again, len(lines), err)
		}
	}
}

func TestByDefaultTheSinkStopsWellShortOfTheSpoolsReserve(t *testing.T) {
	for _, format := range []string{file.Files, file.JSONL} {
		disk := rig.NewDisk(t, 16<<20)
		c, _ := onDisk(disk, format)
		batch := make([]plugins.Envelope, 200)
		for i := range batch {
			batch[i] = plugintest.Envelope(plugins.Other, make([]byte, 100<<10))
		}
		answers := deliver(t, open(t, c), batch...)
		must(t, answers[0])
		wantLater(t, answers[len(answers)-1:], "nearly full")
		var left syscall.Statfs_t
		must(t, syscall.Statfs(disk.Dir, &left))
		if percent := 100 * left.Bavail / left.Blocks; percent < 8 || percent > 16 {
			t.Errorf("%s: %d%% of the disk is free, want about 10%%", format, percent)
		}
	}
}
