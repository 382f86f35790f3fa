package values

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/envelope"
	"stationgate/gateway/gaps"
	"stationgate/gateway/health"
	"stationgate/plugins"
	"stationgate/plugins/decode"
	"stationgate/spool"
)

// station is a real spool with a Reader, on a clock that the test moves.
type station struct {
	*Reader
	t       *testing.T
	config  *config.Config
	series  []gaps.Series
	decoded int
}

func withStation(t *testing.T, test func(*testing.T, *station)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(27*365*24*time.Hour + time.Minute) // The gateway takes the year 2000 for a clock that is not set.
		sp, err := spool.Open(t.TempDir(), spool.Limits{Keep: 1000 * time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		defer sp.Close()
		s := &station{t: t, config: config.Default()}
		s.config.Station.ID, s.config.Inputs["aws"] = "57494", config.Input{Encoding: "latin1"}
		s.config.NewDecoder = func(input plugins.InputConfig, elements map[string]plugins.Element) plugins.Decoder {
			decoder := decode.New(input, elements)
			return func(body []byte) []plugins.Value { s.decoded++; return decoder(body) }
		}
		s.Reader = &Reader{
			Spool: sp, Config: func() *config.Config { return s.config },
			Series: func() []gaps.Series { return s.series }, Status: func() health.Status { return health.Status{} },
		}
		test(t, s)
	})
}

func (s *station) seal(ago time.Duration, fields string) envelope.Sealed {
	b := plugins.Bulletin{Body: []byte("0R0," + fields), Kind: plugins.SurfaceMinute, Observed: time.Now().Add(-ago)}
	return envelope.NewInputSealer(s.config, "aws").Seal(&b, time.Now())
}

func (s *station) store(bulletins ...envelope.Sealed) {
	s.t.Helper()
	var batch spool.Batch
	for _, b := range bulletins {
		b.Timed = false // Nothing is left out as a repeat.
		batch.Records = append(batch.Records, b.Record(new([]byte), []string{"out"}))
	}
	if err := s.Spool.Append(batch); err != nil {
		s.t.Fatal(err)
	}
}

// minutes returns a reading for each of so many minutes up to now.
func (s *station) minutes(n int, fields string) (bulletins []envelope.Sealed) {
	for ago := n - 1; ago >= 0; ago-- {
		bulletins = append(bulletins, s.seal(time.Duration(ago)*time.Minute, fields))
	}
	return bulletins
}

// shows checks the newest values, each written as station/code=number, with a ? if it is stale.
func (s *station) shows(q Query, want string) Report {
	s.t.Helper()
	r, err := s.Newest(q, 10)
	var got []string
	for _, g := range r.Sources {
		for _, v := range g.Values {
			number := v.Quality
			if v.Number != nil {
				number = Format(*v.Number)
			}
			got = append(got, strings.TrimPrefix(g.Station+"/", "57494/")+v.Code+"="+number+map[bool]string{true: "?"}[v.Stale])
		}
	}
	if err != nil || strings.Join(got, " ") != want {
		s.t.Fatalf("got %q, %v; want %s", got, err, want)
	}
	return r
}

func TestALookDecodesOnlyWhatIsNewWithinADay(t *testing.T) {
	withStation(t, func(t *testing.T, s *station) {
		s.store(s.minutes(10*1440, "Ta=1.0C")...)
		counts := []int{s.decoded}
		look := func(want string) {
			s.decoded = 0
			s.shows(Query{}, want)
			counts = append(counts, s.decoded)
		}
		look("Ta=1")
		look("Ta=1")
		time.Sleep(time.Minute)
		s.store(s.seal(0, "Ta=2.0C"))
		look("Ta=2")
		s.decoded = 0
		s.store(s.seal(0, "Ta=3.0C"))
		time.Sleep(keepUnused + time.Second)
		s.mu.Lock()
		defer s.mu.Unlock()
		if counts = append(counts, s.decoded); !slices.Equal(counts, []int{0, 1441, 0, 1, 0}) || s.kept != nil {
			t.Errorf("decoded %v; still kept: %v", counts, s.kept != nil)
		}
	})
}

