package gaps_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// start is far from any PC's clock, so that only the data can be a witness.
var start = time.Date(2015, 7, 1, 0, 0, 0, 0, time.UTC)

const (
	day  = 24 * 60
	week = 7 * 24 * time.Hour
)

func minute(n int) time.Time { return start.Add(time.Duration(n) * time.Minute) }

func bulletin(at time.Time) plugins.Bulletin {
	return plugins.Bulletin{Station: "57494", Device: "YTMP,000", Kind: plugins.SurfaceMinute, Interval: time.Minute, Observed: at}
}

// station is a ledger, its store, and a device with a history.
type station struct {
	*gaps.Ledger
	t testing.TB

	mu    sync.Mutex
	state map[string][]byte
	asked []plugins.Gap
	has   func(at time.Time) bool
	err   error

	born time.Time // its age counts from here
}

func newStation(t testing.TB) *station {
	s := &station{t: t, born: time.Now(), state: map[string][]byte{}, has: func(time.Time) bool { return true }}
	s.reopen()
	return s
}

func (s *station) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *station) reopen() {
	var err error
	s.Ledger, err = gaps.Open(s, s.age, nil)
	s.must(err)
}

func (s *station) age() time.Duration { return time.Since(s.born) }

func (s *station) Scan(_ string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(s.state)) {
		s.must(visit(key, s.state[key]))
	}
	return nil
}

func (s *station) Set(changes map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.state, changes)
	maps.DeleteFunc(s.state, func(_ string, value []byte) bool { return value == nil })
	return nil
}

func (s *station) Backfill(_ context.Context, gap plugins.Gap) error {
	s.mu.Lock()
	s.asked = append(s.asked, gap)
	has, err := s.has, s.err
	s.mu.Unlock()
	var history []plugins.Bulletin
	for at := gap.From; err == nil && !at.After(gap.To); at = at.Add(gap.Interval) {
		if b := bulletin(at); has(at) {
			b.Backfill, b.Interval = true, gap.Interval
			history = append(history, b)
		}
	}
	return errors.Join(err, s.Record("aws", history, s.Set))
}

func (s *station) live(minutes ...int) {
	for _, n := range minutes {
		s.must(s.Record("aws", []plugins.Bulletin{bulletin(minute(n))}, s.Set))
	}
}

// fill has gaps fetched, in a synctest bubble, and returns a function that receives live minutes.
func (s *station) fill(reach time.Duration) (live func(minutes ...int)) {
	go func() { _ = s.Fill(s.t.Context(), "aws", reach, s) }()
	synctest.Wait()
	return func(minutes ...int) {
		for _, n := range minutes {
			s.live(n)
			synctest.Wait()
		}
	}
}

func (s *station) expectSlots(from int, want string) {
	s.t.Helper()
	all, err := s.Maps(minute(from), minute(from+len(want)-1))
	s.must(err)
	if all[0].Slots != want || !all[0].From.Equal(minute(from)) {
		s.t.Errorf("from %v: %s, want %s", all[0].From, all[0].Slots, want)
	}
}

func (s *station) expectCounts(backfilled, missing, unfillable int) {
	s.t.Helper()
	if got := s.Series()[0]; got.Backfilled != backfilled || got.Missing != missing || got.Unfillable != unfillable {
		s.t.Errorf("got %+v, want %d backfilled, %d missing and %d unfillable", got, backfilled, missing, unfillable)
	}
}

func span(from, to int) (minutes []int) {
	for n := from; n <= to; n++ {
		minutes = append(minutes, n)
	}
	return minutes
}

func TestGapsLieBetweenBulletinsAndOutlastARestart(t *testing.T) {
	s := newStation(t)
	s.live(0, 1, 4, 3, 3, 8)
	s.reopen()
	s.expectSlots(-1, ".LLMLLMMML.")
	want := []gaps.Gap{{From: minute(5), To: minute(7), Slots: 3}, {From: minute(2), To: minute(2), Slots: 1}}
	if got := s.Series()[0]; !slices.Equal(got.Gaps, want) || !got.Last.Equal(minute(8)) {
		t.Errorf("got %+v", got)
	}
}

