package serial

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
	"stationgate/plugins/line"
)

func send(t *testing.T, device io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(device, text)
	must(t, err)
}

func TestAFrameIsHandedOverTheMomentThatItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, nil)
		send(t, device, frame(0)+"\r")
		synctest.Wait() // no time passes
		if got := b.Bulletins(); len(got) != 1 || string(got[0].Body) != frame(0) {
			t.Errorf("got %v", got)
		}
	})
}

func TestWithoutADialectNothingIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, line := simulated(t, simulator.Options{Push: true}, nil)
		if _, err := b.command("QZ"); !errors.Is(err, plugins.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
		time.Sleep(time.Hour)
		if _, fetches := b.input.(plugins.Backfiller); fetches || len(line.Commands()) > 0 || len(b.Bulletins()) != 61 {
			t.Errorf("wrote %q, and heard %d", line.Commands(), len(b.Bulletins()))
		}
	})
}

func TestSilenceIsJudgedByThePaceThatTheGatewayHasLearnt(t *testing.T) {
	for learnt, want := range map[time.Duration]time.Duration{0: 5 * time.Minute, time.Minute: 5 * time.Minute, 3 * time.Hour: 3 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			ours, device := net.Pipe()
			b := start(t, func(env plugins.Env) (plugins.Input, error) {
				env.Silence = func() (time.Duration, bool) { return learnt, false }
				return settings(t, nil).attach(ours, env)
			})
			send(t, device, frame(0)+"\r\n")
			began := time.Now()
			if err := b.wait(); err == nil || time.Since(began).Round(time.Second) != want+offBeat {
				t.Errorf("after %v: %v", time.Since(began), err)
			}
			b.expectAlarm("silent", "takes a dialect")
		})
	}
}

func TestReadingGoesOnWhileTheSpoolIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format = "lines" })
		b.SetFull(true)
		const total = 5000
		line := func(i int) string { return fmt.Sprintf("%01000d", i) }
		for i := range total {
			send(t, device, line(i)+"\n")
		}
		synctest.Wait()
		b.SetFull(false)
		synctest.Wait()
		got, lost := b.Bulletins(), b.Counter(plugins.CountLost)
		if len(got)+lost != total || lost == 0 || len(got) < 3000 {
			t.Fatalf("%d accepted and %d lost, of %d", len(got), lost, total)
		}
		for i := range got {
			if string(got[i].Body) != line(i) {
				t.Fatalf("bulletin %d is %q", i, got[i].Body)
			}
		}
	})
}

func TestASourceThatOutrunsTheDiskIsSlowedAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format = "lines" })
		time.Sleep(time.Minute)
		b.SetFull(true)
		time.AfterFunc(3*time.Second, func() { b.SetFull(false) })
		send(t, device, strings.Repeat(strings.Repeat("7", 1000)+"\n", 10_000))
		b.await(10_000)
	})
}

func TestWhatWaitsIsFlushedOnStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, nil)
		b.SetFull(true)
		send(t, device, frame(0)+"\r\n"+frame(1)+"\r\n"+frame(2)[:100])
		time.Sleep(time.Second)
		device.Close()
		time.Sleep(time.Hour)
		b.SetFull(false)
		err := b.wait()
		if got := b.Bulletins(); err == nil || len(got) != 3 || !strings.Contains(got[2].Fault, "cut off") {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

func TestWhatCannotBeStoredIsCountedAsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, nil)
		broken := errors.New("input/output error")
		b.Refuse(broken)
		send(t, device, frame(0)+"\r\n"+frame(1)+"\r\n")
		if err := b.wait(); !errors.Is(err, broken) || b.Counter(plugins.CountLost) != 2 {
			t.Errorf("got %v, with %d lost", err, b.Counter(plugins.CountLost))
		}
	})
}

func TestALineThatNeverEndsIsHeldAndTheNextArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format = "lines" })
		send(t, device, strings.Repeat("x", 1<<20)+"\nnext\n")
		if got := b.await(2); !strings.Contains(got[0].Fault, "64 KiB") || string(got[1].Body) != "next" || got[1].Fault != "" {
			t.Errorf("got %q, then %.20q", got[0].Fault, got[1].Body)
		}
	})
}

func TestALineWithAParityErrorIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format, c.Parity = "lines", "even" })
		send(t, device, "Ta=2\x00.5C\r\n")
		if got := b.await(1); got[0].Fault == "" {
			t.Errorf("%q was let through", got[0].Body)
		}
	})
}

func TestTheTailOfALineBegunBeforeTheOpeningIsNoise(t *testing.T) {
	for pause, want := range map[time.Duration]string{0: "Ta=23.6C", time.Second: "3.5C"} {
		synctest.Test(t, func(t *testing.T) {
			ours, device := net.Pipe()
			c := settings(t, func(c *Config) { c.Format = "lines" })
			b := start(t, func(env plugins.Env) (plugins.Input, error) { return c.attach(line.Wire{Port: ours}, env) })
			time.Sleep(pause)
			send(t, device, "3.5C\r\nTa=23.6C\r\n")
			if got := b.await(1); string(got[0].Body) != want {
				t.Errorf("after a pause of %v, got %q", pause, got[0].Body)
			}
		})
	}
}

func TestALineIsNotReopenedInMidFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format = "lines" })
		time.Sleep(leastPatience + offBeat - time.Second)
		send(t, device, "Ta=2")
		time.Sleep(2 * time.Second)
		send(t, device, "3.5C\r\n")
		if got := b.await(1)[0]; string(got.Body) != "Ta=23.5C" || got.Fault != "" {
			t.Errorf("got %q, %q", got.Body, got.Fault)
		}
	})
}

func TestAServersFirstLineIsHeldOnlyIfItIsATail(t *testing.T) {
	for sent, held := range map[string]bool{
		"3.5C\r\nTa=23.6C\r\n": true, "0,1013\n23.5,60,1013\n": true,
		"Ta=9.9C\r\nTa=10.0C\r\n": false, "hello\nTa=23.6C\n": false, "alone\n": false,
	} {
		synctest.Test(t, func(t *testing.T) {
			b, device := piped(t, func(c *Config) { c.Format, c.Device = "lines", "tcp://127.0.0.1:4001" })
			send(t, device, sent)
			lines := strings.Fields(sent)
			for i, got := range b.await(len(lines)) {
				if string(got.Body) != lines[i] || (got.Fault != "") != (held && i == 0) {
					t.Errorf("of %q, got %q with the fault %q", sent, got.Body, got.Fault)
				}
			}
		})
	}
}
