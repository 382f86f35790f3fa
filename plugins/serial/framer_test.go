package serial

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"stationgate/plugins/bulletin"
)

const toa5Header = "\"TOA5\",\"s\",\"Min\"\r\n\"TIMESTAMP\",\"P\"\r\n\"TS\",\"hPa\"\r\n\"\",\"Smp\"\r\n"

var streams = []struct {
	settings bulletin.Settings
	text     string
}{
	{bulletin.Settings{Format: "lines"}, "1013.4\r\n-3.5,60\r\nTa=1\r\n"},
	{bulletin.Settings{Format: "custom", End: "END"}, "1013.4END-3.5END"},
	{bulletin.Settings{Format: "custom", Start: "\x02", End: "\x03"}, "\x021013.4\x03\r\n\x02-3.5\x03"},
	{bulletin.Settings{Format: "custom", Start: "~", End: "~"}, "~1013.4~~-3.5~"},
	{bulletin.Settings{Format: "cma"}, "BG,57494,01,YTMP,000,20200101080400,001,001,01,EDA,0004,0,z,0,3286,ED\r\nDMGD 57494 2020-01-01 08:00 11 235 10134\r\n"},
	{bulletin.Settings{Format: "gts"}, "ZCZC 001\r\nSMCI01 BABJ 010000\r\nAAXX=\r\n57494=\r\nNNNN\r\n\x01\r\r\n002\r\r\nSMCI01 BABJ 010300\r\r\nAAXX=\r\r\n\x03"},
	{bulletin.Settings{Format: "toa5", Timezone: "UTC"}, toa5Header + "\"2020-01-01 00:00:00\",1013.4\r\n\"2020-01-01 00:01:00\",1013.5\r\n"},
}

// soundFrames feeds the parts with a pause after each but the last, and returns what would be sent.
func soundFrames(t *testing.T, s bulletin.Settings, device string, pause time.Duration, parts ...string) (bodies []string) {
	t.Helper()
	c := settings(t, func(c *Config) { c.Settings, c.Device = s, device })
	cutter, err := c.newCutter()
	must(t, err)
	f := &framer{config: c, format: c.Format, cutter: cutter, restarted: func([]byte, int) bool { return false }, emit: func(p bulletin.Piece) {
		if isSound(p) {
			bodies = append(bodies, string(p.Bulletin.Body))
		}
	}}
	now := noon
	for _, part := range parts {
		f.feed([]byte(part), now, false)
		now = now.Add(pause)
		f.idle(now)
	}
	f.close(now)
	return bodies
}

func TestWhereverALinePausesNoPieceOfAFrameIsSent(t *testing.T) {
	for _, s := range streams {
		whole := soundFrames(t, s.settings, "/dev/ttyS0", time.Minute, s.text)
		if len(whole) < 2 {
			t.Fatalf("%q gives only %q", s.text, whole)
		}
		for i := 1; i < len(s.text); i++ {
			if got := soundFrames(t, s.settings, "tcp://127.0.0.1:4001", 7*time.Second, s.text[:i], s.text[i:]); !slices.Equal(got, whole) {
				t.Errorf("a stall after %q gives %q", s.text[:i], got)
			}
			for j := i + 1; j <= min(i+12, len(s.text)); j++ {
				for _, body := range soundFrames(t, s.settings, "/dev/ttyS0", time.Minute, s.text[:i], s.text[i:j], s.text[j:]) {
					if !slices.Contains(whole, body) {
						t.Fatalf("pauses after %q and %q give %q", s.text[:i], s.text[i:j], body)
					}
				}
			}
		}
	}
}

func TestAStraySOHCostsOneBulletinAtMost(t *testing.T) {
	const text = "ZCZC 001\r\nSMCI01 BABJ 010000\r\nAAXX=\r\nNNNN\r\n"
	if got := soundFrames(t, bulletin.Settings{Format: "gts"}, "/dev/ttyS0", time.Minute, "\x01", text, text, text); len(got) < 2 {
		t.Errorf("got %q", got)
	}
}

func FuzzAPausedLineGivesOnlyWholeLines(f *testing.F) {
	f.Add("10", "13.4\r\n1013.5\r\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		s := bulletin.Settings{Format: "lines"}
		before = strings.TrimRight(before, " \t\x00\x1a") // blanks before a pause are no part of a reading
		whole := strings.Join(soundFrames(t, s, "/dev/ttyS0", time.Minute, before+after), "\n") + "\n"
		for _, body := range soundFrames(t, s, "/dev/ttyS0", time.Minute, before, after) {
			if !strings.Contains("\n"+whole, "\n"+body+"\n") {
				t.Errorf("%q is not one of %q", body, whole)
			}
		}
	})
}

func TestAStallThatOutlastsTheKeepAlivesGivesTheFrameUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format, c.Device = "lines", "tcp://127.0.0.1:4001" })
		send(t, device, "10")
		time.Sleep(longestStall + time.Second)
		send(t, device, "13.4\r\n1013.5\r\n")
		if got := b.await(3); got[0].Fault == "" || got[1].Fault == "" || got[2].Fault != "" {
			t.Errorf("got %v", got)
		}
	})
}

func TestADeviceThatPadsEveryLineWithNULIsBelieved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, device := piped(t, func(c *Config) { c.Format = "lines" })
		send(t, device, strings.Repeat("10.0\r\n\x00", 6)+"9.9\r\n")
		if got := b.await(7)[6]; got.Fault != "" {
			t.Error(got.Fault)
		}
	})
}
