package gateway

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"stationgate/gateway/config"
	"stationgate/gateway/health"
	"stationgate/plugins"
)

// feeder is an input that does what a test sends it.
type feeder chan func(plugins.Env, plugins.Intake)

func (feeder) Validate() error { return nil }

func (f feeder) Open(_ context.Context, env plugins.Env) (plugins.Input, error) {
	return fed{f, env}, nil
}

type fed struct {
	feeder
	env plugins.Env
}

func (fed) Close() error { return nil }

func (f fed) Run(ctx context.Context, intake plugins.Intake) error {
	for {
		select {
		case do := <-f.feeder:
			do(f.env, intake)
		case <-ctx.Done():
			return nil
		}
	}
}

func (f feeder) do(do func(plugins.Env)) {
	f <- func(env plugins.Env, _ plugins.Intake) { do(env) }
	pass(0)
}

func (f feeder) give(t *testing.T, bulletins ...plugins.Bulletin) {
	f <- func(_ plugins.Env, intake plugins.Intake) {
		if err := intake.Accept(t.Context(), bulletins, nil); err != nil {
			t.Error(err)
		}
	}
	pass(0)
}

func minuteAt(at time.Time) plugins.Bulletin {
	return plugins.Bulletin{Kind: minute, Observed: at.Truncate(time.Minute), Interval: time.Minute, Body: []byte("0.0")}
}

func withInputs(cfg *config.Config, inputs map[string]feeder) *config.Config {
	for name, f := range inputs {
		cfg.Inputs[name] = config.Input{Plugin: f}
	}
	return cfg
}

func (s *station) expectVerdict(want string, alarms ...string) health.Status {
	s.t.Helper()
	status, got := s.health.Status(), []string{}
	for _, a := range status.Alarms {
		got = append(got, a.Source+" "+a.ID)
	}
	if slices.Sort(got); status.Verdict() != want || !slices.Equal(got, alarms) {
		s.t.Fatalf("at %s it is %s, with %+v; want %s, with %q", time.Now().UTC(), status.Verdict(), status.Alarms, want, alarms)
	}
	return status
}

// restart stops the gateway, and runs it again after a pause.
func (s *station) restart(pause time.Duration) *station {
	s.stop()
	pass(pause)
	return run(s.t, s.Config())
}

// changed returns the config with settings that make a reload restart every input and sink.
func changed(cfg *config.Config) *config.Config {
	next := *cfg
	next.Station.Also = append([]string{"57000"}, cfg.Station.Also...)
	return &next
}

func TestAnInputThatStopsIsSilentThroughRestartsUntilItGivesSomethingNew(t *testing.T) {
	for name, meanwhile := range map[string]func(last plugins.Bulletin) []plugins.Bulletin{
		"nothing":        func(plugins.Bulletin) []plugins.Bulletin { return nil },
		"the same frame": func(last plugins.Bulletin) []plugins.Bulletin { return []plugins.Bulletin{last} },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				in := make(feeder)
				s := run(t, withInputs(settings(dir, sinks{"up": sinkTo(&farSide{})}), map[string]feeder{"aws": in}))
				s.expectVerdict(health.Unknown)
				var last plugins.Bulletin
				for range 5 {
					pass(time.Minute)
					last = minuteAt(time.Now())
					in.give(t, last)
					s.expectVerdict(health.OK)
				}
				lastAt := time.Now()
				for range 14 {
					pass(time.Minute)
					in.give(t, meanwhile(last)...)
				}
				for _, disturb := range []func(){func() {}, func() { s = s.restart(time.Minute) }, func() { s.reload(changed(s.Config())) }} {
					disturb()
					pass(0)
					status := s.expectVerdict(health.Critical, "input aws silent")
					if got := status.Inputs[0]; got.State != health.Silent || !got.Last.Equal(lastAt) || status.Alarms[0].Since.Sub(lastAt).Round(time.Second) != 5*time.Minute {
						t.Fatalf("%+v, %+v", got, status.Alarms)
					}
				}
				in.give(t, minuteAt(time.Now()))
				s.expectVerdict(health.OK)
			})
		})
	}
}

