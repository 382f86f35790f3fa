package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
)

func TestMain(m *testing.M) { rig.MainWide(m) }

const setClock = "DATETIME,2027-01-01,13:30:00"

// station is a gateway with a simulated device, whose clock it may set.
type station struct {
	*rig.Daemon
	t      *testing.T
	id     string
	device *simulator.Line
}

// newStation starts the device, but not the gateway. Unless polling is given as settings of the
// input, the gateway writes nothing but commands.
func newStation(t *testing.T, id, config string, polling ...string) *station {
	t.Helper()
	if polling == nil {
		polling = []string{`poll = "0"`}
	}
	s := &station{t: t, id: id, device: simulator.NewLine(simulator.Options{Station: simulator.Station{ID: id}})}
	s.Daemon = rig.NewDaemon(t, config+`
		[input.aws]
		type = "serial"
		device = "tty"
		dialect = "plain"
		allow = ["DATETIME"]
		backfill = "0"
		`+strings.Join(polling, "\n"))
	ctx, unplug := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := s.device.ServePty(ctx, s.Path("tty")); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { unplug(); serving.Wait() })
	rig.Eventually(t, "the device", func() bool { _, err := os.Stat(s.Path("tty")); return err == nil })
	return s
}

// edit replaces text in the config.
func (s *station) edit(text, with string) {
	s.t.Helper()
	config, err := os.ReadFile(s.Config)
	rig.Must(s.t, err)
	s.WriteConfig(strings.Replace(string(config), text, with, 1))
}

// wrote checks all that has reached the device.
func (s *station) wrote(want ...string) {
	s.t.Helper()
	if got := s.device.Commands(); !slices.Equal(got, want) {
		s.t.Errorf("the device was sent %q; want %q", got, want)
	}
}

// result is a result's envelope.
type result struct{ UUID, DataID, TaskState, Type, IIIII, Body string }

func (r result) is(t *testing.T, state, text string) {
	t.Helper()
	if r.TaskState != state || !strings.Contains(r.Body, text) || r.Type != "CTL_RESULT" {
		t.Errorf("got %+v; want %s with %q", r, state, text)
	}
}

// results gathers what a sink delivers. A repeat of one result counts once.
type results struct {
	mu  sync.Mutex
	all []result
}

func (rs *results) add(r result) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if !slices.Contains(rs.all, r) {
		rs.all = append(rs.all, r)
	}
}

func (rs *results) matching(id string) []result {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(rs.all), func(r result) bool { return r.DataID != id })
}

// of waits for a command's result, and fails if there are two.
func (rs *results) of(t *testing.T, id string) result {
	t.Helper()
	rig.Eventually(t, "the result of "+id, func() bool { return len(rs.matching(id)) > 0 })
	found := rs.matching(id)
	if len(found) > 1 {
		t.Errorf("one command has the results %+v", found)
	}
	return found[0]
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.000") }

const folderSink = `
	[sink.outbox]
	type = "file"
	dir = "outbox"
	format = "jsonl"
	command_dir = "drop"
	match = ["surface-*"]
	commands = true
`

// drop leaves a command in the folder, and waits for its result to be written.
func (s *station) drop(id, text string) (found result) {
	s.t.Helper()
	s.WriteFile("drop/"+id, fmt.Appendf(nil, "UUID: %s\r\n%s\r\n", id, text))
	rig.Eventually(s.t, "the result of "+id, func() bool {
		files, _ := filepath.Glob(s.Path("outbox/*.jsonl*"))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			for line := range strings.Lines(string(text)) {
				if json.Unmarshal([]byte(line), &found) == nil && found.DataID == id {
					return true
				}
			}
		}
		return false
	})
	return found
}

func TestACommandInAFolderIsAnsweredThereWhateverTheFilter(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink)
	s.Start()
	s.drop("read", "QZ").is(t, "done", "<57494>")
	s.drop("set", "Sender: ann\r\n"+setClock).is(t, "done", "<T>")
	s.drop("two", setClock+"\r\nRESTORE").is(t, "refused", "line break")
	s.drop("unknown", "READDATA,999").is(t, "failed", "")
	s.wrote("QZ", setClock, "READDATA,999")

	running := s.MustRun("list", "--commands")
	s.Stop()
	for _, list := range []string{running, s.MustRun("list", "--commands")} {
		for _, want := range []string{"ann", setClock, "done", "refused"} {
			if !strings.Contains(list, want) {
				t.Errorf("no %q in\n%s", want, list)
			}
		}
	}
}

func TestALocalCommandGoesByTheSameRules(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink)
	s.Start()
	if out := s.MustRun("command", "QZ"); !strings.Contains(out, "<57494>") {
		t.Errorf("QZ gave %q", out)
	}
	if r := s.Run("command", "RESTORE"); r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, "allow") {
		t.Errorf("RESTORE gave %+v", r)
	}
	s.wrote("QZ")
}

func TestTheGatewaysVerbs(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink)
	s.device.SetFaults(simulator.Faults{ClockError: time.Hour})
	s.Start()
	s.drop("ping", "@ping").is(t, "done", "pong")
	s.drop("status", "@status").is(t, "done", `"station":"57494"`)
	s.drop("clock", "@sync-clock").is(t, "done", "<T>")
	if off := time.Until(s.device.Now()).Abs(); off > time.Minute {
		t.Errorf("the device's clock is still %v off", off)
	}

	s.drop("read", "READDATA").is(t, "done", "BG,57494")
	s.WaitStatus("the frame to leave", func(st rig.Status) bool { return st.Input("aws").Accepted == 1 && st.Drained() })
	now := time.Now()
	s.drop("resend", fmt.Sprint("@resend ", stamp(now.Add(-time.Hour)), " ", stamp(now.Add(time.Hour)), " surface-*")).is(t, "done", "again: 1")
}

func TestBackfillOnRequestFetchesHistory(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink)
	s.edit(`backfill = "0"`, "")
	s.Start()
	s.drop("read", "READDATA").is(t, "done", "BG,57494")
	s.WaitStatus("the frame", func(st rig.Status) bool { return st.Input("aws").Accepted > 0 })
	from := time.Now().Add(-3 * time.Hour).Truncate(time.Minute)
	s.drop("fill", fmt.Sprint("@backfill ", stamp(from), " ", stamp(from.Add(9*time.Minute)), " surface-minute")).is(t, "done", "fetched: 10")
	s.WaitStatus("the ten minutes", func(st rig.Status) bool { return st.Input("aws").Accepted >= 11 })
}

func TestASilentDeviceFailsTheCommandAndPollingGoesOn(t *testing.T) {
	t.Parallel()
	s := newStation(t, rig.Station, folderSink, `poll = "1s"`, `poll_delay = "0"`, `reply_timeout = "300ms"`)
	s.device.SetFaults(simulator.Faults{Mute: true})
	s.Start()
	s.drop("read", "QZ").is(t, "failed", "did not answer")
	s.device.SetFaults(simulator.Faults{})
	s.WaitStatus("a poll to be answered", func(st rig.Status) bool { return st.Input("aws").Accepted > 0 })
	if sent := s.device.Commands(); strings.Count(strings.Join(sent, " "), "QZ") != 1 {
		t.Errorf("the device was sent %q", sent)
	}
}
