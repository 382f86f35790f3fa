package bulletin

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	toa5HeaderLimit = 64 << 10 // it is repeated in every bulletin
	toa5RowLines    = 64       // the most that the strings of a row may spread over
	toa5Layout      = "yyyy-MM-dd HH:mm:ss"
)

// toa5Scanner reads Campbell tables, in TOA5 or the older TOACI1. It keeps the header in the cutter's
// saved state, so that the header outlasts a restart.
type toa5Scanner struct {
	// The piece that is being read.
	lines     int  // how many of its lines have ended
	lineStart int  // where the unfinished line starts
	quoted    bool // a quote is open

	// What the header says.
	columns    int // 0 until the header has been looked at
	timeColumn int // -1 if there is none
	separator  byte
	table      string
	names      []byte
	lineEnd    []byte
	body       []byte // starts with the header
}

// headerLines returns how many lines the header has that starts at p, or 0 if none starts there.
func headerLines(p []byte) int {
	switch p = bytes.TrimPrefix(p, []byte(`"`)); {
	case bytes.HasPrefix(p, []byte("TOA5")):
		return 4
	case bytes.HasPrefix(p, []byte("TOACI1")):
		return 2
	}
	return 0
}

// firstLine matches a header's first line. A logger that restarts may write it straight after half a row.
var firstLine = regexp.MustCompile(`(?:"TOA5"|TOA5)(?:[,;\t][^,;\t]*){7}|(?:"TOACI1"|TOACI1)(?:[,;\t][^,;\t]*){2}`)

// headerWithin returns where a header starts in a line, not before from, or -1.
func headerWithin(line []byte, from int) int {
	if from > len(line) || !bytes.Contains(line[from:], []byte("TOA")) {
		return -1
	}
	if at := firstLine.FindIndex(line[from:]); at != nil {
		return from + at[0]
	}
	return -1
}

func startsRow(p []byte) bool {
	return hasShape(bytes.TrimPrefix(p, []byte(`"`)), "9999-99-", finished) == yes
}

// scan goes through the lines of a header, or of a row whose strings hold line ends.
func (s *toa5Scanner) scan(c *Cutter, w []byte, end ending) int {
	if c.seen == 0 {
		s.lines, s.lineStart, s.quoted = 0, 0, false
	}
	for {
		for s.lineStart < len(w) && isLineEnd(w[s.lineStart]) {
			s.lineStart++
		}
		from, wanted := s.lineStart, headerLines(w)
		if c.seen = max(c.seen, from); wanted > 0 && s.lines == wanted && (from < len(w) || end != ongoing) {
			return s.header(c, w[:from], wanted)
		}
		n := c.line(w, end)
		if n == 0 {
			return 0
		}
		line := w[from:n]
		torn := headerWithin(line, max(0, 1-from))
		if s.lines > 0 && (len(line) == 0 || startsRow(line) || headerLines(line) > 0) {
			torn = 0
		}
		switch {
		case torn >= 0 && wanted > 0:
			return s.header(c, w[:from+torn], wanted)
		case c.overrun && wanted == 0 && torn >= 0:
			return c.take(Noise, from+torn)
		case c.overrun && wanted == 0:
			return c.take(Noise, n)
		case torn >= 0:
			c.piece.Unended = from == len(w)
			if torn > 0 {
				c.fault("cut off: a new header starts before the end of the row")
			}
			return s.row(c, bytes.TrimRight(w[:from+torn], lineEnds))
		}
		if s.lineStart = n; !isSpaces(line) {
			s.lines++
		}
		s.quoted = s.quoted != (bytes.Count(line, []byte(`"`))%2 == 1)
		if wanted == 0 && (!s.quoted || n == len(w) || s.lines == toa5RowLines) {
			if n == len(w) {
				c.unended(end)
			}
			return s.row(c, w[:n])
		}
	}
}

// header takes a header with its line ends. p has fewer lines than wanted if something else cut it short.
func (s *toa5Scanner) header(c *Cutter, p []byte, wanted int) int {
	c.saved.Header, s.columns = nil, 0
	switch {
	case s.lines < wanted:
		c.fault("the TOA5 header has %d of its %d lines", s.lines, wanted)
	case len(p) > toa5HeaderLimit:
		c.fault("the TOA5 header has %d bytes, which is over the limit of 64 KiB", len(p))
	case isLineEnd(p[len(p)-1]):
		c.saved.Header = bytes.Clone(p)
		fallthrough
	default:
		c.piece.Class = Filler
	}
	return len(p)
}

