package network

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/gateway/report"
	"stationgate/plugins"
)

func TestEachMissingRangeHasItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 60, between(10, 40), "A", "foreign")
		r.take(r.reportOf("A", "10S5N10S7W3.25S"))
		got := r.report(0, 60)
		r.counts("with reports", got.Series[0].Counts, Counts{Expected: 57, Arrived: 30, NeverObserved: 5, Lost: 15, Waiting: 7, InTime: 30, Due: 57, Reported: 57})
		r.equal("its ranges", got.Series[0].Missing, []Range{
			{r.at(10).UTC(), r.at(14).UTC(), 5, NeverObserved}, {r.at(15).UTC(), r.at(24).UTC(), 10, Lost},
			{r.at(25).UTC(), r.at(31).UTC(), 7, Waiting}, {r.at(35).UTC(), r.at(39).UTC(), 5, Lost},
		})
		r.counts("without", got.Series[1].Counts, Counts{Expected: 60, Arrived: 30, Unknown: 30, InTime: 30, Due: 60})
		r.equal("the sums", []int64{got.Total.Expected, got.Provinces[0].Expected, got.Kinds[0].Expected, int64(got.Kinds[1].Stations)}, []int64{117, 117, 117, 2})

		r.take(r.minute("A", 15))
		maps, err := r.Maps("A", r.query(8, 42))
		r.must(err)
		r.equal("the map", maps[0].Slots, "TTNNNNNDXXXXXXXXXWWWWWWW...XXXXXTT")
	})
}

// TestFiguresEqualAPlainCount sends bulletins late, twice, out of order and never, through folds, crashes and failed commits.
func TestFiguresEqualAPlainCount(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			const first, minutes = 1380, 150 // Midnight is among them.
			r, random := newReceiver(t), rand.New(rand.NewPCG(seed, 1))
			r.stop() // A ledger that is not watched is never away, so every delay counts.
			r.stop = func() {}
			reopen := func() {
				var err error
				r.Ledger, err = Open(r.store, func() time.Duration { return time.Since(r.start) })
				r.must(err)
				r.listeners["in"].down = false
			}
			delays, pending := map[int]int{}, []int{}
			for now := first; now < first+minutes; now++ {
				r.waitUntil(now)
				pending = append(pending, now)
				for n := random.IntN(3); len(pending) > 0 && (n > 0 || now < first+3); n-- {
					i := random.IntN(len(pending))
					minute, batch := pending[i], []envelope.Sealed{r.minute("A", pending[i])}
					if now > first+3 && random.IntN(10) == 0 {
						if r.Record("in", batch, func(map[string][]byte) error { return errors.ErrUnsupported }) == nil {
							t.Fatal("the commit's error was not returned")
						}
						continue
					}
					if r.take(batch...); delays[minute] == 0 {
						delays[minute] = now - minute + 1
					}
					if now < first+3 || random.IntN(5) > 0 {
						pending = slices.Delete(pending, i, i+1)
					}
				}
				if random.IntN(10) == 0 {
					r.store.writesLeft.Store(random.Int64N(3))
					_ = r.fold() // It may stop after any commit.
				}
				if now > first && random.IntN(15) == 0 {
					reopen()
				}
			}
			r.waitUntil(first + 2*minutes)
			for _, deadline := range []int{1, 2, 7, 40} {
				from, to := first+random.IntN(40), first+minutes-random.IntN(40)
				want := Counts{Expected: int64(to - from), Due: int64(to - from)}
				for minute := from; minute < to; minute++ {
					switch delay := delays[minute]; {
					case delay == 0:
						want.Unknown++
					case delay <= deadline:
						want.InTime++
					}
				}
				want.Arrived = want.Expected - want.Unknown
				q := r.query(from, to)
				q.Deadline = time.Duration(deadline) * time.Minute
				got, err := r.Report(t.Context(), q)
				r.must(err)
				r.counts(fmt.Sprint("seed ", seed, ", deadline ", deadline), got.Total.Counts, want)
			}
		})
	}
}

func TestStatesOutlastACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, Listed{ID: "alarmed"}, Listed{ID: "answers"}, Listed{ID: "late"}, Listed{ID: "never"}, Listed{ID: "well"})
		r.live(0, 10, nil, "alarmed", "answers", "late", "well", "unlisted")
		r.live(10, 30, nil, "alarmed", "well")
		result := r.minute("answers", 29)
		result.Kind = plugins.Result
		r.take(r.minute("late", 10), result, r.reportOf("answers", "10S20N"), r.reportOf("alarmed", "30S", func(made *report.Report) {
			made.Alarms = []report.Alarm{{Source: "spool", ID: "low", Problem: "little room"}}
		}))
		const want = "alarmed alarm, answers silent, late late, never silent, unlisted retired, well ok"
		r.equal("states", r.states(), want)
		r.crash()
		r.open()
		r.equal("after a crash", r.states(), want)
		p := r.Status().Provinces[0]
		r.equal("the province", []any{p.Stations, p.Silent.Stations, p.Late.Count, p.InAlarm.Count, p.Versions}, []any{5, []string{"answers", "never"}, 1, 1, map[string]int{"1.0": 2}})
		r.equal("a station that left the list", r.report(0, 30).Stations[4].Expected, int64(10))

		q := r.query(0, 30)
		q.Search = "LITTLE spool"
		found, err := r.Report(t.Context(), q)
		r.must(err)
		r.equal("a search", len(found.Stations), 1)
	})
}

func TestTheReceiversDowntimeIsNotBlamedOnStations(t *testing.T) {
	for _, how := range []string{"crash", "stop", "input down"} {
		synctest.Test(t, func(t *testing.T) {
			r := newReceiver(t)
			r.live(0, 20, nil, "A", "dead")
			switch how {
			case "crash":
				r.crash()
			case "stop":
				r.stop()
			default:
				r.down.Store(true)
			}
			if r.waitUntil(140); !r.down.Swap(false) {
				r.open()
			}
			r.equal(how+": states on its return", r.states(), "A ok, dead ok")
			r.equal(how+": missing on its return", r.report(0, 200).Total.Unknown, int64(0))
			// Catching up takes longer than the deadline.
			for minute := 20; minute < 146; minute++ {
				r.take(r.minute("A", minute))
				time.Sleep(2900 * time.Millisecond / time.Duration(1+minute%2))
			}
			r.live(146, 170, nil, "A")
			r.equal(how+": states later", r.states(), "A ok, dead silent")
			got := r.report(0, 160)
			r.counts(how, got.Series[0].Counts, Counts{Expected: 160, Arrived: 160, InTime: 160, Due: 160})
			r.counts(how+": a station that did stop", got.Series[1].Counts, Counts{Expected: 160, Arrived: 20, Unknown: 140, InTime: 20, Due: 160})
		})
	}
}

func TestALoggerThatSendsEachHourIsNeitherSilentNorShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		for hour := 1; hour <= 4; hour++ {
			r.waitUntil(hour * 60)
			for minute := hour*60 - 59; minute <= hour*60; minute++ {
				r.take(r.minute("A", minute))
			}
		}
		r.waitUntil(299)
		r.equal("state", r.states(), "A ok")
		r.counts("figures", r.report(0, 600).Total.Counts, Counts{Expected: 240, Arrived: 240, InTime: 20, Due: 240})
	})
}

func TestAWrongTimeOpensNoGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.take(r.minute("A", -20*1440))
		r.live(0, 10, nil, "A")
		r.take(r.minute("A", 70*365*1440))
		r.live(10, 20, nil, "A")
		r.equal("missing", r.report(-25*1440, 1440).Total.Unknown, int64(0))
		r.waitUntil(80)
		r.equal("missing once it has stopped", r.report(0, 60).Total.Unknown, int64(40))
	})
}

