//go:build root

package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/plugins"
)

// site is a daemon in an outage, whose spool is on a disk of its own.
type site struct {
	*rig.Daemon
	t      *testing.T
	disk   *rig.Disk
	dir    string
	config string
	next   int // the first minute that has not been handed in
}

func newSite(t *testing.T, size int64, mkfsFlags ...string) *site {
	t.Helper()
	t.Parallel()
	s := &site{t: t, disk: rig.NewDisk(t, size, mkfsFlags...)}
	s.dir = s.disk.Dir + "/spool"
	s.config = fmt.Sprintf("%s[spool]\ndir = %q\n", input, s.dir)
	s.Daemon = rig.NewDaemon(t, s.config+outage)
	s.Mkdir("in")
	return s
}

// offer puts frames in the watched folder, and returns a function that waits until the last one,
// which must be sound, is accepted, and then removes the file.
func (s *site) offer(frames []byte) (wait func()) {
	path := s.WriteFile(fmt.Sprintf("in/%07d.txt", s.next), frames)
	s.next += bytes.Count(frames, []byte("\n"))
	last := newYear.Add(time.Duration(s.next-1) * time.Minute).Format(time.RFC3339)
	return func() {
		s.t.Helper()
		rig.Eventually(s.t, path+" to be accepted", func() bool {
			lines := strings.Split(strings.TrimSpace(s.Run("export", "--from", last).Stdout), "\n")
			var e plugins.Envelope
			return e.UnmarshalJSON([]byte(lines[len(lines)-1])) == nil
		})
		rig.Must(s.t, os.Remove(path))
	}
}

func (s *site) accept(n int) *site {
	s.t.Helper()
	s.offer(minutes(s.next, s.next+n))()
	return s
}

func (s *site) start() *site {
	s.t.Helper()
	s.Start()
	return s
}

// await allows for the moments in which the daemon moves, and does not answer.
func (s *site) await(what string, done func(rig.Status) bool) (status rig.Status) {
	s.t.Helper()
	rig.Eventually(s.t, what, func() bool {
		var err error
		status, err = s.TryStatus()
		return err == nil && done(status)
	})
	return status
}

func (s *site) awaitAlarm(text string) rig.Status {
	s.t.Helper()
	return s.await("the alarm "+text, func(status rig.Status) bool { return status.Alarmed(text) })
}

// awaitAll waits until the daemon has all that was handed in, and the spool has no alarm.
func (s *site) awaitAll() {
	s.t.Helper()
	s.await("one backlog and no alarm", func(status rig.Status) bool {
		return status.Sink("out").Backlog == int64(s.next) && !status.Alarmed("spool ")
	})
}

// mustDeliver ends the outage, and requires every minute to arrive once and in order.
func (s *site) mustDeliver() {
	s.t.Helper()
	s.awaitAll()
	s.WriteConfig(s.config + mended)
	s.MustRun("reload")
	s.mustHave(minutes(0, s.next))
}

func (s *site) mustHave(want []byte) {
	s.t.Helper()
	var got []byte
	delivered(s.t, s.Daemon, func(e plugins.Envelope) { got = fmt.Appendf(got, "%s\n", e.Body) })
	if status := s.Status(); !bytes.Equal(got, want) || status.Alarmed("spool damaged") {
		s.t.Fatalf("%d frames arrived of %d, or in another order; %s", bytes.Count(got, []byte("\n")), bytes.Count(want, []byte("\n")), status.JSON)
	}
}

func TestADiskThatIsMountedLateGetsTheBacklogFromBeneathIt(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.Stop()
	s.disk.Unmount()
	s.start().accept(50).disk.Mount()
	s.accept(50).awaitAll()
	s.Kill()
	s.disk.Unmount()
	s.start().accept(50).awaitAlarm("not mounted at " + s.disk.Dir)
	s.disk.Mount()
	s.mustDeliver()
}

func TestABacklogBeneathTheDiskIsFetchedAtTheNextStart(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.Stop()
	s.disk.Unmount()
	s.start().accept(50).Kill()
	s.disk.Mount()
	s.start().accept(50).Kill()
	s.start().mustDeliver()
}

func TestADiskThatIsMountedOverAndUncoveredLosesNothing(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	other := rig.NewDisk(t, 32<<20)
	other.Unmount()
	other.Dir = s.disk.Dir
	other.Mount()
	s.accept(50).awaitAll()
	s.accept(50)
	other.Unmount()
	s.accept(50).mustDeliver()
}

func TestABacklogBeneathABlankDiskIsFoundAtTheStart(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.Kill()
	blank := rig.NewDisk(t, 32<<20)
	blank.Unmount()
	blank.Dir = s.disk.Dir
	blank.Mount()
	s.start().mustDeliver()
}

func TestPositionsMoveToAnEmptyDisk(t *testing.T) {
	s := newSite(t, 32<<20)
	s.disk.Unmount()
	s.offer(minutes(0, 50))
	s.start().awaitAll()
	s.disk.Mount()
	s.awaitAll()
	s.offer(minutes(50, 60))
	s.mustDeliver()
	if in := s.Status().Input("in"); in.Repeats > 0 {
		t.Fatalf("a file was read again: %+v", in)
	}
}

