package serial

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"stationgate/plugins/bulletin"
)

const (
	// longestStall is how long an unfinished frame waits on a TCP link. It is about as long as keep-alives
	// take to notice a dead link, and ends before a device that stopped in mid-line sends its next minute.
	longestStall = 55 * time.Second
	// serverPause is the default pause that ends a frame with no end marker on a TCP link.
	serverPause = 20 * time.Second
	// headEnds is how much is kept of each end of a frame's start. Only the markers there matter.
	headEnds = 128
)

// A framer cuts a live line's bytes into pieces, so that no part of a frame passes for a whole one.
//
// When a frame stops half way, the framer gives it up: it emits its start, the head, with a fault. It also
// feeds the head to the cutter again before the next bytes, so that the format's own rules tell which of
// those are the rest of that frame.
type framer struct {
	config *Config
	format string
	cutter *bulletin.Cutter
	emit   func(bulletin.Piece)

	waiting []byte    // what the cutter has not yet emitted
	last    time.Time // when bytes last came
	flushAt time.Time // when to call idle, if no more bytes come
	head    []byte    // the start of a frame that was given up, until more bytes come
	overrun bool      // a frame that passed max_frame has not yet ended

	// Each of these counts bytes at the start of waiting.
	given   int // those of the head, which were emitted before
	asked   int // those that came before a request was written
	stalled int // those that came before a stall

	// restarted reports whether the bytes from an index on are a new line, rather than the end of this one.
	restarted func(line []byte, from int) bool
}

func (c *Config) newCutter() (*bulletin.Cutter, error) {
	return c.NewCutter(bulletin.Source{Limit: int(c.MaxFrame)})
}

func (f *framer) midFrame() bool { return len(f.waiting) > 0 }

// feed takes the next bytes. With asked, a request was written since the last ones came.
func (f *framer) feed(p []byte, now time.Time, asked bool) {
	if asked {
		if f.stalled > 0 && f.preview(f.waiting).Class != bulletin.Frame {
			f.flush(false) // stray bytes must not spoil the reply
		}
		f.asked = len(f.waiting)
	}
	if f.head != nil {
		p, f.given, f.head = append(f.head, p...), len(f.head), nil
	}
	f.waiting = append(f.waiting, p...)
	f.cutter.Feed(p, f.take)
	f.last, f.flushAt = now, now.Add(f.cutter.Idle())
}

// idle is called once flushAt has passed, and gives up what waits. On a TCP link it first waits longer,
// since the pause may be the network's, and then no byte is lost.
func (f *framer) idle(now time.Time) {
	if _, remote := f.config.Server(); remote && f.midFrame() {
		wait := longestStall
		switch p := f.preview(f.waiting); {
		case p.Class != bulletin.Frame && f.format == bulletin.CMA && bytes.HasSuffix(p.Raw, []byte(">")):
			wait = 0 // a device's reply
		case p.Class != bulletin.Frame, p.Bulletin.Fault != "" && !f.endsByPause():
		case p.Unended && f.config.IdleGap == 0:
			wait = serverPause
		default:
			wait = 0
		}
		if f.flushAt = f.last.Add(wait); now.Before(f.flushAt) {
			f.stalled = len(f.waiting)
			return
		}
	}
	f.flush(false)
}

func (f *framer) endsByPause() bool { return f.format == bulletin.Custom && f.config.End == "" }

// preview returns the first piece that these bytes would give by themselves.
func (f *framer) preview(data []byte) (first bulletin.Piece) {
	keep := func(p bulletin.Piece) {
		if first.Raw == nil {
			first = p
		}
	}
	if cutter, err := f.config.newCutter(); err == nil {
		cutter.Feed(data, keep)
		cutter.Flush(keep)
	}
	return first
}

// close gives up what waits as the line closes.
func (f *framer) close(now time.Time) { f.flush(now.Sub(f.last) < f.cutter.Idle()) }

