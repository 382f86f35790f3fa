package serial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// speakers gives, for each dialect, the name under which the collector's minutes arrive.
var speakers = map[string]string{simulator.Plain: "YACS,000", simulator.Addressed: "YACS,000", simulator.Terminal: "DMGD"}

func inEachDialect(t *testing.T, test func(t *testing.T, dialect, device string)) {
	for dialect, device := range speakers {
		t.Run(dialect, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, dialect, device) }) })
	}
}

// lateness returns how long after its time each live bulletin of an interval first came.
func (b *bench) lateness(interval time.Duration) map[string]time.Duration {
	late := map[string]time.Duration{}
	b.mu.Lock()
	defer b.mu.Unlock()
	for i, got := range b.Bulletins()[:len(b.arrived)] {
		key := got.Device + " " + got.Observed.String()
		if _, seen := late[key]; !seen && got.Interval == interval && !got.Backfill && got.Fault == "" && got.Observed.After(noon) {
			late[key] = b.arrived[i].Sub(got.Observed)
		}
	}
	return late
}

func (b *bench) expectPrompt(interval time.Duration, n int, within time.Duration) {
	b.t.Helper()
	late := b.lateness(interval)
	if len(late) != n {
		b.t.Errorf("%d live bulletins of %v, want %d", len(late), interval, n)
	}
	for which, by := range late {
		if by > within {
			b.t.Errorf("%s came after %v", which, by)
		}
	}
}

func TestEveryMinuteAndHourIsPolledWithNoSetting(t *testing.T) {
	inEachDialect(t, func(t *testing.T, dialect, _ string) {
		b, line := simulated(t, simulator.Options{Dialect: dialect}, nil)
		time.Sleep(2 * time.Hour)
		devices := len(b.input.(*driver).dialect.devices)
		b.expectPrompt(time.Minute, 120*devices, 3*time.Second)
		b.expectPrompt(time.Hour, 2*devices, 6*time.Second)
		if polls := len(line.Commands()); polls != (121+3)*devices {
			t.Errorf("%d polls, want one for each record", polls)
		}
		if alarms := b.Alarms(); len(alarms) > 0 || b.Counter(plugins.CountNoise) > 0 {
			t.Errorf("alarms %q, %d bytes of noise", alarms, b.Counter(plugins.CountNoise))
		}
	})
}

func TestAnAddressedDatadickFrameAnswersItsPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		devices := []simulator.Address{simulator.Collector, {Type: "YHUMI00", Number: "N01"}}
		opts := simulator.Options{Dialect: simulator.Addressed, Devices: devices, Station: simulator.Station{Layout: simulator.Datadick}}
		b, _ := simulated(t, opts, func(c *Config) { c.Devices, c.Hourly = []string{"YACS,000", "YHUMI00,N01"}, false })
		time.Sleep(10 * time.Minute)
		b.expectPrompt(time.Minute, 20, 3*time.Second)
		if alarms := b.Alarms(); len(alarms) > 0 {
			t.Errorf("alarms %q", alarms)
		}
	})
}

func TestASlowClockIsAskedAgainWithinTheMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := simulated(t, simulator.Options{Dialect: simulator.Plain, Faults: simulator.Faults{ClockError: -5 * time.Second}}, nil)
		time.Sleep(time.Hour)
		b.expectPrompt(time.Minute, 60, 15*time.Second)
		b.expectPrompt(time.Hour, 1, 20*time.Second)
	})
}

func TestADeadDeviceIsNamedAndDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := simulated(t, simulator.Options{Dialect: simulator.Addressed}, func(c *Config) { c.Devices = []string{"YHMS,000", "ytmp, 001"} })
		time.Sleep(10 * time.Minute)
		b.expectPrompt(time.Minute, 10, 2*time.Second)
		b.expectAlarm("unanswered:YHMS,000", "READDATA,YHMS,000")
	})
}

func TestBackfillNeverMakesALiveBulletinLate(t *testing.T) {
	for _, push := range []bool{false, true} {
		for _, baud := range []int{1200, 9600} {
			t.Run(fmt.Sprintf("push=%v,baud=%d", push, baud), func(t *testing.T) {
				inEachDialect(t, func(t *testing.T, dialect, device string) {
					opts := simulator.Options{Dialect: dialect, Push: push, Faults: simulator.Faults{StrictRange: true, SaysDowning: true}}
					b, _ := simulated(t, opts, func(c *Config) {
						if c.Baud, c.Hourly = baud, false; push {
							c.Poll = 0
						}
					})
					time.Sleep(time.Minute)
					gap := plugins.Gap{Device: device, Interval: time.Minute, From: minute(-180), To: minute(-1)}
					must(t, b.input.(plugins.Backfiller).Backfill(t.Context(), gap))

					fetched := map[int64]bool{}
					for _, got := range b.Bulletins() {
						if got.Backfill && got.Fault == "" && !got.Observed.Before(gap.From) {
							fetched[got.Observed.Unix()] = true
						}
					}
					if len(fetched) != 180 {
						t.Errorf("%d of 180 minutes were accepted by the time that Backfill returned", len(fetched))
					}
					time.Sleep(time.Until(minute(50).Add(30 * time.Second)))
					o := b.input.(*driver)
					devices := len(o.dialect.devices)
					b.expectPrompt(time.Minute, 50*devices, 1100*time.Millisecond+o.config.Transmission(520*devices))
				})
			})
		}
	}
}

