package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/stored"
	"stationgate/plugins"
)

func TestOneBulletinThatSlipsThroughDoesNotHaveTheBacklogHeld(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, slipped := quickLink(), false
		far.verdict = answering(errUnroutable, plugins.IIIII, "57494")
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		sent := s.submit(minute, 200, 100)
		pass(time.Minute)
		far.judgeBy(func(e *plugins.Envelope) error {
			if slipped || !strings.HasPrefix(string(e.Body), sent[199]) {
				return errUnroutable
			}
			slipped = true
			return nil
		})
		pass(time.Hour)
		far.judgeBy(nil)
		pass(10 * time.Minute)
		// The five that were refused just before and just after it cannot be told from bad ones.
		expect(t, far, sent[199:], sent[5:199])
	})
}

func TestALongRunOfBadBulletinsIsHeldThoughGoodOnesComeSeldom(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		far.verdict = answering(errUnroutable, plugins.Length, "101")
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		s.submit(minute, 100, 101)
		var good []string
		for range 2 {
			good = append(good, s.submit(minute, 1, 100)...)
			pass(2 * time.Hour)
		}
		if expect(t, far, good); len(s.list(stored.Selection{Held: true})) != 100 || s.alarmed("refused:"+minute) {
			t.Fatalf("%+v", s.health.Status().Alarms)
		}
	})
}

func TestATrialDoesNotOutliveItsConnection(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		far.verdict = answering(errUnroutable, plugins.IIIII, "57494")
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		sent := s.submit(minute, 10, 100)
		pass(time.Second)
		far.judgeBy(func(e *plugins.Envelope) error {
			if strings.HasPrefix(string(e.Body), sent[1]) {
				far.down = map[int]bool{0: true}
			}
			return errUnroutable
		})
		pass(time.Hour)
		far.judgeBy(nil)
		far.returns()
		pass(10 * time.Minute)
		expect(t, far, sent)
	})
}

func TestDroppingTheNewestOfARefusedStreamDoesNotHastenItsRetries(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far, tries := quickLink(), 0
		far.verdict = func(*plugins.Envelope) error { tries++; return errUnroutable }
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		s.submit(minute, 11, 100)
		pass(time.Second)
		if n, err := s.store.Drop(t.Context(), stored.Selection{Sink: "up", From: time.Unix(1.7e9+11*60, 0)}, false); n[minute] != 1 {
			t.Fatal(n, err)
		}
		pass(10 * time.Minute)
		far.change(func() {
			if tries > 150 {
				t.Errorf("%d tries in ten minutes", tries)
			}
		})
	})
}

func TestAMendedStreamDoesNotWaitForTheBacklogOfOthers(t *testing.T) {
	for name, c := range map[string]struct {
		limit      func(*config.Sink)
		link, size int
	}{
		"rate":            {func(c *config.Sink) { c.Rate = 1000 }, 0, 500},
		"window":          {func(c *config.Sink) { c.Window = 1 }, 1200, 500},
		"large bulletins": {func(*config.Sink) {}, 12000, 30000},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := quickLink()
				far.rate, far.verdict = c.link, answering(errUnroutable, plugins.IIIII, "50000")
				s := run(t, settings(dir, sinks{"up": sinkTo(far, c.limit)}))
				sent := s.submitFrom(minute, 1, "50000")
				pass(5 * time.Second)
				s.submit(status, 100, c.size)
				pass(5 * time.Second)
				far.judgeBy(nil)
				if pass(20 * time.Second); !slices.Equal(far.from("50000"), sent["50000"]) {
					t.Fatalf("it still waits, and %d others have gone", len(far.bodies()))
				}
			})
		})
	}
}

func TestAnUnansweredStreamDoesNotKeepAWindowOfOneToItself(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		far.verdict = answering(errSilence, plugins.IIIII, "50000")
		s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Window = 1 })}))
		s.submitFrom(minute, 1, "50000")
		pass(time.Minute)
		sent := s.submit(minute, 20, 100)
		pass(2 * time.Minute)
		expect(t, far, sent)
	})
}

