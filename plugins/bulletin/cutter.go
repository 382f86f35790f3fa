package bulletin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"stationgate/plugins"
)

// Source describes a stream.
type Source struct {
	Name  string    // a file's base name, or ""
	Time  time.Time // its mtime, for dates without a month; zero on a live line
	Limit int       // the largest frame; 0 is plugins.MaxBulletin

	// Content is the whole file as of Time, if it can be read ahead. Some frames can be dated only by those
	// that follow: GTS headings, which have no month, and a first row in the hour that autumn repeats.
	Content *io.SectionReader
}

func (s Source) isFile() bool { return s.Name != "" || !s.Time.IsZero() }

// Class says what a piece of a stream is.
type Class int

// The classes.
const (
	Frame  Class = iota // a bulletin, sound or with a Fault
	Text                // a line outside any frame: maybe a device's reply
	Filler              // line ends, padding, heartbeats and headers
	Noise               // anything else
)

// Piece is a run of a stream's bytes. Its slices are valid only while it is being emitted.
type Piece struct {
	Class    Class
	Bulletin plugins.Bulletin // Body holds the bytes of every class
	Raw      []byte           // as it stood in the stream: a body may add a header or leave out markers
	End      int64            // the stream offset after it
	Unended  bool             // a frame that only the end of the stream closed, so more of it may yet come
}

// ending says whether more bytes can follow those that a scanner sees.
type ending int

const (
	ongoing  ending = iota // more bytes may come
	flushed                // the stream broke off or went idle
	finished               // the file has ended
)

// A scanner knows one format. It looks at the start of w, fills in the cutter's piece and returns
// its length, or returns 0 to wait for more. It never waits once the stream has ended, and decides
// nothing that later bytes could change. c.seen lets it go on from where it stopped looking.
type scanner interface {
	scan(c *Cutter, w []byte, end ending) int
}

const (
	lookahead   = 256 // how far past a frame's end a scanner may need to see
	feedStep    = 64 << 10
	lineEnds    = "\r\n"
	padding     = "\r\n \t\x00\x1a"
	bom         = "\xef\xbb\xbf"
	defaultIdle = 5 * time.Second
	shortIdle   = 200 * time.Millisecond
)

// Cutter cuts one stream into pieces. However the bytes are split the pieces are the same, except
// that a run of Filler may come in parts. It keeps at most about twice Source.Limit in memory.
type Cutter struct {
	settings Settings
	source   Source
	scanner  scanner
	filler   string // the bytes that are passed over between frames
	verify   bool
	fromName plugins.Bulletin // what the file's name says
	ruleKind string           // the kind that a site's rule gives the file
	zone     *time.Location
	words    map[string]string

	namesSource bool // the format's frames tell which instrument made them
	recordsRows bool // the current table numbers its rows itself
	pastTitles  bool // a row has been read, so no more title lines can come

	buf     []byte
	start   int   // of the current piece, in buf
	offset  int64 // of the current piece, in the stream
	seen    int   // how far into the current piece the scanner has looked
	overrun bool  // the current piece continues one that passed the limit
	forks   int   // how often it has read ahead in the repeated hour
	piece   Piece
	saved   savedState
}

// savedState is what later frames depend on. State and Resume carry it across a restart.
type savedState struct {
	Header  []byte                `json:"header,omitempty"`
	Series  map[string]*lastFrame `json:"series,omitempty"`
	Titles  []uint32              `json:"headings,omitempty"` // the checksums of the lines that name the columns
	Rows    equalRows             `json:"rows,omitzero"`
	Overrun bool                  `json:"overrun,omitempty"` // as of the last frame
}

