package figures

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/plugins"
	"stationgate/spool"
)

var (
	start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	id    = gaps.ID{Input: "aws", Station: "57494", Device: "YTMP,000", Kind: plugins.SurfaceMinute, Interval: 60}
)

const wholeDay = 24 * time.Hour

// station is figures on a real spool.
type station struct {
	*Figures
	t     *testing.T
	dir   string
	spool *spool.Spool
}

func newStation(t *testing.T) *station {
	s := &station{t: t, dir: t.TempDir()}
	s.open()
	t.Cleanup(s.close)
	return s
}

func (s *station) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *station) open() {
	var err error
	s.spool, err = spool.Open(s.dir, spool.Limits{Keep: time.Hour})
	s.must(err)
	s.Figures, err = Open(s.spool.Scope(""), s.spool.Age)
	s.must(err)
}

func (s *station) close() { s.must(errors.Join(s.Close(), s.spool.Close())) }

func bulletin(at time.Time) plugins.Bulletin {
	return plugins.Bulletin{Station: id.Station, Device: id.Device, Kind: id.Kind, Interval: time.Minute, Observed: at}
}

func (s *station) accept(bulletins []plugins.Bulletin, records ...spool.Record) {
	s.must(s.Ledger.Record(id.Input, bulletins, func(changes map[string][]byte) error {
		return s.With(changes, func(state map[string][]byte) error {
			return s.spool.Append(spool.Batch{State: state, Records: records})
		})
	}))
}

func (s *station) confirm(sink string, bulletins ...plugins.Bulletin) {
	s.Confirmed(sink, func(yield func(*envelope.Sealed) bool) {
		for _, b := range bulletins {
			labels := envelope.Labels{Input: id.Input, Station: b.Station, Aux: []plugins.Header{{Name: "device", Value: b.Device}}}
			yield(&envelope.Sealed{Kind: b.Kind, Observed: b.Observed.Unix(), Labels: labels})
		}
	})
}

func (s *station) report(from, to time.Time, deadline time.Duration) []Series {
	r, err := s.Report(Query{From: from, To: to.Add(-1), Deadline: deadline, Sinks: []string{"up"}}, func(string, gaps.ID) bool { return true })
	s.must(err)
	return r.Series
}

