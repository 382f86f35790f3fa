//go:build servers

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"stationgate/gateway/e2e/rig"
)

var _ = register("plugin", func(w *world) part {
	ledger := w.newLedger("mine")
	rig.TrackLines(w.t, w.daemon.Path("mine.jsonl"), ledger)
	recovers := func() {
		before := ledger.Tally().Arrived
		rig.Eventually(w.t, "the plugin to deliver again", func() bool { return ledger.Tally().Arrived > before })
	}
	signal := func(sig syscall.Signal) func() {
		return func() {
			recovers()
			for _, pid := range w.daemon.Children() {
				_ = syscall.Kill(pid, sig) // it may have ended already
			}
			w.suffer(100 * time.Millisecond)
			recovers()
		}
	}
	misbehave := func(mode string) func() {
		return func() {
			w.daemon.WriteFile("mode", []byte(mode))
			w.suffer(200 * time.Millisecond)
			rig.Must(w.t, os.Remove(w.daemon.Path("mode")))
			recovers()
		}
	}
	return part{
		config: rig.RogueSink(w.t, "mine", "fork") + "retry = \"200ms\"\ntimeout = \"2s\"\n",
		faults: []fault{
			{name: "plugin killed", short: 3, full: 60, strike: signal(syscall.SIGKILL)},
			{name: "plugin frozen", full: 4, strike: signal(syscall.SIGSTOP)},
			{name: "plugin panics", short: 1, full: 20, strike: misbehave("crash")},
			{name: "plugin hangs", full: 4, strike: misbehave("hang")},
			{name: "plugin answers nonsense", short: 1, full: 20, strike: misbehave("overconfirm")},
		},
		finish: func() {
			rig.Eventually(w.t, "all but the running plugin and its child to be dead", func() bool { return bystanders(w) == 2 })
		},
	}
})

// bystanders counts the processes beside the daemon that work in its folder, as plugins and their children do.
// Their recorded ids would not do: in a long run those are given out again, to threads too.
func bystanders(w *world) (n int) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd") // the pattern is valid
	for _, link := range links {
		if dir, _ := os.Readlink(link); dir == w.daemon.Dir && link != fmt.Sprintf("/proc/%d/cwd", w.daemon.Pid()) {
			n++
		}
	}
	return n
}

var _ = register("reload", func(w *world) part {
	changes := 0
	// This restarts the AMQP sink, the plugin, and any other sink that retries as they do.
	change := func() {
		changes++
		w.daemon.WriteConfig(strings.ReplaceAll(w.config, `retry = "200ms"`, fmt.Sprintf(`retry = "%dms"`, 200+changes%50)))
	}
	return part{faults: []fault{
		{name: "reload of the sinks", short: 3, full: 60, strike: func() {
			change()
			w.daemon.MustRun("reload")
		}},
		{name: "kill -9 in a reload", short: 2, full: 40, strike: func() {
			change()
			w.daemon.Signal(syscall.SIGHUP)
			w.flow(20 * time.Millisecond)
			w.crash()
		}},
		{name: "reload of a bad config", short: 1, full: 20, strike: func() {
			w.daemon.WriteConfig(w.config + "\nnonsense = 1\n")
			if r := w.daemon.Run("reload"); r.Code == 0 {
				w.t.Errorf("a bad config was taken: %+v", r)
			}
			w.flow(50 * time.Millisecond)
			change()
			w.daemon.MustRun("reload")
		}},
	}}
})