// NewCutter returns a cutter at the start of a stream.
func (s Settings) NewCutter(src Source) (*Cutter, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	src.Limit = cmp.Or(src.Limit, plugins.MaxBulletin)
	c := &Cutter{
		settings: s, source: src, filler: padding, verify: !strings.EqualFold(s.Checksum, "ignore"),
		zone: s.Location(), words: map[string]string{},
	}
	c.fromName, c.ruleKind = s.readName(src.Name, src.Time)
	switch s.format() {
	case CMA:
		c.scanner, c.namesSource = &cmaScanner{}, true
	case GTS:
		c.scanner, c.namesSource = &gtsScanner{}, true
	case BUFR:
		c.scanner, c.namesSource = &bufrScanner{}, true
	case TOA5:
		c.scanner = &toa5Scanner{}
	case Lines:
		c.scanner, c.filler = linesScanner{newCapture(s.Pattern, s.TimeLayout)}, lineEnds+"\x00\x1a"
	case WXT:
		c.scanner = wxtScanner{}
	case NMEA:
		c.scanner = nmeaScanner{}
	case Custom:
		c.scanner, c.filler = newCustomScanner(s), ""
	default:
		return nil, errors.New("format: required, one of " + strings.Join(Formats(), ", "))
	}
	return c, nil
}

// Feed takes the stream's next bytes, and emits each piece that they complete.
func (c *Cutter) Feed(p []byte, emit func(Piece)) {
	for len(p) > 0 {
		if c.start >= len(c.buf)-c.start {
			c.buf, c.start = c.buf[:copy(c.buf, c.buf[c.start:])], 0
		}
		n := min(len(p), feedStep)
		c.buf, p = append(c.buf, p[:n]...), p[n:]
		c.cut(ongoing, emit)
	}
}

// Flush says that the stream broke off or went idle. What is cut off comes out with a Fault.
// The cutter can be fed again afterwards.
func (c *Cutter) Flush(emit func(Piece)) { c.cut(flushed, emit) }

// Finish is Flush for the end of a file, where a last line needs no line end.
func (c *Cutter) Finish(emit func(Piece)) { c.cut(finished, emit) }

// Idle is the pause after which a live line should Flush. Ask after each Feed: it is short when
// what waits looks complete, and lacks only a line end.
func (c *Cutter) Idle() time.Duration {
	if c.settings.IdleGap > 0 {
		return c.settings.IdleGap.Std()
	}
	waiting := c.buf[c.start:]
	if c.settings.format() == CMA && (bytes.HasSuffix(waiting, []byte(",ED")) || bytes.HasSuffix(waiting, []byte(">"))) {
		return shortIdle
	}
	return defaultIdle
}

// State returns what a new cutter needs in order to go on after the last frame emitted: a table's
// header, its latest rows, and which side of a daylight-saving change each series is on. It is often empty.
func (c *Cutter) State() []byte {
	if c.saved.Header == nil && c.saved.Series == nil && c.saved.Titles == nil && c.saved.Rows.Latest == nil && !c.saved.Overrun {
		return nil
	}
	state, _ := json.Marshal(c.saved) // plain data, which always encodes
	return state
}

// Resume makes a new cutter go on at offset, with the State of an earlier one.
func (c *Cutter) Resume(offset int64, state []byte) error {
	if len(state) > 0 {
		if err := json.Unmarshal(state, &c.saved); err != nil {
			return fmt.Errorf("resume reading: %w", err)
		}
	}
	c.offset, c.overrun, c.pastTitles = offset, c.saved.Overrun, offset > 0
	return nil
}

func (c *Cutter) cut(end ending, emit func(Piece)) {
	for c.start < len(c.buf) {
		// A scanner is shown only this much, so that the size of a read cannot change what it decides.
		w, wEnd := c.buf[c.start:], end
		full := len(w) >= c.source.Limit+lookahead
		if full {
			w, wEnd = w[:c.source.Limit+lookahead], ongoing
		}
		c.piece = Piece{}
		n := c.next(w, wEnd)
		if n == 0 && !full {
			return
		}
		overrun := n == 0
		if overrun {
			n, c.piece = c.source.Limit, Piece{}
		}
		if c.overrun && overrun {
			c.piece.Class = Noise
		}
		p := &c.piece
		c.start, c.offset, c.seen, c.overrun = c.start+n, c.offset+int64(n), 0, overrun
		p.Raw, p.End = w[:n:n], c.offset
		if p.Bulletin.Body == nil {
			p.Bulletin.Body = p.Raw
		}
		if p.Class == Frame {
			c.label(&p.Bulletin, overrun)
		}
		emit(*p)
	}
	if end != ongoing {
		c.overrun = false
	}
}