func TestAHealthyMonthRaisesNoAlarm(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		logger, acid, slow, dice := make(feeder), make(feeder), make(feeder), rand.New(rand.NewPCG(1, 2))
		s := run(t, withInputs(settings(dir, sinks{"up": sinkTo(&farSide{})}), map[string]feeder{"logger": logger, "acid": acid, "slow": slow}))
		const step = 30 * time.Minute
		for day := range 31 {
			sampledAt := dice.IntN(24 * 2)
			for i := range 24 * 2 {
				now := time.Now()
				if i%2 == 1 { // an hour of minutes at once
					var hour []plugins.Bulletin
					for m := range 60 {
						hour = append(hour, minuteAt(now.Add(time.Duration(m-70)*time.Minute)))
					}
					logger.give(t, hour...)
				}
				if i == sampledAt {
					acid.give(t, plugins.Bulletin{Kind: plugins.AcidRain, Observed: now, Body: []byte("pH 5.6")})
				}
				// Its clock loses a minute a day.
				slow.give(t, plugins.Bulletin{Observed: now.Add(-time.Duration(day) * time.Minute).Truncate(step), Interval: step, Body: []byte(fmt.Sprint(day))})
				if i == 6 {
					s = s.restart(3 * time.Minute)
				}
				pass(time.Until(now.Add(step - time.Second)))
				if status := s.health.Status(); len(status.Alarms) > 0 || day > 0 && !status.Healthy {
					t.Fatalf("on day %d at %s: %+v; waiting for %v", day, now.UTC(), status.Alarms, status.Unknown)
				}
				pass(time.Second)
			}
			if log := strings.Join(s.log.lines, ""); strings.Contains(log, "problem") {
				t.Fatal(log)
			}
		}
	})
}

func TestAnInputFromWhichNothingIsExpectedIsOKWhileItIsOpen(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		cfg := withInputs(settings(dir, sinks{"up": sinkTo(&farSide{})}), map[string]feeder{"heater": make(feeder)})
		heater := cfg.Inputs["heater"]
		if err := heater.Silence.UnmarshalText([]byte("Never")); err != nil {
			t.Fatal(err)
		}
		cfg.Inputs["heater"] = heater
		s := run(t, cfg)
		for range 4 {
			pass(24 * time.Hour)
			s.expectVerdict(health.OK)
		}
	})
}

func TestASinkThatDoesNotWorkIsNeverOKAndKeepsItsAlarmsAge(t *testing.T) {
	for alarm, fault := range map[string]func(*farSide){
		"down":              func(f *farSide) { f.down = map[int]bool{0: true} },
		"refused:" + minute: func(f *farSide) { f.verdict = func(*plugins.Envelope) error { return errUnroutable } },
		"unanswered:" + minute: func(f *farSide) {
			f.verdict = func(e *plugins.Envelope) error { return map[string]error{minute: errSilence}[e.Kind] }
		},
	} {
		t.Run(alarm, func(t *testing.T) {
			simulate(t, func(t *testing.T, dir string) {
				far := quickLink()
				s := run(t, settings(dir, sinks{"up": sinkTo(far), "archive": sinkTo(&farSide{})}))
				s.submit(minute, 1, 100)
				pass(time.Second)
				delivered := s.expectVerdict(health.OK).Sinks[1].Last
				far.change(func() { fault(far) })
				s.submit(minute, 3, 100)
				pass(0)
				s.submit(hourly, 1, 100)
				pass(30 * time.Second)
				if !s.alarmed(alarm) {
					t.Fatalf("%+v", s.health.Status().Alarms)
				}
				since := s.health.Status().Alarms[0].Since
				for _, disturb := range []func(){func() { s = s.restart(time.Minute) }, func() { s.reload(changed(s.Config())) }} {
					disturb()
					for range 200 {
						status := s.health.Status()
						if status.Verdict() != health.Critical || status.Sinks[1].State == health.Up || !status.Alarms[0].Since.Equal(since) {
							t.Fatalf("%+v, %+v; the alarm began at %s", status.Sinks[1], status.Alarms, since)
						}
						if status.Waiting > 4 || status.LastDelivered.Sub(delivered) > time.Second {
							t.Fatalf("%d waiting; last delivered at %s", status.Waiting, status.LastDelivered)
						}
						pass(500 * time.Millisecond)
					}
				}
				far.change(func() { far.down, far.verdict = nil, nil })
				pass(2 * time.Minute)
				s.expectVerdict(health.OK)
			})
		})
	}
}

