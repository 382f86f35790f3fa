package centre

import (
	"strings"
	"testing"

	"stationgate/gateway/stationlist"
)

const cleanList = "station,province,level,gateway\n57494,BCWH,N,\nQ1001,BCWH,P,57494\n01001,ENMI,N,\n"

func mustRead(t *testing.T, text string) []Station {
	t.Helper()
	stations, _, err := stationlist.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return stations
}

func TestChoosePicksStationsOrAProvince(t *testing.T) {
	list := mustRead(t, cleanList)
	for _, c := range []struct {
		list     []Station
		province string
		ids      []string
		want     string
	}{
		{list, "bcwh", nil, "57494 Q1001 "},
		{list, "", []string{"01001", "01001"}, "01001 "},
		{nil, "BEPK", []string{"54511"}, "54511 "},
		{list, "", nil, ""},
		{list, "BEPK", nil, ""},
		{list, "BCWH", []string{"01001"}, ""},
		{nil, "BCWH", nil, ""},
		{nil, "BCWH", []string{"#"}, ""},
	} {
		chosen, err := Choose(c.list, c.province, c.ids)
		got := ""
		for _, s := range chosen {
			got += s.ID + " "
		}
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s %v: got %q, %v", c.province, c.ids, got, err)
		}
	}
}
