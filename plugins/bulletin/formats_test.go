package bulletin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

var (
	gts    = bulletin.Settings{Format: "gts"}
	bufr   = bulletin.Settings{Format: "bufr"}
	toa5   = bulletin.Settings{Format: "toa5", Timezone: "+02:00"}
	lines  = bulletin.Settings{Format: "lines"}
	stxEtx = bulletin.Settings{Format: "custom", Start: "\x02", End: "\x03"}
)

func transmitted(heading, content string) string {
	return "\x01\r\r\n007\r\r\n" + heading + "\r\r\n" + content + "\r\r\n\x03"
}

func TestGTSBulletinsAreFoundInEachFraming(t *testing.T) {
	bodies := []string{
		transmitted("SMCI01 BABJ 140600 RRA", "AAXX 14061\r\r\n57494 11111="),
		"zczc 008\nSMCI02 BABJ 281200\n57494 22222=\n\nnnnn",
		transmitted("ISMD01 BABJ 140600", bufrMessage(0, "\x03\x01\n7777\nNNNN")),
		"SMCI03 BABJ 150000 CCB\r\n57494 33333=",
		"SMCI04 BABJ 311800\r57494 44444=",
	}
	got := frames(t, gts, file, strings.Join(bodies, "\r\n\r\n")+"\n")
	expect(t, got, "other 2026-03-14T06:00 RRA", "other 2026-02-28T12:00", "other 2026-03-14T06:00", "other 2026-03-15T00:00 CCB", "other 2026-01-31T18:00")
	expectBodies(t, got, bodies...)
}

func TestAGTSHeadingTakesItsMonthFromTheFileName(t *testing.T) {
	src := bulletin.Source{Name: "A_SMCI01BABJ312300_C_EDZW_20240101001500_1.txt", Time: file.Time}
	expect(t, frames(t, gts, src, "SMCI01 BABJ 312300\n57494 11111=\n"), "other 2023-12-31T23:00")
}

func TestBUFRIsFramedByItsLength(t *testing.T) {
	tricky := bufrMessage(2, "7777BUFR\x00\x00\x20\x04\x03")
	edition3 := "BUFR\x00\x00\x1e\x03" + "\x00\x00\x12\x00\x00\x26\x00\x00\x00\x00\x0d\x00\x63\x0c\x1f\x17\x00\x00" + "7777"
	got := frames(t, bufr, file, tricky+transmitted("ISMD01 BABJ 140600 RRA", bufrMessage(0, "x"))+edition3)
	expect(t, got, "other 2026-03-14T06:30 CCB", "other 2026-03-14T06:30 RRA", "other 1999-12-31T23:00")
	expectBodies(t, got, tricky, bufrMessage(0, "x"), edition3)
}

func TestEachTOA5RowCarriesItsHeader(t *testing.T) {
	other := strings.Replace(tableHeader, "Minute", "Daily", 1)
	first, second := row("2026-03-14 12:00:00", 1), row("2026-03-14 24:00:00", 2)
	for _, lineEnd := range []string{"\r\n", "\n", "\r"} {
		saved := strings.NewReplacer("\r\n", lineEnd).Replace
		got := frames(t, toa5, file, "\xef\xbb\xbf"+saved(tableHeader+first+"\r\n,,\r\n\xef\xbb\xbf"+other+strings.TrimSpace(second)))
		expect(t, got, "other 2026-03-14T10:00 Minute", "other 2026-03-14T22:00 Daily")
		expectBodies(t, got, saved(tableHeader+first), saved(other+second))
	}
}

