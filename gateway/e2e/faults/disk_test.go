//go:build servers && root

package faults

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"stationgate/gateway/e2e/rig"
)

// The disk is small enough that the run fills it many times over, so old segments are deleted throughout.
var _ = register("disk", func(w *world) part {
	disk := rig.NewDisk(w.t, 64<<20)
	cutPower := func() {
		w.kill()
		disk.CutPower()
	}
	dir := disk.Dir + "/spool"
	// inOutage leaves the spool with the only copy of what is accepted before, during and after a fault.
	inOutage := func(strike func()) func() {
		return func() {
			w.link.Set(rig.Conditions{Refuse: true})
			w.link.Reset()
			w.flow(200 * time.Millisecond)
			strike()
			w.link.Heal()
		}
	}
	return part{config: fmt.Sprintf("[spool]\ndir = %q\n", dir), faults: []fault{
		{name: "power cut", short: 3, full: 100, strike: func() {
			w.flow(150 * time.Millisecond)
			cutPower()
			w.daemon.Start()
		}},
		{name: "power cut in an outage", short: 3, full: 100, strike: func() {
			inOutage(cutPower)()
			w.daemon.Start()
		}},
		{name: "disk mounted late", short: 1, full: 20, strike: func() {
			// What waited on the absent disk would rightly arrive after newer bulletins, so none may wait.
			w.quiet.Store(true)
			time.Sleep(1500 * time.Millisecond)
			w.daemon.WaitStatus("the backlog to drain", rig.Status.Drained)
			w.daemon.Stop()
			disk.Unmount()
			w.daemon.Start()
			w.quiet.Store(false)
			inOutage(func() {
				disk.Mount()
				w.suffer(time.Second)
				awaitMove(w, dir)
			})()
		}},
		{name: "disk mounted over", short: 1, full: 20, strike: inOutage(func() {
			other := rig.NewDisk(w.t, 64<<20)
			other.Unmount()
			other.Dir = disk.Dir
			other.Mount()
			w.suffer(time.Second)
			awaitMove(w, dir)
			other.Unmount()
			awaitMove(w, dir)
		})},
		{name: "disk read-only", short: 1, full: 20, strike: inOutage(func() {
			w.kill()
			disk.Remount("ro")
			w.daemon.Launch()
			awaitAlarm(w, "read-only")
			w.flow(500 * time.Millisecond)
			disk.Remount("rw")
			awaitMove(w, dir)
		})},
		{name: "disk dropped and brought back", short: 1, full: 20, strike: inOutage(func() {
			// The daemon is frozen while the folder beneath shows, or newer bulletins would rightly pass those on the disk.
			disk.Fail()
			awaitAlarm(w, "input/output error")
			freeze(w)
			disk.Unmount()
			disk.Replug()
			w.daemon.Signal(syscall.SIGCONT)
			awaitMove(w, dir)
		})},
		{name: "disk full", short: 1, full: 20, strike: func() {
			disk.Fill()
			w.suffer(time.Second)
			disk.Free()
		}},
	}}
})

func awaitAlarm(w *world, text string) {
	w.t.Helper()
	rig.Eventually(w.t, "the alarm "+text, func() bool {
		s, err := w.daemon.TryStatus()
		return err == nil && s.Alarmed(text)
	})
}

// freeze returns once every thread of the daemon has stopped, which on a busy machine is well after the signal.
func freeze(w *world) {
	w.t.Helper()
	w.daemon.Signal(syscall.SIGSTOP)
	rig.Eventually(w.t, "the daemon to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", w.daemon.Pid())) // the pattern is valid
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !bytes.Contains(status, []byte("State:\tT"))
		})
	})
}

// awaitMove waits until the daemon runs on the disk that is now at dir, and has let go of any other.
// Its socket alone does not show that, since the socket can get there before the backlog.
func awaitMove(w *world, dir string) {
	w.t.Helper()
	rig.Eventually(w.t, "the daemon to follow the disk", func() bool {
		visible, err := os.Stat(dir + "/state.db")
		open := openStates(w.daemon.Pid())
		conn, dialErr := net.Dial("unix", w.daemon.Socket)
		return dialErr == nil && conn.Close() == nil && err == nil && len(open) == 1 && os.SameFile(open[0], visible)
	})
}

// openStates returns the state.db of each spool that a process has open.
func openStates(pid int) (states []os.FileInfo) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
	for _, fd := range descriptors {
		path, _ := os.Readlink(fd) // it may have been closed meanwhile
		info, err := os.Stat(fd)
		if err == nil && filepath.Base(path) == "state.db" && !slices.ContainsFunc(states, func(s os.FileInfo) bool { return os.SameFile(s, info) }) {
			states = append(states, info)
		}
	}
	return states
}
