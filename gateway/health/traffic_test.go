package health

import (
	"testing"
	"time"
)

func TestTrafficStartsAgainWithEachDayAndMonth(t *testing.T) {
	before := Traffic{Day: "2027-01-30", Today: 5, Month: 70}
	for now, want := range map[string]Traffic{
		"2027-01-30": before,
		"2027-01-31": {Day: "2027-01-31", Month: 70},
		"2027-02-01": {Day: "2027-02-01"},
		"2028-01-30": {Day: "2028-01-30"},
		"1970-01-01": before,
	} {
		at, _ := time.Parse(time.DateOnly, now)
		if got := before.at(at); got != want {
			t.Errorf("on %s it is %+v, want %+v", now, got, want)
		}
	}
}
