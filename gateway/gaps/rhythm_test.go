package gaps_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/gaps"
	"stationgate/plugins"
)

// today is a time at which the PC's clock counts as set. A bubble's own clock starts in 2000, which does not.
var today = time.Date(2027, 1, 20, 0, 0, 0, 0, time.UTC)

func stationAt(t *testing.T, at time.Time) *station {
	time.Sleep(time.Until(at))
	return newStation(t)
}

// deliver hands in, at once, the n minutes up to newest.
func (s *station) deliver(newest time.Time, n int) {
	var batch []plugins.Bulletin
	for i := n - 1; i >= 0; i-- {
		batch = append(batch, bulletin(newest.Add(-time.Duration(i)*time.Minute)))
	}
	s.must(s.Record("aws", batch, s.Set))
}

// run delivers n minutes at a time, as often as that takes, from a clock that is ahead by offset.
func (s *station) run(deliveries, n int, offset time.Duration) {
	for range deliveries {
		time.Sleep(time.Duration(n) * time.Minute)
		s.deliver(time.Now().Add(offset), n)
	}
}

// powerOff lets time pass that the spool's age leaves out.
func (s *station) powerOff(d time.Duration) {
	time.Sleep(d)
	s.born = s.born.Add(d)
	s.reopen()
}

func (s *station) expectOverdue(slots int, stopped bool) {
	s.t.Helper()
	if got := s.Series()[0]; got.Overdue != slots || got.Stopped != stopped || got.Missing < slots {
		s.t.Errorf("got %+v, want %d overdue and stopped %v", got, slots, stopped)
	}
}

func TestADeadDevicesSlotsAreMissingWhateverTheClocksSay(t *testing.T) {
	for name, test := range map[string]struct {
		pc     time.Time
		offset time.Duration
	}{
		"both right":          {today, 0},
		"the device is slow":  {today, -3 * time.Hour},
		"the device is ahead": {today, 8 * time.Hour},
		"the PC's is not set": {start, 12 * 365 * 24 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := stationAt(t, test.pc)
				s.run(10, 1, test.offset)
				last := time.Now().Add(test.offset)
				time.Sleep(119 * time.Second)
				s.expectOverdue(0, false)
				time.Sleep(5 * time.Minute)
				s.expectOverdue(5, false)
				time.Sleep(time.Second)
				s.expectOverdue(6, true)
				time.Sleep(838 * time.Minute)
				s.reopen()
				s.expectOverdue(844, true)
				want := gaps.Gap{From: last.Add(time.Minute).UTC(), To: last.Add(844 * time.Minute).UTC(), Slots: 844}
				if got := s.Series()[0]; got.Missing != 844 || len(got.Gaps) != 1 || got.Gaps[0] != want || !got.Last.Equal(last) {
					t.Errorf("got %+v", got)
				}
				all, err := s.Maps(last, last.Add(845*time.Minute))
				if s.must(err); all[0].Slots != "L"+strings.Repeat("M", 844)+"." {
					t.Errorf("got %s", all[0].Slots)
				}

				// It comes back, and the outage has not made the ledger more patient.
				s.run(1, 1, test.offset)
				s.run(1, 1, test.offset)
				s.expectOverdue(0, false)
				time.Sleep(7 * time.Minute)
				s.expectOverdue(6, true)
			})
		})
	}
}

func TestAnHourlyLoggerIsGivenItsHourFromTheStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		s.run(1, 60, 0)
		s.reopen()
		time.Sleep(74 * time.Minute)
		s.expectOverdue(0, false)
		time.Sleep(61 * time.Minute)
		s.expectOverdue(61, true)
	})
}

func TestTimeWithThePCOffIsMissingButRaisesNoAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		s.run(10, 1, 0)
		s.powerOff(8 * time.Hour)
		s.expectOverdue(479, false)
		time.Sleep(7 * time.Minute)
		s.expectOverdue(486, true)

		s.born = time.Now() // the ledger moves to a new spool
		s.reopen()
		s.expectOverdue(486, true)
	})
}

func TestAnImportMakesNothingOverdueAndHidesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		for n := range 20 { // a file for each day, copied by hand
			s.deliver(today.AddDate(0, 0, n-21), day)
			time.Sleep(time.Duration(n) * time.Minute)
		}
		time.Sleep(week)
		s.expectOverdue(0, false)

		s.run(10, 1, 0)
		s.deliver(today.AddDate(-1, 0, 0), day)
		s.expectOverdue(0, false)
		time.Sleep(time.Hour)
		s.deliver(today.AddDate(-2, 0, 0), day)
		s.expectOverdue(59, true)
	})
}

func TestTheSameOldFrameIsNoSignOfLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		s.run(10, 1, 0)
		for last := time.Now(); time.Since(last) < 7*time.Minute; time.Sleep(time.Minute) {
			s.deliver(last, 2)
		}
		s.expectOverdue(6, true)
	})
}

func TestAClockThatIsSetBackDoesNotStopItsSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		s.run(600, 1, 0)
		for _, offset := range []time.Duration{-20 * time.Minute, -8 * time.Hour, -27 * 365 * 24 * time.Hour, 0} {
			for range 30 {
				if s.run(1, 1, offset); s.Series()[0].Stopped {
					t.Fatalf("at %v: %+v", offset, s.Series()[0])
				}
			}
			s.expectOverdue(0, false)
		}
	})
}

func TestADeadSensorStaysListedUntilItIsRetired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stationAt(t, today)
		s.run(10, 1, 0)
		for range 40 {
			time.Sleep(24 * time.Hour)
			other := bulletin(time.Now())
			other.Device = "YWND,000"
			s.must(s.Record("aws", []plugins.Bulletin{other}, s.Set))
		}
		s.expectOverdue(31*day, true)

		s.must(s.Retire(s.Series()[0].ID))
		s.reopen()
		s.deliver(today.Add(-time.Hour), 5) // an import does not bring it back
		time.Sleep(week)
		if s.expectOverdue(0, false); !s.Series()[0].Retired {
			t.Errorf("got %+v", s.Series()[0])
		}
		s.run(3, 1, 0)
		if got := s.Series()[0]; got.Retired || got.Missing != 0 {
			t.Errorf("got %+v", got)
		}
		time.Sleep(7 * time.Minute)
		if s.expectOverdue(6, true); s.Retire(gaps.ID{Input: "aws"}) == nil {
			t.Error("a series that does not exist was retired")
		}
	})
}

func TestNoSeriesStopsInAHealthyMonth(t *testing.T) {
	for name, pc := range map[string]time.Time{"the PC's clock is set": today, "it is not": start} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { healthyMonth(stationAt(t, pc)) })
		})
	}
}

type device struct {
	name            string
	interval, batch int     // in minutes, and in slots
	jitter          int     // the most minutes by which a delivery is late
	rate            float64 // of its clock
	keeps           bool    // what it made while the PC was off
	next, delay     int
}

func (d device) isDue(minute int) bool {
	return float64((d.next+d.batch-1)*d.interval+d.delay) <= float64(minute)*d.rate
}

func healthyMonth(s *station) {
	random := rand.New(rand.NewPCG(1, 2))
	devices := []device{
		{name: "minutes", interval: 1, batch: 1, rate: 1},
		{name: "slow clock", interval: 1, batch: 1, rate: 0.995},
		{name: "hourly batches", interval: 1, batch: 60, jitter: 8, rate: 1, keeps: true},
		{name: "hourly batches, pushed", interval: 1, batch: 60, rate: 0.999},
		{name: "hours", interval: 60, batch: 1, jitter: 20, rate: 1},
		{name: "acid rain", interval: day, batch: 1, jitter: 10 * 60, rate: 1, keeps: true},
	}
	for now := 0; now < 31*day; now++ {
		rebooted := now%day == 3*60-2
		if time.Sleep(time.Minute); rebooted {
			s.powerOff(10 * time.Minute)
			time.Sleep(2 * time.Minute) // it boots
			now += 12
		}
		// A series is closest to being stopped just before it delivers.
		if rebooted || slices.ContainsFunc(devices[2:], func(d device) bool { return d.isDue(now) }) {
			for _, got := range s.Series() {
				if got.Stopped {
					s.t.Fatalf("after %d minutes: %+v", now, got)
				}
			}
		}
		for i := range devices {
			d := &devices[i]
			for d.isDue(now) {
				var batch []plugins.Bulletin
				for ; len(batch) < d.batch; d.next++ {
					b := bulletin(today.Add(time.Duration(d.next*d.interval) * time.Minute))
					b.Device, b.Interval = d.name, time.Duration(d.interval)*time.Minute
					batch = append(batch, b)
				}
				if d.delay = random.IntN(d.jitter + 1); d.keeps || !rebooted {
					s.must(s.Record("aws", batch, s.Set))
				}
			}
		}
	}
	// The ledger was not merely blind.
	time.Sleep(5 * 24 * time.Hour)
	for _, got := range s.Series() {
		if !got.Stopped {
			s.t.Errorf("five days after its end: %+v", got)
		}
	}
}
