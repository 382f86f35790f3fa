package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// written is the mtime of the files that tests write.
var written = time.Date(2026, 12, 31, 23, 50, 0, 0, time.UTC)

// envelope is the part of a line of JSON that the tests look at.
type envelope struct {
	DataID, OBSTime, BBB, Length, Kind, Body string
	Time                                     string `json:"aux.time"`
}

// label gives the time, or how it was found, and the correction.
func (e envelope) label() string {
	if e.Time == "arrival" {
		e.OBSTime = e.Time
	}
	return strings.TrimSpace(e.OBSTime + " " + e.BBB)
}

func parse(t *testing.T, text string) (envelopes []envelope) {
	t.Helper()
	for line := range strings.Lines(text) {
		var e envelope
		rig.Must(t, json.Unmarshal([]byte(line), &e))
		envelopes = append(envelopes, e)
	}
	return envelopes
}

func fixture(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	rig.Must(t, err)
	return string(content)
}

func inspect(t *testing.T, name, content string, mtime time.Time, flags ...string) rig.Result {
	t.Helper()
	d := rig.NewDaemon(t, "[sink.out]\ntype = \"file\"\ndir = \"out\"\n")
	path := d.WriteFile(name, []byte(content))
	rig.Must(t, os.Chtimes(path, mtime, mtime))
	return d.Run(append([]string{"inspect", "--body", path}, flags...)...)
}

func expectLabels(t *testing.T, got []envelope, want ...string) {
	t.Helper()
	var labels []string
	for _, e := range got {
		labels = append(labels, e.label())
	}
	if !slices.Equal(labels, want) {
		t.Fatalf("got %q\nwant %q", labels, want)
	}
}

func timedLines(pattern, layout string) []string {
	return []string{"--format", "lines", "--timezone", "UTC", "--pattern", pattern, "--time-layout", layout}
}

func TestEachCaseGivesItsRightAnswer(t *testing.T) {
	gts, bufr, toa5 := []string{"--format", "gts"}, []string{"--format", "bufr"}, []string{"--format", "toa5", "--timezone", "UTC"}
	const day = "2026-12-30 "
	_, newTable, _ := strings.Cut(fixture(t, "toa5-header-after-torn-row.dat"), "1.6,81")
	for _, c := range []struct {
		file    string
		flags   []string
		labels  []string
		lengths []int
		last    string // the last body
		stderr  string
	}{
		{file: "A_SMXX01XXAA300600CCA_C_XXBB_202612300605--.txt", labels: []string{day + "06:00:00 CCA"}},
		{file: "odd-heading-glued.txt", flags: gts, labels: []string{day + "00:00:00", day + "06:00:00 RRA", day + "07:00:00", day + "08:00:00"}},
		{file: "odd-heading-held.txt", flags: gts, labels: []string{day + "06:00:00 RRA"}},
		{file: "length-flag-in-body.bin", flags: gts, labels: []string{day + "06:00:00", day + "09:00:00", day + "12:00:00"}, lengths: []int{70, 25, 70}},
		{
			file: "accumulated-01.a", flags: gts, labels: []string{day + "06:00:00", day + "06:00:00"}, lengths: []int{52, 52},
			last: "SMXX02 XXAA 300600\r\r\nAAXX 30061\r\r\n11112 33333 44444=",
		},
		{file: "bufr-two-digit-year.bufr", flags: bufr, labels: []string{day + "06:00:00"}},
		{file: "bufr-update-under-plain-heading.bin", flags: bufr, labels: []string{day + "06:00:00"}},
		{file: "bufr-update-under-plain-heading.bin", flags: gts, labels: []string{day + "06:00:00"}},
		{file: "toa5-header-after-torn-row.dat", flags: toa5, labels: []string{day + "06:00:00", day + "06:10:00"}, last: newTable, stderr: "a new header starts"},
		{file: "toa5-line-end-in-string.dat", flags: toa5, labels: []string{day + "06:00:00", day + "06:01:00"}, lengths: []int{142, 132}},
		{file: "toaci1.dat", flags: toa5, labels: []string{day + "06:00:00", day + "06:15:00"}},
		{file: "toa5-no-timestamp.dat", flags: toa5, labels: []string{"arrival"}, last: fixture(t, "toa5-no-timestamp.dat")},
		{file: "toa5-semicolons.dat", flags: toa5, labels: []string{day + "06:00:00"}, last: fixture(t, "toa5-semicolons.dat")},
		{file: "layout-months-minutes.txt", flags: timedLines(`^(?P<time>[^,]+)`, "yyyy-mm-dd HH:MM:ss"), stderr: `write "yyyy-MM-dd HH:mm:ss"`},
		{file: "two-time-groups.txt", flags: timedLines(`^(?P<time>[^;]+);(?P<time>[^;]+)`, "dd.MM.yyHH:mm:ss"), labels: []string{day + "06:15:00"}},
		{file: "nmea-split-time.txt", flags: timedLines(`^\$GPRMC,(?P<time>\d{6})(?:[^,]*,){8}(?P<time>\d{6})`, "HHmmssddMMyy"), labels: []string{day + "06:15:00"}},
		{file: "array-day-of-year.dat", flags: timedLines(`^\d+,(?P<time>\d+,\d+,\d+)`, "yyyy,DDD,Hmm"), labels: []string{day + "06:00:00", day + "17:30:00"}},
		{file: "csv-header-held.csv", flags: timedLines(`^(?P<time>[^,]+)`, "yyyy-MM-ddTHH:mm:ssZ"), labels: []string{day + "06:00:00", day + "06:10:00"}},
		{file: "gbk-line.txt", flags: []string{"--format", "lines"}, labels: []string{"arrival", "arrival"}, lengths: []int{25, 8}},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			r := inspect(t, c.file, fixture(t, c.file), written, c.flags...)
			if sound := c.stderr == ""; !strings.Contains(r.Stderr, c.stderr) || sound != (r.Stderr == "") || sound != (r.Code == 0) {
				t.Fatalf("exit status %d with %q, want %q", r.Code, r.Stderr, c.stderr)
			}
			got := parse(t, r.Stdout)
			expectLabels(t, got, c.labels...)
			for i, length := range c.lengths {
				if got[i].Length != fmt.Sprint(length) {
					t.Errorf("bulletin %d has %s bytes, want %d", i, got[i].Length, length)
				}
			}
			if c.last != "" && got[len(got)-1].Body != c.last {
				t.Errorf("the last body is %q, want %q", got[len(got)-1].Body, c.last)
			}
		})
	}
}

