package serial

import (
	"fmt"
	"strings"
	"time"

	"stationgate/plugins"
)

const (
	// noiseAlarm is how many bytes of noise, with no bulletin among them, raise the alarm early.
	noiseAlarm = 512
	// noiseShown is how many of them an alarm shows.
	noiseShown = 16
	// driftRun is how many bulletins in a row must be off. One stale frame among fresh ones is no drift.
	driftRun = 3
	// maxDevices bounds what is remembered per device, since their names come from the data.
	maxDevices = 64

	leastPatience = 5 * time.Minute
	// offBeat keeps a reopening away from the round times at which devices send.
	offBeat = 17 * time.Second
	// longestGrace is how long a reopening waits for the end of a frame. Noise may have none.
	longestGrace = time.Minute
)

// watch raises the alarms of one line. It belongs to the reader.
type watch struct {
	config *Config
	env    plugins.Env

	last    time.Time // of the last bulletin, or the opening
	junk    int       // bytes of noise since then
	pieces  int       // how many runs they came in
	sample  []byte    // the first of them
	recent  []byte    // bytes of any class since then, or since they were last judged
	proven  bool      // a bulletin has come since the opening
	said    string    // the last reply since then
	cleared bool      // the alarms of an earlier opening are cleared
	clocks  map[string]*deviceClock
}

type deviceClock struct {
	interval time.Duration // the shortest seen, which tells the time best
	off      int           // bulletins in a row
	fine     bool          // its alarm is known to be clear
}

func newWatch(c *Config, env plugins.Env) *watch {
	return &watch{config: c, env: env, last: time.Now(), clocks: map[string]*deviceClock{}}
}

// patience is how long the line may give nothing. The gateway learns its rhythm; until then the format decides.
func (w *watch) patience() time.Duration {
	c, least := w.config, 3*time.Hour
	limit, isSet := time.Duration(0), false
	if w.env.Silence != nil {
		limit, isSet = w.env.Silence()
	}
	switch {
	case isSet:
		return limit
	case c.writes():
		least = max(leastPatience, 3*c.Poll.Std())
	case c.isFormat("cma"), c.isFormat("lines"), c.isFormat("wxt"), c.isFormat("nmea"):
		least = leastPatience
	}
	return max(least, limit) + offBeat
}

// deadline is when the line counts as silent.
func (w *watch) deadline(midFrame bool) time.Time {
	patience := w.patience()
	if midFrame {
		patience += min(patience, longestGrace)
	}
	return w.last.Add(patience)
}

// check returns an error, and so has the line reopened, once it has given no bulletin for too long.
// That revives adapters and device servers that have hung.
func (w *watch) check(now time.Time, midFrame bool) error {
	if now.Before(w.deadline(midFrame)) {
		return nil
	}
	problem := fmt.Sprintf("%s is open, but has given no bulletin for %v", w.config.Device, w.patience())
	switch {
	case w.junk > 0:
		w.alarmNoise()
	case len(w.config.Requests) > 0:
		w.env.Critical("silent", problem, "check the device's power and cable, then baud, requests and line_end")
	case w.said != "":
		w.env.Critical("silent", fmt.Sprintf("%s; the device answers %q", problem, w.said), "check dialect and devices, and that the device is recording")
	case w.config.Dialect == "":
		w.env.Critical("silent", problem, "check the device's power and cable; most devices say nothing until polled, which takes a dialect or requests")
	default:
		w.env.Critical("silent", problem, "check the device's power and cable, then baud, dialect and devices")
	}
	return fmt.Errorf("%s; reopening it", problem)
}

func (w *watch) reply(text []byte) {
	w.said, w.recent = string(text[:min(len(text), 40)]), w.recent[:0]
	w.env.Tap.Note("a reply to the request")
}

func (w *watch) noise(p []byte) {
	if w.env.Tap.Watched() {
		w.env.Tap.Note(fmt.Sprintf("noise: %d B that are no part of a bulletin in the format %q", len(p), w.config.Format))
	}
	w.countJunk(p)
}

