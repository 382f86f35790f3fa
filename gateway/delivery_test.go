package gateway

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/delivery"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

const (
	minute, hourly, status = plugins.SurfaceMinute, plugins.SurfaceHourly, plugins.Status
)

type sinks = map[string]config.Sink

func isDown() *farSide { return &farSide{down: map[int]bool{0: true}} }

func (f *farSide) returns() { f.change(func() { f.down = nil }) }

func TestADaysOutageLosesNothingAndLogsLittle(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, healthy := isDown(), &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far), "other": sinkTo(healthy)}))
		var sent []string
		for range 24 {
			sent = append(sent, s.submit(minute, 60, 500)...)
			pass(time.Hour)
		}
		expect(t, healthy, sent)
		if sink := s.health.Status().Sinks[1]; sink.Backlog != 1440 || sink.Up || time.Since(sink.Oldest).Round(time.Second) != 24*time.Hour {
			t.Fatalf("%+v", sink)
		}
		far.returns()
		pass(11 * time.Second)
		expect(t, far, sent)
		if n := len(s.log.lines); n < 3 || n > 30 || !strings.Contains(s.log.lines[n-1], "recovered") || !s.health.Status().Healthy {
			t.Fatalf("log: %q\n%+v", s.log.lines, s.health.Status().Alarms)
		}
	})
}

func TestAProblemThatComesAndGoesLogsLittle(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		s := run(t, settings(dir, nil))
		for to, n := s.health.Of("sink x"), 0; n < 24*360; n++ {
			to.Alarm("down", "reset", "")
			pass(10 * time.Second)
			to.Clear("down")
		}
		if n := len(s.log.lines); n < 10 || n > 120 {
			t.Fatalf("%d lines", n)
		}
	})
}

func TestASilentLinkIsGivenUpAndRepeatsKeepTheirUUID(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{silent: true}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		sent := s.submit(minute, 3, 500)
		pass(time.Second)
		far.change(func() { far.silent = false })
		pass(30 * time.Second)
		expect(t, far, sent)
		if got, want := far.arrivals()[0].Get(plugins.UUID), s.list(stored.Selection{})[0].Envelope.Get(plugins.UUID); got != want {
			t.Fatalf("UUID %s, stored as %s", got, want)
		}
	})
}

func TestARefusalHoldsBackOnlyItsKindAndResumesWithOne(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		tries := 0
		far := &farSide{delay: map[int]time.Duration{0: time.Millisecond}, verdict: func(e *plugins.Envelope) error {
			if e.Kind == hourly {
				tries++
				return plugins.Later(errors.New("no route"))
			}
			return nil
		}}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		refused, taken := s.submit(hourly, 500, 100), s.submit(minute, 500, 100)
		pass(time.Minute)
		expect(t, far, taken)
		if !s.alarmed("refused:"+hourly) || tries > 50 {
			t.Fatalf("%d tries; %+v", tries, s.health.Status().Alarms)
		}
		far.change(func() { far.verdict = nil })
		pass(11 * time.Second)
		expect(t, far, taken, refused)
		if !s.health.Status().Healthy {
			t.Fatalf("%+v", s.health.Status().Alarms)
		}
	})
}

func TestWhatIsRefusedForGoodIsHeldUntilItIsResent(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, other := &farSide{verdict: func(e *plugins.Envelope) error {
			if len(e.Body) > 1000 {
				return plugins.Never(errors.New("too large"))
			}
			return nil
		}}, &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far), "other": sinkTo(other)}))
		before, large, after := s.submit(minute, 5, 100), s.submit(minute, 1, 2000), s.submit(minute, 5, 100)
		pass(time.Second)
		expect(t, far, before, after)
		held := s.list(stored.Selection{Held: true})
		if len(held) != 1 || held[0].Held != "too large" || held[0].HeldBy != "up" || !s.alarmed("held") {
			t.Fatalf("%+v", held)
		}
		far.change(func() { far.verdict = nil })
		if n, err := s.store.Resend(t.Context(), stored.Selection{Held: true}, ""); n.Queued != 1 || err != nil {
			t.Fatal(n, err)
		}
		pass(time.Second)
		expect(t, far, before, after, large)
		expect(t, other, before, large, after)
		if got := far.arrivals()[10]; got.Get(plugins.UUID) != held[0].Envelope.Get(plugins.UUID) || got.Get(plugins.TaskState) != "resend" || s.alarmed("held") {
			t.Fatalf("%+v", got.Headers)
		}
	})
}

