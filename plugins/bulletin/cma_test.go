package bulletin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins/bulletin"
)

var cma = bulletin.Settings{Format: "cma"}

const (
	noon      = "surface-minute 57494 2026-03-14T04:00 YTMP,000 1m0s"
	replyLine = "DMGD K1234 2026-03-14 12:00 1110000 12 * 34"
)

func TestEachCMAFormIsIdentified(t *testing.T) {
	unreduced := "BG,57494,01,YTMP,000,20260314120000,001," + strings.Repeat("zz,9,", 40)
	data := "DATADICK,V202201,57494,YTEMP00,N01,OB,20260314120000,T,1,0"
	const dataNoon = "surface-minute 57494 2026-03-14T04:00 YTEMP00,N01 1m0s"
	for frame, want := range map[string]string{
		minuteFrame("20260314120000"): noon,
		sealed("BG,57494,303600,1140300,00236,01,YTMP,000,20260314120000,001,000,00"):      noon,
		sealed("BG,001,57494,303600,1140300,00236,01,YTMP,000,20260314120000,001,000,00"):  noon,
		sealed("BG,57494,\xff\xff,\xff\xff,\xff,01,YTMP,000,20260314120000,001,000,00"):    noon,
		sealed("BG,57494,01,YTMP,000,20260314120000,001,EDA,1,ED,2,AED,3,ABG,4,TEXT,5,ED"): noon,
		fmt.Sprintf("%s%d,ED", unreduced, sum(unreduced)):                                  noon,
		sealed("BG,A12345,01,YROS,002,20260314120000,160,0,0"):                             "radiation-hourly A12345 2026-03-14T04:00 YROS,002 1h0m0s",
		sealed("BG,57494,01,YTRS,000,20260314120000,005,0,0"):                              "radiation-minute 57494 2026-03-14T04:00 YTRS,000 5m0s",
		sealed("BG,57494,01,YACS,000,20260314120000,183,0,0"):                              "surface-hourly 57494 2026-03-14T04:00 YACS,000 24h0m0s",
		sealed("BG,57494,01,YACS,000,20260314120000,099,0,0"):                              "other 57494 2026-03-14T04:00 YACS,000",
		sealed(data):           dataNoon,
		sealed("57494" + data): dataNoon,
		sealed("DATADICK,V202201,57494,YTEMP00,N01,ST,20260314120000,z,0"): "status 57494 2026-03-14T04:00 YTEMP00,N01",
		replyLine: "surface-minute K1234 2026-03-14T04:00 DMGD 1m0s",
		fmt.Sprintf("%s *%02X", replyLine, sum(replyLine)%256): "surface-minute K1234 2026-03-14T04:00 DMGD 1m0s",
		"DHRD Ab123 2026-03-14 12:00 1 5":                      "radiation-hourly Ab123 2026-03-14T04:00 DHRD 1h0m0s",

		fmt.Sprintf("%s *%02X", replyLine, (sum(replyLine)+1)%256):        "held: bad checksum",
		strings.Replace(minuteFrame("20260314120000"), "0123", "0124", 1): "held: bad checksum",
		minuteFrame("20260230120000"):                                     "held: impossible date",
		minuteFrame("20260314120000")[:40]:                                "held: cut off",
		sealed("BG,57494,01,02"):                                          "held: the header fits no BG layout",
		sealed("BG,../..,01,YTMP,000,20260314120000,001,0"):               "held: the station id",
		"bg" + minuteFrame("20260314120000")[2:]:                          "held: damaged",
		"DMGD K1234 2026-03-14":                                           "held: cut off",
		"DMGD K1234 2026-03-14 12:00 11 1\xfe 2":                          "held: line noise",
	} {
		for _, between := range []string{"\r\n", "\r", "\n", "   \r\n\r\n", "\rXT,57494,001,ED\r"} {
			got := frames(t, cma, file, "\xef\xbb\xbf"+frame+between+frame+between)
			expect(t, got, want, want)
			expectBodies(t, got, frame, frame)
		}
	}
}

func TestADollarIsNoPartOfTheFrameWhetherSummedOrNot(t *testing.T) {
	const data = "DATADICK,V202201,57494,YTEMP00,N01,ST,20260314120000,z,0"
	got := frames(t, cma, file, "$LOGIN,57494\r\n$"+sealed(data)+"\r\n"+sealed("$"+data)+"\r\n")
	expect(t, got, slices.Repeat([]string{"status 57494 2026-03-14T04:00 YTEMP00,N01"}, 2)...)
	expectBodies(t, got, sealed(data), sealed("$" + data)[1:])
}

