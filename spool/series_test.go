package spool

import (
	"crypto/md5"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

func inSeries(series, minutes, variant int) Record {
	id := md5.Sum(fmt.Append(nil, series, minutes, variant))
	return Record{Kind: minute.Kind, Sinks: []string{minute.Sink}, ID: id, Time: int64(minutes) * 60, Unique: true, Series: uint64(1 + series), Data: id[:]}
}

func TestRecordsInSeriesAreRepeatsExactlyWhenStoredBefore(t *testing.T) {
	random, dir, limits := rand.New(rand.NewPCG(1, 2)), t.TempDir(), forever
	limits.Quota = 16 << 20 // This makes segments small, so that there are many.
	s, stored, repeats := open(t, dir, limits), map[ID]bool{}, 0
	for commit := range 90 {
		if commit%30 == 29 {
			must(t, s.Close())
			s = open(t, dir, limits)
		}
		// Most are of the present minute. Some are late, and some come from a clock that is ahead.
		batch := make([]Record, 400)
		for i := range batch {
			batch[i] = inSeries(random.IntN(300), 200+commit/2+[]int{0, 0, 0, 0, 0, 0, -random.IntN(200), random.IntN(3)}[random.IntN(8)], random.IntN(3))
		}
		must(t, s.Append(Batch{Records: batch}))
		for _, rec := range batch {
			if rec.Repeat != stored[rec.ID] {
				t.Fatalf("commit %d: series %d at %d: Repeat is %v", commit, rec.Series, rec.Time, rec.Repeat)
			}
			if stored[rec.ID] = true; rec.Repeat {
				repeats++
			}
		}
	}
	if repeats < 1000 || len(stored) < 2*usualIDs {
		t.Errorf("only %d repeats among %d records", repeats, len(stored))
	}
}

func TestAnHourOfManySeriesIsCheckedWholeAndNotKeptInMemory(t *testing.T) {
	const stations = mostIDs/60 + 500
	s := open(t, t.TempDir(), forever)
	for minutes := range 60 {
		batch := make([]Record, stations)
		for i := range batch {
			batch[i] = inSeries(i, minutes, 0)
		}
		must(t, s.Append(Batch{Records: batch}))
	}
	late := []Record{inSeries(0, 0, 0), inSeries(0, 0, 1)}
	must(t, s.Append(Batch{Records: late}))
	w := s.writer.lock()
	defer s.writer.unlock()
	if !late[0].Repeat || late[1].Repeat || len(w.repeats.ids) > 4*stations {
		t.Errorf("repeats: %v and %v, with %d ids in memory", late[0].Repeat, late[1].Repeat, len(w.repeats.ids))
	}
}

func TestAFullSpoolSparesItsNewestRecordsForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := forever
		limits.SpareNewest = true
		s := open(t, t.TempDir(), limits)
		fill(t, s, 0, 10, 10)
		s.Settle(minute.Sink, owed(t, s, minute), Delivered)
		limits.Reserve = 1 << 60 // It is as if something else had filled the disk.
		s.SetLimits(limits)
		for _, want := range []bool{true, false} {
			if err := s.Append(Batch{Records: records(10, 11, 500)}); !errors.Is(err, ErrFull) || s.Has(record(9, 500).ID, 9*60) != want {
				t.Errorf("after %v: %v, and that the record is known is not %v", s.Age(), err, want)
			}
			time.Sleep(61 * time.Minute)
			s.Recheck()
		}
	})
}