// flush empties the cutter. With early, the line has closed before a pause could end a frame.
func (f *framer) flush(early bool) {
	head, cut, headerCut := bytes.Clone(f.waiting), false, false
	if len(head) > 2*headEnds {
		head = slices.Delete(head, headEnds, len(head)-headEnds)
	}
	// Forget the head if a whole bulletin follows it. Otherwise one stray SOH would turn every later
	// bulletin without an SOH into its tail.
	if f.format == bulletin.GTS && f.given > 0 && isSound(f.preview(f.waiting[f.given:])) {
		head = nil
	}
	f.cutter.Flush(func(p bulletin.Piece) {
		if early && isSound(p) && p.Unended {
			p.Bulletin.Fault = "cut off: the line closed before the pause that ends a frame"
		}
		if p.Class == bulletin.Filler {
			headerCut = headerCut || f.format == bulletin.TOA5 && isCutHeader(string(p.Raw))
		} else if early || !f.endsByPause() {
			cut = cut || !isSound(p)
		}
		f.take(p)
	})
	// The tail of a TOA5 row, or of a frame with a mark at its start, never passes for a whole one, and what follows
	// may be a reply or a header. Only a header that is cut within its tag needs its start.
	switch f.format {
	case bulletin.CMA, bulletin.BUFR, bulletin.WXT, bulletin.NMEA:
		cut = false
	case bulletin.TOA5:
		cut = cut && slices.Contains([]string{"", "T", "TO", "TOA"}, strings.TrimPrefix(string(head), `"`))
	}
	if cut {
		f.head = head
	}
	if headerCut {
		f.cutter, _ = f.config.newCutter() // A new cutter has no header. It cannot fail, since the first did not.
	}
}

// summed matches the end of a cma frame that has a checksum.
var summed = regexp.MustCompile(`(,ED| \*[[:xdigit:]]{2}>?)$`)

// hasChecksum reports whether a frame has a checksum, which would show that its end is something else.
func (f *framer) hasChecksum(frame []byte) bool {
	switch {
	case f.format == bulletin.CMA:
		return summed.Match(frame)
	case strings.EqualFold(f.config.Checksum, "ignore"):
		return false
	case f.format == bulletin.WXT:
		return frame[1] == 'r'
	}
	return f.format == bulletin.NMEA
}

// take passes a piece on, with a fault if it began before a break that makes it unsafe.
func (f *framer) take(p bulletin.Piece) {
	n := len(p.Raw)
	given, asked, stalled := f.given, f.asked, f.stalled
	f.waiting, f.given, f.asked, f.stalled = f.waiting[n:], max(given-n, 0), max(asked-n, 0), max(stalled-n, 0)
	if given >= n {
		return
	}
	b := &p.Bulletin
	if given > 0 {
		b.Body = p.Raw[given:]
	}
	switch overrun := f.inOverrun(&p); {
	case p.Class != bulletin.Frame:
	case given > 0:
		b.Fault = "cut off: this may be the end of a frame whose start was given up"
	case b.Fault != "":
	case overrun:
		b.Fault = "cut off: this is the end of a frame that is longer than max_frame"
	case 0 < asked && asked < n && !f.hasChecksum(p.Raw):
		b.Fault = "a request was written before the frame had ended, so its end may be the reply"
	case 0 < stalled && stalled < n && f.restarted(p.Raw, stalled):
		b.Fault = "cut off: the device stopped in mid-line, and then began a new line"
	}
	f.emit(p)
}

// inOverrun reports whether a piece belongs to a frame that passed max_frame. The cutter knows that only
// of the very next piece, but NULs can divide a line, and a wrapped GTS bulletin can hold headings.
func (f *framer) inOverrun(p *bulletin.Piece) bool {
	long := p.Class == bulletin.Frame && p.Bulletin.Fault != "" && len(p.Raw) == int(f.config.MaxFrame)
	if !f.overrun && !long {
		return false
	}
	within := f.overrun
	switch f.format {
	case bulletin.Lines, bulletin.TOA5:
		f.overrun = !bytes.ContainsAny(p.Raw, "\r\n")
	case bulletin.GTS:
		text := strings.ToUpper(string(p.Raw))
		opens := text[0] == '\x01' || strings.HasPrefix(text, "ZCZC")
		closes := strings.HasSuffix(text, "\x03") || strings.HasSuffix(text, "NNNN")
		within = within && !opens
		f.overrun = (within || long && opens) && !closes
	}
	return within
}

func isSound(p bulletin.Piece) bool { return p.Class == bulletin.Frame && p.Bulletin.Fault == "" }

// isCutHeader reports whether text is a TOA5 header whose last line does not end as its first does.
func isCutHeader(text string) bool {
	return strings.Contains(text, "TOA5") && !strings.HasSuffix(text, lineEnd.FindString(text))
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)
