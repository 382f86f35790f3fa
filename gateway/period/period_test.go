package period

import (
	"strings"
	"testing"
	"time"
)

var testNow = time.Date(2027, 3, 10, 18, 30, 0, 0, time.UTC) // already the 11th in Beijing

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	const day, minute = "2027-01-05 00:00:00 2027-01-05 23:59:59", "2027-01-05 08:07:00 2027-01-05 08:07:59"
	for want, texts := range map[string][]string{
		day: {"2027-01-05", "2027/1/5", "2027.01.05", "20270105", " 2027年1月5日 ", "２０２７－０１－０５"},
		minute: {
			"2027-01-05 08:07", "2027-1-5 8:07", "2027-01-05T08:07Z", "202701050807", "20270105T0807", "2027年1月5日8点07分",
			"2027-01-05 16:07 +08:00", "2027-01-05T16:07+0800", "2027-01-05 16:07 UTC+8", "2027-01-05 16:07 BJT", "2027-01-05 03:07-05:00",
		},
		"2027-01-05 08:07:09 2027-01-05 08:07:09": {"2027-01-05 08:07:09", "20270105080709", "2027-01-05 08:07:09.123", "2027-01-05T08:07:09.5z"},
		"2027-01-05 08:00:00 2027-01-05 08:59:59": {"2027-01-05 08", "2027010508"},
		"2027-02-01 00:00:00 2027-02-28 23:59:59": {"2027-02"},
		"2027-03-09 00:00:00 2027-03-09 23:59:59": {"yesterday", "Yesterday"},
		"2027-03-09 16:00:00 2027-03-10 15:59:59": {"yesterday +08:00"},
		"2027-03-10 08:00:00 2027-03-10 08:00:59": {"8:00", "today 08:00"},
		"2027-03-10 17:00:00 2027-03-10 17:00:00": {"90m", "1h30m", "-1.5h", "90 minutes ago"},
		"2027-03-08 18:30:00 2027-03-08 18:30:00": {"2d", "2 days ago"},
		"2027-03-10 18:30:00 2027-03-10 18:30:00": {"now"},
	} {
		for _, text := range texts {
			p, err := Parse(text, testNow, time.UTC)
			if got := p.First.UTC().Format(time.DateTime) + " " + p.Last.UTC().Format(time.DateTime); err != nil || got != want {
				t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestDoubtfulTimesAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"01/02/2027": "day first or month first", "2027-02-30": "not a time that exists", "2027-01-05 25:00": "not a time that exists",
		"": "not a time", "soon": "not a time", "2027": "not a time", "202701050": "not a time", "2027-01-05 08:00 CST": "not a time",
		"2027-01-05 8:00 pm": "not a time", "1799136000": "not a time", "27-01-05": "not a time", "3 months": "not a time",
	} {
		if p, err := Parse(text, testNow, time.UTC); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", text, p.First, err, want)
		}
	}
}

func FuzzParsePeriod(f *testing.F) {
	for _, seed := range []string{"2027-01-05 16:07 +08:00", "yesterday 8:00", "1h 30m ago", "20270105080709.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := Parse(text, testNow, time.UTC); err == nil && p.Last.Before(p.First) {
			t.Fatalf("%q ends before it begins", text)
		}
	})
}