func TestAValueGoesStaleByItsOwnRhythm(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		// The outage before the last reading must not be taken for the rhythm.
		s.store(s.seal(10*time.Hour+time.Minute, "Ta=1C"), s.seal(10*time.Hour, "Ta=1C"), s.seal(0, "Ta=1C"))
		s.store(s.seal(2*time.Hour, "Ua=50P"), s.seal(time.Hour, "Ua=50P"), s.seal(0, "Ua=50P"))
		time.Sleep(7 * time.Minute)
		s.shows(Query{}, "Ua=50 Ta=1")
		time.Sleep(time.Minute)
		s.shows(Query{}, "Ua=50 Ta=1?")
		time.Sleep(2 * time.Hour)
		s.shows(Query{}, "Ua=50? Ta=1?")
	})
}

func TestAnExtraReadingDoesNotMakeASlowValueStale(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		// It is polled each hour, and once more by a restart.
		s.store(s.seal(2*time.Hour+time.Minute, "Ta=1C"), s.seal(time.Hour+time.Minute, "Ta=1C"), s.seal(time.Minute, "Ta=1C"), s.seal(0, "Ta=1C"))
		time.Sleep(58 * time.Minute)
		s.shows(Query{}, "Ta=1")
		time.Sleep(70 * time.Minute)
		s.shows(Query{}, "Ta=1?")
	})
}

func TestWhatHasEndedForGoodIsOnlyInTheCSV(t *testing.T) {
	withStation(t, func(t *testing.T, s *station) {
		misspelt, retired := s.seal(0, "Ua=50P"), s.seal(0, "Pa=1000H")
		misspelt.Input, retired.Aux = "asw", []plugins.Header{{Name: "device", Value: "towr"}}
		s.store(misspelt, retired, s.seal(0, "Ta=1C"))
		id := gaps.ID{Input: "aws", Station: "57494", Device: "towr", Kind: plugins.SurfaceMinute, Interval: 60}
		s.series = []gaps.Series{{ID: id, Last: time.Now()}}
		s.shows(Query{}, "Ta=1 Pa=1000")
		s.series[0].Retired = true
		s.shows(Query{}, "Ta=1")
		var out strings.Builder
		if err := s.WriteCSV(t.Context(), &out, Query{}, time.Now(), time.Now()); err != nil || strings.Count(out.String(), "\n") != 4 {
			t.Errorf("%v:\n%s", err, &out)
		}
		id.Interval = 10 // The device goes on at another interval.
		s.series = append(s.series, gaps.Series{ID: id, Last: time.Now()})
		s.shows(Query{}, "Ta=1 Pa=1000")
	})
}

func TestASensorThatStoppedDaysAgoIsStillShown(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		const ago = 5 * 24 * time.Hour
		s.store(s.seal(ago, "Ua=50P"))
		s.shows(Query{Codes: []string{"u*"}}, "Ua=50?")
		s.store(s.minutes(2*lastAccepted, "Ta=1C")...)
		s.series = []gaps.Series{{ID: gaps.ID{Interval: 60}, Last: time.Now().Add(-ago)}}
		s.shows(Query{}, "Ta=1 Ua=50?")
	})
}

func TestNeitherABackfillNorAWrongClockHidesTheNewest(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		s.store(s.seal(-365*24*time.Hour, "Ta=99C"))
		time.Sleep(10 * time.Minute)
		s.shows(Query{}, "Ta=99?")
		s.store(s.seal(0, "Ta=2C"), s.seal(5*time.Minute, "Ta=1C"))
		s.shows(Query{}, "Ta=2")
	})
}