func (w *watch) countJunk(p []byte) {
	w.sample, w.pieces = append(w.sample, p[:min(len(p), noiseShown-len(w.sample))]...), w.pieces+1
	before := w.junk
	if w.junk = min(w.junk+len(p), noiseAlarm); before < noiseAlarm && w.junk == noiseAlarm {
		w.alarmNoise()
	}
}

func (w *watch) alarmNoise() {
	w.cleared = false
	w.env.Clear("silent")
	w.env.Critical("noise", fmt.Sprintf("%s gives only noise, such as %+q", w.config.Device, w.sample), w.config.noiseAdvice(w.sample))
}

func (c *Config) noiseAdvice(sample []byte) string {
	if isOneLine(string(sample)) && !strings.ContainsFunc(string(sample), func(r rune) bool { return r > '~' }) {
		return fmt.Sprintf("it reads as text, so baud is probably right: check that format = %q is what the device sends", c.Format)
	}
	if _, remote := c.Server(); remote {
		return "the baud rate set in the device server is probably not the device's; check parity and the wiring too"
	}
	return fmt.Sprintf("baud = %d is probably not the device's speed, which `stationgate probe` finds; check parity and the wiring too", c.Baud)
}

// isJunk reports whether a bulletin is held, and too broken to show that the line is set up right.
func isJunk(b *plugins.Bulletin) bool { return b.Fault != "" && b.Observed.IsZero() }

func (w *watch) bulletin(b *plugins.Bulletin, now time.Time) {
	if isJunk(b) {
		w.countJunk(b.Body)
		return
	}
	w.last, w.junk, w.sample, w.said = now, 0, w.sample[:0], ""
	w.pieces, w.recent, w.proven = 0, w.recent[:0], true
	if !w.cleared {
		w.env.Clear("silent")
		w.env.Clear("noise")
		w.cleared = true
	}
	if b.Fault != "" || b.Interval <= 0 || b.Backfill || b.Observed.IsZero() {
		return
	}
	w.checkClock(b, now)
}

func (w *watch) checkClock(b *plugins.Bulletin, now time.Time) {
	clock := w.clocks[b.Device]
	if clock == nil {
		if len(w.clocks) >= maxDevices {
			return
		}
		clock = &deviceClock{interval: b.Interval}
		w.clocks[b.Device] = clock
	}
	if clock.interval = min(clock.interval, b.Interval); b.Interval > clock.interval {
		return
	}
	// The newest record of a device that is on time may be up to one interval old.
	ahead, limit := b.Observed.Sub(now), w.config.MaxDrift.Std()
	if limit == 0 || ahead <= limit && ahead >= -limit-b.Interval {
		if !clock.fine {
			w.env.Clear("drift:" + b.Device)
		}
		clock.off, clock.fine = 0, true
		return
	}
	// Bulletins can come by the thousand, so the alarm's figure is renewed only now and then.
	if clock.off++; clock.off%16 == driftRun {
		clock.fine = false
		w.env.Alarm("drift:"+b.Device, driftProblem(b.Device, ahead), driftAdvice(ahead))
	}
}

func driftProblem(device string, ahead time.Duration) string {
	way := "ahead of"
	if ahead < 0 {
		way = "behind"
	}
	const day = 24 * time.Hour
	amount := fmt.Sprintf("%d days", ahead.Abs()/day)
	if ahead.Abs() < 2*day {
		amount = ahead.Abs().Round(time.Second).String()
	}
	return fmt.Sprintf("the clock of device %q is about %s %s this PC's", device, amount, way)
}

func driftAdvice(ahead time.Duration) string {
	if hours := ahead.Round(time.Hour); hours != 0 && hours.Abs() <= 14*time.Hour && (ahead-hours).Abs() < 3*time.Minute {
		return "that is whole hours: check the input's timezone first"
	}
	return "if the PC is right, set the device's clock, by hand or with the command @sync-clock"
}
