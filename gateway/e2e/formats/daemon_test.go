package formats

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

const (
	watched = "[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n[input.folder]\ntype = \"files\"\ndir = \"in\"\n"
	rows    = watched + "mode = \"append\"\nformat = \"lines\"\ntimezone = \"UTC\"\npattern = '^(?P<time>[^,]+)'\ntime_layout = \"yyyy-MM-ddTHH:mm:ssZ\"\n"
	report  = "57494 303600 1140300\r\n0123=\r\nNNNN\r\n"
)

// settled waits until the input has dealt with n bulletins, and checks that it accepted them all.
func settled(t *testing.T, d *rig.Daemon, n int64) rig.Status {
	t.Helper()
	s := d.WaitStatus("the files to be read", func(s rig.Status) bool { return s.Spool.Stored+s.Input("folder").Repeats >= n })
	if s.Spool.Stored != n || s.Spool.Held != 0 {
		t.Fatalf("want %d sound bulletins:\n%s", n, s.JSON)
	}
	return s
}

func TestADailyFileFillsNoHourlySlot(t *testing.T) {
	t.Parallel()
	const daily = "Z_SURF_I_A0001_20261230120000_O_AWS_DAY.txt"
	if got := parse(t, inspect(t, daily, fixture(t, daily), written).Stdout); len(got) != 1 || got[0].Kind != "other" {
		t.Errorf("got %+v, want the kind other", got)
	}
	d := rig.NewDaemon(t, watched)
	d.WriteFile("in/"+daily, []byte(fixture(t, daily)))
	for _, hour := range []string{"11", "13"} {
		d.WriteFile("in/Z_SURF_I_A0001_20261230"+hour+"0000_O_AWS_FTM.txt", []byte(report))
	}
	settled(t, d.Start(), 3)
	type series struct{ Live, Missing int }
	var status struct{ Series []series }
	d.WaitStatus("the slots to be counted", func(s rig.Status) bool {
		rig.Must(t, json.Unmarshal([]byte(s.JSON), &status))
		return len(status.Series) > 0 && status.Series[0].Live >= 2
	})
	if got := status.Series; len(got) != 1 || got[0] != (series{Live: 2, Missing: 1}) {
		t.Fatalf("got %+v, want two hours with one missing between them", got)
	}
}

func TestAHeadingAndCommentsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, rows)
	d.WriteFile("in/mast.csv", []byte(fixture(t, "csv-header-held.csv")))
	if s := settled(t, d.Start(), 2); s.Alarmed("folder") || s.Alarmed("held") {
		t.Fatal(s.JSON)
	}
}

func TestEqualRowsAreSeparateReadingsAcrossARestart(t *testing.T) {
	t.Parallel()
	const tip, other = "2026-12-30T06:00:00Z,0.2\n", "2026-12-30T06:01:00Z,0.2\n"
	d := rig.NewDaemon(t, rows)
	path := d.WriteFile("in/rain.csv", []byte(strings.Repeat(tip, 3)+other))
	settled(t, d.Start(), 4)
	d.Stop()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(t, err)
	_, err = f.WriteString(tip + other)
	rig.Must(t, err)
	rig.Must(t, f.Close())
	settled(t, d.Start(), 6)
}
