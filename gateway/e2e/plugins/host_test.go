package plugins

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

var full = flag.Bool("full", false, "crash the plugin 500 times, not 60")

func TestMain(m *testing.M) { rig.MainWide(m) }

// submit hands in a bulletin that the ledger expects.
func submit(d *rig.Daemon, ledger *rig.Ledger, bodies ...[]byte) {
	args := []string{"submit"}
	for i, body := range bodies {
		ledger.Expect("", body)
		args = append(args, d.WriteFile(fmt.Sprint("bulletin", i, ".bin"), body))
	}
	d.MustRun(args...)
}

func wantAllDead(t *testing.T, pids []int) {
	t.Helper()
	rig.Eventually(t, "every plugin and child to die", func() bool { return !slices.ContainsFunc(pids, rig.Alive) })
}

func TestPluginThatKeepsFailingCostsNothing(t *testing.T) {
	t.Parallel()
	addr := rig.Loopback(rig.FreePort())
	d := rig.NewDaemon(t, fmt.Sprintf("[admin]\nlisten = %q\n", addr)+rig.RogueSink(t, "mine", "fork")+"retry = \"100ms\"\n")
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("mine.jsonl"), &ledger)
	submit(d.Start().WaitUp(), &ledger, []byte("before"))
	ledger.Settle(t)
	before := rig.FootprintAt(t, addr)

	runs := map[bool]int{false: 60, true: 500}[*full]
	modes := []string{"crash", "overconfirm"}
	for i, mode := range modes {
		d.WriteFile("mode", []byte(mode))
		submit(d, &ledger, []byte("during "+mode))
		for run := i * runs / len(modes); run < (i+1)*runs/len(modes); run++ {
			rig.Eventually(t, "another start", func() bool { return len(d.RoguePids()) > 2*(run+1) })
		}
	}
	if s := d.Status(); s.Sink("mine").Backlog != 2 {
		t.Errorf("two bulletins should be owed:\n%s", s.JSON)
	}
	rig.Must(t, os.Remove(d.Path("mode")))
	ledger.Settle(t)
	d.WaitStatus("recovery", func(s rig.Status) bool { return s.Healthy && s.Drained() })
	rig.WaitFootprint(t, addr, before)
	if lines := strings.Count(d.Log(), "\n"); lines > 300 {
		t.Errorf("%d failures filled %d lines of the log", runs, lines)
	}

	d.Kill()
	wantAllDead(t, d.RoguePids())
}

func TestRestartsBackOff(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, rig.RogueSink(t, "mine", "exit"))
	start := time.Now()
	d.Start().WaitStatus("the reason", func(s rig.Status) bool { return s.Alarmed("no licence found") })
	rig.Eventually(t, "six starts", func() bool { return len(d.RoguePids()) >= 6 })
	// A busy machine can only make it longer.
	if took := time.Since(start); took < time.Second {
		t.Errorf("six starts took only %v", took)
	}
}

func TestStuckPluginIsReplacedAndHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	const hasty = "timeout = \"2s\"\nretry = \"100ms\"\n"
	d := rig.NewDaemon(t, rig.RogueSink(t, "mine", "good")+hasty+rig.RogueSink(t, "mute", "mute")+hasty)
	var ledger rig.Ledger
	rig.TrackLines(t, d.Path("mine.jsonl"), &ledger)
	d.Start().WaitUp("mine")
	for _, pid := range d.Children() {
		_ = syscall.Kill(pid, syscall.SIGSTOP) // the mute one may just have been replaced
	}
	submit(d, &ledger, []byte("to a frozen plugin"))
	ledger.Settle(t)

	d.WriteFile("mode", []byte("hang"))
	submit(d, &ledger, []byte("to a hung plugin"))
	d.WaitStatus("both alarms", func(s rig.Status) bool { return s.Alarmed("sink mine") && s.Alarmed("did not start in time") })
	d.Stop()
	wantAllDead(t, d.RoguePids())

	rig.Must(t, os.Remove(d.Path("mode")))
	d.Start()
	ledger.Settle(t)
}

func TestNoisyPluginsCarryTheLargestBulletin(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, rig.RogueSink(t, "garble", "garble")+rig.RogueSink(t, "flood", "flood"))
	var garbled, flooded rig.Ledger
	rig.TrackLines(t, d.Path("garble.jsonl"), &garbled)
	rig.TrackLines(t, d.Path("flood.jsonl"), &flooded)
	body := bytes.Repeat([]byte{0xff, 0, 1, 2}, 2<<20)
	flooded.Expect("", body)
	submit(d.Start().WaitUp(), &garbled, body)
	garbled.Settle(t)
	flooded.Settle(t)
	d.Stop()
	if log := d.Log(); len(log) > 64<<10 || strings.Contains(log, "\x1b") {
		t.Errorf("the log has %d bytes, or an escape", len(log))
	}
}

