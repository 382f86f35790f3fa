package serial_test

import (
	"strings"
	"testing"
	"time"

	"stationgate/gateway/e2e/rig"
	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

const quick = `reply_timeout = "500ms"`

func inEachDialect(t *testing.T, test func(*testing.T, simulator.Options)) {
	t.Parallel()
	for _, dialect := range []string{simulator.Plain, simulator.Addressed, simulator.Terminal} {
		t.Run(dialect, func(t *testing.T) {
			t.Parallel()
			test(t, simulator.Options{Dialect: dialect, Faults: simulator.Faults{StrictRange: true, SaysDowning: true, Trailer: true}})
		})
	}
}

func TestThreeHoursOfDowntimeFillThemselves(t *testing.T) {
	inEachDialect(t, func(t *testing.T, opts simulator.Options) {
		s := newSite(t, opts, quick)
		s.Stop()
		s.clock.Step(3 * time.Hour)
		s.Start()
		s.runUntil(185)

		uuids := map[string]bool{}
		for _, e := range s.delivered() {
			at, err := time.Parse(plugins.TimeLayout, e.Get(plugins.OBSTime))
			rig.Must(t, err)
			if state := e.Get(plugins.TaskState); !at.After(minute(1)) && state != "live" || at.After(minute(1)) && at.Before(minute(180)) && state != "backfill" {
				t.Errorf("%s of %v is marked %s", e.Kind, at, state)
			}
			if uuids[e.Get(plugins.UUID)] {
				t.Errorf("%s of %v came twice", e.Kind, at)
			}
			uuids[e.Get(plugins.UUID)] = true
		}
		if sum := slots(t, s.Status()); sum.Unfillable > 0 || sum.Backfilled < 179*len(s.devices) {
			t.Errorf("the status says %+v", sum)
		}
	})
}

func TestThreeHoursUnpluggedFillThemselves(t *testing.T) {
	inEachDialect(t, func(t *testing.T, opts simulator.Options) {
		s := newSite(t, opts, quick)
		s.unplug()
		s.WaitStatus("the input is down", func(s rig.Status) bool { return !s.Input("aws").Up })
		s.clock.Step(3 * time.Hour)
		s.plug()
		s.runUntil(185)
	})
}

func TestAKillInMidBackfillLosesNothing(t *testing.T) {
	inEachDialect(t, func(t *testing.T, opts simulator.Options) {
		s := newSite(t, opts, quick)
		s.Stop()
		s.clock.Step(3 * time.Hour)
		// The device has only the last hour to give at first, so the backfill is sure to be unfinished.
		withheld := opts.Faults
		withheld.Missing = minute(130).After
		s.line.SetFaults(withheld)
		s.Start()
		rig.Eventually(t, "a live minute", func() bool { return len(s.delivered()) >= 5*len(s.devices) })
		s.clock.Step(time.Minute)
		before := slots(t, s.WaitStatus("some of the gap is filled", func(status rig.Status) bool { return slots(t, status).Backfilled >= 10 }))
		s.Kill()
		if before.Missing < 100 {
			t.Fatalf("before the kill: %+v", before)
		}
		s.line.SetFaults(opts.Faults)
		s.Start()
		s.runUntil(185)
	})
}

func TestDamagedFramesAreHeldAndFetchedAgain(t *testing.T) {
	inEachDialect(t, func(t *testing.T, opts simulator.Options) {
		s := newSite(t, opts, quick)
		s.Stop()
		s.clock.Step(3 * time.Hour)
		opts.Faults.BadChecksum = 23
		s.line.SetFaults(opts.Faults)
		s.Start()
		s.runUntil(185)
		if held := s.MustRun("list", "--held"); !strings.Contains(held, "checksum") {
			t.Errorf("held:\n%s", held)
		}
	})
}

func TestWhatTheDeviceLacksIsRecordedAndCanBeAskedForAgain(t *testing.T) {
	t.Parallel()
	hole := func(at time.Time) bool { return at.After(minute(4)) && at.Before(minute(8)) }
	s := newSite(t, simulator.Options{Dialect: simulator.Plain, Faults: simulator.Faults{Missing: hole}}, quick)
	s.clock.Step(10 * time.Minute)
	s.ticking = true
	s.WaitStatus("three minutes are given up", func(status rig.Status) bool {
		s.tick()
		return slots(t, status).Unfillable == 3
	})
	s.awaitAllUpTo(11, hole)

	s.line.SetFaults(simulator.Faults{})
	s.MustRun("command", "@backfill 2020-03-01T14:00:00Z 2020-03-01T14:10:00Z")
	s.awaitAllUpTo(11, nil)
}

func TestASilentLineIsReopenedAndFilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, simulator.Options{Dialect: simulator.Plain}, quick+"\nsilence = '2s'")
	opened := s.line.Connections()
	s.line.SetFaults(simulator.Faults{Mute: true})
	s.clock.Step(20 * time.Minute)
	s.WaitStatus("the alarm", func(s rig.Status) bool { return s.Alarmed("silent") })
	rig.Eventually(t, "a reopening", func() bool { return s.line.Connections() > opened })

	s.line.SetFaults(simulator.Faults{MuteUntilReopened: true})
	s.runUntil(25)
	s.WaitStatus("no alarm", func(s rig.Status) bool { return s.Healthy })
}

func TestCommandsShareTheLineWithPollsAndBackfill(t *testing.T) {
	t.Parallel()
	s := newSite(t, simulator.Options{Dialect: simulator.Addressed, Faults: simulator.Faults{Interrupt: true}}, "")
	s.clock.Step(3 * time.Hour)
	s.ticking = true
	for range 10 {
		s.tick()
		if reply := s.MustRun("command", "QZ,YROS,000"); !strings.Contains(reply, "<YROS,000,57494>") || strings.Contains(reply, "BG,") {
			t.Errorf("got %q", reply)
		}
	}
	s.awaitAllUpTo(185, nil)
}
