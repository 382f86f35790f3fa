package bulletin_test

import (
	"strings"
	"testing"

	"stationgate/plugins"
	"stationgate/plugins/bulletin"
)

const report = "57494 303600 1140300\r\n0123=\r\nNNNN\r\n"

func TestAFileIsIdentifiedByItsName(t *testing.T) {
	s := bulletin.Settings{Names: []bulletin.NameRule{
		{Match: "meta_*.txt", Kind: "metadata"},
		{Pattern: `^(?P<station>\d+)-(?P<time>\d{10})\.`, TimeLayout: "yyyyMMddHH", Timezone: "+8", Kind: "soil"},
	}}
	for name, want := range map[string]string{
		"Z_SURF_I_57494_20260314040000_O_AWS_FTM-CCA.txt":          "surface-hourly 57494 2026-03-14T04:00 1h0m0s CCA",
		"z_surf_i_a1234-reg_20260314040000_o_aws-mm_ftm_pqc.bin":   "surface-minute A1234 2026-03-14T04:00 1m0s",
		"Z_RADI_I_57494_20260314040000_O_ARS-MM_FTM_PQC.bin":       "radiation-minute 57494 2026-03-14T04:00 1m0s",
		"Z_RADI_I_57494_20260314042400_O_ARS_FTM-CCB.txt":          "radiation-hourly 57494 2026-03-14T04:24 1h0m0s CCB",
		"Z_CAWN_I_57494_20260314000000_O_AR_FTM.txt":               "acid-rain 57494 2026-03-14T00:00",
		"Z_SURF_I_57494_20260314040800_R_AWS_FTM.XML":              "status 57494 2026-03-14T04:08 1h0m0s",
		"Z_SURF_I_57494_20260314040000_O_AWS-RSD-MM_FTM.BIN":       "other 57494 2026-03-14T04:00",
		"Z_SURF_C_BCWH-REG_20260314040312_O_AWS_FTM.txt":           "surface-hourly 2026-03-14T04:03",
		"A_SMCI01BABJ140600CCA_C_EDZW_20260314061203_12345678.txt": "other 2026-03-14T06:00 CCA",
		"Z_SURF_I_57494_20261314040000_O_AWS_FTM.txt":              "held: impossible date",
		"META_57494.TXT":       "metadata",
		"57494-2026031412.dat": "soil 57494 2026-03-14T04:00",
		"notes.txt":            "other",
		"Z_":                   "other",
	} {
		b := s.Whole(name, []byte(report), file.Time)
		expect(t, []plugins.Bulletin{b}, want)
		if b.Regional != strings.Contains(strings.ToUpper(name), "-REG") || b.Filename != name || string(b.Body) != report {
			t.Errorf("%s: %+v", name, b)
		}
	}
}

func TestAFileWithAPlainNameIsTimedByItsHeadingOrBUFR(t *testing.T) {
	var s bulletin.Settings
	expect(t, []plugins.Bulletin{s.Whole("a", []byte(bufrMessage(1, "")), file.Time), s.Whole("b", []byte(transmitted("SMCI01 BABJ 140600", "1=")), file.Time)},
		"other 2026-03-14T06:30 CCA", "other 2026-03-14T06:00")
}

func TestNoPartOfAFilePassesForTheWhole(t *testing.T) {
	for name, body := range map[string]string{
		"Z_SURF_I_57494_20260314040000_O_AWS_FTM.txt": strings.TrimSpace(report),
		"wrapped.bin": strings.Repeat("0", 43) + bufrMessage(0, "7777") + "\r\r\n\x03",
		"bare.bin":    bufrMessage(0, "7777"),
		"status.xml":  "\xef\xbb\xbf<?xml version=\"1.0\" encoding=\"GB2312\"?>\n<!-- <b/> --><Status a=\"1\"><StatusA>\xce\xe4</StatusA><c/></Status>",
		"gts":         transmitted("SMCI01 BABJ 140600", "1="),
	} {
		for n := range len(body) + 1 {
			if found, _ := bulletin.EndMarker(name, []byte(body[:n])); found != (n == len(body)) {
				t.Fatalf("%s: %q counts as whole: %v", name, body[:n], found)
			}
		}
		if b := (bulletin.Settings{}).Whole(name, []byte(body[:len(body)-6]), file.Time); !strings.HasPrefix(b.Fault, "cut off") {
			t.Errorf("%s, cut short: fault %q", name, b.Fault)
		}
	}
	if found, missing := bulletin.EndMarker("notes.txt", []byte("12.5")); found || missing != "" {
		t.Errorf("a file of no known format: %v, %q", found, missing)
	}
}

func TestAStandardNameWaitsOnlyForContentThatLooksUnfinished(t *testing.T) {
	const heading = "0000123400\x01\r\r\n001\r\r\nISMN01 BABJ 140400\r\r\n"
	frame, nuls := minuteFrame("20260314120000"), strings.Repeat("\x00", 600)
	for _, c := range []struct{ product, body, missing string }{
		{"AWS_FTM.BIN", nuls, "NUL"},
		{"AWS_FTM.BIN", heading + nuls[:100], "NUL"},
		{"AWS_FTM.BIN", heading, "heading"},
		{"AWS_FTM.BIN", heading + "BUFR\x00", "heading"},
		{"AWS_FTM.BIN", "\x00\xff any bytes \x00\x00", ""},
		{"AWS-PRF_FTM.txt", "57494 303600 11", "NNNN"},
		{"AWS-RD_FTM.txt", "road 1=\r\nNN", "NNNN"},
		{"AWS_FTM.txt", "574", "NNNN"},
		{"AWS_FTM.txt", "any text\n", ""},
		{"AWS_FTM.txt", "any text" + nuls, "NUL"},
		{"AWS-MM_FTM.txt", frame, ""},
		{"AWS-MM_FTM.txt", sealed("57494DATADICK,V202201,57494,YTEMP00,N01,OB,20260314120000,T,1,0"), ""},
		{"AWS-MM_FTM.txt", frame[:40], "ED"},
	} {
		b := bulletin.Settings{}.Whole("Z_SURF_I_57494_20260314040000_O_"+c.product, []byte(c.body), file.Time)
		if !strings.Contains(b.Fault, c.missing) || c.missing == "" && b.Fault != "" {
			t.Errorf("%s with %.60q: fault %q, want %q", c.product, c.body, b.Fault, c.missing)
		}
	}
}

func TestBinaryDataThatIsNotBUFRIsHeld(t *testing.T) {
	for _, data := range []string{"GRIB\x03\x10\x10 more 7777", "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x03 more"} {
		stream := transmitted("HTXA50 ECMF 140600", data) + transmitted("SMCI01 BABJ 140600", "1=")
		expect(t, frames(t, bulletin.Settings{Format: "gts"}, file, stream), "held: the bulletin holds binary data", "other 2026-03-14T06:00")
	}
}