func TestASinkIsNotOKBeforeItsFirstAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := isDown()
		s := run(t, settings(dir, sinks{"up": sinkTo(far, func(c *config.Sink) { c.Delay = plugins.Duration(time.Second) })}))
		s.submit(minute, 1, 100)
		far.change(func() { far.down, far.delay = nil, map[int]time.Duration{0: 5 * time.Second} })
		s = s.restart(time.Minute)
		for range 4 {
			if pass(time.Second); s.health.Status().Healthy {
				t.Fatal("it is OK, and has had no answer")
			}
		}
		pass(2 * time.Second)
		s.expectVerdict(health.OK)
	})
}

func TestWithNoInputsItIsUnknownUntilABulletinIsDelivered(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		s := run(t, settings(dir, sinks{"up": sinkTo(quickLink())}))
		pass(time.Hour)
		s.expectVerdict(health.Unknown)
		s.submit(minute, 1, 100)
		s.expectVerdict(health.Unknown)
		pass(time.Second)
		s.expectVerdict(health.OK)
		for range 2 {
			s = s.restart(time.Minute)
			s.expectVerdict(health.OK)
		}
	})
}

func refusesForGood(*plugins.Envelope) error { return plugins.Never(errUnroutable) }

func TestASinkThatHoldsEverythingIsStalledUntilItDelivers(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := quickLink()
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		give := func(n int, verdict func(*plugins.Envelope) error) {
			far.change(func() { far.verdict = verdict })
			s.submit(minute, n, 100)
			pass(time.Second)
		}
		give(1, refusesForGood) // It is all that the sink has ever been given.
		s.expectVerdict(health.Critical, "sink up all-held", "spool held")
		for range 3 {
			give(1, nil)
			give(2, refusesForGood)
			s.expectVerdict(health.Warning, "spool held")
		}
		give(1, refusesForGood)
		for _, disturb := range []func(){func() {}, func() { s.reload(changed(s.Config())) }, func() { s = s.restart(time.Minute) }, func() { pass(24 * time.Hour) }} {
			disturb()
			pass(0)
			if sink := s.expectVerdict(health.Critical, "sink up all-held", "spool held").Sinks[0]; sink.State != health.Stalled {
				t.Fatalf("%+v", sink)
			}
		}
		give(1, nil)
		s.expectVerdict(health.Warning, "spool held")
		s.restart(time.Minute).expectVerdict(health.Warning, "spool held")
	})
}

func TestAnAlarmThatIsMendedWhileTheGatewayIsStoppedEnds(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		in := make(feeder)
		s := run(t, withInputs(settings(dir, sinks{"up": sinkTo(&farSide{})}), map[string]feeder{"aws": in}))
		in.give(t, minuteAt(time.Now()))
		in.do(func(env plugins.Env) { env.Alarm("battery", "it is low", "") })
		s = s.restart(time.Minute)
		s.expectVerdict(health.Warning, "input aws battery")
		in.give(t, minuteAt(time.Now()))
		s.expectVerdict(health.OK)
	})
}