func TestLinesAndMarkersGiveExactPayloads(t *testing.T) {
	expectBodies(t, frames(t, lines, file, " a,1\rb,2\n\nc,3 \r\n  \r\nd"), " a,1", "b,2", "c,3 ", "d")
	expectBodies(t, frames(t, stxEtx, file, "\xff\x03\x02a\r\nb\x03\r\n\x02\x03junk\x02c\x03"), "a\r\nb", "c")
	kept := stxEtx
	kept.KeepMarkers = true
	expectBodies(t, frames(t, kept, file, "\x02a\x03"), "\x02a\x03")
	expectBodies(t, frames(t, bulletin.Settings{Format: "custom", Start: "$", End: "\r\n"}, file, "x$A,1\r\n$B,2\r\n"), "$A,1", "$B,2")
	expectBodies(t, frames(t, bulletin.Settings{Format: "custom", Start: "##"}, file, "##a#b##c"), "##a#b", "##c")
	expectBodies(t, frames(t, bulletin.Settings{Format: "custom", Start: "~", End: "~"}, file, "~a~~b~"), "~a~", "~b~")
	expectBodies(t, frames(t, bulletin.Settings{Format: "custom", IdleGap: plugins.Duration(time.Second)}, file, "\x00a\nb"), "\x00a\nb")
}

var captured = bulletin.Settings{
	Format: "custom", End: ";", Kind: "surface", Interval: plugins.Duration(time.Hour), Timezone: "Asia/Shanghai",
	Pattern: `(?P<station>\w+) (?P<time>[\d/]+ [\d:]+)`, TimeLayout: "dd/MM/yy HH:mm",
}

func TestAPatternCapturesStationAndTime(t *testing.T) {
	expect(t, frames(t, captured, file, "S1 14/03/26 12:00 4.5;???;S1 32/03/26 12:00;"),
		"surface-hourly S1 2026-03-14T04:00 1h0m0s", `held: "???;" does not match`, "held: impossible date")
}

func TestDamageNamesItsCauseAndTheNextBulletinArrives(t *testing.T) {
	endless, src := strings.Repeat("x", 5000), bulletin.Source{Time: file.Time, Limit: 1024}
	const tooLong = "held: a line or frame does not end within the limit of 1 KiB"
	goodGTS, goodRow := transmitted("SMCI01 BABJ 140600", "1="), row("2026-03-14 12:00:00", 1)
	for _, c := range []struct {
		s               bulletin.Settings
		bad, good, want string
	}{
		{cma, "BG," + endless, minuteFrame("20260314120000"), tooLong},
		{lines, endless + "\n", "a\n", tooLong},
		{stxEtx, "\x02" + endless + "\x03", "\x02a\x03", tooLong},
		{lines, "\xf8\x80x\xfe\x1e\n", "12\xb0C\n", `held: the line "\xf8\x80x\xfe\x1e" is not text`},
		{stxEtx, "\x02cut", "\x02a\x03", "held: cut off"},
		{gts, "\x01\r\r\n" + endless, goodGTS, tooLong},
		{gts, goodGTS[:35], goodGTS, "held: cut off"},
		{gts, "ZCZC 1\nSMCI01 BABJ 140600\n1=\n", goodGTS, "held: cut off"},
		{gts, transmitted("SMCI01 BABJ 329900", "1="), goodGTS, "held: impossible date"},
		{gts, transmitted("hello", "1="), goodGTS, "held: the bulletin has no heading"},
		{gts, transmitted("ISMD01 BABJ 140600", bufrMessage(0, "abcdef")[:33]), goodGTS, "held: cut off or damaged"},
		{bufr, bufrMessage(0, endless[:500])[:50], bufrMessage(0, ""), "held: cut off or damaged"},
		{bufr, bufrMessage(0, endless)[:50], bufrMessage(0, ""), "held: the BUFR message claims 5034 bytes, which is over the limit"},
		{bufr, strings.Replace(bufrMessage(0, ""), "\x03\x0e", "\x0d\x0e", 1), bufrMessage(0, ""), "held: impossible date"},
		{toa5, tableHeader + endless + "\n", goodRow, tooLong},
		{toa5, tableHeader + row("2026-02-30 12:00:00", 1), goodRow, "held: impossible date"},
		{toa5, tableHeader + row("14/03/2026 12:00", 1), goodRow, "held: impossible date"},
		{toa5, tableHeader + goodRow[:23] + "\n", goodRow, "held: cut off or damaged"},
		{toa5, goodRow, tableHeader + goodRow, "held: no TOA5 header"},
	} {
		got := frames(t, c.s, src, c.bad+c.good)
		if len(got) != 2 || !strings.HasPrefix(describe(got[0]), c.want) || got[1].Fault != "" || !strings.Contains(string(got[1].Body), strings.Trim(c.good, "\x02\x03\n")) {
			t.Errorf("%s, %.40q: want %q and then a good bulletin", c.s.Format, c.bad, c.want)
			expect(t, got)
		}
	}
}

