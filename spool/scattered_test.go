package spool

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

// scatter stores so many runs of small records. The first of each stays owed, the second is given up
// if there are more than two, and the rest are delivered. It returns a cursor that has taken them all,
// with the owed ones set aside in 100 sets.
func scatter(t testing.TB, s *Spool, runs, length int) (*Cursor, []Aside) {
	cursor, asides := s.Cursor(minute), make([]Aside, 100)
	for done := 0; done < runs; done += 1000 {
		must(t, s.Append(Batch{Records: slices.Repeat([]Record{{Kind: minute.Kind, Sinks: []string{minute.Sink}}}, 1000*length)}))
		n := 0
		must(t, cursor.Take(0, func(it Item) bool {
			if n%length == 0 {
				cursor.SetAside(&asides[n/length%100], it)
			} else {
				s.Settle(minute.Sink, []Item{it}, Outcome(length == 2 || n%length > 1))
			}
			n++
			return true
		}))
	}
	must(t, s.Sync())
	return cursor, asides
}

// deliverOne stores a lone record, and settles it.
func deliverOne(t testing.TB, s *Spool, cursor *Cursor, n int, outcome Outcome) {
	fill(t, s, n, n+1, 1)
	must(t, cursor.Take(0, func(it Item) bool {
		s.Settle(minute.Sink, []Item{it}, outcome)
		return true
	}))
}

func formatOf(s *Spool) string {
	marks, _ := filepath.Glob(s.folder.path(formatPrefix + "*"))
	return filepath.Base(slices.Max(marks))
}

func TestScatteredRecordsAreSavedInPartAndSurviveAKill(t *testing.T) {
	s := open(t, t.TempDir(), forever)
	if fill(t, s, 0, 100, 10); formatOf(s) != "format-1" {
		t.Fatalf("an ordinary spool has %s", formatOf(s))
	}
	s.Settle(minute.Sink, owed(t, s, minute), Delivered)
	must(t, s.Close())
	s = open(t, s.folder.dir, forever)
	cursor, _ := scatter(t, s, 20_000, 3)
	written := func() (total int) {
		content, err := os.ReadFile(s.folder.path(s.writer.value.active.name))
		must(t, err)
		findEntries(bytes.NewReader(content), int64(len(content)), s.writer.value.active.id, func(e entry, _ int64) {
			if e.attempt == s.writer.value.active.attempts {
				total += len(e.payload)
			}
		})
		return total
	}
	for n := range 12 {
		deliverOne(t, s, cursor, 1000+n, n%2 == 0)
		if n == 6 {
			s.Settle(minute.Sink, owed(t, s, minute)[:2*manySpans], GivenUp)
		}
		must(t, s.Sync())
		killed := open(t, crashCopy(t, s, t.TempDir()), forever)
		got, want := killed.head.queue(minute), s.head.queue(minute)
		if !reflect.DeepEqual([]any{got.tail, got.owed, got.givenUp}, []any{want.tail, want.owed, want.givenUp}) || len(killed.Damaged()) > 0 {
			t.Fatalf("after %d: %d owed, want %d; damaged: %v", n, got.owed.count(), want.owed.count(), killed.Damaged())
		}
		if size := written(); (size > 1000) != (n == 6) || formatOf(s) != "format-2" {
			t.Fatalf("commit %d wrote %d bytes, in %s", n, size, formatOf(s))
		}
	}
}

func TestAPartialHeadWithoutItsWholeOneLosesNothing(t *testing.T) {
	s := open(t, t.TempDir(), forever)
	cursor, _ := scatter(t, s, 2000, 2)
	deliverOne(t, s, cursor, 1, Delivered)
	must(t, s.Sync())
	dir := crashCopy(t, s, t.TempDir())
	path := segmentFiles(dir)[0]
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(content, append(slices.Clone(entryMagic), headEntry), []byte("gone")), 0o600))
	killed := open(t, dir, forever)
	if still := killed.countOwed(minute, s.head.queue(minute).owed...); still != 2000 || len(killed.Damaged()) != 1 {
		t.Fatalf("%d of 2000 are still owed; damaged: %v", still, killed.Damaged())
	}
}

func TestWithoutAgreesWithRemove(t *testing.T) {
	from := func(bits int) (s spans) {
		for n := range uint64(7) {
			s.add(span{n, n + uint64(bits>>n&1)})
		}
		return s
	}
	for a := range 128 {
		for b := range 128 {
			if got := from(a).without(from(b)); !slices.Equal(got, from(a&^b)) || from(a).countWithin(from(b)) != from(a&b).count() {
				t.Fatalf("%v without %v is %v", from(a), from(b), got)
			}
		}
	}
}

// 144,000 runs are a day of 100 stuck streams.
func BenchmarkScattered(b *testing.B) {
	for name, runs := range map[string]int{"none": 0, "144000": 144_000} {
		s, err := Open(b.TempDir(), forever)
		must(b, err)
		cursor, asides := scatter(b, s, runs, 2)
		n, oldest := 0, owed(b, s, minute)
		for _, job := range []struct {
			name string
			do   func()
		}{
			{"lone record", func() { deliverOne(b, s, cursor, n, Delivered) }},
			{"Backlog", func() { s.Backlog() }},
			{"Waited", func() { s.Waited(minute.Sink) }},
			{"Usage", func() { s.Usage() }},
			{"PutBack", func() { set := asides[n%100]; cursor.PutBack(&set) }},
			{"Settle", func() { s.Settle(minute.Sink, oldest[min(runs, runs/2+n%1000):][:min(runs, 1)], Delivered) }},
		} {
			b.Run(name+"/"+job.name, func(b *testing.B) {
				for ; b.Loop(); n++ {
					job.do()
				}
			})
		}
		must(b, s.Close())
	}
}
