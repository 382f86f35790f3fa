package formats

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func TestAFollowedGTSFileOfSeveralMonthsIsDatedBackFromItsMtime(t *testing.T) {
	t.Parallel()
	text, want := headings(time.Date(2026, 9, 1, 0, 0, 0, 0, time.UTC))
	d := rig.NewDaemon(t, watched+"mode = \"append\"\nformat = \"gts\"\n")
	rig.Must(t, os.Chtimes(d.WriteFile("in/gts.txt", []byte(text+"NNNN\r\n")), written, written))
	d.Start().WaitStatus("delivery", func(s rig.Status) bool { return s.Sink("out").Delivered >= int64(len(want)) })
	names, err := filepath.Glob(d.Path("out/*.jsonl"))
	rig.Must(t, err)
	var got []envelope
	for _, name := range names {
		lines, err := os.ReadFile(name)
		rig.Must(t, err)
		got = append(got, parse(t, string(lines))...)
	}
	expectLabels(t, got, want...)
}