func TestALossStandsUntilItIsAcknowledged(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		in := make(feeder)
		s := run(t, withInputs(settings(dir, sinks{"up": sinkTo(&farSide{})}), map[string]feeder{"aws": in}))
		in.do(func(env plugins.Env) { env.Count(plugins.CountLost, 7) })
		if s.reload(changed(s.Config())); s.health.Status().Inputs[0].Counters[plugins.CountLost] != 7 {
			t.Fatalf("%+v", s.health.Status().Inputs)
		}
		s = s.restart(48 * time.Hour)
		in.give(t, minuteAt(time.Now()))
		if a := s.expectVerdict(health.Warning, "input aws lost").Alarms[0]; !strings.HasPrefix(a.Problem, "7 bulletins") || time.Since(a.Since) < 47*time.Hour {
			t.Fatalf("%+v", a)
		}
		if ended, err := s.health.Acknowledge(); len(ended) != 1 || err != nil {
			t.Fatal(ended, err)
		}
		s.restart(time.Second).expectVerdict(health.OK)
	})
}

func TestAnIdleFallbackIsTriedAndOnlyWarns(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		spare := &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(&farSide{}), "spare": sinkTo(spare, func(c *config.Sink) { c.FallbackFor = "up" })}))
		s.submit(minute, 1, 100)
		pass(time.Second)
		s.expectVerdict(health.OK)
		spare.change(func() { spare.down = map[int]bool{0: true} })
		pass(11 * time.Minute)
		s.expectVerdict(health.Warning, "sink spare down")
		spare.returns()
		pass(time.Minute)
		s.expectVerdict(health.OK)
	})
}

func TestTheHistoryOutlastsARestartAndShowsAShortOutage(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{}
		s := run(t, settings(dir, sinks{"up": sinkTo(far)}))
		pass(26*time.Hour + time.Second)
		far.change(func() { far.down = map[int]bool{0: true} })
		s.submit(minute, 5, 100)
		pass(20 * time.Second)
		far.returns()
		pass(time.Hour)
		history := s.restart(time.Minute).health.History()
		if len(history) < 1430 || len(history) > 1442 || !slices.ContainsFunc(history, func(s health.Sample) bool { return s.Peak == 5 && s.Backlog == 0 }) {
			t.Fatalf("%d samples, ending in %+v", len(history), history[len(history)-1])
		}
	})
}

func TestTheFullAlarmDoesNotFlapWhileABacklogDrains(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := &farSide{rate: 20_000}
		cfg := settings(dir, sinks{"up": sinkTo(far)})
		cfg.Spool.Quota = 4 << 20
		s, noise := run(t, cfg), rand.NewChaCha8([32]byte{})
		offer := func() error {
			body := make([]byte, 40_000)
			_, _ = noise.Read(body)
			_, err := s.writer.Submit([]plugins.Bulletin{{Body: body}})
			pass(time.Second)
			return err
		}
		var refused error
		taken := 0
		for i := 0; taken < 50; i++ {
			if err := offer(); err != nil {
				refused = err
			} else if refused != nil {
				taken++
			}
			if refused != nil && !s.alarmed("full") {
				t.Fatalf("the alarm has ended after %d s", i)
			}
		}
		for offer() != nil { // The last commit is taken while there is little room.
			continue
		}
		if pass(3 * time.Minute); s.alarmed("full") {
			t.Fatal(s.health.Status().Alarms)
		}
	})
}

func TestTheFullAlarmOutlastsARestartAndEndsWithoutANewBulletin(t *testing.T) {
	simulate(t, func(t *testing.T, dir string) {
		far := isDown()
		cfg := settings(dir, sinks{"up": sinkTo(far)})
		cfg.Spool.Quota = 4 << 20
		s, noise := run(t, cfg), rand.NewChaCha8([32]byte{})
		for err := error(nil); err == nil; pass(time.Second) {
			body := make([]byte, 200_000)
			_, _ = noise.Read(body)
			_, err = s.writer.Submit([]plugins.Bulletin{{Body: body}})
		}
		s = s.restart(time.Minute)
		if pass(time.Minute); !s.alarmed("full") {
			t.Fatal("the restart has ended the alarm")
		}
		far.returns()
		if pass(12 * time.Minute); s.alarmed("full") {
			t.Fatal(s.health.Status().Alarms)
		}
	})
}
