package plugins

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"stationgate/gateway/e2e/rig"
)

var buildCapable = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "sg-capable")
	if err != nil {
		return "", err
	}
	rig.AtExit(func() { os.RemoveAll(dir) })
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./testdata/capable").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return filepath.Join(dir, "capable"), nil
})

// capable returns the start of the section of a sink or an input named "mine".
func capable(t *testing.T, role string) string {
	t.Helper()
	path, err := buildCapable()
	rig.Must(t, err)
	return fmt.Sprintf("\n[%s.mine]\ntype = 'plugin'\ncommand = [%q, %[1]q]\n", role, path)
}

func content(d *rig.Daemon, name string) string {
	text, _ := os.ReadFile(d.Path(name)) // a file that is not there yet is empty
	return string(text)
}

func TestPluginHasSeveralEndpoints(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, capable(t, "sink")+`balance = "round-robin"
		settings = { OUT = "unused.jsonl" }
		endpoints = [{ out = "a.jsonl" }, { out = "missing/b.jsonl" }, { out = "c.jsonl" }]`)
	if r := d.Run("check", "--live"); r.Code != 1 || !strings.Contains(r.Stderr, "endpoint 2: ") || !strings.Contains(r.Stdout, "endpoint 3: ") {
		t.Errorf("%+v", r)
	}
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("a.jsonl"), &ledger)
	rig.TrackLines(t, d.Path("c.jsonl"), &ledger)
	d.Start().WaitStatus("two of three endpoints", func(s rig.Status) bool {
		ends := s.Sink("mine").Endpoints
		return len(ends) == 3 && ends[0].Up && ends[2].Up && s.Alarmed("endpoint 2")
	})
	for i := range 4 {
		submit(d, &ledger, fmt.Append(nil, "bulletin ", i))
		d.WaitStatus("its delivery", rig.Status.Drained)
	}
	if ledger.Settle(t); content(d, "a.jsonl") == "" || content(d, "c.jsonl") == "" {
		t.Error("an endpoint got nothing")
	}
}

func TestOnlyAPluginThatKnowsOfCompressionGetsIt(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, capable(t, "sink")+"compress = true\nsettings = { out = 'mine.jsonl' }"+rig.RogueSink(t, "unaware", "good")+"compress = true\n")
	if r := d.Run("check", "--live"); r.Code != 1 || !strings.Contains(r.Stderr, "sink.unaware.compress: this plugin cannot mark") || !strings.Contains(r.Stdout, "ok     sink mine") {
		t.Errorf("%+v", r)
	}
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("mine.jsonl"), &ledger)
	submit(d.Start(), &ledger, []byte("hello"))
	ledger.Settle(t)
	d.WaitStatus("the reason", func(s rig.Status) bool { return s.Alarmed("cannot mark a body") && s.Sink("unaware").Backlog == 1 })
	if !strings.Contains(content(d, "mine.jsonl"), "unpacked") || content(d, "unaware.jsonl") != "" {
		t.Errorf("one stored %q, and the other %q", content(d, "mine.jsonl"), content(d, "unaware.jsonl"))
	}
}

func TestNothingInAPluginsQueueOvertakesARefusal(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, capable(t, "sink")+"settings = { out = 'mine.jsonl', refuse = 'second' }\n")
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("mine.jsonl"), &ledger)
	d.Start().WaitUp()
	submit(d, &ledger, []byte("first"), []byte("second"), []byte("third"), []byte("fourth"))
	ledger.Settle(t)
	if stored := content(d, "mine.jsonl"); strings.Index(stored, "third") < strings.Index(stored, "second") || !strings.Contains(d.Log(), "busy") {
		t.Errorf("it stored:\n%s", stored)
	}
}

const outbox = "[sink.out]\ntype = 'file'\ndir = 'out'\n"

func TestPluginsAlarmCanBeCritical(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, outbox+capable(t, "input")).Start().WaitUp()
	for i, step := range [][2]string{{"warn", "dirty"}, {"stall", "dead"}} {
		d.MustRun("command", step[0])
		d.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed(step[1]) })
		if r := d.Run("status"); r.Code != i+1 {
			t.Errorf("%+v", r)
		}
	}
}

func TestPluginSaysWhichLinesOnlyRead(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, outbox+capable(t, "input")+"allow = ['CLOCK', 'set']\n"+
		fmt.Sprintf("[input.silent]\ntype = 'plugin'\ncommand = [%q, 'input']\nallow = ['DATETIME']\n", rig.Rogue(t))).Start().WaitUp()
	for input, lines := range map[string]map[string]bool{
		"mine":   {"GET wind": true, "get wind;erase": false, "forget wind": false, "READDATA": false, "SET a 1": true, "@sync-clock": true},
		"silent": {"READDATA,160": true, "QZ": true, "QZ,YTMP,000": false, "GET wind": false, "@sync-clock": true},
	} {
		for line, runs := range lines {
			if r := d.Run("command", "--input", input, line); (r.Code == 0) != runs || !runs && !strings.Contains(r.Stderr, "refused: it is not a reading command") {
				t.Errorf("%s to %s: %+v", line, input, r)
			}
		}
	}
}
