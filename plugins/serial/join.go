package serial

import (
	"bytes"
	"context"
	"regexp"
	"strings"
	"time"

	"stationgate/plugins"
)

// A line may be opened in the middle of a frame, and a format with no mark at the start does not show it.

const (
	serverDelay = 500 * time.Millisecond // within which a device server passes on a frame that was under way
	// nextLineWait can be short: the more rarely a device sends, the less likely it is to be joined in mid-line.
	nextLineWait = 2 * time.Second
)

func (c *Config) unmarked() bool {
	return strings.EqualFold(c.Format, "lines") || strings.EqualFold(c.Format, "custom") && c.Start == ""
}

// joinedLate reports whether a first byte at this time is the middle of a frame on a local port.
func (l *listener) joinedLate(first time.Time) bool {
	const adapterDelay = 30 * time.Millisecond
	_, wired := l.port.(wire)
	return wired && l.config.unmarked() && first.Sub(l.opened) < adapterDelay+l.config.transmission(2)
}

// mayHaveJoinedLate is joinedLate for a server. One may as well greet a client with a whole line,
// so time alone settles nothing.
func (l *listener) mayHaveJoinedLate(first time.Time) bool {
	_, remote := l.config.server()
	return remote && l.config.unmarked() && first.Sub(l.opened) < serverDelay
}

// firstLine is a line that waits to be compared with the next.
type firstLine struct {
	plugins.Bulletin
	arrived time.Time
}

func (f *firstLine) due() time.Time { return f.arrived.Add(nextLineWait) }

// releaseFirst passes on the line that is in doubt, if any. It is held if the next shows it to be a tail.
func (l *listener) releaseFirst(ctx context.Context, next []byte) {
	first := l.first
	if first == nil {
		return
	}
	if l.first = nil; first.Fault == "" && isTailOf(first.Body, next) {
		first.Fault = "cut off: the connection opened in mid-line, and this is only the line's end"
	}
	l.takeFrame(ctx, &first.Bulletin, first.arrived)
}

var number = regexp.MustCompile(`[-+0-9.]+`)

// isTailOf reports whether a line has the shape of another's end, whatever their numbers.
func isTailOf(line, whole []byte) bool {
	shape := func(p []byte) []byte { return number.ReplaceAllLiteral(p, []byte("0")) }
	start, ends := bytes.CutSuffix(shape(whole), shape(line))
	return ends && len(start) > 0
}