func TestCommandPassesFromOnePluginToAnother(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, fmt.Sprintf("[input.mine]\ntype = \"plugin\"\ncommand = [%q, \"input\"]\nallow = [\"PING\"]\n", rig.Rogue(t))+
		rig.RogueSink(t, "centre", "commands")+"commands = true\n")
	d.Start().WaitUp().WriteFile("command", []byte("PING"))
	rig.Eventually(t, "the result", func() bool {
		out, _ := os.ReadFile(d.Path("centre.jsonl"))
		return bytes.Contains(out, []byte("echo PING"))
	})
}

func TestInputPluginResumesAfterEveryKill(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, fmt.Sprintf("[input.mine]\ntype = \"plugin\"\ncommand = [%q, \"input\"]\n", rig.Rogue(t))+
		"[sink.out]\ntype = \"file\"\ndir = \"out\"\nformat = \"jsonl\"\n")
	var ledger rig.Ledger
	rig.TrackLines(t, d.Mkdir("out")+"/out.jsonl", &ledger)
	d.Start()
	var lines []byte
	for i := range 5 {
		line := fmt.Appendf(nil, "reading %d\n", i)
		ledger.Expect("in", line)
		lines = append(lines, line...)
		d.WriteFile("in", lines)
		ledger.Settle(t)
		for _, pid := range d.Children() {
			rig.Must(t, syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	if tally := ledger.Settle(t); tally.Repeats > 0 {
		t.Errorf("%+v", tally)
	}
}

func TestPluginGetsOnlyItsOwnSettingsAndEnvironment(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, fmt.Sprintf("[sink.mine]\ntype = \"plugin\"\ncommand = [%q, \"tell\"]\n", rig.Rogue(t))+
		"env = { TZ = \"Asia/Shanghai\" }\n[sink.mine.settings]\ncount = 7\npause = \"1d\"\n")
	d.Env = []string{"DAEMON_TOKEN=private"}
	told, err := os.ReadFile(d.Start().WaitUp().Path("told"))
	rig.Must(t, err)
	if text := string(told); !strings.HasPrefix(text, "mine {57494 BCWH N []}  7 24h") || !strings.Contains(text, "\nTZ=Asia/Shanghai\n") || strings.Contains(text, "private") {
		t.Errorf("the plugin was told:\n%s", text)
	}
}

func TestUnsafeProgramIsRefusedByCheckAndByTheDaemon(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, "[sink.mine]\ntype = \"plugin\"\ncommand = [\"./plugin\"]\n"+
		rig.RogueSink(t, "pinned", "good")+"sha256 = \""+strings.Repeat("0", 64)+"\"\n")
	rig.Must(t, os.Chmod(d.WriteFile("plugin", []byte("#!/bin/sh\necho $$ >> pids\n")), 0o777))
	r := d.Run("check")
	d.Start()
	for _, words := range []string{"chmod go-w", "not the pinned one"} {
		if r.Code == 0 || !strings.Contains(r.Stdout+r.Stderr, words) {
			t.Errorf("check does not say %q: %+v", words, r)
		}
		d.WaitStatus(words, func(s rig.Status) bool { return s.Alarmed(words) })
	}
	if pids := d.RoguePids(); len(pids) > 0 {
		t.Errorf("they ran, as %v", pids)
	}
}

func TestPluginTestSaysWhatWasBroken(t *testing.T) {
	t.Parallel()
	for words, args := range map[string][]string{
		"kept every promise":                              {"good", "--settings", `{ out = "out" }`, "--read-back", "cat out; : > out"},
		"ok    goes on from its position":                 {"input", "--input", "--resumes", "--feed", "date +%s%N | tee -a in"},
		"it answered for a bulletin that it was not sent": {"overconfirm"},
		"the plugin ignored cancellation":                 {"unstoppable"},
		`speaks protocol version "2"`:                     {"version"},
		"panic: out of cheese":                            {"crash"},
		"outt: the plugin has no such setting":            {"tell", "--settings", `{ outt = "out" }`},
	} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			d := rig.NewDaemon(t, "")
			r := d.Run(slices.Concat([]string{"plugin", "test"}, args[1:], []string{"--", rig.Rogue(t), args[0]})...)
			if passes := args[0] == "good" || args[0] == "input"; passes != (r.Code == 0) || !strings.Contains(r.Stdout, words) {
				t.Errorf("want %q; got status %d and\n%s%s", words, r.Code, r.Stdout, r.Stderr)
			}
			wantAllDead(t, d.RoguePids())
		})
	}
}
