package centre

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"stationgate/gateway/stationlist"
	"stationgate/plugins"
)

var noon = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// arrive reports a bulletin that took 1 s to be accepted, 2 s in the spool, and transit on its way.
func (t *tally) arrive(station, code string, minute int, transit time.Duration, headers ...string) {
	observed := noon.Add(time.Duration(minute) * time.Minute)
	at := func(d time.Duration) string { return observed.Add(d).Format(plugins.TimeLayout + ".000") }
	table := amqp.Table{
		"UUID": fmt.Sprint(station, code, minute), "IIIII": station, "Sender": station, "Ticket": fmt.Sprint(minute), "TaskState": "live",
		"Type": code, "CCCC": "BCWH", "Length": "0", "checksum": "",
		"OBSTime": observed.Format(plugins.TimeLayout), "SendTime": at(time.Second), "MQ_SendTime": at(3 * time.Second),
	}
	for pair := range slices.Chunk(headers, 2) {
		table[pair[0]] = pair[1]
	}
	t.add(&amqp.Delivery{RoutingKey: "R.OBS.BCWH.N." + station + "." + code, Headers: table}, observed.Add(3*time.Second+transit), false)
}

func (t *tally) reportAt(end time.Time) *Report {
	t.heard = end
	return t.report()
}

const minuteType = "A.0001.0043.R001"

func TestAnAuditCountsSlotsRepeatsOrderAndSilence(t *testing.T) {
	a := Audit{
		Stations: mustRead(t, "station,province,kinds\n57494,BCWH\n57461,BCWH\nQ1001,BCWH,surface-minute=5m\nQ1002,BCWH,surface-hourly\n"),
		Expected: stationlist.Expectation{plugins.SurfaceMinute: time.Minute}, Grace: 30 * time.Second,
	}
	tally := newTally(a, DefaultNames().kinds(), noon.Add(10*time.Second))
	for _, minute := range []int{0, 1, 2, 2, 4, 3, 6, 7, 8, 9, 10, 11} { // 0 and 11 are not due, and 5 is lost
		tally.arrive("57494", minuteType, minute, time.Duration(minute)*time.Second)
	}
	tally.arrive("57494", minuteType, 10, 10*time.Second, "UUID", "a correction", "Ticket", "12")
	tally.arrive("57494", minuteType, 5, 0, "IIIII", "57461")
	tally.arrive("Q1001", minuteType, 5, time.Hour, "TaskState", "backfill")
	tally.arrive("Q1001", minuteType, 10, 0)
	tally.arrive("Q1001", minuteType, 11, 0, "OBSTime", "noon")
	r := tally.reportAt(noon.Add(11*time.Minute + 10*time.Second))

	var got []Counts
	for _, row := range r.Series {
		got = append(got, row.Counts)
	}
	want := []Counts{{Expected: 10}, {10, 9, 14, 1, 1, 1}, {Expected: 2, Arrived: 2, Received: 2}}
	if !slices.Equal(got, want) || *r.Total.Rate != 50 || fmt.Sprint(r.Silent) != "[57461]" || r.Unreadable != 1 {
		t.Fatalf("got %+v in %+v", got, r)
	}
	wuhan := r.Series[1]
	if *wuhan.Transit != (Spread{Mean: 5.917, P50: 6, P90: 10, P99: 11, Max: 11}) ||
		wuhan.ObservationToSend.Max != 1 || wuhan.Spool.Max != 2 || r.Total.EndToEnd.Max != 14 {
		t.Errorf("transit %+v, and end to end %+v", wuhan.Transit, r.Total.EndToEnd)
	}
	var table strings.Builder
	if err := r.Print(&table); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"57494 surface-minute 9/10 90% 14 1 1 1.00/1.00/1.00", "all all all 11/22 50%", "Silent stations (1): 57461"} {
		if !strings.Contains(strings.Join(strings.Fields(table.String()), " "), want) {
			t.Errorf("no %q in\n%s", want, &table)
		}
	}
}

func TestOnlyItsOwnDataShowsThatAStationIsNotSilent(t *testing.T) {
	a := Audit{Stations: mustRead(t, "station,province,kinds\n57494,BCWH,surface-minute\n")}
	tally := newTally(a, DefaultNames().kinds(), noon)
	tally.arrive("57494", "CTL_RESULT", 1, 0, "TaskState", "done")
	tally.arrive("57494", "CTL_REPORT", 1, 0)
	tally.arrive("57494", minuteType, 1, 0, "IIIII", "57461")
	tally.arrive("57494", minuteType, 2, 0, "Length", "500")
	if r := tally.reportAt(noon.Add(5 * time.Minute)); fmt.Sprint(r.Silent) != "[57494]" || r.Total.Received != 3 || r.Unreadable != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestNothingIsDueWhileTheAuditHearsNothing(t *testing.T) {
	a := Audit{Stations: mustRead(t, "station,province,kinds\n57494,BCWH,surface-minute\n"), Grace: 30 * time.Second}
	tally := newTally(a, DefaultNames().kinds(), noon)
	for _, minute := range []int{1, 2, 11, 13} {
		tally.arrive("57494", minuteType, minute, 0)
	}
	tally.heard = noon.Add(3*time.Minute + time.Second)
	tally.restart(noon.Add(10*time.Minute + time.Second))
	if r := tally.reportAt(noon.Add(13*time.Minute + 40*time.Second)); r.Total.Expected != 5 || r.Total.Arrived != 4 || len(r.Unheard) != 1 {
		t.Errorf("got %+v", r)
	}
}

func TestHourlyRadiationIsDueBySolarTime(t *testing.T) {
	a := Audit{Stations: mustRead(t, "station,province,kinds\n57494,BCWH,radiation-hourly\n")}
	tally := newTally(a, DefaultNames().kinds(), noon.Add(-10*time.Minute))
	if r := tally.reportAt(noon.Add(10 * time.Minute)); r.Total.Expected != 0 || len(r.Silent) > 0 {
		t.Errorf("at ten past, it expected %+v", r.Total.Counts)
	}
	tally.arrive("57494", "D.0001.0007.R001", 24, 0)
	tally.arrive("57494", "D.0001.0007.R001", 83, 0)
	if r := tally.reportAt(noon.Add(130 * time.Minute)); r.Total.Expected != 2 || r.Total.Arrived != 2 {
		t.Errorf("after two hours: %+v", r.Total.Counts)
	}
}

func BenchmarkAuditAMinuteOf70000Stations(b *testing.B) {
	for b.Loop() {
		tally := newTally(Audit{}, DefaultNames().kinds(), noon)
		for i := range 70_000 {
			tally.arrive(fmt.Sprintf("%05d", i), minuteType, 1, 0)
		}
		if r := tally.reportAt(noon.Add(time.Minute)); r.Total.Arrived != 70_000 {
			b.Fatal(r.Total)
		}
	}
}

func TestAnAuditOfAProvinceThatIsNotListedIsRefused(t *testing.T) {
	_, err := Broker{}.Audit(t.Context(), Audit{Stations: []Station{{ID: "57494", Province: "BCWH"}}, Province: "bchw"})
	if err == nil || err.Error() != `the list has no station in "BCHW"` {
		t.Fatal(err)
	}
}