// wholeBatches is a sink that answers for a batch only when all of it has crossed the link.
type wholeBatches struct {
	*farSide
	plugins.Sink
}

func (w wholeBatches) Open(ctx context.Context, env plugins.Env) (_ plugins.Sink, err error) {
	w.Sink, err = w.farSide.Open(ctx, env)
	return w, err
}

func (w wholeBatches) Send(ctx context.Context, batch []plugins.Envelope, answer plugins.Answer) error {
	return w.Sink.Send(ctx, batch, func(last int, err error) {
		for i := 0; last == len(batch)-1 && i <= last; i++ {
			answer(i, err)
		}
	})
}

func TestASlowLinkIsNotTakenForASilentOne(t *testing.T) {
	for name, submit := range map[string]func(*station) int{
		"one station":   func(s *station) int { return len(s.submit(minute, 300, 500)) },
		"many stations": func(s *station) int { return len(s.submitFrom(minute, 1, stationIDs(400)...)) },
		"large":         func(s *station) int { return len(s.submit(hourly, 3, 100_000)) + len(s.submit(minute, 30, 500)) },
	} {
		for _, whole := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", whole batches ", whole), func(t *testing.T) {
				simulate(t, func(t *testing.T, dir string) {
					far := &farSide{rate: 1200, delay: map[int]time.Duration{0: 600 * time.Millisecond}}
					sink := sinkTo(far)
					if whole {
						sink.Plugin = wholeBatches{farSide: far}
					}
					s := run(t, settings(dir, sinks{"up": sink}))
					sent := submit(s)
					for i := range 200 {
						if pass(3 * time.Second); s.alarmed("down") || s.alarmed("unanswered:"+minute) || s.alarmed("unanswered:"+hourly) {
							t.Fatalf("after %d s: %+v", 3*i+3, s.health.Status().Alarms)
						}
					}
					if got := len(far.bodies()); got != sent || far.opens != 1 {
						t.Fatalf("%d of %d arrived, over %d connections", got, sent, far.opens)
					}
				})
			})
		}
	}
}

func TestAStuckStreamLosesNothingAndBlocksNothingUnderAnySetting(t *testing.T) {
	for name, set := range map[string]func(*config.Sink){
		"fresh-first":           func(c *config.Sink) { c.Order = config.FreshFirst },
		"fresh-first and delay": func(c *config.Sink) { c.Order, c.Delay = config.FreshFirst, plugins.Duration(20*time.Second) },
		"rate":                  func(c *config.Sink) { c.Rate = 5000 },
		"endpoints":             func(c *config.Sink) { c.Plugin.(*farSide).endpoints, c.Balance = []string{"a", "b"}, config.Fastest },
		"pull":                  func(c *config.Sink) { c.Plugin.(*farSide).pulled = true },
	} {
		for alarm, answer := range map[string]error{"refused:": errUnroutable, "unanswered:": errSilence} {
			if name == "pull" && alarm == "unanswered:" {
				continue // a pull sink's answers have no deadline
			}
			t.Run(name+", "+alarm, func(t *testing.T) {
				simulate(t, func(t *testing.T, dir string) {
					far, outbox := quickLink(), quickLink()
					far.verdict = answering(answer, plugins.IIIII, "50000")
					s := run(t, settings(dir, sinks{"up": sinkTo(far, set), "outbox": sinkTo(outbox, func(c *config.Sink) { c.FallbackFor = "up" })}))
					sent := s.submitFrom(minute, 100, "50000", "50001")
					pass(10 * time.Minute)
					if got := far.bodies(); len(got) != 100 || !slices.Equal(outbox.bodies(), sent["50000"]) || !s.alarmed(alarm+minute) {
						t.Fatalf("%d arrived, and %d at the fallback; %+v", len(got), len(outbox.bodies()), s.health.Status().Alarms)
					}
					far.judgeBy(nil)
					pass(10 * time.Minute)
					if status := s.health.Status(); len(far.from("50000")) != 100 || len(status.Alarms) > 0 || status.Waiting > 0 {
						t.Fatalf("%d arrived; %+v", len(far.from("50000")), status)
					}
				})
			})
		}
	}
}