func TestAReportSpeaksOnlyForTheStationsThatItsGatewaySends(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		for minute := range 10 {
			if r.waitUntil(minute); minute != 5 {
				hosted := r.minute("hosted", minute)
				hosted.Sender = "host"
				r.take(hosted, r.minute("other", minute))
			}
		}
		for _, station := range []string{"hosted", "other"} {
			r.take(r.reportOf("host", "5S1N4S", func(made *report.Report) { made.Series[0].Station = station }))
		}
		got := r.report(0, 10)
		r.equal("causes", []string{got.Series[0].Missing[0].Cause, got.Series[1].Missing[0].Cause}, []string{NeverObserved, Unknown})
		r.equal("versions", []string{got.Stations[1].Version, got.Stations[2].Version}, []string{"1.0", ""})
	})
}

func TestANewerReportReplacesOnlyWhatItCovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 30, between(5, 25), "A")
		older := r.reportOf("A", "5S5N20W")
		r.take(older)
		r.waitUntil(31)
		r.take(r.reportOf("A", "15S1N"+strings.Repeat("1S1N", 19), func(made *report.Report) { made.Series[0].From += 15 * 60 }), r.reportOf("A", "bad"))
		r.take(older)
		r.counts("figures", r.report(0, 30).Total.Counts, Counts{Expected: 30, Arrived: 10, NeverObserved: 5, Waiting: 5, Lost: 10, InTime: 10, Due: 30, Reported: 30})
	})
}

func TestWhatCameBeforeTheReceiverOrNeverComesHereIsNotMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 10, between(0, 3), "A")
		r.take(r.reportOf("A", "1450S", func(made *report.Report) {
			made.Series[0].From -= daySeconds
			made.Series = append(made.Series, report.Series{Kind: "status", Types: []string{"STATUS"}, Interval: 60, From: r.start.Unix(), Slots: "10S"})
		}))
		r.counts("figures", r.report(-1440, 10).Total.Counts, Counts{Expected: 10, Arrived: 7, Lost: 3, InTime: 7, Due: 10, Reported: 10})
	})
}

func TestRepairAsksOnlyForWhatWasLostAndGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 60, between(10, 40), "A")
		slots := "10S5N10S15W20S"
		r.take(r.reportOf("A", slots))
		r.waitUntil(58 + 60)
		r.equal("while the station is cut off", r.asked(), []string{"A @resend 2027-01-05T00:15:00 2027-01-05T00:24:59 surface-minute"})
		r.take(r.minute("A", 15), r.minute("A", 16))
		for n := range 120 {
			if n == 20 {
				r.crash()
				r.open()
			}
			r.take(r.reportOf("A", slots))
			time.Sleep(30 * time.Minute)
		}
		r.equal("the further tries", r.asked()[1:], slices.Repeat([]string{"A @resend 2027-01-05T00:17:00 2027-01-05T00:24:59 surface-minute"}, maxTries-1))
	})
}

func TestRepairKeepsItsRateAndWaitsForWhatAReportOvertook(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		var stations []string
		for n := range 101 {
			stations = append(stations, fmt.Sprint(n))
		}
		r.live(0, 5, between(4, 5), stations...)
		for _, station := range stations {
			r.take(r.reportOf(station, "5S"))
		}
		time.Sleep(longestGrace - time.Second)
		r.take(r.minute("100", 4))
		time.Sleep(11 * time.Second)
		if n := len(r.asked()); n < 9*commandRate || n > 11*commandRate+1 {
			t.Errorf("%d commands went in ten seconds", n)
		}
		time.Sleep(time.Minute)
		r.equal("commands", len(r.asked()), 100)
	})
}

func TestCarriedBulletinsFillSlotsAndAreNoSignOfLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 10, nil, "A")
		r.waitUntil(60)
		r.must(r.Record("submit", []envelope.Sealed{r.minute("A", 10), r.minute("A", 11)}, r.store.Set))
		r.equal("state and arrivals", []any{r.states(), r.report(0, 30).Total.Arrived}, []any{"A silent", int64(12)})
	})
}

