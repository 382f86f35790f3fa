package bulletin_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"stationgate/plugins/bulletin"
)

// fuzz checks that the pieces add up to the input, that no more than the limit is kept or emitted,
// and that splitting the input changes nothing. The limit is small, so that inputs often pass it.
func fuzz(f *testing.F, settings []bulletin.Settings, seeds ...string) {
	for i, seed := range seeds {
		f.Add([]byte(seed), uint8(i), uint8(0))
		f.Add([]byte(seed+strings.Repeat("9", 700)+seed), uint8(i), uint8(7))
	}
	f.Fuzz(func(t *testing.T, data []byte, variant, size uint8) {
		s, src := settings[int(variant)%len(settings)], bulletin.Source{Time: file.Time, Limit: 300}
		whole := cutAt(t, s, src, data)
		samePieces(t, whole, cutAt(t, s, src, data, 1))
		samePieces(t, whole, cutAt(t, s, src, data, int(size)+2, 1, 3))
		src.Content = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
		samePieces(t, cutAt(t, s, src, data), cutAt(t, s, src, data, int(size)+1))
		for _, p := range whole {
			if p.Class == bulletin.Frame && (len(p.Bulletin.Body) > src.Limit || len(p.Bulletin.Body) == 0) {
				t.Fatalf("a bulletin of %d bytes", len(p.Bulletin.Body))
			}
		}
	})
}

func FuzzCMA(f *testing.F) {
	data := sealed("57494DATADICK,V202201,57494,YTEMP00,N01,OB,20251026023000,T,1,0")
	fuzz(f, []bulletin.Settings{cma, {Format: "cma", Checksum: "ignore", Timezone: "Europe/Berlin"}},
		minuteFrame("20260314120000")+"\rXT,57494,001,ED\r\n<T>\r\n", "$"+data+data, replyLine+" *45\r\n*0F\r\nT\r\n"+replyLine,
		"BG,1,"+sealed("BG,001,57494,1,2,3,01,YROS,000,20251026023000,160,EDA,1"))
}

func FuzzGTS(f *testing.F) {
	fuzz(f, []bulletin.Settings{gts}, transmitted("SMCI01 BABJ 140600 RRA", "1="), "ZCZC 1\nSMCI01 BABJ 140600\n1=\nnnnn\n",
		"SMCI01 BABJ 310600\n1=\nISMD01 BABJ 140600\n"+bufrMessage(0, "\x03"),
		"****0000000025****\nISIC20 XXBB 140900\r\r\nNIL=####018000019####\nSAXX XXBB 140600Z\n1", "0000002301\r\r\nSAXX1 XXBB 140600\n110000000001",
		"001 \r\r\nSMCI01 BABJ 140600 RRA more\n1\n002\n SMCI01 BABJ 150600 NIL=\n003", transmitted("HTXA50 ECMF 140600", gribMessage))
}

func FuzzBUFR(f *testing.F) {
	fuzz(f, []bulletin.Settings{bufr}, bufrMessage(1, "7777"), transmitted("ISMD01 BABJ 140600 CCA", bufrMessage(0, "BUFR")))
}

func FuzzTOA5(f *testing.F) {
	fuzz(f, []bulletin.Settings{toa5, {Format: "toa5", Timezone: "Europe/Berlin"}},
		tableHeader+row("2026-03-14 12:00:00.25", 1), tableHeader+row("2025-10-26 02:00:00", 1)+row("2025-10-26 02:00:00", 2),
		"TOA5,a,b,c,d,e,f,T\nx,y\n,\n,\n1,\"2\n\"\n1,\"2\nTOA5,a\n1,2TOA5;a;b;c;d;e;f;T\nx\n;\n;\n1\n", "TOACI1,a,T\nTMSTAMP,x\n2026-03-14 12:00:00,1\nTMSTAMP,y\n")
}

func FuzzLines(f *testing.F) {
	timed := captured
	timed.Format, timed.End = "lines", ""
	fuzz(f, []bulletin.Settings{lines, timed, timedLines(`^(?P<time>[\d,]+);(?P<time>\d+)`, "yyyy,D Hmm")}, "\xef\xbb\xbfa\r\n b\rc\xce\xc2",
		"# a\nid time\nS1 14/03/26 12:00Z\nS1 14/03/26 11:00 PM\n", "2026,364;600\n2026,1;5\n2026,364;600\n")
}

func FuzzCustom(f *testing.F) {
	fuzz(f, []bulletin.Settings{stxEtx, captured, {Format: "custom", Start: "aab", End: "ab\n"}, {Format: "custom", Start: "\x10\x02"}, {Format: "custom", End: "\r\n"}},
		"\x02a\x03\x02b", "S1 14/03/26 12:00;", "aaab1aab\naab", "\x10\x02a\x10\x10\x02", "a\r\r\nb")
}

func FuzzWhole(f *testing.F) {
	f.Add("Z_SURF_I_57494-REG_20260314040000_O_AWS_FTM-CCA.txt", []byte(report))
	f.Add("A_ISMD01BABJ140600CCA_C_EDZW_20260314061203.bin", []byte(transmitted("ISMD01 BABJ 140600", bufrMessage(0, ""))))
	f.Add("A_SMXX01XXAA140600_C_XXBB_202603140605--.txt", []byte("0000002101\nSMXX01 XXAA 140600\n1="))
	f.Add("a.xml", []byte("<?xml?><a><b/></a><!-- -->"))
	f.Fuzz(func(t *testing.T, name string, body []byte) {
		b := bulletin.Settings{}.Whole(name, bytes.Clone(body), file.Time)
		if !bytes.Equal(b.Body, body) || b.Kind == "" || b.Filename != name {
			t.Fatalf("got %+v", b)
		}
	})
}

func FuzzLayout(f *testing.F) {
	f.Add("yyyy,DDD,Hmm", "2026,364,600")
	f.Add("d.M.yy H:mm:ss", "1.12.26 6:00:00")
	f.Fuzz(func(t *testing.T, layout, stamp string) {
		s := timedLines(`(?P<time>.+)`, layout)
		if s.Validate() != nil {
			return
		}
		for _, b := range frames(t, s, bulletin.Source{}, stamp) {
			if b.Fault == "" && (b.Observed.Year() < 1800 || b.Observed.Year() > 2201) {
				t.Fatalf("%q gives %v", stamp, b.Observed)
			}
		}
	})
}