func TestAFrameCutAnywhereByTheNextCostsOnlyItself(t *testing.T) {
	forms := []string{
		minuteFrame("20260314120000"), replyLine,
		sealed("BG,001,57494,303600,1140300,00236,01,YTMP,000,20260314120000,001,000,00"),
		sealed("57494DATADICK,V202201,57494,YTEMP00,N01,OB,20260314120000,T,1,0"),
	}
	for _, first := range forms {
		for _, next := range forms {
			for n := range len(first) {
				var good []string
				for _, b := range frames(t, cma, file, first[:n]+next+"\r\n") {
					if b.Fault == "" {
						good = append(good, string(b.Body))
					}
				}
				if !slices.Equal(good, []string{next}) {
					t.Fatalf("after %q, the good frames are %q", first[:n], good)
				}
			}
		}
	}
}

func TestFramesNeedNoLineEndBetweenThem(t *testing.T) {
	bg, data := minuteFrame("20260314120000"), sealed("57494DATADICK,V202201,57494,YTEMP00,N01,OB,20260314120000,T,1,0")
	expectBodies(t, frames(t, cma, file, bg+bg+data+"XT,57494,001,ED"+bg+" "+data+"\xff"+bg), bg, bg, data, bg, data, bg)
}

func TestRepliesAreToldFromNoiseAndFiller(t *testing.T) {
	frame := minuteFrame("20260314120000")
	stream := "<T>" + frame + "\r\n\xfe\x01\r\n" + frame[30:] + "\r\n" + replyLine + "\r\n*0F\r\nT\r\nT\r\nDMGD 2026-03-14 11:00 2026-03-14 12:00\r\n"
	var got []string
	for _, p := range cutAt(t, cma, file, []byte(stream), 1) {
		if p.Class != bulletin.Filler {
			got = append(got, fmt.Sprintf("%c %.4s", "FT-N"[p.Class], p.Bulletin.Body))
		}
	}
	if want := []string{"T <T>", "F BG,5", "N \xfe\x01", "N " + frame[30:34], "F DMGD", "T T", "T DMGD"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestSettingsOverrideChecksumZoneAndKind(t *testing.T) {
	s := bulletin.Settings{Format: "CMA", Checksum: "ignore", Timezone: "UTC-3:30", DeviceKinds: map[string]string{"YTMP": "radiation", "YTMP,001": "soil"}}
	got := frames(t, s, file, "BG,57494,01,YTMP,000,20260314120000,160,////,ED\nBG,57494,01,YTMP,001,20260314120000,001,0,ED\nBG,57494,01,YTMP\n")
	expect(t, got, "radiation-hourly 57494 2026-03-14T15:30 YTMP,000 1h0m0s", "soil 57494 2026-03-14T15:30 YTMP,001 1m0s", "held: cut off")
}

func TestAnIdleLineGivesUpOnlyWhatIsUnfinished(t *testing.T) {
	frame := minuteFrame("20260314120000")
	for waiting, whole := range map[string]bool{frame: true, frame[:50]: false, replyLine: false} {
		c, err := cma.NewCutter(bulletin.Source{})
		if err != nil {
			t.Fatal(err)
		}
		var faults []string
		emit := func(p bulletin.Piece) { faults = append(faults, p.Bulletin.Fault) }
		if c.Feed([]byte(waiting), emit); (c.Idle() < time.Second) != whole {
			t.Errorf("%q: waits %v", waiting, c.Idle())
		}
		if c.Flush(emit); len(faults) != 1 || (faults[0] == "") != whole {
			t.Errorf("%q: faults %q", waiting, faults)
		}
	}
}

func TestCuttingFramesAllocatesNothing(t *testing.T) {
	c, err := cma.NewCutter(file)
	if err != nil {
		t.Fatal(err)
	}
	data := []byte(strings.Repeat(minuteFrame("20260314120000")+"\r\n", 100))
	if n := testing.AllocsPerRun(10, func() { c.Feed(data, func(bulletin.Piece) {}) }); n > 0 {
		t.Fatalf("%v allocations for 100 frames", n)
	}
}
