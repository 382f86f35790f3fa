package files

import (
	"os"
	"slices"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestASubmittedGTSFileOfSeveralMonthsIsDatedBackFromItsMtime(t *testing.T) {
	t.Parallel()
	written := time.Date(2026, 12, 31, 1, 0, 0, 0, time.UTC)
	var content string
	var want, got []string
	for at := time.Date(2026, 10, 1, 0, 0, 0, 0, time.UTC); at.Before(written); at = at.AddDate(0, 0, 1) {
		content += "SMXX01 XXAA " + at.Format("021504") + "\r\r\n11111 22222=\r\r\n"
		want = append(want, at.Format(time.DateTime))
	}
	s := newStation(t, "")
	rig.Must(t, os.Chtimes(s.WriteFile("gts.txt", []byte(content)), written, written))
	s.Start().MustRun("submit", "--format", "gts", "gts.txt")
	for _, e := range s.delivered(1) {
		got = append(got, e.Get(plugins.OBSTime))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("dated %q\nwant %q", got, want)
	}
}
