package envelope

import (
	"bytes"
	"compress/gzip"
	"crypto/md5"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/plugins"
	"stationgate/spool"
)

type headerMap map[string]string

var arrival = time.Date(2027, 1, 1, 6, 0, 0, 0, time.UTC)

// sentHeaders returns the headers that one of our stations would give a body.
func sentHeaders(body []byte) headerMap {
	cfg := config.Default()
	cfg.Station = plugins.Station{ID: "57494", Province: "BCWH", Level: "N"}
	e, _ := NewInputSealer(cfg, "aws").Preview(plugins.Bulletin{Body: body, Kind: plugins.SurfaceMinute, Observed: arrival.Add(-time.Minute), Device: "YTMP,000"}, arrival)
	return headerMapOf(e)
}

func headerMapOf(e plugins.Envelope) headerMap {
	h := headerMap{}
	for _, header := range e.Headers {
		h[header.Name] = header.Value
	}
	return h
}

func (h headerMap) with(changes headerMap) headerMap {
	h = maps.Clone(h)
	maps.Copy(h, changes)
	return h
}

func (h headerMap) unpack(body []byte, encoding string) []Sealed {
	m := plugins.Message{Body: body, Encoding: encoding}
	for name, value := range h {
		m.Headers = append(m.Headers, plugins.Header{Name: name, Value: value})
	}
	return NewReceiver(config.Default(), "stations").Unpack(nil, &m, arrival)
}

// throughSpool returns what a sink would be given.
func throughSpool(t *testing.T, s Sealed) plugins.Envelope {
	t.Helper()
	record := s.Record(new([]byte), nil)
	s, err := new(Opener).Open(spool.Record{Kind: record.Kind, ID: record.ID, Time: record.Time, Data: append(record.Data, record.More...)})
	if err != nil {
		t.Fatal(err)
	}
	return NewPrinter(Style{}).Print(&s, 999, arrival)
}

func zipped(body []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(body)
	_ = w.Close()
	return out.Bytes()
}

func TestAnotherMakersEnvelopePassesUnchanged(t *testing.T) {
	body := []byte("21.5")
	ours := sentHeaders(body)
	for name, h := range map[string]headerMap{
		"ours": ours,
		"theirs": ours.with(headerMap{
			"UUID": "20270101-000017", "DataID": "SURF", "Type": "Z.9999", "Priority": "high", "Sender": "武汉 站", "batchID": "7", "lifeCycle": "",
			"checksum": strings.ToUpper(ours["checksum"]), "version": "2.0", "aux_length": "", "Ticket": "T9", "TaskState": "", "aux.a.b": "c", "vendor": "x",
		}),
		"a UUID without hyphens": ours.with(headerMap{"UUID": strings.ToUpper(strings.ReplaceAll(ours["UUID"], "-", ""))}),
	} {
		s := h.unpack(zipped(body), "gzip")[0]
		if e := throughSpool(t, s); s.Held != "" || !maps.Equal(headerMapOf(e), h) || len(e.Headers) != len(h) || !bytes.Equal(e.Body, body) {
			t.Errorf("%s: held %q\n got %v\nwant %v", name, s.Held, e.Headers, h)
		}
	}
}

func TestAReceiversExportCanBeHandedInAtAnother(t *testing.T) {
	body := []byte("21.5")
	theirs := sentHeaders(body).with(headerMap{"UUID": "20270101-000017", "Sender": "武汉 站", "vendor": "x"})
	for _, first := range slices.Concat(theirs.unpack(body, ""), theirs.unpack(body[:3], "")) {
		exported := NewPrinter(Style{}).Export(&first, 999, arrival)
		again := NewReceiver(config.Default(), "stations").Import(nil, &exported, arrival)[0]
		if e := throughSpool(t, again); again.ID != first.ID || again.Held != first.Held || e.Get(plugins.UUID) != theirs["UUID"] || headerMapOf(e)["vendor"] != "x" {
			t.Errorf("%+v came back as %+v", first, again)
		}
	}
}

func TestOnlyASoundBulletinCountsAsMisplaced(t *testing.T) {
	body := []byte("21.5")
	s := sentHeaders(body).unpack(body, "")[0]
	s.Held = otherProvince
	exported, r := NewPrinter(Style{}).Export(&s, 999, arrival), NewReceiver(config.Default(), "stations")
	if again := r.Import(nil, &exported, arrival)[0]; !again.Misplaced() || again.Damaged() || again.ID != s.ID {
		t.Errorf("it came back as %+v", again)
	}
	exported.Body = []byte("21.6")
	if again := r.Import(nil, &exported, arrival)[0]; again.Misplaced() || !again.Damaged() {
		t.Errorf("with another body it came back as %+v", again)
	}
}

func TestAFolderGoesByOBSTimeWhateverTheBatchID(t *testing.T) {
	template, err := plugins.ParseTemplate("{yyyy}/{MM}/{dd}/{HH}{mm}")
	e := throughSpool(t, sentHeaders(nil).with(headerMap{"batchID": "000000000017"}).unpack(nil, "")[0])
	if got := template.Expand(&e, func(s string) string { return s }); err != nil || got != "2027/01/01/0559" {
		t.Error(got, err)
	}
}

