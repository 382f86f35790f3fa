package report

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/gaps"
)

const sound = `{"made":1798761600,"every":600,"version":"1.0","verdict":"ok","later":1,` +
	`"series":[{"kind":"status","types":["STATUS"],"interval":60,"from":1798700000,"slots":"1000S3N10W"}]}`

func TestAMalformedReportIsRefused(t *testing.T) {
	if _, err := Parse([]byte(sound)); err != nil {
		t.Fatal(err)
	}
	for _, edit := range [][2]string{
		{"1000S", "0S"}, {"1000S", "-5S"}, {"1000S", "99999S"}, {"10W", "10"}, {"10W", "10X"}, {"1000S3N10W", ""},
		{`"interval":60`, `"interval":0`}, {`"every":600`, `"every":0`}, {`"status"`, `"a b *"`}, {"1798700000", "-1"}, {"}]}", ""},
	} {
		if _, err := Parse([]byte(strings.Replace(sound, edit[0], edit[1], 1))); err == nil {
			t.Errorf("it was read with %q for %q", edit[1], edit[0])
		}
	}
}

func TestOnlyTheNewestRunsAreTold(t *testing.T) {
	from := time.Unix(6000, 0)
	m := gaps.Map{ID: gaps.ID{Kind: "status", Interval: 60}, From: from, Slots: "..LLBMU.LLL.."}
	for runs, want := range map[int]Series{9: {From: 6120, Slots: "3S2N1.1S2W"}, 2: {From: 6480, Slots: "1S2W"}} {
		got, ok := describe(config.Default(), m, func(slot int) bool { return slot < 9 }, runs, from)
		if !ok || got.From != want.From || got.Slots != want.Slots || got.Ended {
			t.Errorf("with %d runs it gives %+v", runs, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sound))
	f.Add([]byte(`{"every":1,"alarms":[{"problem":"` + strings.Repeat("温", 100) + `"}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := Parse(body)
		if err != nil {
			return
		}
		for _, s := range r.Series {
			var slots int64
			for _, run := range s.Runs() {
				slots += run.Slots
			}
			if slots < 1 || time.Duration((slots-1)*s.Interval)*time.Second > Window+ahead {
				t.Fatalf("a series has %d slots of %d s", slots, s.Interval)
			}
		}
		written, _ := json.Marshal(r)
		again, err := Parse(written)
		if err != nil && len(written) <= maxBytes || err == nil && !reflect.DeepEqual(again.Alarms, r.Alarms) {
			t.Fatalf("what was read cannot be written and read again: %v", err)
		}
	})
}
