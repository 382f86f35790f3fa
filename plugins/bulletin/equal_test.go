package bulletin_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/plugins/bulletin"
)

var tips = bulletin.Settings{Format: "lines", Pattern: `^(?P<time>\d+),`, TimeLayout: "yyyyMMddHHmm", Timezone: "UTC"}

func tip(minute, value int) string {
	return fmt.Sprintf("%s,%d\n", file.Time.Add(time.Duration(minute)*time.Minute).Format("200601021504"), value)
}

// identities returns what tells each bulletin from the others of its file, sorted and without repeats.
func identities(t *testing.T, s bulletin.Settings, src bulletin.Source, rows ...string) (found []string) {
	t.Helper()
	for _, b := range frames(t, s, src, strings.Join(rows, "")) {
		found = append(found, string(b.Body)+b.Product)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestEqualRowsInAnyOrderAreSeparateAcrossRestarts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, spread := range []struct{ minutes, values int }{{1, 2}, {5, 2}, {200, 2}, {1, 400}} {
		var rows, resumed []string
		var state []byte
		var offset int64
		for range 600 {
			rows = append(rows, tip(random.IntN(spread.minutes), random.IntN(spread.values)))
			c, err := tips.NewCutter(file)
			if err != nil || c.Resume(offset, state) != nil {
				t.Fatal("cannot resume", err)
			}
			c.Feed([]byte(rows[len(rows)-1]), func(p bulletin.Piece) {
				if offset = p.End; p.Class == bulletin.Frame {
					resumed = append(resumed, string(p.Bulletin.Body)+p.Bulletin.Product)
				}
			})
			if state = c.State(); len(state) > 8<<10 || spread.values == 2 && len(state) > 512 {
				t.Fatalf("%v: a state of %d bytes", spread, len(state))
			}
		}
		slices.Sort(resumed)
		if got := identities(t, tips, file, rows...); len(got) != len(rows) || !slices.Equal(got, resumed) {
			t.Errorf("%v: %d rows have %d identities; the same across restarts: %v", spread, len(rows), len(got), slices.Equal(got, resumed))
		}
	}
}

func TestRowsKeepTheirIdentitiesWhenTheirFileIsRewritten(t *testing.T) {
	var rows []string
	for minute := range 50 {
		rows = append(rows, tip(minute, 2), tip(minute, 7), tip(minute, 2))
	}
	all, newestFirst := identities(t, tips, file, rows...), slices.Clone(rows)
	slices.Reverse(newestFirst)
	for name, again := range map[string][]string{"without its front": rows[30:], "newest first": newestFirst, "with a blank line": append([]string{"\n"}, rows...)} {
		for _, id := range identities(t, tips, file, again...) {
			if !slices.Contains(all, id) {
				t.Fatalf("%s: %q is new", name, id)
			}
		}
	}
}

func TestARepeatedFrameKeepsItsIdentity(t *testing.T) {
	frame, numbered := minuteFrame("20260314120000")+"\n", row("2026-03-14 12:00:00", 1)
	for name, got := range map[string][]string{
		"a live line":     identities(t, tips, bulletin.Source{}, tip(0, 2), tip(0, 2)),
		"cma":             identities(t, cma, file, frame, frame),
		"a record number": identities(t, toa5, file, tableHeader, numbered, numbered),
	} {
		if len(got) != 1 {
			t.Errorf("%s: %q", name, got)
		}
	}
	if got := identities(t, toa5, file, strings.Replace(tableHeader, "RECORD", "Tips", 1), numbered, numbered); len(got) != 2 {
		t.Errorf("a table without record numbers: %q", got)
	}
}