func TestUrgentKindsGoFirstAndNoneStarves(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := isDown()
		far.rate = 125_000
		s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Retry = plugins.Duration(time.Second) })}))
		s.submit(status, 500, 9700)
		s.submit(minute, 10_000, 500)
		s.submit(hourly, 720, 1300)
		far.returns()
		pass(40 * time.Second)
		last := map[string]time.Duration{}
		for got, i := far.arrivals(), 0; i < len(got); i++ {
			last[got[i].Kind] = got[i].at.Sub(got[0].at)
		}
		if owed := s.health.Status().Sinks[0].ByKind; owed[hourly] > 0 || last[hourly] > 13*time.Second || owed[minute] == 0 || last[status] < 30*time.Second {
			t.Fatalf("last arrivals %v; owed %v", last, owed)
		}
	})
}

func TestFreshFirstPassesTheBacklogOnASlowLink(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{rate: 125_000, delay: map[int]time.Duration{0: 600 * time.Millisecond}}
		s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Order = config.FreshFirst })}))
		all := s.submit(minute, 10_000, 500)
		pass(5 * time.Second)
		for range 10 {
			live := s.submit(minute, 1, 500)
			if pass(2 * time.Second); !slices.Contains(far.bodies(), live[0]) {
				t.Fatalf("%s is late", live)
			}
			all = append(all, live...)
		}
		pass(2 * time.Minute)
		if got := far.bodies(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(all))) {
			t.Fatalf("%d arrived, of %d", len(got), len(all))
		}
	})
}

func TestTheWindowFitsTheLink(t *testing.T) {
	for name, link := range map[string]struct {
		rate, count, size int
		within            time.Duration
	}{
		"9.6 kbit/s":             {1200, 100, 500, 2 * time.Minute},
		"9.6 kbit/s, large body": {1200, 2, 1 << 20, 31 * time.Minute},
		"100 Mbit/s":             {12_500_000, 20_000, 500, 5 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := &farSide{rate: link.rate, delay: map[int]time.Duration{0: 600 * time.Millisecond}}
				s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
				sent := s.submit(minute, link.count, link.size)
				pass(link.within)
				if expect(t, far, sent); far.opens != 1 {
					t.Fatalf("opened %d times", far.opens)
				}
			})
		})
	}
}

func TestFallbackSkipsWhatThePrimaryConfirmed(t *testing.T) {
	for _, counts := range []bool{false, true} {
		t.Run(map[bool]string{false: "still owed", true: "counts as delivery"}[counts], func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far, folder := &farSide{}, &farSide{}
				s := run(t, settings(dir, sinks{"up": sinkTo(far), "folder": sinkTo(folder, func(c *config.Sink) {
					c.FallbackFor, c.CountsAsDelivery = "up", counts
				})}))
				confirmed := s.submit(minute, 3, 100)
				pass(time.Second)
				far.change(func() { far.down = map[int]bool{0: true} })
				late := s.submit(minute, 3, 100)
				pass(5*time.Minute - time.Second)
				expect(t, folder)
				pass(2 * time.Second)
				expect(t, folder, late)
				far.returns()
				after := s.submit(minute, 3, 100)
				pass(time.Hour)
				if expect(t, folder, late); counts {
					late = nil
				}
				expect(t, far, confirmed, late, after)
			})
		})
	}
}

func TestWhatOutlivesItsLifetimeIsHeld(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := isDown()
		cfg := settings(dir, sinks{"up": sinkTo(far)})
		cfg.Kinds[status] = config.Kind{Type: "STATUS", Lifetime: plugins.Duration(time.Hour)}
		s := run(t, cfg)
		s.submit(status, 1000, 100)
		pass(40 * time.Minute)
		young := s.submit(status, 1, 100)
		pass(40 * time.Minute)
		far.returns()
		pass(11 * time.Second)
		expect(t, far, young)
		if ttl := far.arrivals()[0].TTL; ttl > 20*time.Minute || ttl < 19*time.Minute || s.health.Status().Spool.Held != 1000 {
			t.Fatalf("TTL %s; %+v", ttl, s.health.Status().Spool)
		}
	})
}

