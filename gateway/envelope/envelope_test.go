package envelope

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/spool"
)

var (
	now    = time.Date(2027, 1, 1, 5, 30, 1, 123e6, time.UTC)
	sample = plugins.Bulletin{
		Kind: plugins.SurfaceHourly, Body: []byte("abc"), Device: "YTMP,000", Correction: "CCA",
		Observed: time.Date(2027, 1, 1, 13, 0, 0, 0, time.FixedZone("Beijing", 8*3600)),
	}
)

func sealer() *Sealer {
	cfg := config.Default()
	cfg.Station = plugins.Station{ID: "57494", Province: "BCWH", Level: "N"}
	return NewInputSealer(cfg, "aws")
}

func headersOf(e plugins.Envelope) map[string]string {
	values := map[string]string{}
	for _, h := range e.Headers {
		values[h.Name] = h.Value
	}
	return values
}

// stored returns its record as the spool gives it back.
func stored(s *Sealed) spool.Record {
	rec := s.Record(new([]byte), nil)
	rec.Data, rec.More = append(rec.Data, rec.More...), nil
	return rec
}

func TestAll22HeadersSurviveTheSpool(t *testing.T) {
	sealed := sealer().Seal(&sample, now)
	var opener Opener
	s, err := opener.Open(stored(&sealed))
	if err != nil {
		t.Fatal(err)
	}
	got := headersOf(NewPrinter(Style{}).Print(&s, 42, now.Add(time.Second)))
	want := map[string]string{
		"UUID": sealed.UUID.String(), "DataID": got["DataID"], "Type": "A.0001.0044.R001", "Length": "3", "Priority": "8",
		"SendTime": "2027-01-01 05:30:01.123", "Sender": "57494", "MQ_SendTime": "2027-01-01 05:30:02.123",
		"Filename": "Z_SURF_I_57494_20270101050000_O_AWS_FTM-CCA.txt", "IIIII": "57494", "OBSTime": "2027-01-01 05:00:00",
		"CCCC": "BCWH", "Receiver": "BABJ", "batchID": "202701010500", "lifeCycle": "0", "checksum": "900150983cd24fb0d6963f7d28e17f72",
		"version": "1", "BBB": "CCA", "aux_length": "14", "Ticket": "42", "filePath": "", "TaskState": "live", "aux.device": "YTMP,000",
	}
	again, _ := sealer().Preview(sample, now.Add(time.Hour))
	if !reflect.DeepEqual(got, want) || len(got["DataID"]) != 32 || again.Get(plugins.DataID) != got["DataID"] {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func TestAStyleRenamesAddsAndFormats(t *testing.T) {
	s := sealer().Seal(&sample, now)
	e := NewPrinter(Style{"yyyyMMddHHmmss", map[string]string{"OBSTime": "obs"}, map[string]string{"site": "roof"}}).Print(&s, 1, now)
	if got := headersOf(e); got["obs"] != "20270101050000" || got["site"] != "roof" || got["OBSTime"] != "" || e.Get(plugins.SendTime) != "20270101053001.123" {
		t.Fatal(got)
	}
}

func TestTimesThatCannotBeRightAreFlagged(t *testing.T) {
	for clock, want := range map[time.Time][2]string{
		time.Unix(30, 0): {"aux.clock", "unset"}, now.AddDate(72, 0, 0): {"aux.clock", "unset"}, now.AddDate(0, 0, -2): {"aux.time", "future"},
	} {
		if e, held := sealer().Preview(sample, clock); headersOf(e)[want[0]] != want[1] || held != "" {
			t.Errorf("at %s: %v, held %q", clock, e.Headers, held)
		}
	}
}

func TestTextThatIsNotUTF8StaysTellable(t *testing.T) {
	if got := Text("\xc6\xf8象.txt"); got != "%C6%F8象.txt" || len(Text(strings.Repeat("象", 9999))) > maxLabel {
		t.Fatal(got)
	}
}

func FuzzOpen(f *testing.F) {
	sealed := sealer().Seal(&sample, now)
	f.Add(stored(&sealed).Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var opener Opener
		if s, err := opener.Open(spool.Record{Data: data}); err == nil && s.Lifetime >= 0 && s.Lifetime%time.Millisecond == 0 {
			if again, err := opener.Open(stored(&s)); err != nil || !reflect.DeepEqual(s, again) {
				t.Fatalf("%+v became %+v, %v", s, again, err)
			}
		}
	})
}

func FuzzImport(f *testing.F) {
	e, _ := sealer().Preview(sample, now)
	f.Add(e.AppendJSON(nil))
	f.Fuzz(func(t *testing.T, line []byte) {
		var e plugins.Envelope
		if json.Unmarshal(line, &e) != nil {
			return
		}
		if s, err := Import(&e); err == nil {
			out := NewPrinter(Style{}).Export(&s, 1, now)
			if _, err := Import(&out); err != nil || strings.ContainsAny(s.Station+s.Province+s.Level, "./#*") {
				t.Fatalf("%+v: %v", s, err)
			}
		}
	})
}
