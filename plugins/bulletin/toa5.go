package bulletin

import (
	"bytes"
	"time"
)

const (
	toa5HeaderLines = 4
	toa5HeaderLimit = 64 << 10 // it is repeated in every bulletin
	toa5Layout      = "yyyy-MM-dd HH:mm:ss"
)

// toa5Scanner reads Campbell tables. The header lives in the cutter's memory, to outlast a restart.
type toa5Scanner struct {
	lines   int // of the header that is being read
	columns int // 0 until the header has been looked at
	table   string
	lineEnd []byte
	body    []byte // starts with the header
}

func (s *toa5Scanner) scan(c *Cutter, w []byte, end ending) int {
	switch hasPrefix(bytes.TrimPrefix(w, []byte(`"`)), "TOA5", end) {
	case maybe:
		return 0
	case yes:
		if !c.overrun {
			return s.header(c, w, end)
		}
	case no:
	}
	n := c.line(w, end)
	if n == 0 || c.overrun {
		return c.take(Noise, n)
	}
	if len(bytes.Trim(w[:n], ", \t\x00\x1a")) == 0 {
		return c.take(Filler, n) // a spreadsheet's empty row
	}
	if n == len(w) {
		c.unended(end)
	}
	s.row(c, w[:n])
	return n
}

func startsRow(p []byte, end ending) answer {
	return hasShape(bytes.TrimPrefix(p, []byte(`"`)), "9999-99-", end)
}

// header takes four lines and their line ends, or what there is of them before a row.
func (s *toa5Scanner) header(c *Cutter, w []byte, end ending) int {
	if c.seen == 0 {
		s.lines = 1
	}
	n := max(c.seen, 1)
	for ; n < len(w); n++ {
		if !isLineEnd(w[n-1]) || isLineEnd(w[n]) {
			continue
		}
		if s.lines == toa5HeaderLines {
			break
		}
		row := startsRow(w[n:], end)
		if row == maybe {
			c.seen = n
			return 0
		}
		if row == yes {
			break
		}
		s.lines++
	}
	if c.seen = n; n == len(w) && end == flowing {
		return 0
	}
	c.memory.Header, s.columns = nil, 0
	switch {
	case s.lines < toa5HeaderLines:
		c.fault("the TOA5 header has %d of its %d lines", s.lines, toa5HeaderLines)
	case n > toa5HeaderLimit:
		c.fault("the TOA5 header has %d bytes, which is over the limit of 64 KiB", n)
	default:
		c.memory.Header, c.piece.Class = bytes.Clone(w[:n]), Filler
	}
	return n
}

func (s *toa5Scanner) readHeader(c *Cutter) {
	header := c.memory.Header
	lines := bytes.FieldsFunc(header, func(r rune) bool { return r == '\r' || r == '\n' })
	about := bytes.TrimRight(lines[0], ", ")
	s.table = c.word(bytes.Trim(about[bytes.LastIndexByte(about, ',')+1:], `" `))
	s.columns, _ = countColumns(lines[1])
	c.recordsRows = bytes.Contains(lines[1], []byte(`"RECORD"`)) || bytes.Contains(lines[1], []byte(",RECORD,"))
	s.lineEnd = header[len(lines[0]):][:1]
	if bytes.HasPrefix(header[len(lines[0]):], []byte(lineEnds)) {
		s.lineEnd = []byte(lineEnds)
	}
	s.body = append(s.body[:0], header...)
}

func (s *toa5Scanner) row(c *Cutter, p []byte) {
	if c.memory.Header == nil {
		c.fault(`no TOA5 header stands before the line %q: the data must start with "TOA5" and be plain text`, excerpt(p))
		return
	}
	if s.columns == 0 {
		s.readHeader(c)
	}
	b := &c.piece.Bulletin
	b.Device = s.table
	if columns, closed := countColumns(p); !closed {
		c.fault("cut off: the row ends inside quotes")
	} else if columns != s.columns {
		c.fault("cut off or damaged: the row has %d comma-separated fields, and the header names %d", columns, s.columns)
	}
	stamp, _, _ := bytes.Cut(p, []byte(","))
	stamp, fraction, _ := bytes.Cut(bytes.Trim(stamp, `" `), []byte("."))
	if c.observe(toa5Layout, stamp, p); b.Observed.IsZero() {
		return
	}
	unit := time.Second
	for _, digit := range fraction {
		if unit /= 10; isDigit(digit) {
			b.Observed = b.Observed.Add(time.Duration(digit-'0') * unit)
		}
	}
	s.body = append(append(s.body[:len(c.memory.Header)], p...), s.lineEnd...)
	b.Body = s.body
}

func countColumns(p []byte) (n int, closed bool) {
	for n = 1; ; {
		plain, quoted, found := bytes.Cut(p, []byte(`"`))
		if n += bytes.Count(plain, []byte(",")); !found {
			return n, true
		}
		if _, p, found = bytes.Cut(quoted, []byte(`"`)); !found {
			return n, false
		}
	}
}
