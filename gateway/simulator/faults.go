package simulator

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
)

// Faults are the ways in which a [Line] misbehaves. The zero value is a flawless device.
// A count n means every nth frame, and 0 never.
type Faults struct {
	LineEnd       string // instead of CRLF
	Padding       bool   // spaces follow each frame
	Heartbeats    bool   // an XT frame follows each frame
	UnsetPosition bool   // 0xFF fills the position fields
	UnreducedSum  bool   // checksums lack the modulo and the padding
	Trailer       bool   // a terminal line ends in " *HH", and lines "*HH" and "T" follow
	Login         bool   // "$LOGIN" opens each connection, and "$" precedes each DATADICK frame

	BadChecksum int
	CutOff      int // half a frame, with no line end
	Stale       int // the first frame that the line sent follows again
	OutOfOrder  int // the frame is kept back until after the next one
	Noise       int // stray bytes precede the frame

	ClockError        time.Duration // how far the device's clock is ahead
	Mute              bool          // commands are logged, but nothing is done or sent
	MuteUntilReopened bool          // the same, until the next Serve
	Garbled           bool          // every byte arrives wrong, as at a wrong baud rate
	Interrupt         bool          // the newest frame is pushed between a command and its reply
	ReplyDelay        time.Duration // real time between doing a command and answering it

	HistoryLimit int                     // the most frames for one request; a real device stops at 720
	StrictRange  bool                    // no history unless the end is later than the start
	SaysDowning  bool                    // a second request for history is answered "downing!!!!", not ignored
	LowerCase    bool                    // "Bad Command" instead of "BAD COMMAND."
	Missing      func(at time.Time) bool // slots that the device never recorded
}

// faultNames turns on each fault by its name.
var faultNames = map[string]func(*Faults){
	"cr":             func(f *Faults) { f.LineEnd = "\r" },
	"lf":             func(f *Faults) { f.LineEnd = "\n" },
	"padding":        func(f *Faults) { f.Padding = true },
	"heartbeats":     func(f *Faults) { f.Heartbeats = true },
	"unset-position": func(f *Faults) { f.UnsetPosition = true },
	"unreduced-sum":  func(f *Faults) { f.UnreducedSum = true },
	"trailer":        func(f *Faults) { f.Trailer = true },
	"login":          func(f *Faults) { f.Login = true },
	"bad-checksum":   func(f *Faults) { f.BadChecksum = 7 },
	"cut-off":        func(f *Faults) { f.CutOff = 11 },
	"stale":          func(f *Faults) { f.Stale = 2 },
	"out-of-order":   func(f *Faults) { f.OutOfOrder = 5 },
	"noise":          func(f *Faults) { f.Noise = 3 },
	"fast-clock":     func(f *Faults) { f.ClockError = 5 * time.Minute },
	"mute":           func(f *Faults) { f.Mute = true },
	"garbled":        func(f *Faults) { f.Garbled = true },
	"interrupt":      func(f *Faults) { f.Interrupt = true },
	"history-720":    func(f *Faults) { f.HistoryLimit = 720 },
	"strict-range":   func(f *Faults) { f.StrictRange = true },
	"downing":        func(f *Faults) { f.SaysDowning = true },
	"lower-case":     func(f *Faults) { f.LowerCase = true },
	"holes":          func(f *Faults) { f.Missing = func(at time.Time) bool { return at.Minute()%20 == 13 } },
}

// FaultNames lists the faults that the command line can ask for.
func FaultNames() []string { return slices.Sorted(maps.Keys(faultNames)) }

func (f *Faults) lineEnd() string { return cmp.Or(f.LineEnd, "\r\n") }

// faultState is what the faults remember from one frame to the next.
type faultState struct {
	frames      int
	first, kept []byte
}

// apply returns what goes on the wire for a frame, which it may change.
func (w *faultState) apply(f *Faults, station string, frame []byte) []byte {
	w.frames++
	every := func(n int) bool { return n > 0 && w.frames%n == 0 }

	out := f.finish(frame, every(f.BadChecksum))
	if w.first == nil {
		w.first = bytes.Clone(out)
	}
	switch {
	case every(f.CutOff):
		out = out[:len(frame)/2]
	case f.Heartbeats:
		out = fmt.Appendf(out, "XT,%s,001,ED%s", station, f.lineEnd())
	}
	if every(f.Stale) {
		out = append(out, w.first...)
	}
	if every(f.Noise) {
		out = append([]byte("\x00\xfe\x80~\xf8"), out...)
	}
	if every(f.OutOfOrder) && w.kept == nil {
		w.kept = out
		return nil
	}
	out, w.kept = append(out, w.kept...), nil
	return out
}

// finish gives a frame its checksum and its line end.
func (f *Faults) finish(frame []byte, spoil bool) []byte {
	tagged := bytes.HasSuffix(frame, []byte(",ED"))
	digit := len(frame) - 1
	switch {
	case tagged:
		fields := frame[:len(frame)-len("0000,ED")]
		digit = len(fields) - 2
		if f.UnreducedSum {
			frame = append(strconv.AppendInt(fields, int64(sum(fields)), 10), ",ED"...)
		}
	case f.Trailer:
		frame = fmt.Appendf(frame, " *%02X", sum(frame)%256)
	}
	if spoil {
		frame[digit] ^= 1
	}
	if f.Login && bytes.HasPrefix(frame, []byte("DATADICK")) {
		frame = append([]byte("$"), frame...)
	}
	if f.Padding {
		frame = append(frame, "    "...)
	}
	frame = append(frame, f.lineEnd()...)
	if f.Trailer && !tagged {
		frame = fmt.Appendf(frame, "*%02X%sT%[2]s", sum(frame)%256, f.lineEnd())
	}
	return frame
}