func TestTheBacklogLeavesADiskThatIsUnmounted(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.disk.Unmount()
	s.accept(50).awaitAlarm("not mounted")
	s.accept(50).disk.Mount()
	s.mustDeliver()
}

func TestTheDaemonStaysWhereItIsWhileThePathCannotBeUsed(t *testing.T) {
	s := newSite(t, 32<<20)
	s.disk.Unmount()
	rig.SetImmutable(t, s.disk.Dir, true)
	s.disk.Mount()
	s.start().accept(50).disk.Unmount()
	s.awaitAlarm("spool displaced")
	s.accept(50).disk.Mount()
	s.mustDeliver()
}

func TestCollectionGoesOnWhileAFailedDiskIsAway(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.disk.Fail()
	accepted := s.offer(minutes(50, 100))
	s.awaitAlarm("input/output error")
	s.disk.Unmount()
	accepted()
	s.awaitAlarm("not mounted")
	s.disk.Replug()
	s.mustDeliver()
}

func TestADiskThatTurnsReadOnlyUnderTheDaemon(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	rig.SetImmutable(t, s.dir, true)
	accepted := s.offer(minutes(50, 100))
	s.awaitAlarm("spool write")
	rig.SetImmutable(t, s.dir, false)
	accepted()
	s.mustDeliver()
}

func TestADiskThatFailsWithNoRoomLeftIsNotCalledFull(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.disk.Fill()
	s.disk.Fail()
	s.offer(minutes(50, 100))
	if status := s.awaitAlarm("input/output error"); status.Alarmed("spool is full") {
		t.Fatal(status.JSON)
	}
}

func TestAStartOnAReadOnlyDiskFindsNoDamage(t *testing.T) {
	s := newSite(t, 32<<20).start().accept(50)
	s.Stop()
	s.disk.Remount("ro")
	if r := s.Run("list"); r.Code != 0 || strings.Contains(r.Stderr, "damaged") {
		t.Fatalf("%+v", r)
	}
	accepted := s.offer(minutes(50, 100))
	s.Launch()
	if status := s.awaitAlarm("read-only"); status.Alarmed("damaged") || status.Sink("out").Backlog != 50 {
		t.Fatal(status.JSON)
	}
	s.disk.Remount("rw")
	accepted()
	s.mustDeliver()
}

func TestDeliveredSegmentsMakeWayWhenNoInodeIsLeft(t *testing.T) {
	s := newSite(t, 16<<20, "-N64")
	s.WriteConfig(s.config + mended)
	s.start().accept(2000).accept(2000).accept(2000).WaitStatus("the backlog to drain", rig.Status.Drained)
	for n, err := 0, error(nil); !errors.Is(err, syscall.ENOSPC); n++ {
		rig.Must(t, err)
		err = os.WriteFile(filepath.Join(s.disk.Dir, fmt.Sprint(n)), nil, 0o600)
	}
	for range 10 {
		s.accept(2000)
	}
	s.mustHave(minutes(0, s.next))
}

// offerMixed hands in n frames, of which the chosen ones sum wrongly, and returns the others.
func (s *site) offerMixed(n int, wrong func(minute int) bool) (sound []byte) {
	s.t.Helper()
	frames := slices.Collect(bytes.Lines(minutes(s.next, s.next+n)))
	for i, frame := range frames {
		if wrong(s.next+i) && i < n-1 {
			frame[bytes.LastIndex(frame, []byte(",ED"))-1] ^= 1
		} else {
			sound = append(sound, frame...)
		}
	}
	s.offer(slices.Concat(frames...))()
	return sound
}

func TestDamagedFramesNeverKeepSoundOnesOut(t *testing.T) {
	for name, c := range map[string]struct {
		sink  string
		wrong func(minute int) bool
	}{
		"one in three":              {mended, func(n int) bool { return n%3 == 0 }},
		"nearly all":                {mended, func(n int) bool { return n%100 != 0 }},
		"nearly all, and an outage": {outage, func(n int) bool { return n%100 != 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 8<<20)
			// No sink wants the other station's frames, so they are held though they are sound.
			filter := fmt.Sprintf("match = [\"station:%s\"]\n", rig.Station)
			s.WriteConfig(s.config + c.sink + filter)
			s.WriteFile("in/other.txt", fmt.Appendf(nil, "%s\n", rig.Frame("54511", 0)))
			s.start().awaitAlarm("spool held")
			var sound []byte
			for n := 0; n < 3; {
				if sound = append(sound, s.offerMixed(1000, c.wrong)...); s.Status().Alarmed("spool discarded") {
					n++
				}
			}
			s.WriteConfig(s.config + mended + filter)
			s.MustRun("reload")
			s.mustHave(sound)
			s.Stop()

			status := s.start().Status()
			held, damaged := s.MustRun("export", "--held"), s.next-bytes.Count(sound, []byte("\n"))
			discarded := fmt.Sprintf(`"discarded":%d`, damaged+1-int(status.Spool.Held))
			if !strings.Contains(held, "no sink matches it") || !strings.Contains(strings.Join(strings.Fields(status.JSON), ""), discarded) || status.Spool.Held < 1000 {
				t.Fatalf("the sound held frame is gone, too few damaged ones are kept, or there is no %s in %s", discarded, status.JSON)
			}
		})
	}
}