func (c *Cutter) next(w []byte, end ending) int {
	// Files that were joined have BOMs in the middle. The custom format skips only one at the very start,
	// since any byte may be its data.
	if w[0] == bom[0] && c.seen == 0 && (c.offset == 0 || c.filler != "") {
		switch hasPrefix(w, bom, end) {
		case yes:
			return c.take(Filler, len(bom))
		case maybe:
			return 0
		}
	}
	if n := len(w) - len(bytes.TrimLeft(w, c.filler)); n > 0 {
		return c.take(Filler, n)
	}
	return c.scanner.scan(c, w, end)
}

// label adds what the settings and the file's name say to what the frame said itself.
func (c *Cutter) label(b *plugins.Bulletin, overrun bool) {
	c.saved.Overrun = overrun
	if overrun || len(b.Body) > c.source.Limit {
		b.Body = b.Body[:c.source.Limit]
		b.Fault = fmt.Sprintf("a line or frame does not end within the limit of %v, and only its start is kept: check the format and the line ends",
			plugins.Size(c.source.Limit))
	}
	if b.Station == "" {
		b.Station, b.Regional = cmp.Or(c.fromName.Station, c.settings.Station), c.fromName.Regional
	}
	if b.Interval == 0 && !b.Observed.IsZero() {
		b.Interval = cmp.Or(c.fromName.Interval, c.settings.Interval.Std())
	}
	b.Filename, b.Device = c.source.Name, cmp.Or(b.Device, c.fromName.Device)
	b.Correction, b.NamesSource = cmp.Or(b.Correction, c.fromName.Correction), c.namesSource
	deviceType, _, _ := strings.Cut(b.Device, ",")
	kind := cmp.Or(c.ruleKind, c.settings.DeviceKinds[b.Device], c.settings.DeviceKinds[deviceType], c.settings.Kind, b.Kind, c.fromName.Kind, plugins.Other)
	b.Kind = seriesKind(kind, b.Interval)
	if c.numbersRows() && b.Fault == "" && !b.Observed.IsZero() {
		b.Product = c.saved.Rows.number(b.Body, b.Observed.Unix(), c.offset-int64(len(c.piece.Raw)))
	}
}

// numbersRows reports whether equal timed frames are separate readings, rather than one that is repeated.
func (c *Cutter) numbersRows() bool { return c.source.isFile() && !c.namesSource && !c.recordsRows }

// take makes the next n bytes a piece that is no frame, and drops whatever was noted about them.
func (c *Cutter) take(class Class, n int) int {
	c.piece = Piece{Class: class}
	return n
}

// stray takes bytes that are no frame: as Text if they can be read, else as Noise.
func (c *Cutter) stray(p []byte) int {
	unreadable := func(r rune) bool {
		// A bracketed reply may be in a Chinese code page rather than UTF-8.
		return unicode.IsControl(r) && r != '\t' || r == utf8.RuneError && p[0] != '<'
	}
	if c.overrun || bytes.ContainsFunc(p, unreadable) {
		return c.take(Noise, len(p))
	}
	return c.take(Text, len(p))
}

// fault gives the reason to hold the current frame. The first one stands.
func (c *Cutter) fault(format string, args ...any) {
	if c.piece.Bulletin.Fault == "" {
		c.piece.Bulletin.Fault = fmt.Sprintf(format, args...)
	}
}

// unended marks a frame that the end of the stream closed in place of a line end.
func (c *Cutter) unended(end ending) {
	c.piece.Unended = true
	if end != finished {
		c.fault("cut off: the data stopped before the end of the line")
	}
}

// intern returns p as a string, cut to 64 bytes. Stations and devices recur, so most calls allocate nothing.
func (c *Cutter) intern(p []byte) string {
	if s, ok := c.words[string(p)]; ok {
		return s
	}
	const most, longest = 1024, 64
	if len(c.words) >= most {
		clear(c.words)
	}
	s := string(p[:min(len(p), longest)])
	c.words[s] = s
	return s
}

// line returns the length of the line at the start of w, or 0 to wait for its end.
func (c *Cutter) line(w []byte, end ending) int {
	if i := bytes.IndexAny(w[c.seen:], lineEnds); i >= 0 {
		return c.seen + i
	}
	if c.seen = len(w); end == ongoing {
		return 0
	}
	return len(w)
}
