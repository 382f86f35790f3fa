//go:build samples

package decode_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"stationgate/plugins/decode"
)

// The expected values are worked out from each capture's digits, with the places and scales that the sources give.
func TestRealCapturesGiveTheirValues(t *testing.T) {
	for _, c := range []struct {
		file        string
		from, lines int
		count       int
		want        string
	}{
		{"cma/90003001_raw.txt", 0, 1, 5, "ASA 185 good; AAA5 10.4 °C good; ADA5 30 % good; z 1; tQ 2 raw"},
		{"cma/90004001_wire.bin", 0, 1, 5, "ASA 472 good; AAA5 4.2 °C good; ADA5 44 % good"},
		{"cma/ynai_spec_example.txt", 0, 1, 12, "AAA5 -10.2 °C good; ASB 30 good; ASC 1000 rpm good; ASD -10 °C good; ASF 1000 hPa good; ASG 200 good raw; wA 4"},
		{"cma/52983_YHUMI00_ST.txt", 0, 1, 20, "tFA -50 dBm; wA 25 °C; xA DC; xE 12.6 V; xF 37 mA; tF 0 raw"},
		{"cma/SH001_YISMO00_OB.txt", 0, 1, 125, "TEMPA °C missing; TEMPA#4 12.5 °C good; TEMPB 13.6 good raw; PRECA#2 0 mm good; SGRAA 357 W/m² good; " +
			"SGRAB 0.7 good raw; STEMB 23.2 °C good; VISIA 30000 m good; WSPDA#2 3 m/s good; WDIRA#2 253 ° good; WEATA#2 0 unchecked raw; z 0"},
		{"cma/F6144_DMGD.txt", 0, 1, 10, "DMGD45_1 10 ° good; DMGD45_2 0 m/s good; DMGD45_3 318 good raw; DMGD45_7 0 mm good; DMGD45_13 28.6 °C good; DMGD45_14 missing"},
		{"cma/58047_DMGD.txt", 0, 1, 33, "DMGD57_1 92 ° good; DMGD57_2 3.8 m/s good; DMGD57_21 4.2 °C good; DMGD57_22 42 good raw; DMGD57_26 missing; " +
			"DMGD57_27 60 % good; DMGD57_28 4.9 hPa good; DMGD57_29 -2.9 °C good; DMGD57_30 1029.6 hPa good"},
		{"cma/K8953_DMGD.txt", 0, 1, 16, "DMGD139_15 36.5 °C; DMGD139_16 36.8 °C; DMGD139_17 1501; DMGD139_20 missing; DMGD139_21 31 %; " +
			"DMGD139_24 18.9 hPa; DMGD139_25 16.6 °C; DMGD139_47 27.5 °C; DMGD139_52 23 °C"},
		{"cma/WXNo1_DMRD.txt", 0, 1, 8, "DMRD51_1 389 W/m²; DMRD51_2 69 raw; DMRD51_27 17788 raw"},
		{"toa5/TestLogger_Hourly_1.dat", 0, 5, 5, "BattV 13.23 Volts; AirT_C(42) 26.29 Deg C; RelHumid_Avg(3) 49.31 %"},
		{"toa5/WIGOS_0-454-2-AWSNAMITAMBO_2021-07-07.csv", 0, 5, 45, "Station_Name Namitambo; BP_Change Pa missing; AirTempK 288.7 K; WSpeed 3.077 meters/second"},
		{"lines/wxt_crc_field_2020.txt", 0, 1, 8, "Rc 0 mm; Rd 0 s; Rp 0.7 mm/h; Hp 0 hits/cm²h"},
		{"lines/wxt_crc_field_2020.txt", 1, 1, 5, "Tr 13 raw; Sr -0.213999 raw"},
		{"lines/wxt_crc_field_2020.txt", 2, 1, 6, "Dm 57 °; Sm 0.4 m/s; Sx 0.5 m/s"},
		{"lines/wxt_crc_field_2020.txt", 3, 1, 4, "Ta 13.8 °C; Tp 13.9 °C; Ua 75.2 %; Pa 1015.7 hPa"},
		{"lines/wxt_crc_field_2020.txt", 5, 1, 5, "Th 13.4 °C; Vh 0 V; Vs 13 V; Vr 3.618 V; Id N4450549"},
	} {
		capture, err := os.ReadFile(filepath.Join(os.Getenv("STATIONGATE_SAMPLES"), c.file))
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.FieldsFunc(string(capture), func(r rune) bool { return r == '\r' || r == '\n' })
		values := decode.New(nil, nil)([]byte(strings.Join(lines[c.from:c.from+c.lines], "\n")))
		got := strings.Split(spellAll(values), "; ")
		for want := range strings.SplitSeq(c.want, "; ") {
			if !slices.Contains(got, want) || len(values) != c.count {
				t.Errorf("%s: want %q among %d values, got %d: %q", c.file, want, c.count, len(values), got)
				break
			}
		}
	}
}