func TestAResendFromAReceiverHasANewTicket(t *testing.T) {
	s := sentHeaders(nil).unpack(nil, "")[0]
	s.Release()
	if e := throughSpool(t, s); e.Get(plugins.Ticket) != "999" {
		t.Errorf("its Ticket is %q", e.Get(plugins.Ticket))
	}
}

func TestOnlyTheSameReadingIsARepeat(t *testing.T) {
	body := []byte("21.5")
	ours := sentHeaders(body)
	vague, result := ours.with(headerMap{"DataID": "SURF"}), ours.with(headerMap{"Type": "CTL_RESULT"})
	const otherUUID = "6e1f8a8e-0000-4000-8000-000000000001"
	for name, c := range map[string]struct {
		first, changes headerMap
		repeat         bool
	}{
		"sent again":                   {ours, headerMap{"MQ_SendTime": "2027-01-02 00:00:00.000", "Ticket": "5", "TaskState": "resend"}, true},
		"from a new PC":                {ours, headerMap{"UUID": otherUUID, "SendTime": "2027-01-02 00:00:00.000", "Filename": "b.txt"}, true},
		"no DataID, sent again":        {ours.with(headerMap{"DataID": ""}), nil, true},
		"no DataID, another UUID":      {ours.with(headerMap{"DataID": ""}), headerMap{"UUID": otherUUID}, false},
		"an equal row":                 {ours, headerMap{"UUID": otherUUID, "DataID": strings.Repeat("0", 32)}, false},
		"one UUID for two rows":        {ours, headerMap{"DataID": strings.Repeat("0", 32)}, false},
		"another station's DataID":     {ours, headerMap{"IIIII": "57461"}, false},
		"a vague DataID, another file": {vague, headerMap{"UUID": otherUUID, "Filename": "b.txt"}, false},
		"a vague DataID, another time": {vague, headerMap{"UUID": otherUUID, "OBSTime": "2027-01-01 05:58:00"}, false},
		"a second result":              {result, headerMap{"UUID": otherUUID}, false},
		"a damaged copy":               {ours, headerMap{"Length": "5"}, false},
	} {
		if a, b := c.first.unpack(body, "")[0], c.first.with(c.changes).unpack(body, "")[0]; (a.ID == b.ID) != c.repeat {
			t.Errorf("%s: taken for a repeat is %v", name, a.ID == b.ID)
		}
	}
}

func TestADamagedMessageIsHeldWithAllOfItsBody(t *testing.T) {
	body, large := []byte("21.5"), make([]byte, plugins.MaxBulletin+1)
	ours, crowded := sentHeaders(body), sentHeaders(body)
	for i := range maxFurther {
		crowded["aux.n"+strconv.Itoa(i)] = ""
	}
	for want, c := range map[string]struct {
		headers  headerMap
		body     []byte
		encoding string
	}{
		"lacks the header UUID":         {nil, body, ""},
		`IIIII is "../x"`:               {ours.with(headerMap{"IIIII": "../x"}), body, ""},
		`Type is "A.#"`:                 {ours.with(headerMap{"Type": "A.#"}), body, ""},
		`OBSTime is "noon"`:             {ours.with(headerMap{"OBSTime": "noon"}), body, ""},
		`"Filename" is over the limit`:  {ours.with(headerMap{"Filename": strings.Repeat("x", maxLabel+1)}), body, ""},
		"headers beside the 22":         {crowded, body, ""},
		`has 3 bytes, and Length is "4`: {ours, body[:3], ""},
		"its MD5 is":                    {ours, []byte("21.6"), ""},
		"cannot be unzipped":            {ours, zipped(body)[:15], "gzip"},
		"8 MiB when unzipped":           {ours, zipped(large), "gzip"},
		"this is piece":                 {ours, large, ""},
	} {
		var kept []byte
		for _, s := range c.headers.unpack(c.body, c.encoding) {
			if kept = append(kept, s.Body...); !strings.Contains(s.Held, want) || !s.Damaged() || len(s.Body) > plugins.MaxBulletin {
				t.Errorf("held with %q, want %q", s.Held, want)
			}
			if broken := strings.Contains(s.Held, "body is damaged") || strings.Contains(s.Held, "cannot be unzipped"); s.Expendable() != broken {
				t.Errorf("held with %q, it may be deleted: %v", s.Held, !broken)
			}
		}
		if !bytes.Equal(kept, c.body) {
			t.Errorf("%s: %d of its %d bytes are kept", want, len(kept), len(c.body))
		}
	}
}

func FuzzAnyMessageGivesSafeLabelsAndATrueChecksum(f *testing.F) {
	body := []byte("21.5")
	ours := sentHeaders(body)
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		f.Add(name, ours[name]+"/", body, false)
	}
	f.Add("=UUID", "x", zipped(body), true)
	f.Fuzz(func(t *testing.T, name, value string, body []byte, isZipped bool) {
		for _, s := range ours.with(headerMap{name: value}).unpack(body, map[bool]string{true: "gzip"}[isZipped]) {
			e := throughSpool(t, s)
			safe := plugins.IsName(e.Get(plugins.IIIII)) && plugins.IsName(e.Get(plugins.CCCC)) && plugins.IsDottedName(e.Get(plugins.Type))
			if !safe || !strings.EqualFold(e.Get(plugins.Checksum), fmt.Sprintf("%x", md5.Sum(e.Body))) || len(headerMapOf(e)) != len(e.Headers) {
				t.Fatalf("%+v", e)
			}
		}
	})
}