func TestWrongTimesOpenNoGapAndHideNone(t *testing.T) {
	const y1970, y2000, y2099 = -16617 * day, -5660 * day, 30500 * day
	for name, test := range map[string]struct {
		minutes []int
		missing int
	}{
		"downtime":                  {[]int{0, 1, 182, 183}, 180},
		"a stale frame among fresh": {[]int{-111, 0, -111, 1, -111, 2}, 0},
		"and downtime":              {[]int{-9000, 0, 1, -9000, 182, -9000, 183}, 180},
		"1970 and 2099":             {[]int{y1970, 0, 1, y2099, 2, y1970, 183, y2099, 184}, 180},
		"a frame from next week":    {[]int{0, 1, 7 * day, 2, 3}, 0},
		"a stray within downtime":   {[]int{0, 1, 90, 2, 183, 184}, 179},
		"a clock reset and set":     {[]int{0, 1, y2000, y2000 + 1, y2000 + 2, 102, 103}, 100},
		"a clock reset for good":    {[]int{0, 1, y2000, y2000 + 1, y2000 + 5}, 3},
		"a clock in 2099 and set":   {[]int{0, 1, y2099, y2099 + 1, y2099 + 2, 102, 103}, 100},
		"a poll every hour":         {[]int{-9000, 0, 20, 80, 140, 200}, 196},
		"a late frame":              {[]int{0, 1, 182, 183, 5}, 179},
		"three months of downtime":  {[]int{0, 1, 90 * day, 90*day + 1}, 31*day - 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStation(t)
			for _, n := range test.minutes {
				s.live(n)
				s.reopen()
			}
			s.expectCounts(0, test.missing, 0)
		})
	}
}

func TestThePCClockIsAWitnessWhenItAgrees(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		time.Sleep(time.Until(start))
		s.live(0)
		time.Sleep(181 * time.Minute)
		s.live(181)
		s.expectCounts(0, 180, 0)

		s.live(5*day, 5*day+1) // the device's clock is set wrongly, and then rightly
		s.live(182)
		s.expectCounts(0, 180, 0)
	})
}

func TestAFailedCommitIsForgottenAndHoldsUpNobody(t *testing.T) {
	s := newStation(t)
	s.live(0, 1)
	full := errors.New("full")
	err := s.Record("aws", []plugins.Bulletin{bulletin(minute(5))}, func(map[string][]byte) error {
		s.expectSlots(0, "LL....")
		s.must(s.Record("other", []plugins.Bulletin{bulletin(start)}, s.Set))
		return full
	})
	if s.expectSlots(0, "LL...."); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func TestTheLedgerStaysSmall(t *testing.T) {
	s := newStation(t)
	var months []plugins.Bulletin
	for _, n := range span(0, 60*day) {
		months = append(months, bulletin(minute(n)))
	}
	for batch := range slices.Chunk(months, 10_000) {
		s.must(s.Record("aws", batch, s.Set))
	}
	for n := range 1000 {
		s.live(-n * 10 * day) // strays, a page for each
	}
	if got := s.Series()[0]; len(s.state) > 200 || got.Live != 31*day+1 {
		t.Errorf("%d keys hold %d slots", len(s.state), got.Live)
	}
	s.must(s.Record("aws", []plugins.Bulletin{bulletin(minute(60*day + 1))}, func(changes map[string][]byte) error {
		if len(changes) != 2 {
			t.Errorf("one bulletin changes %d keys", len(changes))
		}
		return nil
	}))
}

func TestSeriesAreBoundedAndQuietOnesMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		for n := range 300 {
			b := bulletin(start)
			b.Station = fmt.Sprint("a/", n)
			s.must(s.Record("aws", []plugins.Bulletin{b}, s.Set))
		}
		if s.reopen(); len(s.Series()) != 256 {
			t.Errorf("%d series", len(s.Series()))
		}
		time.Sleep(26 * time.Hour)
		if s.live(0); len(s.Series()) != 1 || len(s.state) != 2 {
			t.Errorf("%d series in %d keys", len(s.Series()), len(s.state))
		}
	})
}

func TestGapsAreFetchedInSmallPiecesNewestFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		s.fill(2*time.Hour)(0, 1, 182, 183)
		s.expectSlots(0, "LL"+strings.Repeat("M", 61)+strings.Repeat("B", 119)+"LL")
		if len(s.asked) != 2 || !s.asked[0].To.Equal(minute(181)) || s.asked[0].Device != "YTMP,000" {
			t.Errorf("asked for %v", s.asked)
		}
	})
}

func TestHoursKeepTheirPlaceInTheHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		first, last := bulletin(minute(24)), bulletin(minute(3*60+24))
		first.Interval, last.Interval = time.Hour, time.Hour
		s.must(s.Record("aws", []plugins.Bulletin{first, last}, s.Set))
		if s.fill(week); len(s.asked) != 1 || !s.asked[0].From.Equal(minute(84)) || !s.asked[0].To.Equal(minute(144)) {
			t.Errorf("asked for %v", s.asked)
		}
	})
}

