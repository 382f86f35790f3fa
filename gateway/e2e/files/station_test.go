package files

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

// station is a daemon that watches the folder "in", and writes JSON lines to "out".
type station struct {
	*rig.Daemon
	t testing.TB
}

const (
	outSink = "[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n"
	watched = "[input.folder]\ntype = \"files\"\ndir = \"in\"\n"
	ending  = "=\r\nNNNN\r\n"
	toa5    = "format = \"toa5\"\ntimezone = \"UTC\"\n"
	header  = `"TOA5","Hill","CR1000","1","OS","CPU:hill.CR1","7","Minute"` + "\r\n" +
		`"TIMESTAMP","RECORD","AirT"` + "\r\n" + `"TS","RN","Deg C"` + "\r\n" + `"","","Avg"` + "\r\n"
)

func newStation(t testing.TB, settings string) station {
	t.Helper()
	d := rig.NewDaemon(t, outSink+watched+settings)
	d.Mkdir("in")
	return station{d, t}
}

// row returns a table's row for n minutes after rig.FirstFrame.
func row(n int) string {
	return fmt.Sprintf("%q,%d,14.25\r\n", rig.FirstFrame.Add(time.Duration(n)*time.Minute).Format(time.DateTime), n)
}

func (s station) in(name string) string { return s.Path(filepath.Join("in", name)) }

// add opens a file, appends to it and closes it, as a logger's software does.
func (s station) add(name, text string) {
	s.t.Helper()
	f, err := os.OpenFile(s.in(name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	rig.Must(s.t, err)
	_, err = f.WriteString(text)
	rig.Must(s.t, err)
	rig.Must(s.t, f.Close())
}

func parseLines(t testing.TB, text []byte) (envelopes []plugins.Envelope) {
	t.Helper()
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		var e plugins.Envelope
		rig.Must(t, json.Unmarshal(line, &e))
		envelopes = append(envelopes, e)
	}
	return envelopes
}

// delivered waits until n bulletins have arrived and no more are owed, and returns all that have.
func (s station) delivered(n int) (envelopes []plugins.Envelope) {
	s.t.Helper()
	s.WaitStatus(fmt.Sprint(n, " bulletins to arrive"), func(st rig.Status) bool {
		return st.Spool.Stored-st.Spool.Held >= int64(n) && st.Drained()
	})
	names, err := filepath.Glob(s.Path("out/*.jsonl"))
	rig.Must(s.t, err)
	for _, name := range names {
		text, err := os.ReadFile(name)
		rig.Must(s.t, err)
		envelopes = append(envelopes, parseLines(s.t, text)...)
	}
	return envelopes
}

// expect checks that just these bodies arrived, in this order, and that nothing was read twice.
func (s station) expect(want ...string) {
	s.t.Helper()
	var got []string
	for _, e := range s.delivered(len(want)) {
		got = append(got, string(e.Body))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("arrived: %q\nwant: %q", got, want)
	}
	if repeats := s.Status().Input("folder").Repeats; repeats > 0 {
		s.t.Fatalf("%d bulletins were read again", repeats)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}
