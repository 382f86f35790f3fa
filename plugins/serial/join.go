package serial

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/plugins"
	"stationgate/plugins/line"
)

// A line may be opened in the middle of a frame, and a format with no mark at the start does not show it.
// Its first frame is therefore compared with the device's other frames.

const (
	serverDelay = 500 * time.Millisecond // how soon a device server passes on the rest of a frame that was under way
	// nextLineWait is how long a first line waits for a second to be compared with. It can be short: the
	// more rarely a device sends, the less likely it is that the port opened in mid-line.
	nextLineWait = 2 * time.Second

	// longestNULRun is how many lines in a row may follow a NUL before that counts as the device's padding.
	longestNULRun = 4

	samplesKept = 8
	sampleSize  = 1 << 10
	stateKey    = "line"
)

// savedState is what one opening of the line leaves for the next. It is stored as the input's position.
type savedState struct {
	Samples [][]byte `json:"samples,omitempty"` // the ends of the last frames, if the format is unmarked
	Head    []byte   `json:"head,omitempty"`    // the start of a frame that was given up
	Open    bool     `json:"open,omitempty"`    // the line was not closed, so the start of a frame may be lost
}

func (l *listener) loadState(intake plugins.Intake) error {
	err := intake.Positions(stateKey, func(p plugins.Position) error {
		_ = json.Unmarshal(p.Value, &l.state) // an input of another type may have had this name
		return nil
	})
	l.framer.head, l.crashed = l.state.Head, l.state.Open
	return err
}

// saveState queues the state if it has changed. Samples that only replace others are stored once a minute.
func (l *listener) saveState(now time.Time, open bool) {
	m, head := &l.state, l.framer.head
	if l.framer.given > 0 {
		head = m.Head // its tail has not yet ended
	}
	open = open && l.config.unmarked()
	newSamples := l.sampled && (len(m.Samples) < samplesKept || now.Sub(l.savedAt) > time.Minute)
	if newSamples || open != m.Open || !bytes.Equal(head, m.Head) {
		m.Head, m.Open, l.sampled, l.savedAt = bytes.Clone(head), open, false, now
		value, _ := json.Marshal(m) // plain data, which always encodes
		l.queue.setPosition(plugins.Position{Key: stateKey, Value: value})
	}
}

// sample keeps a frame for comparison. The body must not change afterwards.
func (l *listener) sample(body []byte) {
	if m := &l.state; l.config.unmarked() {
		m.Samples = append(slices.Delete(m.Samples, 0, len(m.Samples)/samplesKept), body[max(len(body)-sampleSize, 0):])
		l.sampled = true
	}
}

// unmarked reports whether frames have no start marker, so that the end of one can pass for a whole one.
func (c *Config) unmarked() bool {
	return strings.EqualFold(c.Format, "lines") || strings.EqualFold(c.Format, "custom") && c.Start == ""
}

// joinedLate reports whether a first byte at this time is the middle of a frame on a local port.
func (l *listener) joinedLate(first time.Time) bool {
	const adapterDelay = 30 * time.Millisecond
	_, wired := l.port.(line.Wire)
	return wired && l.config.unmarked() && first.Sub(l.opened) < adapterDelay+l.config.Transmission(2)
}

// mayHaveJoinedLate reports whether a first byte at this time may be the middle of a frame. Timing cannot
// prove it: a server may greet a client with a whole line, and a pseudo-terminal keeps what was sent
// while it was closed.
func (l *listener) mayHaveJoinedLate(first time.Time) bool {
	return l.config.unmarked() && (l.crashed || first.Sub(l.opened) < serverDelay)
}

// firstLine is a line whose start may be missing.
type firstLine struct {
	plugins.Bulletin
	arrived time.Time
}

func (f *firstLine) due() time.Time { return f.arrived.Add(nextLineWait) }

// releaseFirst passes on the line that is in doubt, if any. It is held if a sample or the next line shows it to be a tail.
func (l *listener) releaseFirst(ctx context.Context, next []byte) {
	first := l.first
	if first == nil {
		return
	}
	l.first = nil
	ends := func(whole []byte) bool { return isTailOf(first.Body, whole) }
	if first.Fault == "" && (ends(next) || slices.ContainsFunc(l.state.Samples, ends)) {
		first.Fault = "cut off: its start may be missing, since it looks like only the end of the device's other lines"
		l.sample(first.Body) // the device's lines may have become shorter for good
	}
	l.takeFrame(ctx, &first.Bulletin, first.arrived)
}

var number = regexp.MustCompile(`[-+0-9.]+`)

// shape returns a line with 0 in place of each number, and the length of the number that it starts with.
func shape(line []byte) (s string, lead int) {
	if at := number.FindIndex(line); at != nil && at[0] == 0 {
		lead = at[1]
	}
	return string(number.ReplaceAllLiteral(line, []byte("0"))), lead
}

// isTailOf reports whether a line has the shape of another's end, or lacks only the start of its first number.
func isTailOf(line, whole []byte) bool {
	end, endLead := shape(line)
	all, allLead := shape(whole)
	return strings.HasSuffix(all, end) && (len(end) < len(all) || endLead < allLead)
}

// restarted reports whether the bytes that followed a stall look like one of the device's lines by
// themselves, and do not with the bytes before them.
func (l *listener) restarted(raw []byte, from int) bool {
	raw = bytes.TrimSuffix(raw, []byte(l.config.End))
	usual := func(line []byte) bool {
		s, lead := shape(line)
		return slices.ContainsFunc(l.state.Samples, func(sample []byte) bool {
			other, otherLead := shape(bytes.TrimSuffix(sample, []byte(l.config.End)))
			return s == other && lead == otherLead
		})
	}
	return from < len(raw) && usual(raw[from:]) && !usual(raw)
}
