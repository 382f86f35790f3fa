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
	// longestStall is how long an unfinished frame waits on a TCP link. Keep-alives bear a dead link
	// for as long, and a device that stopped in mid-line has not yet sent its next minute's line.
	longestStall = 55 * time.Second
	// serverPause is the default pause that ends a frame with no end marker on a TCP link.
	serverPause = 20 * time.Second
	// headEnds is how much is remembered of each end of a frame's start. Only the markers there matter.
	headEnds = 128
)

// framer cuts a live line's bytes into pieces, and sees that no part of a frame passes for a whole one.
//
// The start of a frame that is given up is held at once. It is also fed to the cutter again before the
// next bytes, so that the format's own rules tell which of those are the frame's tail.
type framer struct {
	config *Config
	format string
	cutter *bulletin.Cutter
	emit   func(bulletin.Piece)

	waiting []byte    // what the cutter has not yet emitted
	last    time.Time // when bytes last came
	flushAt time.Time // when to decide on what waits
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

// idle is called once flushAt has passed. A pause on a TCP link may be the network's, which loses nothing.
func (f *framer) idle(now time.Time) {
	if _, remote := f.config.server(); remote && f.midFrame() {
		patience := longestStall
		switch p := f.preview(f.waiting); {
		case p.Class != bulletin.Frame && f.format == bulletin.CMA && bytes.HasSuffix(p.Raw, []byte(">")):
			patience = 0 // a device's reply
		case p.Class != bulletin.Frame, p.Bulletin.Fault != "" && !f.endsByPause():
		case p.Unended && f.config.IdleGap == 0:
			patience = serverPause
		default:
			patience = 0
		}
		if f.flushAt = f.last.Add(patience); now.Before(f.flushAt) {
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
	// A stray SOH would otherwise take every later bulletin that has another wrapper for its tail.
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
	// The tail of a cma frame, a BUFR message or a TOA5 row never passes for a whole one, and what follows
	// may be a reply or a header. Only a header that is cut within its tag needs its start.
	switch f.format {
	case bulletin.CMA, bulletin.BUFR:
		cut = false
	case bulletin.TOA5:
		cut = cut && slices.Contains([]string{"", "T", "TO", "TOA"}, strings.TrimPrefix(string(head), `"`))
	}
	if cut {
		f.head = head
	}
	if headerCut {
		f.cutter, _ = f.config.newCutter() // it forgets the header, and these settings have made a cutter before
	}
}

// summed matches the end of a cma frame that has a checksum.
var summed = regexp.MustCompile(`(,ED| \*[[:xdigit:]]{2}>?)$`)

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
	case 0 < asked && asked < n && (f.format != bulletin.CMA || !summed.Match(p.Raw)):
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