func TestAGapIsGivenUpOnlyByALivingDeviceAndCanBeAskedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		s.has = func(time.Time) bool { return false }
		live := s.fill(week)
		live(0, 1, 4)
		time.Sleep(week)
		if s.expectSlots(0, "LLMML"); len(s.asked) != 1 {
			t.Errorf("a silent device was asked %d times", len(s.asked))
		}
		live(span(5, 30)...)
		if s.expectSlots(0, "LLUUL"); len(s.asked) != 5 {
			t.Errorf("asked %d times", len(s.asked))
		}

		s.has = func(time.Time) bool { return true }
		if slots, err := s.Ask("", minute(-2), minute(day), gaps.Filter{Kind: "radiation-*"}.Matches); slots != 0 || err != nil {
			t.Errorf("got %d, %v", slots, err)
		}
		if slots, err := s.Ask("another", minute(-2), minute(day), gaps.Filter{}.Matches); slots != 0 || err == nil {
			t.Fatal(slots, err)
		}
		if slots, err := s.Ask("", minute(-2), minute(day), gaps.Filter{Kind: "surface-*"}.Matches); slots != 4 || err != nil {
			t.Errorf("got %d, %v", slots, err)
		}
		synctest.Wait()
		s.expectSlots(-3, ".BBLLBBL")
	})
}

func TestABrokenLineUsesUpNoTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStation(t)
		s.err = errors.New("the line has closed")
		s.live(0, 1)
		live := s.fill(week)
		live(span(4, 30)...)
		if s.expectCounts(0, 2, 0); len(s.asked) > 27 {
			t.Errorf("asked %d times", len(s.asked))
		}
		s.err = nil
		live(31)
		s.expectCounts(2, 0, 0)
	})
}

func TestAnInputWithNoHistoryIsLeftAlone(t *testing.T) {
	s := newStation(t)
	s.err = plugins.ErrUnsupported
	s.live(0, 1, 5)
	filled := s.Fill(t.Context(), "aws", week, s)
	if _, asked := s.Ask("", start, minute(5), gaps.Filter{}.Matches); !errors.Is(filled, plugins.ErrUnsupported) || asked == nil {
		t.Errorf("got %v and %v", filled, asked)
	}
}

func TestTheDaysMapOfAFastSeriesShowsItsMorning(t *testing.T) {
	s, b := newStation(t), bulletin(minute(60))
	b.Interval = time.Second
	s.must(s.Record("aws", []plugins.Bulletin{b}, s.Set))
	all, err := s.Maps(minute(0), minute(day))
	s.must(err)
	if m := all[0]; !m.From.Equal(minute(0)) || m.Slots[3600] == m.Slots[0] {
		t.Errorf("the map is from %v, and lacks the slot", m.From)
	}
}

func FuzzDamagedState(f *testing.F) {
	f.Add("g/aws/57494/YTMP%2C000/surface-minute/60/head", []byte("\x7f\xff\xff\xff\xff\xff\xff\xff12345678"))
	f.Add("g/aws/57494/YTMP%2C000/surface-minute/60/93470", slices.Repeat([]byte{0xff}, 256))
	f.Add("g/aws/a/b/c/0/head", []byte("12345678"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		s := newStation(t)
		s.state[key] = value
		s.reopen()
		s.live(span(0, 3)...)
		if all, err := s.Maps(time.Time{}, minute(3)); err != nil || len(all) != len(s.Series()) {
			t.Errorf("got %d maps, %v", len(all), err)
		}
	})
}

func BenchmarkRecordInBulk(b *testing.B) {
	s, batch, n := newStation(b), make([]plugins.Bulletin, 1000), 0
	for b.Loop() {
		for i := range batch {
			batch[i], n = bulletin(minute(n%(100*365*day))), n+1
		}
		s.must(s.Record("aws", batch, s.Set))
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "bulletins/s")
}

func TestSolarTimeDriftsAcrossTheHourWithoutAGap(t *testing.T) {
	s := newStation(t)
	for _, at := range []int{59, 119, 179, 240, 300, 359, 419, 539} {
		b := bulletin(minute(at))
		b.Interval = time.Hour
		s.must(s.Record("isos", []plugins.Bulletin{b}, s.Set))
	}
	if got := s.Series()[0]; got.Missing != 1 || !got.Gaps[0].From.Equal(minute(479)) {
		t.Fatalf("got %+v", got)
	}
}

func TestARemovedInputIsForgottenOnceItsSeriesAreOld(t *testing.T) {
	s := newStation(t)
	for input, at := range map[string]time.Time{"kept": start, "long gone": start, "just gone": time.Now()} {
		s.must(s.Record(input, []plugins.Bulletin{bulletin(at)}, s.Set))
	}
	s.Configured = func(input string) bool { return input == "kept" }
	s.must(s.Prune())
	s.reopen()
	if got := s.Series(); len(got) != 2 || got[0].Input != "just gone" || got[1].Input != "kept" {
		t.Fatalf("got %+v", got)
	}
}
