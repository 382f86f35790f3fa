package spool

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	forever = Limits{Keep: 1000 * time.Hour}
	minute  = Queue{"up", "minute"}
	anyTime = Search{From: math.MinInt64, To: math.MaxInt64}
)

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, limits Limits) *Spool {
	t.Helper()
	s, err := Open(dir, limits)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// record is the nth of a series. It does not compress, so that sizes on disk are known.
func record(n, size int) Record {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8), byte(n >> 16)}).Read(data)
	copy(data, fmt.Sprintf("%08d", n))
	return Record{Kind: minute.Kind, Sinks: []string{minute.Sink}, ID: md5.Sum(data), Time: int64(n) * 60, Unique: true, Data: data}
}

func records(from, to, size int) (list []Record) {
	for n := from; n < to; n++ {
		list = append(list, record(n, size))
	}
	return list
}

func fill(t failer, s *Spool, from, to, perCommit int) {
	t.Helper()
	for n := from; n < to; n += perCommit {
		must(t, s.Append(Batch{Records: records(n, min(n+perCommit, to), 500), State: map[string][]byte{"at": fmt.Append(nil, n)}}))
	}
}

func owed(t failer, s *Spool, q Queue) (items []Item) {
	t.Helper()
	must(t, s.Cursor(q).Take(0, func(it Item) bool {
		it.Data = bytes.Clone(it.Data)
		items = append(items, it)
		return true
	}))
	return items
}

// crashCopy is the folder as a kill would leave it.
func crashCopy(t failer, s *Spool, to string) string {
	s.writer.lock()
	defer s.writer.unlock()
	must(t, os.CopyFS(to, os.DirFS(s.folder.dir)))
	return to
}

func segmentFiles(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*"+segmentSuffix))
	return paths
}

func TestASecondProcessIsRefused(t *testing.T) {
	dir := t.TempDir()
	open(t, dir, forever)
	if _, err := Open(dir, forever); err == nil || !strings.Contains(err.Error(), "another stationgate") {
		t.Fatalf("got %v", err)
	}
}

func TestALockThatLingersIsWaitedFor(t *testing.T) {
	dir := t.TempDir()
	holder, err := os.Open(dir)
	must(t, err)
	must(t, awaitLock(holder))
	time.AfterFunc(100*time.Millisecond, func() { holder.Close() })
	open(t, dir, forever)
}

func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, err := os.ReadDir(dir)
	must(t, err)
	contents := map[string]string{}
	for _, f := range files {
		data, _ := os.ReadFile(filepath.Join(dir, f.Name()))
		contents[f.Name()] = string(data)
	}
	return contents
}

func TestANewerSpoolIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"format-3", "0000000001.seg", "0000000002.seg.new", stateFile} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("from the future"), 0o600))
	}
	before := snapshot(t, dir)
	if _, err := Open(dir, forever); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Fatalf("got %v", err)
	}
	if !maps.Equal(before, snapshot(t, dir)) {
		t.Fatal("the folder was changed")
	}
}

func TestReadingWritesNothing(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, forever)
	fill(t, s, 0, 100, 10)
	must(t, s.Close())
	before := snapshot(t, dir)
	s = open(t, dir, Limits{})
	if n := len(owed(t, s, minute)); n != 100 {
		t.Fatalf("%d owed", n)
	}
	must(t, s.Close())
	if !maps.Equal(before, snapshot(t, dir)) {
		t.Fatal("the folder was changed")
	}
}

