//go:build root

package files

import (
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stationgate/gateway/e2e/rig"
)

func mount(t *testing.T, dir, kind, options string) (unmount func()) {
	t.Helper()
	rig.Must(t, unix.Mount("stationgate-test", dir, kind, 0, options))
	unmount = func() { _ = unix.Unmount(dir, unix.MNT_DETACH) } // the test may have done it already
	t.Cleanup(unmount)
	return unmount
}

// hang mounts a file system whose server never answers, until it is released.
func hang(t *testing.T, dir string) (release func()) {
	t.Helper()
	server, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	rig.Must(t, err)
	unmount := mount(t, dir, "fuse", fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server.Fd()))
	release = func() {
		_ = server.Close() // likewise
		unmount()
	}
	t.Cleanup(release)
	return release
}

func TestAHungShareBlocksNothingElse(t *testing.T) {
	t.Parallel()
	settings := "rescan = \"200ms\"\n[input.share]\ntype = \"files\"\ndir = \"share\"\nrescan = \"200ms\"\n"
	s := newStation(t, settings)
	s.WriteFile("share/a", []byte("a"+ending))
	s.Start()
	s.delivered(1)

	release := hang(t, s.Path("share"))
	s.add("b", "b"+ending)
	s.delivered(2)
	s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("does not answer") })
	s.Stop()
	s.Start()
	s.add("c", "c"+ending)
	s.delivered(3)

	release()
	s.WriteFile("share/d", []byte("d"+ending))
	s.expect("a"+ending, "b"+ending, "c"+ending, "d"+ending)
	s.WaitStatus("the alarms to clear", func(st rig.Status) bool { return len(st.Alarms) == 0 })
}

func TestAShareMayBeMountedLateAndComeAndGo(t *testing.T) {
	t.Parallel()
	s := newStation(t, "rescan = \"50ms\"\nformat = \"lines\"")
	server := s.Mkdir("server")
	mount(t, server, "tmpfs", "")
	attach := func() {
		rig.Must(t, unix.Mount(server, s.in(""), "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(s.in(""), unix.MNT_DETACH) }) // it may be gone already
	}
	s.Start().WaitUp()
	s.add("../server/log", "1\n")
	attach()
	s.delivered(1)

	rig.Must(t, unix.Unmount(s.in(""), unix.MNT_DETACH))
	s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("is empty") })
	time.Sleep(2 * time.Second) // enough sweeps to forget a deleted file
	s.add("../server/log", "2\n")
	attach()
	s.expect("1", "2")
}

func TestIgnoreOlderAppliesToAShareThatIsMountedLateAndOnlyOnce(t *testing.T) {
	t.Parallel()
	s := newStation(t, lastWeek)
	server := s.Mkdir("server")
	mount(t, server, "tmpfs", "")
	attach := func() {
		rig.Must(t, unix.Mount(server, s.in(""), "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(s.in(""), unix.MNT_DETACH) }) // it may be gone already
	}
	s.add("../server/archive", "archive"+ending)
	s.setMtime("../server/archive", longAgo)
	s.add("../server/recent", "recent"+ending)
	s.Start().WaitUp()
	time.Sleep(lull)
	attach()
	s.delivered(1)

	rig.Must(t, unix.Unmount(s.in(""), unix.MNT_DETACH))
	s.WaitStatus("an alarm", func(st rig.Status) bool { return st.Alarmed("is empty") })
	s.add("../server/new", "new"+ending)
	s.setMtime("../server/new", longAgo)
	attach()
	s.expectIDs("recent"+ending, "new"+ending)
}