func TestALoneSlotIsFetchedFromADeviceThatWantsARange(t *testing.T) {
	inEachDialect(t, func(t *testing.T, dialect, device string) {
		b, _ := simulated(t, simulator.Options{Dialect: dialect, Faults: simulator.Faults{StrictRange: true}}, nil)
		gap := plugins.Gap{Device: strings.Replace(device, "DM", "DH", 1), Interval: time.Hour, From: minute(-120), To: minute(-120)}
		must(t, b.input.(plugins.Backfiller).Backfill(t.Context(), gap))
		if !slices.ContainsFunc(b.Bulletins(), func(got plugins.Bulletin) bool {
			return got.Backfill && got.Interval == time.Hour && got.Observed.Equal(gap.From)
		}) {
			t.Error("the hour did not come")
		}
	})
}

func TestBackfillWaitsForALongAnswerToACommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := simulated(t, simulator.Options{Dialect: simulator.Plain}, nil)
		_, err := b.command("DOWN,2027-07-01,01:00:00,2027-07-01,06:00:00")
		must(t, err)
		gap := plugins.Gap{Interval: time.Minute, From: minute(-9), To: minute(-5)}
		must(t, b.input.(plugins.Backfiller).Backfill(t.Context(), gap))
		if got := slices.DeleteFunc(b.Bulletins(), func(got plugins.Bulletin) bool { return !got.Backfill }); len(got) != 301+5 {
			t.Errorf("%d frames of history", len(got))
		}
	})
}

func TestHistoryThatComesLateIsStillMarked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Dialect, c.Poll = "plain", 0 })
		go func() { _, _ = io.Copy(io.Discard, device) }()
		for _, n := range []int{-30, -20} {
			gap := plugins.Gap{Interval: time.Minute, From: minute(n), To: minute(n)}
			must(t, b.input.(plugins.Backfiller).Backfill(t.Context(), gap))
		}
		send(t, device, frame(-30)+"\r\n"+frame(0)+"\r\n")
		if got := b.await(2); !got[0].Backfill || got[1].Backfill {
			t.Errorf("marked %v and %v", got[0].Backfill, got[1].Backfill)
		}
	})
}

func TestANameFromAFrameCannotAddToARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, line := simulated(t, simulator.Options{Dialect: simulator.Addressed}, func(c *Config) { c.Poll = 0 })
		gap := plugins.Gap{Device: "YACS,000\r\nRESTORE", Interval: time.Minute, From: minute(-5), To: minute(-1)}
		must(t, b.input.(plugins.Backfiller).Backfill(t.Context(), gap))
		if written := line.Commands(); len(written) > 0 {
			t.Errorf("wrote %q", written)
		}
	})
}

func TestRepliesAreToldFromPushedFrames(t *testing.T) {
	for dialect, talk := range map[string][]struct {
		line, reply string
		err         error
	}{
		simulator.Plain: {
			{"QZ", "<57494>", nil}, {"READDATA", frame(0), nil}, {"TIME,25:00:00", "<F>", errRefused}, {"FLY", "BAD COMMAND.", errRefused},
			{"READDATA,160", string(station.Frame(plugins.SurfaceHourly, noon)), nil}, {"RESET", "", nil},
			{"DOWN,2027-07-01,11:58:00,2027-07-01,11:59:00", frame(-2) + "\n" + frame(-1), nil},
		},
		simulator.Addressed: {
			{"QZ,YTMP,001", "<YTMP,001,57494>", nil}, {"FLY,YTMP,001", "<YTMP,001,BADCOMMAND>", errRefused},
			{"READDATA,YTMP,001", string(station.DeviceFrame(probe, false, noon)), nil}, {"QZ,YTMP,009", "", errNoReply},
		},
		simulator.Terminal: {{"QZ", "<57494>", nil}, {"DHGD", string(station.TerminalLine("DHGD", noon)), nil}},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, line := simulated(t, simulator.Options{Dialect: dialect, Faults: simulator.Faults{Interrupt: true}}, func(c *Config) { c.Poll = 0 })
			for i, step := range talk {
				if reply, err := b.command(step.line); reply != step.reply || !errors.Is(err, step.err) {
					t.Errorf("%s: %s gave %q, %v", dialect, step.line, reply, err)
				}
				if written := line.Commands(); len(written) != i+1 {
					t.Errorf("%s: wrote %q", dialect, written)
				}
				time.Sleep(2 * time.Second)
				accepted := slices.ContainsFunc(b.Bulletins(), func(got plugins.Bulletin) bool { return strings.HasSuffix(step.reply, string(got.Body)) })
				if isFrame := len(step.reply) > 50; accepted != isFrame {
					t.Errorf("%s: the reply to %s was accepted: %v", dialect, step.line, accepted)
				}
			}
		})
	}
}