func (s *toa5Scanner) readHeader(c *Cutter) {
	header := c.saved.Header
	lines := bytes.FieldsFunc(header, func(r rune) bool { return r == '\r' || r == '\n' })
	lines = slices.DeleteFunc(lines, isSpaces)
	s.separator, s.names = ',', lines[1]
	if i := bytes.IndexAny(lines[0], ",;\t"); i >= 0 {
		s.separator = lines[0][i]
	}
	about := bytes.TrimRight(lines[0], ",;\t ")
	s.table = c.intern(bytes.Trim(about[bytes.LastIndexByte(about, s.separator)+1:], `" `))
	var names []string
	s.columns, _ = s.split(s.names, func(_ int, name []byte) { names = append(names, strings.ToUpper(string(unquote(name)))) })
	s.timeColumn = max(slices.Index(names, "TIMESTAMP"), slices.Index(names, "TMSTAMP"))
	if s.timeColumn < 0 && len(lines) > 2 && bytes.HasPrefix(bytes.TrimPrefix(lines[2], []byte(`"`)), []byte("TS")) {
		s.timeColumn = 0 // The column was renamed, but its unit, TS, shows that it is the time.
	}
	c.recordsRows = slices.Contains(names, "RECORD") || slices.Contains(names, "RECNBR")
	s.lineEnd = header[len(lines[0]):][:1]
	if bytes.HasPrefix(header[len(lines[0]):], []byte(lineEnds)) {
		s.lineEnd = []byte(lineEnds)
	}
	s.body = append(s.body[:0], header...)
}

func (s *toa5Scanner) row(c *Cutter, p []byte) int {
	if len(bytes.Trim(p, ",; \t\x00\x1a"+bom)) == 0 {
		return c.take(Filler, len(p)) // a spreadsheet's empty row
	}
	if c.saved.Header == nil {
		c.fault(`no TOA5 header stands before the line %q: the data must start with "TOA5" and be plain text`, excerpt(p))
		return len(p)
	}
	if s.columns == 0 {
		s.readHeader(c)
	}
	b := &c.piece.Bulletin
	b.Device = s.table
	var stamp []byte
	columns, closed := s.split(p, func(i int, field []byte) {
		if i == s.timeColumn {
			stamp = unquote(field)
		}
	})
	switch {
	case string(stamp) == "TIMESTAMP" || string(stamp) == "TMSTAMP":
		c.fault("a header lacks its first line")
		if !bytes.Equal(p, s.names) && !c.piece.Unended {
			c.saved.Header, s.columns = nil, 0 // the rows that follow are not of this table
		}
	case !closed:
		c.fault("cut off: the row ends inside quotes")
	case columns != s.columns:
		c.fault("cut off or damaged: the row has %d fields separated by %q, and the header names %d", columns, s.separator, s.columns)
	case bytes.IndexByte(p, 0) >= 0:
		c.fault("damaged: the row holds NUL bytes, as a power cut leaves them")
	}
	if s.timeColumn >= 0 {
		observeRow(c, stamp, p)
	}
	if c.saved.Header != nil && (s.timeColumn < 0 || !b.Observed.IsZero()) {
		s.body = append(append(s.body[:len(c.saved.Header)], p...), s.lineEnd...)
		b.Body = s.body
	}
	return len(p)
}

func observeRow(c *Cutter, stamp, row []byte) {
	whole, fraction, _ := bytes.Cut(stamp, []byte("."))
	if countDigits(fraction) < len(fraction) {
		whole = stamp
	}
	b := &c.piece.Bulletin
	layout := toa5Layout
	if bytes.IndexByte(whole, 'T') >= 0 {
		layout = "yyyy-MM-ddTHH:mm:ss"
	}
	if c.setTime(layout, whole, row); b.Observed.IsZero() {
		return
	}
	unit := time.Second
	for _, digit := range fraction {
		unit /= 10
		b.Observed = b.Observed.Add(time.Duration(digit-'0') * unit)
	}
}

func isSpaces(line []byte) bool { return len(bytes.TrimLeft(line, " ")) == 0 }

func unquote(field []byte) []byte { return bytes.Trim(field, `" `) }

// split visits a line's fields, and returns how many there are and whether all their quotes are closed.
func (s *toa5Scanner) split(p []byte, visit func(i int, field []byte)) (n int, closed bool) {
	from, closed := 0, true
	for i, b := range p {
		if b == '"' {
			closed = !closed
		} else if b == s.separator && closed {
			visit(n, p[from:i])
			n, from = n+1, i+1
		}
	}
	visit(n, p[from:])
	return n + 1, closed
}
