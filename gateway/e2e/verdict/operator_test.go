package verdict

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
)

func (s *station) expectAlarm(when, text string) {
	s.t.Helper()
	if r := s.Run("status"); r.Code == 0 || !strings.Contains(r.Stdout, text) {
		s.t.Fatalf("%s, status does not say %q: %+v", when, text, r)
	}
}

func TestAFullSpoolAndItsLossStandUntilEachIsDealtWith(t *testing.T) {
	t.Parallel()
	s := newStation(t)
	s.readPty()
	link := s.post(new(atomic.Int32))
	link.Set(rig.Conditions{Refuse: true})
	s.sink += "[spool]\ndir = \"spool\"\nquota = \"4MiB\"\nkeep = \"0s\"\n"
	s.configure()
	s.Start().WaitUp("in")
	for size := 256 << 10; size >= 64; {
		noise := make([]byte, size)
		_, _ = rand.Read(noise) // it never fails
		if r := s.Run("submit", s.WriteFile("noise.bin", noise)); strings.Contains(r.Stderr, "full") {
			size /= 8
		} else if r.Code != 0 {
			t.Fatalf("%+v", r)
		}
	}
	// Frames wait in memory while the spool is full, and are lost only as the daemon stops.
	n := 0
	rig.Eventually(t, "a frame to find no room", func() bool {
		s.give(rig.Frame(rig.Station, n))
		n++
		time.Sleep(time.Second)
		return s.Status().Input("in").Accepted < int64(n)
	})
	s.Stop()
	s.Start()
	for _, disturb := range []func(){s.reload, func() { s.Kill(); s.Start() }, func() {}} {
		s.expectAlarm("in the outage", "the spool is full")
		s.expectAlarm("in the outage", " lost, having come")
		disturb()
	}

	link.Heal()
	s.WaitStatus("only the loss to be left", func(st rig.Status) bool {
		s.give(rig.Frame(rig.Station, n))
		n++
		return len(st.Alarms) == 1 && st.Alarmed("input in lost")
	})
	if r := s.Run("acknowledge"); r.Code != 0 || !strings.Contains(r.Stderr, "lost") {
		t.Errorf("acknowledge does not say what it ended: %+v", r)
	}
	s.await("after acknowledge", nil, slack)
	s.Kill()
	s.Start()
	s.give(rig.Frame(rig.Station, n))
	s.await("after kill -9", nil, slack)
}

func TestWaitingAndLastDeliveredAreThoseOfTheSinkThatIsBehind(t *testing.T) {
	t.Parallel()
	s := newStation(t)
	archive := strings.Replace(s.sink, "sink.out", "sink.archive", 1)
	link := s.post(new(atomic.Int32))
	s.sink += strings.Replace(s.sink, "sink.out", "sink.second", 1) + archive
	s.configure()
	s.Start()
	s.give(rig.Frame(rig.Station, 0))
	s.WaitStatus("the first frame to be delivered", func(st rig.Status) bool { return st.Input("in").Accepted == 1 && st.Drained() })
	link.Set(rig.Conditions{Refuse: true})
	link.Reset()
	outage := time.Now()
	for n := range 5 {
		s.give(rig.Frame(rig.Station, 1+n))
	}
	s.WaitStatus("the archive to have all", func(st rig.Status) bool { return st.Sink("archive").Delivered == 6 && st.Alarmed("sink out down") })
	for _, disturb := range []func(){func() {}, s.reload, func() { s.Stop(); s.Start() }} {
		disturb()
		if r := parse(s.Status().JSON); r.Waiting != 5 || r.LastDelivered.IsZero() || r.LastDelivered.After(outage) {
			t.Fatalf("the outage began at %v: %+v", outage, r)
		}
		s.expectAlarm("in the outage", "5 bulletins waiting")
	}
}

func TestAPluginsAlarmEndsWhenItsNextProcessDoesNotRaiseIt(t *testing.T) {
	t.Parallel()
	d := rig.NewDaemon(t, rig.RogueSink(t, "out", "sink")).Start()
	d.MustRun("submit", d.WriteFile("order.txt", []byte("alarm")))
	d.WaitStatus("the plugin's alarm", func(st rig.Status) bool { return st.Alarmed("nearly full") && st.Drained() })
	rig.Must(t, syscall.Kill(d.RoguePids()[0], syscall.SIGKILL))
	d.WaitStatus("it to end", func(st rig.Status) bool { return st.Healthy })
}
