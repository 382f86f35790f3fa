package broker

import (
	"testing"

	"stationgate/plugins"
)

func TestAKeyNamesItsSenderOnlyWhereItFitsTheTemplate(t *testing.T) {
	const standard = "R.OBS.{CCCC}.{level}.{IIIII}.{Type}"
	for _, c := range []struct {
		key, template string
		want          plugins.Address
	}{
		{"R.OBS.BCWH.P.Q1001.A.0001.0043.R001", standard, plugins.Address{Province: "BCWH", Level: "P", Station: "Q1001"}},
		{"R.OBS.BCWH", standard, plugins.Address{Province: "BCWH"}},
		{"Q.DIRECT.BCWH.N.57494", standard, plugins.Address{}},
		{"57494", "{IIIII}", plugins.Address{Station: "57494"}},
		{"status.57494", "{kind}.{IIIII}", plugins.Address{Station: "57494"}},
		{"A.0001.57494", "{Type}.{IIIII}", plugins.Address{}},
		{"anything", "", plugins.Address{}},
	} {
		if got := AddressIn(c.key, c.template); got != c.want {
			t.Errorf("%s under %s gave %+v", c.key, c.template, got)
		}
	}
}