func TestEachUTCSlotComesOnceAcrossDaylightSaving(t *testing.T) {
	for zone, days := range map[string][]string{"Europe/Berlin": {"2025-03-29", "2025-10-25"}, "Australia/Lord_Howe": {"2025-04-05", "2025-10-04"}} {
		s := bulletin.Settings{Format: "toa5", Timezone: zone}
		for _, day := range days {
			for _, step := range []time.Duration{time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour} {
				slot, _ := time.Parse(time.DateOnly, day)
				var state []byte
				var offset int64
				// A new cutter takes each row, as if the gateway restarted in between.
				for n, text := 0, tableHeader; time.Duration(n)*step < 30*time.Hour; n, slot, text = n+1, slot.Add(step), "" {
					c, err := s.NewCutter(file)
					if err != nil || c.Resume(offset, state) != nil {
						t.Fatal("cannot resume", err)
					}
					var got plugins.Bulletin
					c.Feed([]byte(text+row(slot.In(s.Location()).Format(time.DateTime), n)), func(p bulletin.Piece) {
						if p.Class == bulletin.Frame {
							got, offset = p.Bulletin, p.End
						}
					})
					if state = c.State(); got.Fault != "" || !got.Observed.Equal(slot) {
						t.Fatalf("%s every %v: the row of %v gives %s", zone, step, slot, describe(got))
					}
				}
			}
		}
	}
}

func TestTheRepeatedHourSurvivesRepeatsAndDisorder(t *testing.T) {
	s := bulletin.Settings{Format: "cma", Timezone: "Europe/Berlin"}
	var stream string
	var want []string
	for _, pair := range [][2]string{{"0210", "00:10"}, {"0210", "00:10"}, {"0205", "00:05"}, {"0230", "00:30"}, {"0259", "00:59"}, {"0200", "01:00"}, {"0200", "01:00"}} {
		stream += minuteFrame("20251026"+pair[0]+"00") + "\n"
		want = append(want, fmt.Sprintf("surface-minute 57494 2025-10-26T%s YTMP,000 1m0s", pair[1]))
	}
	expect(t, frames(t, s, file, stream), want...)
	expect(t, frames(t, s, file, minuteFrame("20250330023000")), "held: impossible date: clocks in Europe/Berlin skip")

	secondPass := bulletin.Source{Time: time.Date(2025, 10, 26, 1, 31, 0, 0, time.UTC)}
	expect(t, frames(t, s, secondPass, minuteFrame("20251026023000")), "surface-minute 57494 2025-10-26T01:30 YTMP,000 1m0s")
}

func TestBadSettingsNameTheirKey(t *testing.T) {
	for want, s := range map[string]bulletin.Settings{
		`format: "csv"`:                 {Format: "csv"},
		"timezone: required, since":     {Format: "toa5"},
		`timezone: "Mars/Tharsis"`:      {Timezone: "Mars/Tharsis"},
		`timezone: "+25:00"`:            {Timezone: "+25:00"},
		"checksum:":                     {Checksum: "off"},
		"station:":                      {Station: "../x"},
		`format: "custom" needs`:        {Format: "custom"},
		"pattern: error parsing":        {Format: "lines", Pattern: "("},
		`pattern: the group "statoin"`:  {Format: "lines", Pattern: "(?P<statoin>.)"},
		"timezone: required when":       {Format: "lines", Pattern: "(?P<time>.+)"},
		"time_layout:":                  {Format: "lines", Pattern: "(?P<time>.+)", Timezone: "UTC", TimeLayout: "YYYY-MM-DD"},
		"names: rule 1: needs either":   {Names: []bulletin.NameRule{{Kind: "metadata"}}},
		`names: rule 1: match: "[" is `: {Names: []bulletin.NameRule{{Match: "["}}},
	} {
		if err := s.Validate(); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