func TestThirteenMonthsAgreeWithAModelInAnyZoneAndThenExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		s, random := newStation(t), rand.New(rand.NewPCG(1, 2))
		type slot struct {
			state byte
			delay time.Duration // 0 if it was never confirmed
		}
		var model []slot
		for len(model) < 396*1440 {
			// Now and then a few minutes are lacking, and half of those are fetched.
			var batch, fetched []plugins.Bulletin
			n, hole := 1+random.IntN(3000), 1+random.IntN(3000)
			time.Sleep(time.Until(start.Add(time.Duration(len(model)+n-1)*time.Minute + 20*time.Second)))
			for i := range n {
				b, state := bulletin(start.Add(time.Duration(len(model))*time.Minute)), byte(gaps.Live)
				switch b.Backfill = i >= hole && i < min(hole+9, n-1); {
				case !b.Backfill:
					batch = append(batch, b)
				case hole%2 == 0:
					fetched, state = append(fetched, b), gaps.Backfilled
				default:
					state = gaps.Missing
				}
				model = append(model, slot{state: state})
			}
			batch = append(batch, fetched...)
			if s.accept(batch); random.IntN(10) > 0 {
				s.confirm("up", batch...)
				for _, b := range batch {
					model[b.Observed.Sub(start)/time.Minute].delay = time.Since(b.Observed)
				}
			}
			if random.IntN(100) == 0 {
				s.close()
				s.open()
			}
		}
		s.must(s.Ledger.Retire(id))

		for month := range 13 {
			zone := time.FixedZone("", []int{8 * 60, 5*60 + 45, -(3*60 + 30)}[month%3]*60)
			from := time.Date(2027, time.Month(1+month), 1, 0, 0, 0, 0, zone)
			to, deadline := from.AddDate(0, 1, 0), time.Duration(1+random.IntN(1500))*time.Minute
			want, d := Series{ID: id}, Delivery{Sink: "up"}
			for i, one := range model {
				at := start.Add(time.Duration(i) * time.Minute)
				if at.Before(from) || !at.Before(to) {
					continue
				}
				switch want.Expected++; one.state {
				case gaps.Live:
					want.Live++
				case gaps.Backfilled:
					want.Backfilled++
				default:
					if want.Missing++; model[i-1].state != gaps.Missing || at.Equal(from) {
						want.Gaps = append(want.Gaps, Gap{From: at})
					}
					gap := &want.Gaps[len(want.Gaps)-1]
					gap.To, gap.Slots = at, gap.Slots+1
				}
				if one.delay > 0 || time.Since(at) > deadline {
					d.Due++
				}
				if one.delay > 0 {
					if d.Delivered++; one.delay <= deadline {
						d.InTime++
					}
				}
			}
			d.Share = new(float64(d.InTime) / float64(d.Due))
			want.Delivery = []Delivery{d}
			if got := s.report(from, to, deadline); !reflect.DeepEqual(got, []Series{want}) {
				t.Errorf("from %v:\ngot  %+v\nwant %+v", from, got, want)
			}
		}

		size := 0
		s.must(s.spool.Scan("f/", func(key string, value []byte) error { size += len(key) + len(value); return nil }))
		if t.Logf("13 months of one series and one sink take %d bytes", size); size > 100_000 {
			t.Error("that is too much")
		}
		for range 70 {
			time.Sleep(wholeDay)
			s.accept(nil)
		}
		if got := s.report(start, start.AddDate(0, 0, 20), time.Hour); len(got) > 0 {
			t.Errorf("after 15 months: %+v", got)
		}
		if got := s.report(start.AddDate(0, 3, 0), start.AddDate(0, 4, 0), time.Hour); len(got) != 1 || got[0].Expected != 30*1440 {
			t.Errorf("after a year: %+v", got)
		}
	})
}

func TestALongOutageStaysMissingAndAForgottenSeriesKeepsItsFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		s := newStation(t)
		expect := func(when string) {
			t.Helper()
			if got := s.report(start, start.AddDate(0, 1, 0), time.Hour); len(got) != 1 || got[0].Live != 1 || got[0].Missing != 31*1440-1 || got[0].Delivery[0].InTime != 1 {
				t.Errorf("%s: %+v", when, got)
			}
		}
		s.accept([]plugins.Bulletin{bulletin(start)})
		s.confirm("up", bulletin(start))
		time.Sleep(100 * wholeDay)
		expect("while it is dead")
		s.confirm("up", bulletin(start)) // a resend is no later delivery
		s.accept([]plugins.Bulletin{bulletin(time.Now())})
		expect("once it is back")

		time.Sleep(40 * wholeDay)
		s.Ledger.Configured = func(string) bool { return false }
		if s.must(s.Ledger.Prune()); len(s.Ledger.Series()) > 0 {
			t.Error("the ledger has kept it")
		}
		expect("once its input is gone")
	})
}

func TestNothingIsDueThatCouldNotBeTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // a bubble starts in 2000, when the clock counts as unset
		s := newStation(t)
		s.accept([]plugins.Bulletin{bulletin(start)})
		s.confirm("up", bulletin(start))
		if got := s.report(start, start.Add(time.Minute), time.Hour)[0].Delivery[0]; got != (Delivery{Sink: "up", Delivered: 1}) {
			t.Errorf("got %+v", got)
		}
	})
}

// commits reads the number of the active segment's last transaction from bbolt's two meta pages.
func (s *station) commits() uint64 {
	segments, _ := filepath.Glob(filepath.Join(s.dir, "*.seg")) // the pattern is valid
	file, err := os.ReadFile(slices.Max(segments))
	s.must(err)
	return max(binary.LittleEndian.Uint64(file[64:]), binary.LittleEndian.Uint64(file[binary.LittleEndian.Uint32(file[24:])+64:]))
}

