package gaps_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/plugins"
)

func TestPermanentHolesDoNotHoldUpARealGap(t *testing.T) {
	const holes = 200
	everyOther := func(from int) (minutes []int) {
		for n := range holes + 1 {
			minutes = append(minutes, from+2*n)
		}
		return minutes
	}
	// expectSoon fails unless the gap that ends with a minute is among the next three requests.
	expectSoon := func(s *station, before, last int) {
		s.t.Helper()
		place := slices.IndexFunc(s.asked[before:], func(gap plugins.Gap) bool { return gap.Interval == time.Minute && gap.To.Equal(minute(last)) })
		if place < 0 || place > 2 {
			s.t.Errorf("the gap was request %d of %d", place, len(s.asked)-before)
		}
	}
	t.Run("an outage before them", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newStation(t)
			s.has = func(at time.Time) bool { return at.Before(minute(30)) }
			s.live(0, 1)
			s.live(everyOther(30)...)
			s.fill(week)
			expectSoon(s, 0, 29)
			s.expectCounts(28, holes, 0)
		})
	})
	t.Run("a minute after holes in the hours", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newStation(t)
			s.has = func(at time.Time) bool { return at.After(start) }
			for n := range holes {
				b := bulletin(minute((n - holes) * 3 * 60))
				b.Interval = time.Hour
				s.must(s.Record("aws", []plugins.Bulletin{b}, s.Set))
			}
			s.live(0, 1, 3)
			s.fill(4 * week)
			expectSoon(s, 0, 2)
		})
	})
	t.Run("an old minute, once they have been tried", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newStation(t)
			s.has = func(at time.Time) bool { return at.Before(start) }
			s.live(everyOther(0)...)
			s.fill(week)
			before := len(s.asked)
			s.must(s.Record("aws", []plugins.Bulletin{bulletin(minute(-9)), bulletin(minute(-7))}, s.Set))
			synctest.Wait()
			expectSoon(s, before, -8)
		})
	})
}