func TestTheRateLimitHolds(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Rate = 10_000 })}))
		s.submit(minute, 2000, 500)
		pass(time.Minute)
		bytes := 0
		for _, a := range far.arrivals() {
			bytes += delivery.WireSize(&a.Envelope)
		}
		if bytes < 590_000 || bytes > 610_000 {
			t.Fatalf("%d bytes in a minute", bytes)
		}
	})
}

func TestEachBalancingStrategySharesInItsOwnWay(t *testing.T) {
	// The first endpoint is the slow one. Each case gives how many of 200 it should get.
	for strategy, want := range map[string][2]int{
		config.Failover: {200, 200}, config.RoundRobin: {100, 100}, config.Random: {125, 195}, config.Fastest: {1, 3}, config.LeastBusy: {10, 40},
	} {
		t.Run(strategy, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := &farSide{endpoints: []string{"slow", "quick"}, delay: map[int]time.Duration{0: 80 * time.Millisecond, 1: time.Millisecond}}
				s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Balance, c.Weights = strategy, []int{4, 1} })}))
				kinds := []string{minute, hourly, status, plugins.Other, plugins.AcidRain, plugins.Metadata, plugins.RadiationHourly, plugins.RadiationMinute, plugins.Result}
				for i := range 200 {
					s.submit(kinds[i%len(kinds)], 1, 100)
					pass(11 * time.Millisecond)
				}
				pass(time.Second)
				if ends := s.health.Status().Sinks[0].Endpoints; ends[0].Delivered < int64(want[0]) || ends[0].Delivered > int64(want[1])+8 || len(far.bodies()) != 200 {
					t.Fatalf("%+v", ends)
				}
			})
		})
	}
}

func TestFailoverReturnsToTheFirstInOrder(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{endpoints: []string{"a", "b"}, delay: map[int]time.Duration{1: 700 * time.Millisecond}}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		var sent []string
		for i := range 300 {
			far.change(func() { far.down = map[int]bool{0: i >= 50 && i < 100} })
			sent = append(sent, s.submit(minute, 1, 100)...)
			pass(200 * time.Millisecond)
		}
		expect(t, far, sent)
		if got := far.arrivals(); got[0].endpoint != 0 || got[75].endpoint != 1 || got[299].endpoint != 0 {
			t.Fatalf("%+v", s.health.Status().Sinks[0].Endpoints)
		}
	})
}

func TestACleanStopWaitsForAnswersAndRepeatsNothing(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{delay: map[int]time.Duration{0: time.Second}}
		var sent []string
		for range 5 {
			s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
			s.next = len(sent)
			sent = append(sent, s.submit(minute, 5, 100)...)
			pass(time.Millisecond)
			s.stop()
		}
		expect(t, far, sent)
	})
}

func TestAPullSinkThatNobodyReadsRaisesAnAlarm(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{pulled: true, delay: map[int]time.Duration{0: 2 * time.Hour}}
		s := run(t, settings(dir, sinks{"local": sinkTo(far)}))
		s.submit(minute, 1, 100)
		for _, want := range []bool{false, true, false} {
			if pass(50 * time.Minute); s.alarmed("unread") != want || far.opens != 1 {
				t.Fatalf("%+v", s.health.Status().Alarms)
			}
		}
	})
}

func TestReusedMemoryChangesNoBody(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{delay: map[int]time.Duration{0: time.Millisecond}, verdict: func(e *plugins.Envelope) error {
			if len(e.Body) > 1000 {
				return plugins.Never(errors.New("too large"))
			}
			return nil
		}}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		var small, large []string
		for range 10 {
			small, large = append(small, s.submit(minute, 700, 900)...), append(large, s.submit(minute, 2, 2000)...)
		}
		pass(time.Second)
		far.change(func() { far.verdict = nil })
		_, err := s.store.Resend(t.Context(), stored.Selection{Held: true}, "")
		must(t, err)
		pass(time.Second)
		expect(t, far, small, large)
	})
}