func TestALoneBulletinCostsNoExtraCommit(t *testing.T) {
	count := func(withFigures bool) (commits uint64) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(start))
			s := newStation(t)
			cursor := s.spool.Cursor(spool.Queue{Sink: "up", Kind: id.Kind})
			for range 20 {
				b := bulletin(time.Now().Truncate(time.Minute))
				s.accept([]plugins.Bulletin{b}, spool.Record{Kind: id.Kind, Sinks: []string{"up"}, Data: []byte("a frame")})
				var items []spool.Item
				s.must(cursor.Take(0, func(it spool.Item) bool { items = append(items, it); return true }))
				if time.Sleep(50 * time.Millisecond); withFigures {
					s.confirm("up", b)
				}
				s.spool.Settle("up", items, spool.Delivered)
				time.Sleep(time.Minute)
			}
			if commits = s.commits(); !withFigures {
				return
			}
			var err error
			s.Figures, err = Open(s.spool.Scope(""), s.spool.Age) // what was only in memory is gone
			if s.must(err); s.report(start, time.Now(), time.Minute)[0].Delivery[0].InTime != 20 {
				t.Error("the confirmations were not stored")
			}
		})
		return commits
	}
	if with, without := count(true), count(false); with != without || without < 40 {
		t.Errorf("%d commits with figures, and %d without", with, without)
	}
}

func TestConfirmationsOutlastAFailedCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		s := newStation(t)
		s.accept([]plugins.Bulletin{bulletin(start)})
		s.confirm("up", bulletin(start))
		inTime := func() int { return s.report(start, start.Add(time.Minute), time.Minute)[0].Delivery[0].InTime }
		err := s.With(nil, func(map[string][]byte) error {
			if inTime() != 1 {
				t.Error("a report misses what is being committed")
			}
			return spool.ErrFull
		})
		s.close()
		if s.open(); !errors.Is(err, spool.ErrFull) || inTime() != 1 {
			t.Errorf("got %v, and %d in time", err, inTime())
		}
	})
}

func FuzzStoredDay(f *testing.F) {
	f.Add("f/d/20819/aws/57494/YTMP%2C000/surface-minute/60/up", []byte("\x00\x00\x05\x04\xff\xff\xff\xff\x0f\x01"))
	f.Add("f/d/20819/aws/57494//other/2678400/", []byte("\x81"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		if n, ok := parseKey(key); ok {
			if d := decode(n, value); !reflect.DeepEqual(decode(n, d.encode()), d) {
				t.Error("it does not come back as it was")
			}
		}
	})
}

func TestALedgerOfTheFirstReleaseIsReportedWithoutDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start.Add(time.Hour)))
		s := newStation(t)
		// 0.0.136 wrote this for a live, a backfilled, a missing, an unfillable and a live minute.
		const key = "g/aws/57494/YTMP%2C000/surface-minute/60/"
		first, page := start.Unix()/60, make([]byte, 256)
		copy(page[first%256:], []byte{1, 2, 3, 4, 1})
		head := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(first+4)*60), uint64(first+4))
		s.must(s.spool.Scope(key).Set(map[string][]byte{"head": head, strconv.FormatInt(first/256, 10): page}))
		s.close()
		s.open()
		s.accept([]plugins.Bulletin{bulletin(start.Add(6 * time.Minute))})
		s.confirm("up", bulletin(start.Add(6*time.Minute)))
		s.close()
		s.open()
		time.Sleep(time.Hour)
		got := s.report(start, start.Add(wholeDay), time.Hour)[0]
		if d := got.Delivery[0]; got.Live != 3 || got.Backfilled != 1 || got.Missing != 3 || d.Due != 2 || d.InTime != 1 {
			t.Errorf("got %+v", got)
		}
	})
}