func TestAStandardNameMayLeaveDigitsUnspecified(t *testing.T) {
	for stamp, want := range map[string]string{"202612300600--": "2026-12-30 06:00:00", "------300600--": "arrival"} {
		expectLabels(t, parse(t, inspect(t, "Z_SURF_I_57494_"+stamp+"_O_AWS_FTM.txt", report, written).Stdout), want)
	}
}

// headings returns a bulletin for each midnight from a date up to written, and their labels.
func headings(from time.Time) (text string, labels []string) {
	for at := from; at.Before(written); at = at.AddDate(0, 0, 1) {
		text += "SMXX01 XXAA " + at.Format("021504") + "\r\r\n11111 22222=\r\r\n"
		labels = append(labels, at.Format(time.DateTime))
	}
	return text, labels
}

func TestAGTSFileIsDatedBackFromItsMtime(t *testing.T) {
	for _, month := range []time.Month{time.December, time.September} {
		text, want := headings(time.Date(2026, month, 1, 0, 0, 0, 0, time.UTC))
		expectLabels(t, parse(t, inspect(t, "gts.txt", text, written, "--format", "gts").Stdout), want...)
	}
	text, _ := headings(written.Add(-time.Hour))
	expectLabels(t, parse(t, inspect(t, "gts.txt", text, time.Unix(40*24*3600, 0), "--format", "gts").Stdout), "arrival")
}

func TestDataIDsAreThoseOfTheFirstRelease(t *testing.T) {
	for want, r := range map[string]rig.Result{
		"60302bc5103bd48e5320fde3e7c83feb": inspect(t, "Z_SURF_I_57494_20261230060000_O_AWS_FTM-CCA.txt", report, written),
		"993a1598ef09ca747c0b4ca56eb7ddfa": inspect(t, "A_SMXX01XXAA300600CCA_C_XXBB_20261230060500.txt", report, written),
		"55a14aabb5c88940f64cfd21c2b269ed": inspect(t, "cma.txt", "DMGD 57494 2026-12-30 14:00 111 1 2 3\r\n", written, "--format", "cma"),
	} {
		if got := parse(t, r.Stdout); len(got) != 1 || got[0].DataID != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}