func TestHistoryIsDeletedAfterThirteenMonths(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 5, nil, "A")
		r.take(r.reportOf("A", "5S"))
		r.stop()
		stored := func(days time.Duration) (keys []string) {
			time.Sleep(days * 24 * time.Hour)
			r.must(errors.Join(r.fold(), r.fold()))
			r.must(r.store.Scan("", func(key string, _ []byte) error { keys = append(keys, key); return nil }))
			return keys
		}
		before := stored(0)
		r.equal("after 399 days", stored(399), before)
		r.equal("after 402", stored(3), []string{inputPrefix + "in"})
	})
}

func TestAFoldChangesNoFigure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 10, between(4, 6), "A")
		r.take(r.reportOf("A", "10S"))
		r.stop()
		q := r.query(0, 10)
		q.Filter = gaps.Filter{Kind: "surface-*"}
		before, err := r.Report(t.Context(), q)
		r.must(errors.Join(err, r.fold()))
		r.open()
		after, err := r.Report(t.Context(), q)
		r.must(err)
		r.equal("after a fold and a restart", json.RawMessage(encodeJSON(after)), json.RawMessage(encodeJSON(before)))
	})
}

func TestWhatWaitedOnAReplacedPCIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 30, between(10, 30), "A", "cut short", "new sensor", "still owed")
		later := func(made *report.Report) { made.Series[0].From += 30 * 60 }
		for _, station := range []string{"A", "cut short", "new sensor", "still owed"} {
			r.take(r.reportOf(station, "10S20W"))
		}
		r.waitUntil(70)
		r.take(r.reportOf("A", "40S", later), r.reportOf("cut short", strings.Repeat("1S1N", 20), later), r.reportOf("still owed", "40W", later),
			r.reportOf("new sensor", "40S", later, func(made *report.Report) { made.Series[0].Device = "new" }))
		r.take(r.reportOf("A", strings.Repeat("1S1N", 20), later))
		r.crash()
		r.open()
		var causes []string
		for _, s := range r.report(0, 30).Series {
			causes = append(causes, s.ID+" "+s.Missing[0].Cause)
		}
		r.equal("causes", causes, []string{"A lost", "cut short waiting", "new sensor lost", "still owed waiting"})
	})
}

func TestAStationThatSendsOnlyOldTimesIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		for minute := range 30 {
			r.waitUntil(minute)
			r.take(r.minute("resends", minute), r.minute("resends", minute-600))
			if minute < 10 {
				r.take(r.minute("clock", minute), r.minute("repeats", minute))
			} else {
				r.take(r.minute("clock", minute-8*60), r.minute("repeats", 9))
			}
		}
		r.equal("with a clock that was set back", r.states(), "clock late, repeats late, resends ok")
		r.live(30, 31, nil, "clock", "repeats", "resends")
		r.equal("once it is corrected", r.states(), "clock ok, repeats ok, resends ok")
	})
}

func TestASlotThatIsStillToComeIsNotNeverObserved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 10, nil, "A")
		r.waitUntil(12)
		r.take(r.reportOf("A", "10S480N")) // Its PC's clock has jumped by eight hours.
		r.counts("the day", r.report(0, 1440).Total.Counts, Counts{Expected: 13, Arrived: 10, NeverObserved: 3, InTime: 10, Due: 10, Reported: 13})
	})
}

func TestAnAlarmLapsesWhenAStationGoesOnWithoutReports(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t)
		r.live(0, 1, nil, "A")
		r.take(r.reportOf("A", "1S", func(made *report.Report) { made.Alarms = []report.Alarm{{Source: "spool", ID: "low"}} }))
		r.live(1, 1440, nil, "A")
		r.equal("while a report may be waiting", r.states(), "A alarm")
		r.live(1440, 1480, nil, "A")
		r.equal("after that", r.states(), "A ok")
	})
}