func TestConcurrentWritersEachKeepTheirOrder(t *testing.T) {
	s := open(t, t.TempDir(), Limits{Keep: time.Hour, Quota: 4 << 20})
	var writers sync.WaitGroup
	for w := range 8 {
		writers.Go(func() {
			for n := range 100 {
				if err := s.Append(Batch{Records: []Record{record(w*100+n, 500)}}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	cursor, next := s.Cursor(minute), [8]int{}
	for got := 0; got < 800; {
		changed := s.Changed()
		must(t, cursor.Take(0, func(it Item) bool {
			w := int(it.Record().Time / 60 / 100)
			if !bytes.Equal(it.Data, record(w*100+next[w], 500).Data) {
				t.Fatalf("writer %d: wanted its record %d, got %.8s", w, next[w], it.Data)
			}
			next[w]++
			got++
			return true
		}))
		if got < 800 {
			<-changed
		}
	}
	writers.Wait()
}

func TestRepeatsAreFoundAcrossRestartsInBoundedMemory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, forever)
	const total, step = usualIDs * 15, usualIDs / 2
	small := func(from int) Batch {
		batch := Batch{Records: make([]Record, step)}
		for i := range batch.Records {
			n := from + i
			batch.Records[i] = Record{Kind: "k", Sinks: []string{"s"}, ID: ID{byte(n), byte(n >> 8), byte(n >> 16)}, Time: int64(n) * 6, Unique: true}
		}
		return batch
	}
	for round, want := range []bool{false, true} {
		for n := 0; n < total; n += step {
			batch := small(n)
			must(t, s.Append(batch))
			if slices.ContainsFunc(batch.Records, func(r Record) bool { return r.Repeat != want }) {
				t.Fatalf("round %d, from %d: Repeat is not %v", round, n, want)
			}
			if len(s.writer.value.repeats.ids) > usualIDs+2*step {
				t.Fatalf("%d ids in memory", len(s.writer.value.repeats.ids))
			}
		}
		must(t, s.Close())
		s = open(t, dir, forever)
	}
}

func TestAFullSpoolPausesAndThenGivesUpDeliveredRecordsFirst(t *testing.T) {
	limits := Limits{Keep: time.Hour, Quota: 1 << 20}
	s := open(t, t.TempDir(), limits)
	n := 0
	for ; ; n += 20 {
		if err := s.Append(Batch{Records: records(n, n+20, 500)}); errors.Is(err, ErrFull) {
			break
		} else if err != nil || n > 4000 {
			t.Fatalf("after %d records: %v", n, err)
		}
	}
	items := owed(t, s, minute)
	if len(items) != n || n < 700 {
		t.Fatalf("%d accepted, %d owed", n, len(items))
	}
	must(t, s.Append(Batch{Records: records(n, n+1, 500), Urgent: true}))
	s.Settle("up", items[:n/2], Delivered)
	fill(t, s, n+1, n+n/4, 20)
	if got, want := len(owed(t, s, minute)), n-n/2+n/4; got != want || s.Usage().Dropped != 0 || s.Usage().Bytes > limits.Quota {
		t.Fatalf("%d owed, want %d; %+v", got, want, s.Usage())
	}
}

func TestDropOldestCountsWhatItDrops(t *testing.T) {
	dir, limits := t.TempDir(), Limits{Keep: time.Hour, Quota: 1 << 20, DropOldest: true}
	s := open(t, dir, limits)
	fill(t, s, 0, 5000, 20)
	must(t, s.Close())
	s = open(t, dir, limits)
	items, usage := owed(t, s, minute), s.Usage()
	if usage.Dropped == 0 || int64(len(items))+usage.Dropped != 5000 || usage.Lost != 0 || items[0].Record().Time != usage.Dropped*60 {
		t.Fatalf("%d owed from %d; %+v", len(items), items[0].Record().Time/60, usage)
	}
}

func TestRetentionFreesOnlyWhatIsDeliveredAndOld(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := open(t, dir, Limits{Keep: 30 * 24 * time.Hour, Quota: 16 << 20})
		held := record(99999, 500)
		held.Sinks = []string{Held}
		must(t, s.Append(Batch{Records: []Record{held}}))
		fill(t, s, 0, 10000, 100)
		full := s.Usage().Bytes

		time.Sleep(90 * 24 * time.Hour)
		items := owed(t, s, minute)
		if len(items) != 10000 {
			t.Fatalf("%d are still owed after an outage of 90 days", len(items))
		}
		s.Settle("up", items, Delivered)
		fill(t, s, 10000, 10100, 100)
		s.Settle("up", owed(t, s, minute), Delivered)
		time.Sleep(29 * 24 * time.Hour)
		if u := s.Usage(); u.Bytes > full/4 || u.Records != 101 {
			t.Fatalf("of %d bytes, after draining: %+v", full, u)
		}
		time.Sleep(3 * 24 * time.Hour)
		kept := owed(t, s, Queue{Held, minute.Kind})
		if u := s.Usage(); u.Records != 1 || len(kept) != 1 || !bytes.Equal(kept[0].Data, held.Data) {
			t.Fatalf("%d held; %+v", len(kept), u)
		}
		if value, err := s.Get("at"); string(value) != "10000" {
			t.Fatalf("the state went with its segment: %q, %v", value, err)
		}
	})
}

func TestTimeWithTheMachineOffDoesNotCount(t *testing.T) {
	h := head{age: time.Hour, boot: "an earlier boot"}
	if h.resume(); h.age != time.Hour {
		t.Fatalf("age %s", h.age)
	}
	h.uptime -= time.Minute
	if h.resume(); h.age < time.Hour+time.Minute {
		t.Fatalf("a minute within one boot did not count: %s", h.age)
	}
}

func TestScanMergesTheFileWithRecentChanges(t *testing.T) {
	dir, want := t.TempDir(), map[string][]byte{}
	for round := range 3 {
		s := open(t, dir, forever)
		changes := map[string][]byte{"other": {1}}
		for n := round; n < 5000; n += round + 1 {
			key := fmt.Sprintf("file/%04d", n)
			if changes[key], want[key] = fmt.Append(nil, round), fmt.Append(nil, round); n%7 == round {
				changes[key] = nil
				delete(want, key)
			}
		}
		must(t, s.Append(Batch{State: changes}))
		var keys []string
		must(t, s.Scan("file/", func(key string, value []byte) error {
			if keys = append(keys, key); !bytes.Equal(value, want[key]) {
				return fmt.Errorf("%s = %q, want %q", key, value, want[key])
			}
			return nil
		}))
		if !slices.Equal(keys, slices.Sorted(maps.Keys(want))) {
			t.Fatalf("round %d: %d keys, want %d, in order", round, len(keys), len(want))
		}
		must(t, s.Close())
	}
}

func TestASearchReadsOnlyTheSegmentsItNeeds(t *testing.T) {
	dir, limits := t.TempDir(), Limits{Keep: time.Hour, Quota: 4 << 20}
	s := open(t, dir, limits)
	fill(t, s, 0, 3000, 50)
	must(t, s.Close())
	s = open(t, dir, limits)
	var times []int64
	must(t, s.Walk(Search{From: 1000 * 60, To: 1002 * 60, Descending: true}, func(it Item, _ Standing) error {
		times = append(times, it.Record().Time/60)
		return nil
	}))
	read := len(slices.DeleteFunc(slices.Clone(s.segments.all), func(seg *segment) bool { return seg.index == nil }))
	if !slices.Equal(times, []int64{1002, 1001, 1000}) || read > 3 || len(s.segments.all) < 8 {
		t.Fatalf("found %v, reading %d of %d segments", times, read, len(s.segments.all))
	}
}

func TestDropOldestDropsNothingInVain(t *testing.T) {
	s := open(t, t.TempDir(), forever)
	fill(t, s, 0, 100, 10)
	s.SetLimits(Limits{Reserve: 1 << 60, DropOldest: true})
	if err := s.Append(Batch{Records: records(100, 101, 500)}); !errors.Is(err, ErrFull) || len(owed(t, s, minute)) != 100 {
		t.Fatalf("%v; %+v", err, s.Usage())
	}
}

func TestAPinnedWalkLosesNothingToItsOwnAppends(t *testing.T) {
	s := open(t, t.TempDir(), Limits{Keep: time.Hour, Quota: 1 << 20})
	fill(t, s, 0, 700, 20)
	s.Settle("up", owed(t, s, minute), Delivered)
	search, next := anyTime, 0
	search.Pin = true
	err := s.Walk(search, func(it Item, _ Standing) error {
		if it.Record().Time != int64(next)*60 {
			t.Fatalf("record %d was passed over", next)
		}
		next++
		return s.Append(Batch{Records: records(1000+3*next, 1003+3*next, 500)})
	})
	if !errors.Is(err, ErrFull) {
		t.Fatalf("after %d: %v", next, err)
	}
}
