package bulletin_test

import (
	"strings"
	"testing"

	"stationgate/plugins/bulletin"
)

func TestAWrapperBelongsToNoBulletin(t *testing.T) {
	first, second := "SMCI01 BABJ 140600\r\r\n11111 22222", "ISMD01 BABJ 140600\r\r\n"+bufrMessage(0, "x")
	for _, stream := range []string{
		"0000003501\r\r\n" + first + "0000005901\r\r\n" + second + "0000003501\r\r\n" + first + "0000000001",
		"****0000000032****\n" + first + "****0000000056****\n" + second + "\n****0000000032****\n" + first,
		"001 \r\r\n" + first + "\r\r\n002\r\r\n" + second + "\r\r\n00003\r\r\n" + first,
	} {
		got := frames(t, gts, file, stream)
		expectBodies(t, got, first, second, first)
		expect(t, got, "other 2026-03-14T06:00", "other 2026-03-14T06:00", "other 2026-03-14T06:00")
	}
	data := first + "\n0012345601\n33333"
	expectBodies(t, frames(t, gts, file, data+"\n"+data), data, data)
	expect(t, frames(t, gts, file, "0000009901\r\r\n"+first), "held: cut off")
}

func TestNoRowGoesUnderAnotherHeaderWhereverTheFileWasTorn(t *testing.T) {
	old := tableHeader + row("2026-03-14 12:00:00", 1)
	fresh := strings.ReplaceAll(tableHeader, "AirT", "Wind") + row("2026-03-14 13:00:00", 2)
	for n := range len(old) + 1 {
		var sound []string
		for _, b := range frames(t, toa5, file, old[:n]+fresh) {
			if b.Fault == "" && (string(b.Body) != old || n < len(old)-1) {
				sound = append(sound, string(b.Body))
			}
		}
		if len(sound) != 1 || sound[0] != fresh {
			t.Fatalf("torn after %q: %q", old[:n], sound)
		}
	}
	_, headless, _ := strings.Cut(fresh, "\n")
	expect(t, frames(t, toa5, file, old+headless), "other 2026-03-14T10:00 Minute", "held: a header lacks", "held", "held", "held: no TOA5 header")
	expect(t, frames(t, toa5, file, tableHeader+"\"2026-03-14 11:00:00\",0,\"a\r\n"+row("2026-03-14 12:00:00", 1)), "held: cut off", "other 2026-03-14T10:00 Minute")
}

func TestOnlyWhatCannotBeAReadingIsPassedOver(t *testing.T) {
	const heading, sound = "time,rain\n", "other 2026-03-15T12:00"
	expect(t, frames(t, tips, file, "# 5 gauges\n"+heading+"RAIN 0.2\n"+tip(0, 2)+heading+"# note\nFAULT\n#01,0.2\n"), "held", sound, "held", "held")
	expect(t, frames(t, tips, bulletin.Source{}, heading), "held")
}

const gribMessage = "GRIB\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x00\x20\x03\x01\nNNNN\n\x00\x00\x00\x007777"

func TestGRIBIsPassedOverByItsLength(t *testing.T) {
	second, first := transmitted("HTXA50 ECMF 140600", gribMessage), transmitted("HTXA50 ECMF 140600", "GRIB\x00\x00\x20\x01"+gribMessage[8:])
	got := frames(t, gts, file, first+second)
	expectBodies(t, got, first, second)
	expect(t, got, "other 2026-03-14T06:00", "other 2026-03-14T06:00")
}

func TestAnOddHeadingNeverJoinsTheBulletinBeforeIt(t *testing.T) {
	const first, second = "other 2026-03-14T06:00", "other 2026-03-14T07:00"
	for heading, want := range map[string]string{
		"\xef\xbb\xbfSMCI01 BABJ 140700": second, "\x00 SMCI01\u00a0BABJ\t140700": second, "smci1  babj 140700z RRA and many more words than are looked at": second + " RRA",
		"SMCI01 BABJ 1407": "held: impossible date",
	} {
		expect(t, frames(t, gts, file, "SMCI01 BABJ 140600\n1=\n"+heading+"\n2=\n"), first, want)
	}
}

func TestATableIsReadAsAnEditorLeftIt(t *testing.T) {
	header := strings.Replace(tableHeader, "\r\n", "\r\n  \r\n", 1)
	expect(t, frames(t, toa5, file, header+row("2026-03-14T12:00:00", 1)+row("2026-03-14 01:00:00.5 PM", 2)), "other 2026-03-14T10:00 Minute", "held: impossible date")
}
