package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var smallSegments = Limits{Keep: time.Hour, Quota: 2 << 20}

const damageRecords = 450

// intactSpool returns a folder as a kill leaves it: finished segments, an unfinished one, and a state file with branches.
func intactSpool(t *testing.T) string {
	t.Helper()
	s := open(t, t.TempDir(), smallSegments)
	positions := map[string][]byte{}
	for n := range 200 {
		positions[fmt.Sprintf("file/%04d", n)] = make([]byte, 50)
	}
	must(t, s.Append(Batch{State: positions}))
	fill(t, s, 0, damageRecords, 3)
	if len(segmentFiles(s.folder.dir)) < 3 {
		t.Fatal("too few segments")
	}
	return crashCopy(t, s, t.TempDir())
}

var harms = map[string]func(file []byte, page int) []byte{
	"zeroed": func(file []byte, page int) []byte {
		clear(file[page*pageSize:][:pageSize])
		return file
	},
	"cut": func(file []byte, page int) []byte { return file[:page*pageSize+100] },
	"flipped": func(file []byte, page int) []byte {
		file[page*pageSize+[]int{8, 10, 12, 17, 20, 24, 28, 300}[page%8]] ^= 0x11
		return file
	},
	"made a cycle": func(file []byte, page int) []byte {
		p := file[page*pageSize:]
		le.PutUint32(p[8:], branchPage|1<<16)
		le.PutUint64(p[16:], 16)
		le.PutUint64(p[24:], uint64(page))
		return file
	},
}

// survivors returns the records of which a whole block is left somewhere in the folder.
func survivors(t *testing.T, dir string, blocks map[int][]byte) (list []int) {
	t.Helper()
	var all []byte
	for _, path := range segmentFiles(dir) {
		data, err := os.ReadFile(path)
		must(t, err)
		all = append(all, data...)
	}
	for n := 0; n < damageRecords; n += 3 {
		if bytes.Contains(all, blocks[n]) {
			list = append(list, n, n+1, n+2)
		}
	}
	return list
}

// rawBlocks returns each block's bytes on disk, by the number of its first record.
func rawBlocks(t *testing.T, dir string) map[int][]byte {
	t.Helper()
	blocks := map[int][]byte{}
	for i, path := range segmentFiles(dir) {
		data, err := os.ReadFile(path)
		must(t, err)
		for _, ref := range scanFile(bytes.NewReader(data), int64(len(data)), uint64(i+1), nil).index.blocks {
			blocks[int(ref.from/60)] = data[ref.at:][:ref.size]
		}
	}
	return blocks
}

func TestEveryRecordOutsideTheDamageIsSalvaged(t *testing.T) {
	intact := intactSpool(t)
	blocks, segments := rawBlocks(t, intact), segmentFiles(intact)
	for _, path := range []string{segments[1], segments[len(segments)-1], filepath.Join(intact, stateFile)} {
		file, err := os.ReadFile(path)
		must(t, err)
		for name, harm := range harms {
			t.Run(filepath.Base(path)+" "+name, func(t *testing.T) {
				t.Parallel()
				for page := range int(readBolt(bytes.NewReader(file), int64(len(file))).pages) {
					dir := t.TempDir()
					must(t, os.CopyFS(dir, os.DirFS(intact)))
					must(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), harm(slices.Clone(file), page), 0o600))
					checkSalvage(t, dir, page, survivors(t, dir, blocks))
					must(t, os.RemoveAll(dir))
				}
			})
		}
	}
}

func checkSalvage(t *testing.T, dir string, page int, want []int) {
	t.Helper()
	s := open(t, dir, smallSegments)
	must(t, s.Append(Batch{Records: records(damageRecords, damageRecords+1, 500)}))
	want = append(want, damageRecords)
	for range 2 {
		items := owed(t, s, minute)
		if !slices.EqualFunc(items, want, func(it Item, n int) bool { return bytes.Equal(it.Data, record(n, 500).Data) }) {
			t.Fatalf("page %d: %d records, want the %d that are whole, in order", page, len(items), len(want))
		}
		lost := int64(damageRecords + 1 - len(want))
		if u := s.Usage(); u.Lost > lost || (lost > 0 && len(s.Damaged()) != 1) {
			t.Fatalf("page %d: %d lost, but %d reported, in %v", page, lost, u.Lost, s.Damaged())
		}
		// The first segment has these changes too, so none may go with the state file.
		positions := 0
		must(t, s.Scan("file/", func(string, []byte) error {
			positions++
			return nil
		}))
		if positions != 200 {
			t.Fatalf("page %d: %d positions", page, positions)
		}
		must(t, s.Close())
		s = open(t, dir, smallSegments)
	}
	must(t, s.Close())
}