func TestUntidyRepliesAreUnderstood(t *testing.T) {
	for sent, want := range map[string]string{
		"STAT,YTMP,001\r\n<YTMP,001,0>\r\n": "<YTMP,001,0>", // a two-wire adapter echoes
		"\xff\x00<YTMP,001,0>\r\n":          "<YTMP,001,0>",
		"<YHMS,000,F>\r\n<YTMP,001,0>\r\n":  "<YTMP,001,0>",
		"<YTMP,001,0>":                      "<YTMP,001,0>",
		"<YTMP,001,one\r\ntwo>\r\n":         "<YTMP,001,one\ntwo>",
		"one\r\ntwo\r\n":                    "one\ntwo",
	} {
		synctest.Test(t, func(t *testing.T) {
			b, device := piped(t, func(c *Config) { c.Dialect, c.Devices, c.Poll = "addressed", []string{"YTMP,001"}, 0 })
			go func() {
				_, _ = bufio.NewReader(device).ReadString('\n')
				_, _ = io.WriteString(device, sent)
			}()
			if reply, err := b.command("STAT,YTMP,001"); reply != want || err != nil {
				t.Errorf("%q gave %q, %v", sent, reply, err)
			}
		})
	}
}

func TestPollingGoesOnAfterACommandThatIsNotAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, line := simulated(t, simulator.Options{Dialect: simulator.Plain, Faults: simulator.Faults{Mute: true}}, nil)
		if _, err := b.command("QZ"); !errors.Is(err, errNoReply) {
			t.Errorf("got %v", err)
		}
		line.SetFaults(simulator.Faults{})
		time.Sleep(3 * time.Minute)
		b.expectPrompt(time.Minute, 3, 2*time.Second)
	})
}

func TestNothingIsWrittenForABadOrAbandonedCommand(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, line := simulated(t, simulator.Options{Dialect: simulator.Plain}, func(c *Config) { c.Poll = 0 })
		abandoned, cancel := context.WithCancel(t.Context())
		cancel()
		for range 20 { // which case a select takes is random
			if _, err := b.input.(plugins.Commander).Command(abandoned, "QZ"); err == nil {
				t.Error("an abandoned command succeeded")
			}
		}
		for _, bad := range []string{"", "QZ\r\nRESTORE", strings.Repeat("Q", 2000)} {
			if _, err := b.command(bad); err == nil {
				t.Errorf("%q succeeded", bad)
			}
		}
		synctest.Wait()
		if written := line.Commands(); len(written) > 0 {
			t.Errorf("wrote %q", written)
		}
	})
}

func TestADriftingClockRaisesAnAlarmUntilItIsSet(t *testing.T) {
	inEachDialect(t, func(t *testing.T, dialect, device string) {
		b, line := simulated(t, simulator.Options{Dialect: dialect, Faults: simulator.Faults{ClockError: 5 * time.Minute}}, func(c *Config) {
			c.Devices = c.Devices[:min(len(c.Devices), 1)]
		})
		time.Sleep(3*time.Minute + 300*time.Millisecond)
		b.expectAlarm("drift:"+device, "ahead of")
		_, err := b.command(plugins.SyncClock)
		must(t, err)
		if off := time.Since(line.Now()).Abs(); off > 100*time.Millisecond || count(line.Commands(), "DATETIME") != 1 {
			t.Errorf("the clock is still %v off, after %q", off, line.Commands())
		}
		time.Sleep(time.Minute)
		if alarms := b.Alarms(); len(alarms) > 0 {
			t.Errorf("alarms: %q", alarms)
		}
	})
}

func TestAStaleFrameIsNoDrift(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := simulated(t, simulator.Options{Push: true, Faults: simulator.Faults{Stale: 1}}, nil)
		for range 30 {
			time.Sleep(time.Minute)
			if alarms := b.Alarms(); len(alarms) > 0 {
				t.Fatalf("alarms: %q", alarms)
			}
		}
		b.await(59)
	})
}

func TestTheWrongSpeedIsHintedAt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, line := simulated(t, simulator.Options{Dialect: simulator.Plain, Faults: simulator.Faults{Garbled: true}}, nil)
		time.Sleep(2 * time.Minute)
		b.expectAlarm("noise", "baud = 9600 is probably not")
		line.SetFaults(simulator.Faults{})
		time.Sleep(time.Minute)
		if alarms := b.Alarms(); len(alarms) > 0 {
			t.Errorf("alarms: %q", alarms)
		}
	})
}

func FuzzAnyLineAndAnyReply(f *testing.F) {
	f.Add("DOWN,YTMP,001,2027-07-01,11:58:00,2027-07-01,11:59:00,160", "<YTMP,001,F>")
	f.Add("DMGD 2027-13-01 11:58", "<Y,,")
	f.Fuzz(func(t *testing.T, line, reply string) {
		for name := range speakers {
			r := (&Config{Dialect: name}).dialect().parse(line, time.UTC)
			r.canBeReply(reply)
			if last, refused := r.classify(reply); r.line != line || refused && !last || r.history() && !r.frames {
				t.Errorf("%s: %+v", name, r)
			}
		}
	})
}
