package serial

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/gateway/simulator"
	"stationgate/plugins"
)

// scripted plays a device that gives the pieces of each answer 50 ms apart. It returns what was written to it so far.
func scripted(conn net.Conn, answers map[string][]string) (written func() []string) {
	var mu sync.Mutex
	var log []string
	go func() {
		buffer := make([]byte, 256)
		for {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			mu.Lock()
			log = append(log, time.Now().Format("05 ")+string(buffer[:n]))
			mu.Unlock()
			for _, piece := range answers[string(buffer[:n])] {
				time.Sleep(50 * time.Millisecond)
				_, _ = conn.Write([]byte(piece))
			}
		}
	}()
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(log)
	}
}

func soundBodies(t *testing.T, got []plugins.Bulletin) (bodies []string) {
	t.Helper()
	for _, b := range got {
		if bodies = append(bodies, string(b.Body)); b.Fault != "" {
			t.Errorf("%q is held: %s", b.Body, b.Fault)
		}
	}
	return bodies
}

func TestRequestsGoInOrderOnTheClockWithTheSitesLineEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, conn := piped(t, func(c *Config) { c.Format, c.Requests, c.LineEnd = "lines", []string{"\x05A", "dead", "B"}, "\r" })
		// The first answer looks like the end of the second, and the adapter echoes.
		written := scripted(conn, map[string][]string{"\x05A\r": {"\x05A\r", "1.5\r\n", "T=21.5\r\n"}, "B\r": {"B\r9\r\n"}})
		time.Sleep(2 * time.Minute)
		if got := soundBodies(t, b.await(9)); !slices.Equal(got, slices.Repeat([]string{"1.5", "T=21.5", "9"}, 3)) {
			t.Errorf("got %q", got)
		}
		onTheClock := []string{"01 \x05A\r", "01 dead\r", "03 B\r"}
		if got := written(); !slices.Equal(got[3:], slices.Concat(onTheClock, onTheClock)) {
			t.Errorf("it wrote %q", got)
		}
		if b.expectAlarm("unanswered:dead", `"dead"`); len(b.Alarms()) != 1 {
			t.Errorf("the alarms are %q", b.Alarms())
		}
	})
}

func TestACommandThatALineAnswersIsDone(t *testing.T) {
	for _, change := range []func(*Config){
		func(c *Config) { c.Requests = []string{"SEND"} },
		func(c *Config) { c.Dialect = "plain" },
	} {
		synctest.Test(t, func(t *testing.T) {
			b, conn := piped(t, func(c *Config) { c.Format, c.Poll = "lines", 0; change(c) })
			scripted(conn, map[string][]string{"INFO\r\n": {"PTB 1.0\r\n", "P=1013.2\r\n"}, "ECHO\r\n": {"ECHO\r\n"}})
			time.Sleep(time.Second)
			if reply, err := b.command("INFO"); err != nil || reply != "PTB 1.0\nP=1013.2" {
				t.Errorf("got %q, %v", reply, err)
			}
			if reply, err := b.command("ECHO"); !errors.Is(err, errNoReply) {
				t.Errorf("an echo gave %q, %v", reply, err)
			}
			if got := soundBodies(t, b.await(2)); len(got) != 2 {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAPromptCanEndAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, conn := piped(t, func(c *Config) { c.Format, c.End, c.Requests = "custom", "\r\n>", []string{"SEND"} })
		scripted(conn, map[string][]string{"SEND\r\n": {"P=1013.2\r\n>"}})
		if got := soundBodies(t, b.await(2)); !strings.HasPrefix(got[1], "P=1013.2") {
			t.Errorf("got %q", got)
		}
	})
}

func TestAWXTIsPolledWithItsCRCAndTakesCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, conn := piped(t, func(c *Config) { c.Format, c.Requests = "wxt", []string{"0r2", "0R"} })
		device := simulator.NewLine(simulator.Options{Station: station, Instrument: simulator.WXT, Baud: 9600})
		go func() { _ = device.Serve(t.Context(), conn) }()
		air := fmt.Sprintf("2,Ta=%.1fC,", station.Reading(noon).Temperature)
		if got := soundBodies(t, b.await(5)); !strings.HasPrefix(got[0], "0r"+air) || !strings.HasPrefix(got[2], "0R"+air) {
			t.Errorf("got %q", got)
		}
		for command, want := range map[string]string{"0R2": "0R" + air, "0XU": "0XU,A=0,"} {
			if reply, err := b.command(command); err != nil || !strings.HasPrefix(reply, want) {
				t.Errorf("%s: got %q, %v", command, reply, err)
			}
		}
		device.SetFaults(simulator.Faults{BadChecksum: 1})
		if _, err := b.command("0r2"); !strings.Contains(fmt.Sprint(err), "bad checksum") {
			t.Errorf("got %v", err)
		}
		written := len(device.Commands())
		_, clock := b.command(plugins.SyncClock)
		history := b.input.(plugins.Backfiller).Backfill(t.Context(), plugins.Gap{Interval: time.Minute, From: noon, To: noon})
		if clock == nil || !errors.Is(history, plugins.ErrUnsupported) || len(device.Commands()) != written || device.Commands()[0] != "0r2Gje" {
			t.Errorf("got %v and %v, after writing %q", clock, history, device.Commands())
		}
	})
}

func TestAPushedWXTMessageIsNoReplyToASetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, conn := piped(t, func(c *Config) { c.Format, c.Requests, c.Poll = "wxt", []string{"0R0"}, 0 })
		scripted(conn, map[string][]string{"0RU\r\n": {"0R2,Ta=1.0C\r\n"}})
		if reply, err := b.command("0RU"); !errors.Is(err, errNoReply) || !bytes.HasPrefix(b.await(1)[0].Body, []byte("0R2")) {
			t.Errorf("got %q, %v", reply, err)
		}
	})
}

func TestSimulatedTalkersAreSoundButForTheirFaults(t *testing.T) {
	for _, format := range []string{simulator.WXT, simulator.NMEA} {
		synctest.Test(t, func(t *testing.T) {
			b, conn := piped(t, func(c *Config) { c.Format = format })
			faults := simulator.Faults{BadChecksum: 7, CutOff: 11, Noise: 5}
			device := simulator.NewLine(simulator.Options{Station: station, Instrument: format, Push: true, Faults: faults})
			go func() { _ = device.Serve(t.Context(), conn) }()
			for i, got := range b.await(24) {
				if spoilt := (i+1)%7 == 0 || (i+1)%11 == 0; spoilt != (got.Fault != "") {
					t.Errorf("%s: number %d, %q, has the fault %q", format, i+1, got.Body, got.Fault)
				}
			}
			if len(device.Commands()) > 0 {
				t.Errorf("it wrote %q", device.Commands())
			}
		})
	}
}

func TestBadRequestsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"requests: a dialect": func(c *Config) { c.Dialect = "plain" },
		"requests: each":      func(c *Config) { c.Requests = []string{""} },
		`line_end: "CRLF"`:    func(c *Config) { c.LineEnd = "CRLF" },
		`line_end: "\\r"`:     func(c *Config) { c.LineEnd = `\r` },
		"idle_gap:":           func(c *Config) { c.Format, c.Start = "custom", "\x02" },
		"reply_timeout:":      func(c *Config) { c.ReplyTimeout = 0 },
	} {
		c := settings(t, func(c *Config) { c.Requests = []string{"0R0"} })
		if spoil(c); !strings.Contains(fmt.Sprint(c.Validate()), want) {
			t.Errorf("got %v, want %q", c.Validate(), want)
		}
	}
}