func TestAMissingSegmentIsReported(t *testing.T) {
	dir := intactSpool(t)
	must(t, os.Remove(segmentFiles(dir)[1]))
	s := open(t, dir, smallSegments)
	if left := len(owed(t, s, minute)); s.Usage().Lost != int64(damageRecords-left) || left == damageRecords || len(s.Damaged()) == 0 {
		t.Fatalf("%d left; %+v; %v", left, s.Usage(), s.Damaged())
	}
}

func TestFilesThatAreDamagedWhileOpenAreReplaced(t *testing.T) {
	dir := intactSpool(t)
	s := open(t, dir, smallSegments)
	fill(t, s, damageRecords, damageRecords+60, 3)
	must(t, os.Truncate(s.folder.path(s.writer.value.active.name), 3*pageSize))
	must(t, os.Truncate(filepath.Join(dir, stateFile), 2*pageSize))
	if _, err := s.Get("file/0007"); err == nil {
		t.Fatal("a key was read from a file that does not have it")
	}
	fill(t, s, 1000, 1003, 3)
	items := owed(t, s, minute)
	value, err := s.Get("file/0007")
	if int64(len(items))+s.Usage().Lost != damageRecords+63 || len(value) != 50 || len(s.Damaged()) != 2 {
		t.Fatalf("%d owed; %+v; value %q, %v; %v", len(items), s.Usage(), value, err, s.Damaged())
	}
}

// A power cut can leave any of a commit's pages on disk without the meta page that makes them count.
func TestAnUnfinishedCommitLeavesNoTrace(t *testing.T) {
	s := open(t, t.TempDir(), forever)
	fill(t, s, 0, 30, 3)
	before, err := os.ReadFile(s.folder.path(s.writer.value.active.name))
	must(t, err)
	fill(t, s, 30, 60, 30)
	dir := crashCopy(t, s, t.TempDir())
	after, err := os.ReadFile(s.folder.path(s.writer.value.active.name))
	must(t, err)
	copy(after, before[:2*pageSize])
	must(t, os.WriteFile(segmentFiles(dir)[0], after, 0o600))

	s = open(t, dir, forever)
	position, _ := s.Get("at")
	if n := len(owed(t, s, minute)); n != 30 || string(position) != "27" || len(s.Damaged()) > 0 {
		t.Fatalf("%d records, position %s, damaged %v", n, position, s.Damaged())
	}
}

func TestARecordThatContainsASegmentIsNotMistakenForOne(t *testing.T) {
	inner, err := os.ReadFile(segmentFiles(intactSpool(t))[1])
	must(t, err)
	var found int
	findEntries(bytes.NewReader(inner), int64(len(inner)), 1, func(entry, int64) { found++ })
	if found > 0 {
		t.Fatalf("%d entries of segment 2 were taken for segment 1's", found)
	}
}

func TestADiskThatRefusesForAWhileCostsNothing(t *testing.T) {
	dir := intactSpool(t)
	synctest.Test(t, func(t *testing.T) {
		s := open(t, dir, smallSegments)
		// Reading a folder fails, as reading a card with a bad contact does.
		refuse := func(path string) { must(t, errors.Join(os.Rename(path, path+".away"), os.Mkdir(path, 0o700))) }
		take := func() error { return s.Cursor(minute).Take(0, func(Item) bool { return true }) }
		first, second := segmentFiles(dir)[0], segmentFiles(dir)[1]
		if refuse(first); take() == nil {
			t.Fatal("no error")
		}
		time.Sleep(readPatience / 2)
		must(t, errors.Join(os.Remove(first), os.Rename(first+".away", first)))
		if n := len(owed(t, s, minute)); n != damageRecords || len(s.Damaged()) > 0 {
			t.Fatalf("%d owed; %v", n, s.Damaged())
		}

		if refuse(second); take() == nil {
			t.Fatal("no error")
		}
		time.Sleep(readPatience)
		left := len(owed(t, s, minute))
		fill(t, s, 0, damageRecords, damageRecords)
		if lost := s.Usage().Lost; lost == 0 || int(lost)+left != damageRecords || len(owed(t, s, minute)) != damageRecords {
			t.Fatalf("%d lost and %d left; what was lost could not be handed in again", lost, left)
		}
	})
}

func TestFilesThatCannotBeOpenedDoNotStopTheStart(t *testing.T) {
	dir := intactSpool(t)
	for _, path := range []string{slices.Max(segmentFiles(dir)), filepath.Join(dir, stateFile)} {
		must(t, errors.Join(os.Remove(path), os.Symlink(path, path)))
	}
	s := open(t, dir, smallSegments)
	fill(t, s, 1000, 1003, 3)
	if items := owed(t, s, minute); len(items) < damageRecords/2 || items[len(items)-1].Record().Time != 1002*60 || len(s.Damaged()) != 2 {
		t.Fatalf("%d owed; %v", len(items), s.Damaged())
	}
}
