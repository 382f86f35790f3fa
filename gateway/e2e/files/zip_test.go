package files

import (
	"archive/zip"
	"bytes"
	"fmt"
	"strings"
	"testing"

	"stationgate/gateway/e2e/rig"
)

// zipped returns an archive that has a file with each content, inside a folder.
func zipped(t *testing.T, contents ...string) string {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	_, err := archive.Create("logs/")
	rig.Must(t, err)
	for i, content := range contents {
		file, err := archive.Create(fmt.Sprint("logs/a.log.", i+1))
		rig.Must(t, err)
		_, err = file.Write([]byte(content))
		rig.Must(t, err)
	}
	rig.Must(t, archive.Close())
	return packed.String()
}

func TestTheUnreadRowsOfALogThatIsZippedArriveOnceEach(t *testing.T) {
	t.Parallel()
	// logrotate gives an archive the mtime of its log, and zip by itself does not.
	for name, stamp := range map[string]string{"with its mtime": "touch -r a.log ../packed; ", "with a new mtime": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStation(t, lines+`include = ["*.log"]`)
			s.add("a.log.9.ZIP", zipped(t, "from before the first start\n"))
			s.add("a.log", text(rains(2)...))
			s.Start()
			s.delivered(2)
			s.Stop()
			s.add("a.log", text(rains(3)...))
			s.WriteFile("packed", []byte(zipped(t, text(rains(5)...))))
			s.shell("touch ../packed; " + stamp + "mv ../packed a.log.1.zip; rm a.log")
			s.add("a.log", text(rain))
			s.Start()
			s.expectIDs(rains(6)...)
			s.shell("mv a.log.1.zip a.log.2.zip")
			s.add("a.log", text(rain))
			s.expectIDs(rains(7)...)
		})
	}
}

func TestAHalfWrittenZipWaitsAndOneOfSeveralFilesRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	s := newStation(t, lines)
	s.add("a.log", text(rain))
	s.Start()
	s.delivered(1)
	whole := zipped(t, "whole\n")
	s.add("a.log.1.zip", whole[:len(whole)-30])
	s.expectIDs(rain)
	if st := fmt.Sprint(s.Status()); strings.Contains(st, "a.log.1.zip") {
		t.Fatalf("a half-written archive raised an alarm: %s", st)
	}
	s.add("a.log.1.zip", whole[len(whole)-30:])
	s.expectIDs(rain, "whole")
	s.add("a.log.2.zip", zipped(t, "one\n", "two\n"))
	s.waitForAlarm("it holds 2 files")
	s.expectIDs(rain, "whole")
}