func TestACurveKeepsSpikesAndGapsAndOneUnit(t *testing.T) {
	withStation(t, func(t *testing.T, s *station) {
		s.store(s.seal(25*time.Hour, "Ta=7C"), s.seal(2*time.Hour, "Ta=50F"), s.seal(time.Hour, "Ta=-3C"),
			s.seal(30*time.Minute, "Ta=0#"), s.seal(time.Minute, "Ta=90C"), s.seal(0, "Ta=1.5C"), s.seal(0, "Ta=0#"))
		v := s.shows(Query{}, "Ta=missing").Sources[0].Values[0]
		if want := [][3]float32{{275, -3, -3}, {287, 1.5, 90}}; !slices.Equal(v.Curve, want) || v.Unit != "°C" || v.Current() {
			t.Errorf("got %+v", v)
		}
	})
}

func TestDamagedBulletinsGiveNoValues(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		unmatched, held := s.seal(time.Minute, "Ta=1C"), s.seal(0, "Ta=93.8C")
		unmatched.Held, held.Held = envelope.Unmatched, "bad checksum"
		released := held
		released.Release()
		s.store(unmatched, held, released)
		s.shows(Query{}, "Ta=1")
	})
}

func TestManyStationsAreNeitherDecodedNorShown(t *testing.T) {
	for _, received := range []bool{true, false} {
		withStation(t, func(t *testing.T, s *station) {
			var others []envelope.Sealed
			for i := range maxPassed + 5000 {
				b := s.seal(0, "Ta=5C")
				if b.Station = fmt.Sprintf("A%04d", i%5000); received {
					b.Sender = b.Station
				}
				others = append(others, b)
			}
			s.store(s.seal(0, "Ua=1P")) // It lies beyond the limit.
			s.store(others...)
			s.store(s.seal(0, "Ta=1C"))
			if r := s.shows(Query{}, "Ta=1"); !r.Partial || r.Crowded == received || s.decoded > maxStations+1 {
				t.Errorf("%d decoded for %+v", s.decoded, r)
			}
			s.shows(Query{Filter: gaps.Filter{Station: "a0007"}}, "A0007/Ta=5")
		})
	}
}

func TestAReloadedTableAppliesToWhatIsStored(t *testing.T) {
	withStation(t, func(_ *testing.T, s *station) {
		s.store(s.seal(0, "Zz=52,Zy=52"))
		s.shows(Query{}, "Zz=52 Zy=52")
		s.config = new(*s.config)
		s.config.Elements = map[string]plugins.Element{"Zz": {Scale: new(10.0)}, "aws/Zz": {Scale: new(0.1)}, "other/Zy": {Hide: true}}
		s.shows(Query{}, "Zz=5.2 Zy=52")
	})
}

func TestCSVHasEachValueOfTheRangeOnce(t *testing.T) {
	withStation(t, func(t *testing.T, s *station) {
		resent := s.seal(time.Minute, "Ta=-1.5C,Ua=0#,Zz=3,Id=+cmd\xb0;@a\x1b")
		s.config.Elements = map[string]plugins.Element{"Zz": {Name: "-10 cm"}}
		s.store(s.seal(2*time.Minute, "Ta=7C"), resent, s.seal(0, "Ta=8C"), resent)
		var out strings.Builder
		at := time.Now().Add(-time.Minute)
		err := s.WriteCSV(t.Context(), &out, Query{}, at, at)
		want := strings.ReplaceAll(`time,station,input,device,kind,code,name,value,unit,quality,raw
~Ta,Air temperature,-1.5,°C,,false
~Ua,Relative humidity,,,missing,false
~Zz,'-10 cm,3,,,true
~Id,Information,'+cmd°;'@a�,,,false
`, "~", at.UTC().Format(time.RFC3339)+",57494,aws,,surface-minute,")
		if err != nil || out.String() != want || s.decoded != 1 {
			t.Errorf("%v after decoding %d:\n%s", err, s.decoded, &out)
		}
	})
}
