package sinks

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

const (
	after        = 3 * time.Second
	fallbackSink = "[sink.outbox]\ntype = \"file\"\ndir = \"outbox\"\nfallback_for = \"primary\"\nafter = \"3s\"\nretry = \"200ms\"\n"
)

func (s *station) outbox() []string {
	paths, _ := filepath.Glob(s.Path("outbox/[^.]*")) // the pattern is valid
	return paths
}

func (s *station) waitOutbox(n int) []string {
	s.t.Helper()
	rig.Eventually(s.t, "files in the outbox", func() bool { return len(s.outbox()) >= n })
	return s.outbox()
}

// checkFallback takes a station whose primary is up and reports to the ledger.
func checkFallback(t *testing.T, s *station, ledger *rig.Ledger, stop, restore func()) {
	s.WaitUp()
	s.expect(ledger, "minutes", minutes(0, 5)...)
	s.drain()
	stop()
	start, owed := time.Now(), minutes(5, 10)
	s.expect(ledger, "minutes", owed...)
	s.waitOutbox(1)
	if waited := time.Since(start); waited < after {
		t.Errorf("a file appeared after %v", waited)
	}
	for _, path := range s.waitOutbox(len(owed)) {
		if body, _ := os.ReadFile(path); !slices.ContainsFunc(owed, func(frame []byte) bool { return string(frame) == string(body) }) {
			t.Fatalf("%s holds %.60q", path, body)
		}
	}
	if owes := s.Status().Sink("primary").Backlog; owes != 10 {
		t.Errorf("the primary is owed %d", owes)
	}

	restore()
	ledger.Settle(t)
	s.expect(ledger, "minutes", minutes(15, 5)...)
	ledger.Settle(t)
	time.Sleep(after + time.Second) // in which no file may appear
	if s.drain(); len(s.outbox()) != len(owed) {
		t.Errorf("the outbox holds %d files, want %d", len(s.outbox()), len(owed))
	}
}

func TestFallbackGetsOnlyWhatThePrimaryLeftWaiting(t *testing.T) {
	t.Parallel()
	var ledger rig.Ledger
	r := newReceiver(t, &ledger, nil)
	checkFallback(t, startStation(t, httpSink("primary", r)+fallbackSink), &ledger, func() { r.down() }, r.Heal)
}

func TestFallbackOutlastsACrashAndWritesEachOnce(t *testing.T) {
	t.Parallel()
	s := startStation(t, httpSink("primary", newReceiver(t, nil, nil).down())+fallbackSink)
	s.feed(minutes(0, 5)...)
	s.waitOutbox(5)
	s.feed(minutes(5, 5)...)
	s.crash()
	s.waitOutbox(10)
	st := s.WaitStatus("the outbox to be done", func(st rig.Status) bool { return st.Sink("outbox").Backlog == 0 })
	if len(s.outbox()) != 10 || st.Sink("primary").Backlog != 10 {
		t.Errorf("%d files, and the primary is owed %d", len(s.outbox()), st.Sink("primary").Backlog)
	}
}

func TestFallbackCanCountAsDelivery(t *testing.T) {
	t.Parallel()
	r := newReceiver(t, nil, nil).down()
	s := startStation(t, httpSink("primary", r)+fallbackSink+"counts_as_delivery = true\n")
	s.feed(minutes(0, 5)...)
	s.drain()
	r.Heal()
	s.WaitUp()
	s.feed(minutes(5, 1)...)
	if s.drain(); len(s.outbox()) != 5 || len(r.all()) != 1 {
		t.Errorf("%d files, and the primary got %d", len(s.outbox()), len(r.all()))
	}
}

func TestFullFolderRaisesAnAlarmAndGoesOnOnceCollected(t *testing.T) {
	t.Parallel()
	s := startStation(t, httpSink("primary", newReceiver(t, nil, nil).down())+fallbackSink+"quota = \"40KiB\"\n")
	s.feed(minutes(0, 15)...)
	if st := s.waitAlarm("quota"); st.Spool.Held > 0 || len(s.outbox()) != 10 {
		t.Errorf("%d are held, and there are %d files", st.Spool.Held, len(s.outbox()))
	}
	for _, path := range s.outbox() {
		rig.Must(t, os.Remove(path))
	}
	s.waitOutbox(5)
	s.WaitStatus("the alarm to clear", func(st rig.Status) bool { return !st.Alarmed("quota") })
}

func TestCommandSavedInTheDropFolderIsAnsweredInTheOutbox(t *testing.T) {
	t.Parallel()
	s := startStation(t, "[sink.outbox]\ntype = \"file\"\ndir = \"outbox\"\nformat = \"jsonl\"\ncommands = true\n")
	s.WriteFile("outbox/commands/ping.txt", []byte("\ufeff@ping"))
	rig.Eventually(t, "the result", func() bool {
		lines, _ := os.ReadFile(s.Path("outbox/outbox.jsonl")) // there is none at first
		return strings.Contains(string(lines), `"TaskState":"done"`)
	})
}
