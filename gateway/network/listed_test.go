package network

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/report"
	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

// arrivals gives, for each row of series, what has arrived of what is expected.
func (r *receiver) arrivals(from, to int) (rows []string) {
	for _, s := range r.report(from, to).Series {
		rows = append(rows, fmt.Sprintf("%s %s %d/%d", s.ID, s.Kind, s.Arrived, s.Expected))
	}
	return rows
}

func TestAListedStationCountsFromWhenItWasListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "A", Province: "BCWH"}, Listed{ID: "dead", Province: "BCWH"}, Listed{ID: "typo", Province: "BCWH"})
		r.live(0, 31, nil, "A")
		r.stop()
		r.list[2].ID = "added"
		r.open()
		r.live(31, 100, nil, "A")
		r.crash()
		r.open()
		r.live(100, 130, nil, "A", "added")
		want := []string{
			"A surface-minute 120/120",
			"added surface-hourly 0/1", "added surface-minute 0/69", "added surface-minute 20/20",
			"dead surface-hourly 0/1", "dead surface-minute 0/119",
		}
		r.equal("series", r.arrivals(0, 120), want)
		r.counts("the province", r.report(0, 120).Provinces[0].Counts, Counts{Expected: 330, Arrived: 140, Unknown: 190, InTime: 140, Due: 330})
		r.equal("the day before", r.arrivals(-1440, 0), []string(nil))
		maps, err := r.Maps("added", r.query(28, 34))
		r.must(err)
		r.equal("its map", maps[0].Slots, "...MMM")
	})
}

func TestAKindThatTheListNamesCountsThoughItNeverCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kinds := stationlist.Expectation{plugins.SurfaceMinute: time.Minute, plugins.Status: 5 * time.Minute}
		r := newReceiver(t, Listed{ID: "A", Kinds: kinds}, Listed{ID: "once", Kinds: kinds}, Listed{ID: "reports", Kinds: kinds})
		r.live(0, 1, nil, "A", "once")
		r.live(1, 31, nil, "A")
		r.take(r.reportOf("reports", "10N10S"))
		kinds[plugins.RadiationMinute] = time.Minute
		r.list[1].Kinds, r.list[2].Kinds = stationlist.Expectation{plugins.SurfaceMinute: time.Minute}, stationlist.Expectation{plugins.SurfaceMinute: time.Minute}
		r.configure()
		r.live(31, 70, nil, "A")
		r.equal("series", r.arrivals(0, 60), []string{
			"A radiation-minute 0/29", "A status 0/11", "A surface-minute 60/60", "once surface-minute 1/60",
			"reports surface-minute 0/40", "reports surface-minute 0/20",
		})
		r.counts("with a report", r.report(0, 60).Stations[2].Counts, Counts{Expected: 60, NeverObserved: 10, Lost: 10, Unknown: 40, Due: 60, Reported: 20})
		r.equal("repair", r.asked(), []string{"reports @resend 2027-01-05T00:10:00 2027-01-05T00:19:59 surface-minute"})
	})
}

func TestAListedStationStillCountsWhenItHasBeenDeadForMonths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "A", Province: "BCWH"})
		r.live(0, 10, nil, "A")
		r.stop() // A ledger that is not watched is never away.
		r.waitUntil(70 * 1440)
		r.equal("the day on which its series ends", r.report(31*1440, 32*1440).Kinds[1].Expected, int64(1440))
		r.equal("a later day", r.arrivals(60*1440, 61*1440), []string{"A surface-hourly 0/24", "A surface-minute 0/1440"})
	})
}

func TestNothingFallsDueFromTheListWhileTheReceiverIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "dead"})
		r.waitUntil(13)
		r.down.Store(true)
		r.waitUntil(200)
		r.equal("series", r.arrivals(0, 200), []string{"dead surface-minute 0/10"})
	})
}

func TestRetiringAStationDoesNotExcuseWhatItLacked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "A"}, Listed{ID: "retired"})
		r.live(0, 10, nil, "A", "retired")
		r.live(10, 64, nil, "A")
		r.stop()
		r.list = r.list[:1]
		r.open()
		r.live(64, 100, nil, "A")
		r.crash()
		r.open()
		r.live(100, 130, nil, "A")
		r.equal("states", r.states(), "A ok, retired retired")
		r.equal("before it left", r.arrivals(0, 55), []string{"A surface-minute 55/55", "retired surface-minute 10/55"})
		r.equal("after it left", r.arrivals(64, 120), []string{"A surface-minute 56/56"})
	})
}

func TestTheIntervalThatTheListNamesComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		every := func(d time.Duration) stationlist.Expectation {
			return stationlist.Expectation{plugins.SurfaceMinute: d}
		}
		r := newReceiver(t, Listed{ID: "fast", Kinds: every(10 * time.Minute)}, Listed{ID: "reports", Kinds: every(time.Minute)},
			Listed{ID: "slow", Kinds: every(time.Minute)}, Listed{ID: "unnamed"})
		for minute := range 100 {
			r.live(minute, minute+1, between(13, 15), "fast")
			r.live(minute, minute+1, func(int) bool { return minute%10 != 0 || minute == 40 }, "reports", "slow", "unnamed")
		}
		r.take(r.reportOf("fast", "100S"), r.reportOf("reports", "10S", func(made *report.Report) { made.Series[0].Interval = 600 }))
		r.equal("series", r.arrivals(0, 60), []string{"fast surface-minute 6/6", "reports surface-minute 5/60", "slow surface-minute 5/60", "unnamed surface-minute 5/6"})
		r.counts("with a report", r.report(0, 60).Stations[1].Counts, Counts{Expected: 60, Arrived: 5, NeverObserved: 54, Lost: 1, InTime: 5, Due: 60, Reported: 60})
		r.waitUntil(1440)
		r.equal("repair", slices.Sorted(slices.Values(r.asked())), []string{
			"fast @resend 2027-01-05T00:13:00 2027-01-05T00:14:59 surface-minute", "reports @resend 2027-01-05T00:40:00 2027-01-05T00:49:59 surface-minute",
		})
		r.list[0].Kinds = every(time.Second)
		r.configure()
		r.equal("a day before the list's interval changed", r.arrivals(0, 60)[0], "fast surface-minute 58/60")
	})
}

// A station expects status only hourly, and reports it so, though it sends one each minute.
func TestAReportOfHoursGivesNoCauseForAMissingMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "A", Kinds: stationlist.Expectation{plugins.SurfaceMinute: time.Minute}})
		hourly := func(made *report.Report) { made.Series[0].Interval = 3600 }
		r.take(r.reportOf("A", "1S", hourly))
		r.live(0, 180, func(minute int) bool { return between(10, 20)(minute) || between(60, 120)(minute) }, "A")
		r.take(r.reportOf("A", "1S1N1S", hourly))
		r.equal("the ranges", r.report(0, 180).Series[0].Missing, []Range{
			{r.at(10).UTC(), r.at(19).UTC(), 10, Unknown}, {r.at(60).UTC(), r.at(119).UTC(), 60, NeverObserved},
		})
	})
}
