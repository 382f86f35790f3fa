package stationlist

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const cleanList = "station,province,level,gateway\n57494,BCWH,N,\nQ1001,BCWH,P,57494\n01001,ENMI,N,\n"

func mustRead(t *testing.T, text string) []Station {
	t.Helper()
	stations, _, err := Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return stations
}

func TestAListReadsTheSameHoweverItWasSaved(t *testing.T) {
	tabs := strings.ReplaceAll(cleanList, ",", "\t")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tabs)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":        cleanList,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(cleanList, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(cleanList, "\n", "\r"),
		"semicolons":   "sep=;\n" + strings.ReplaceAll(cleanList, ",", ";"),
		"UTF-16":       utf16,
		"title, gaps":  "Our \"stations\", 2027\n,,,\n" + strings.ReplaceAll(cleanList, "\n", "\n,,,\n\n"),
		"typed":        "Name, CCCC, Station ID, Gateway, Level\n\"Wuhan, \xce\xe4\", bcwh, 57494\n, BCWH, \"Q1001\", 57494, p\n,ENMI,01001 ",
	} {
		var got string
		for _, s := range mustRead(t, text) {
			got += fmt.Sprintln(s.ID, s.Province, s.Level, s.Gateway)
		}
		if want := "57494 BCWH N 57494\nQ1001 BCWH P 57494\n01001 ENMI N 01001\n"; got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestABadListIsRefusedWithTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"57494,BCWH\n":                              `no row names both`,
		"station,province\n":                        `no station`,
		"station,IIIII,province\n":                  `two columns give the station`,
		cleanList + "1001,ENMI\n":                   `line 5: station 1001 has fewer than five digits`,
		cleanList + "5.*,BCWH\n":                    `line 5: station "5.*"`,
		cleanList + "../x,BCWH\n":                   `line 5: station "../x"`,
		cleanList + "57461,Hubei\n":                 `line 5: province "HUBEI"`,
		cleanList + "57461,BCWH,X\n":                `line 5: level "X"`,
		cleanList + "57494,BEPK\n":                  `line 5: station 57494 is on line 2 too`,
		cleanList + "57461,BCWH,N,Q1001\n":          `line 5: gateway "Q1001"`,
		cleanList + "54511,BEPK,N,57494\n":          `line 5: gateway "57494"`,
		cleanList + "57461,BCWH,N,,Yichang\n":       `line 5: it has 5 cells`,
		cleanList + "\"57461,BCWH\n54511,BEPK\n":    `line 5: a quote mark is unclosed`,
		cleanList + "=\"01002\",ENMI\n":             `line 5: a quote mark`,
		"station,province,kinds\n57494,BCWH,rain\n": `line 2: kinds: "rain"`,
	} {
		if _, _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v; want %s", text, err, want)
		}
	}
}

func TestNamesAreReadInUTF8OrGBK(t *testing.T) {
	for _, text := range []string{"站号,CCCC,站名,name\n57494,BCWH,武汉,Wuhan\n", "\xd5\xbe\xba\xc5,CCCC,name\n57494,BCWH,\xce\xe4\xba\xba\n"} {
		if name := mustRead(t, text)[0].Name; name != "武汉" {
			t.Errorf("%q gave the name %q", text, name)
		}
	}
}

func TestTheExampleListLoads(t *testing.T) {
	stations, ignored, err := Load("../../configs/stations.csv")
	if err != nil || len(ignored) > 0 || stations[0].Name == "" || stations[1].Expected["surface-minute"] != 5*time.Minute {
		t.Fatal(stations, ignored, err)
	}
}

func FuzzAListGivesOnlyValidStations(f *testing.F) {
	f.Add(cleanList)
	f.Add("IIIII;CCCC;kinds\r57494;bcwh;\"status=1d\"")
	f.Fuzz(func(t *testing.T, text string) {
		stations, _, _ := Read(strings.NewReader(text))
		for _, s := range stations {
			if err := s.Validate(); err != nil {
				t.Fatal(err)
			}
		}
	})
}
